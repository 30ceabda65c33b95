"""How each command is rewritten and its output is parsed. All the output in this file is sample text."""

import json
import random

import pytest

from shellquay import Call, CommandAction, ParseError
from shellquay_structured.invocation import Invocation
from shellquay_structured.parsing import json_document, json_if_present
from shellquay_structured.programs import REWRITES

pytestmark = pytest.mark.anyio
DOCKER = "--no-trunc --format '{{json .}}'"
SYSTEMCTL = "--output=json --no-pager --plain --full"
JOURNALCTL = "journalctl --output=json --all --no-pager"

REWRITTEN = {
    "docker ps -aq": f"docker ps {DOCKER} --size=false -a",
    "docker -H ssh://web container ls -s -f 'name=a b'": f"docker -H ssh://web container ls {DOCKER} -s -f 'name=a b'",
    "sudo -n -u ops docker images app": f"sudo -n -u ops docker images {DOCKER} app",
    "kubectl -n web get pods -owide -l a=b": "kubectl -n web get pods -l a=b -o json",
    "KUBECONFIG=~/k kubectl get -A deploy": "KUBECONFIG=~/k kubectl get -A deploy -o json",
    "systemctl --failed": f"systemctl --failed {SYSTEMCTL}",
    "systemctl list-units -t service --no-legend 'ssh*'": f"systemctl list-units -t service 'ssh*' {SYSTEMCTL}",
    "systemctl list-timers --all": f"systemctl list-timers --all {SYSTEMCTL}",
    "systemctl --user list-sockets": f"systemctl --user list-sockets {SYSTEMCTL}",
    "journalctl -xeu web -n 20 -b -1 -o cat": f"{JOURNALCTL} -e -u web -n 20 -b -1",
    'journalctl --since "1 hour ago" -n50': f'{JOURNALCTL} --since "1 hour ago" -n50',
    "lsblk -P /dev/sda": "lsblk --json --bytes --list /dev/sda",
    "findmnt -t ext4": "findmnt --json --bytes -t ext4",
    "ip addr": "ip -j addr",
    "ip -c -4 a s dev eth0": "ip -j -4 a s dev eth0",
    "sudo ip link show": "sudo ip -j link show",
    "/sbin/ip route get 10.0.0.1": "/sbin/ip -j route get 10.0.0.1",
    "ss -Htln": "ss -t -l -n",
    'df -hT "$HOME"': 'df -kP -T "$HOME"',
    "du -sh * -- -h": "du -k -s * -- -h",
    "du -h \\\n --max-depth 1": "du -k --max-depth 1",
    "free -h": "LC_ALL=C free -b",
    "sudo free -m": "sudo LC_ALL=C free -b",
    "ps -eo comm,pid --sort -comm": "ps -ww -e -o pid,comm --sort -comm",
    "ps -u foo -o pid=": "ps -ww -u foo -o pid",
    "git -C 'my repo' status -sb -uno src": "git -C 'my repo' status --porcelain --branch -uno src",
    "git log --oneline -3 -- --stat": "git log --format='commit %H%n %s' --no-color --no-show-signature"
    " --encoding=UTF-8 -3 -- --stat",
}
NOT_REWRITTEN = [
    *["ps aux | head", "df -h > out", "df -h 2>&1", "df -h; free", "df -h && free", "df -h &", "df -h\nfree"],
    *["df $(pwd)", "df `pwd`", 'df "$(pwd)"', "df -h # disks", "(df -h)", "df -h 'open", "", "sudo", "sudo -e df"],
    *["ip addr add 10.0.0.1/8 dev eth0", "ip link s eth0 down", "ip route flush all", "ip r d default"],
    *["ip addr $VERB", "ip -batch addr", "ip netns exec a ip addr", "ip -n addr link delete a", "busybox ip a"],
    *["docker run ps", "docker rm -f ps", "docker ps --format '{{.ID}}'", "docker container rm ls"],
    *["systemctl restart list-units", "systemctl --help", "journalctl --vacuum-time=1d", "journalctl -fu web"],
    *["kubectl delete pod get", "kubectl get pods -w", "kubectl get pods -o jsonpath={.a}", "kubectl get secret a"],
    *["kubectl get cm,secrets", "ss -K dst 10.0.0.1", "ss -s", "free -s 1", "du --time", "df --output=pcent"],
    *["git commit -m status", "git log -p", "git log --format=%H", "git log --output=x", "findmnt --poll"],
]


def rewrite_for(command, variant="procps"):
    invocation = Invocation.of(command)
    return REWRITES[invocation.program](invocation, variant)


@pytest.fixture
async def rewrite(quay):
    quay.configure("local", "structured", "classify", approval_mode="auto")
    runtime = quay.runtime()
    host = runtime.hosts.registered()["local"]

    async def only_look(execution):
        return {"rewrite": execution.rewrite}

    async def rewrite(command):
        """The pipeline discards a rewrite that the classifier would grade differently from the original."""
        action = CommandAction(host, command, wants_json=True)
        return (await runtime.pipeline.run(Call("exec"), action, only_look))["rewrite"]

    yield rewrite
    await runtime.close()


async def test_rewrites_keep_their_grade(rewrite):
    offers = {command: await rewrite(command) for command in REWRITTEN}
    assert {command: each and each.command for command, each in offers.items()} == REWRITTEN


async def test_other_commands_run_as_written(rewrite):
    for command in NOT_REWRITTEN:
        unchanged = await rewrite(command)
        assert unchanged.command == command
        with pytest.raises(ParseError, match="not_rewritable"):
            unchanged.parse("some text\n", 0)


def test_any_words_give_one_simple_command_or_none():
    seeded = random.Random(4)
    words = [word for command in (*REWRITTEN, *NOT_REWRITTEN) for word in command.split()[1:]]
    words += ["''", "-", "-o", "'-o'x", "-\\h", '-h"a b"', "-h$X", "--", "=", "\\", "-o'a;b'", "\\\n"]
    for _ in range(20_000):
        command = " ".join([seeded.choice(list(REWRITES)), *seeded.choices(words, k=seeded.randint(0, 4))])
        if Invocation.of(command) and (rewritten := rewrite_for(command, seeded.choice(["procps", "bsd", "busybox"]))):
            assert Invocation.of(rewritten.command), command


@pytest.mark.parametrize(
    ("text", "data"),
    [
        ('{"a": 1}', {"a": 1}),
        ("\ufeff[1,\r\n 2]\r\n", [1, 2]),
        ('{"a":1}\n\n{"a":"\u2028"}\n', [{"a": 1}, {"a": "\u2028"}]),
        ('{\n "a": 1\n}\n{\n "a": 2\n}\n', [{"a": 1}, {"a": 2}]),
        ("null\n", None),
    ],
)
def test_json_and_json_lines(text, data):
    assert json_document(text, 0) == json_if_present(text, 1) == data


@pytest.mark.parametrize(
    ("command", "text", "exit_code", "code"),
    [
        *[("docker inspect a", text, 0, "invalid_json") for text in ["hi", '{"a":1}\n{"a', "NaN", "1e999", "1 2"]],
        ("docker inspect a", r'"\ud800"', 0, "invalid_json"),
        ("docker inspect a", "[" * 500 + "]" * 500, 0, "parsed_too_large"),
        ("docker inspect a", " \n", 0, "empty_output"),
        *[(command, "", 1, "empty_output") for command in ["docker ps", "df", "du", "git log", "journalctl"]],
        *[
            (command, "error: no such thing\n", 1, "header_unrecognized")
            for command in ["df", "ps", "free", "ss", "systemctl", "git status", "git log"]
        ],
        ("df", "Filesystem 1024-blocks Used Available Capacity Mounted on\nwarning\n", 0, "row_unparsable"),
        ("du", "4\tone\nname\n", 0, "row_unparsable"),
        ("du", "4\tone\n4\ttw", 124, "row_unparsable"),
        ("ps -f", "UID PID TIME CMD\nDomain User 12 00:00:01 sh\n", 0, "row_unparsable"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_output_that_cannot_be_parsed(command, text, exit_code, code):
    with pytest.raises(ParseError, match=code):
        rewrite_for(command).parse(text, exit_code)


def test_df_in_german_and_on_macos():
    german = "Dateisystem 1024-Blöcke Benutzt Verfügbar Kapazität Eingehängt auf\n//nas/a b 10 4 6 40% /mnt/a b\n"
    macos = "Filesystem 1024-blocks Used Available Capacity  Mounted on\nmap auto_home 0 0 0 100% /home\n"
    sizes = {"size_bytes": 10240, "used_bytes": 4096, "available_bytes": 6144, "use_percent": 40}
    assert rewrite_for("df").parse(german, 0) == [{"filesystem": "//nas/a b", **sizes, "mounted_on": "/mnt/a b"}]
    assert rewrite_for("df -h", "bsd").parse(macos, 0)[0]["filesystem"] == "map auto_home"
    assert rewrite_for("df -T nfs", "bsd") is None


def test_ps_on_macos_with_a_decimal_comma():
    text = "USER PID %CPU %MEM VSZ RSS TT STAT STARTED TIME COMMAND\nbob 7 1,5 0,2 9 8 ?? S 9:41AM 0:01.20 a  b,c\n"
    rewritten = rewrite_for("ps aux", "bsd")
    (process,) = rewritten.parse(text, 0)
    assert rewritten.command == "ps wwaux"
    assert (process["cpu_percent"], process["mem_percent"], process["command"]) == (1.5, 0.2, "a  b,c")
    assert rewrite_for("ps -o comm,pid 7", "bsd").command == "ps -ww -o pid,comm 7"
    assert rewrite_for("ps -o comm,args", "bsd") is None


def test_free_before_procps_3_3_10():
    text = "  total used free shared buffers cached\nMem: 9 6 3 0 1 2\n-/+ buffers/cache: 3 6\nSwap: 0 0 0\n"
    assert [(row["type"], row["total"]) for row in rewrite_for("free").parse(text, 0)] == [("Mem", 9), ("Swap", 0)]


def test_systemctl_before_and_since_version_246():
    timers = (
        "NEXT                         LEFT     UNIT            ACTIVATES\n"
        "Sat 2027-01-02 00:00:00 UTC  7h left  logrotate.timer logrotate.service\n\n1 timers listed.\n"
    )
    parse = rewrite_for("systemctl list-timers").parse
    assert parse(timers, 0) == [
        {
            "next": "Sat 2027-01-02 00:00:00 UTC",
            "left": "7h left",
            "unit": "logrotate.timer",
            "activates": "logrotate.service",
        }
    ]
    assert parse("0 loaded units listed. Pass --all to see loaded but inactive units, too.\n", 0) == []
    units = [{"unit": "ssh.service", "load": "loaded", "active": "active", "sub": "running"}]
    assert parse(json.dumps(units), 0) == units
