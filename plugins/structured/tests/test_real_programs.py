"""Runs the real programs through a real server. Only the objects that the fake API serves to kubectl are samples."""

import json
import os
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import sh

from shellquay.testing import untagged
from support.dockerd import IMAGE, docker_engine, docker_missing

pytestmark = pytest.mark.anyio
JOURNAL_REMOTE = "/lib/systemd/systemd-journal-remote"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def shell_output(command):
    return sh.sh("-c", command, _tty_out=False)


@pytest.fixture
async def client(quay):
    quay.configure("local", "structured", "classify", "redact", approval_mode="auto", max_output_chars=2_000_000)
    async with quay.client() as client:
        yield client


@pytest.fixture
def parsed(client):
    async def run(command):
        result = await client.call("exec", command=command, format="json")
        assert "parsed" in result, result
        assert not result["stdout"]
        return result["parsed"]

    return run


@pytest.fixture
def sleeper(tmp_path, monkeypatch):
    """A process whose name and arguments contain spaces and are wider than the terminal."""
    monkeypatch.setenv("COLUMNS", "80")
    program = tmp_path / "my nap"
    shutil.copy(shutil.which("dash"), program)
    with subprocess.Popen([program, "-c", "read x", "a  b", "c" * 300], stdin=subprocess.PIPE) as process:
        yield process


async def test_the_result_shows_the_rewritten_command_and_text_format_is_not_rewritten(client):
    as_json = await client.call("exec", command="df -h /", format="json")
    as_text = await client.call("exec", command="df -h /", format="text")
    assert as_json["command"] == "df -kP /"
    assert "Size" in as_text["stdout"]
    assert not {"command", "parsed", "parse_error"} & as_text.keys()


async def test_allow_and_deny_lists_apply_to_the_rewritten_command(client):
    session = await client.session(allow=["free", "df", "git status", "ip"], deny=["ip addr", "df -h"])
    assert "parsed" in await client.run(session, "free", format="json")
    for command in ["ip addr", "df -h"]:
        assert (await client.run(session, command, format="json"))["error"] == "command_denied"


async def test_failures_keep_the_output(client):
    for command, code, stdout in [
        ("echo hello", "invalid_json", "hello\n"),
        ("echo hello | cat", "not_rewritable", "hello\n"),
        ("true", "empty_output", ""),
    ]:
        result = await client.call("exec", command=command, format="json")
        assert (result["parse_error"], result["stdout"]) == (code, stdout)


async def test_the_whole_output_is_parsed(quay, client):
    (quay.work / "rows").write_text("".join(f'{{"n": {n}}}\n' for n in range(5000)))
    keep = {"keep": {"mode": "head", "n": 2}}
    result = await client.call("exec", command="cat rows | cat", format="json", budget=keep)
    assert result["parsed"] == [{"n": n} for n in range(5000)]
    result = await client.call("exec", command="cat rows", format="json", budget={"max_chars": 500})
    meta = result["parsed_meta"]
    assert (result["truncated"], meta["rows_total"], meta["rows_kept"]) == (True, 5000, 56)
    assert result["parsed"] == [{"n": n} for n in range(56)]
    assert (await client.call("fetch_output", output_ref=meta["output_ref"], grep="4999"))["chunk"] == '{"n": 4999}\n'
    result = await client.call("exec", command="cat rows", format="json", budget={"max_chars": 8})
    assert (result["parse_error"], result["stdout"]) == ("parsed_too_large", '{"n": 0}')


@pytest.mark.parametrize("bulk", ["data", "items"])
async def test_kept_rows_are_masked_by_what_was_cut(quay, client, bulk):
    secret = {"data": {"colour": "plain words"}, "kind": "Secret"}
    many = {f"k{n}": "plain words" for n in range(300)}
    documents = {
        "data": secret | {"data": many},
        "items": {"items": [secret] * 300, "kind": "List"},
    }
    (quay.work / "secret").write_text(json.dumps(documents[bulk]))
    result = await client.call("exec", command="cat secret", format="json", budget={"max_chars": 500})
    assert result["truncated"]
    assert result["redactions"]
    assert "plain words" not in json.dumps(result)


@pytest.mark.parametrize(
    "options",
    ["-p {}", "{}", "u -p {}", "-fp {}", "-l -p {}", "-o args,pid {}", "o args,pid p {}", "--pid={} --no-headers"],
)
async def test_ps_selects_the_same_process(parsed, sleeper, options):
    assert [row["pid"] for row in await parsed(f"ps {options.format(sleeper.pid)}")] == [sleeper.pid]


@pytest.mark.parametrize("command", ["ps aux", "ps -aux", "ps -ef", "ps axo pid,comm", "ps -eo args,pid", "busybox ps"])
async def test_ps_lists_every_process(parsed, sleeper, command):
    rows = {row["pid"]: row for row in await parsed(command)}
    assert os.getpid() in rows
    assert any(str(value).endswith(("my nap", "a  b " + "c" * 300)) for value in rows[sleeper.pid].values())


async def test_ps_columns_that_contain_spaces(parsed, sleeper):
    (row,) = await parsed(f"ps -p {sleeper.pid} -o args,comm,lstart,ppid -o pcpu=")
    started = shell_output(f"ps -p {sleeper.pid} -o lstart=").strip()
    assert isinstance(row.pop("cpu_percent"), float)
    assert row == {"args": " ".join(map(str, sleeper.args)), "comm": "my nap", "lstart": started, "ppid": os.getpid()}


async def test_ps_with_no_matching_process(parsed):
    assert await parsed("ps -C no-such-program") == []


@pytest.mark.parametrize("prefix", ["", "busybox "])
async def test_df_du_and_free(quay, parsed, prefix):
    root = os.statvfs("/")
    assert [row["size_bytes"] for row in await parsed(f"{prefix}df -h /")] == [root.f_blocks * root.f_frsize]
    assert (await parsed(f"{prefix}df -iT /"))[0]["inodes"] == root.f_files
    assert len(await parsed(f"{prefix}df -a")) == len(shell_output(f"{prefix}df -aP || true").splitlines()) - 1

    file = quay.work / " é b"
    file.write_bytes(os.urandom(300_000))
    assert await parsed(f"{prefix}du -sh *") == [{"size_bytes": file.stat().st_blocks * 512, "name": " é b"}]

    total = int(Path("/proc/meminfo").read_text().split()[1]) * 1024
    memory, swap = await parsed(f"{prefix}free -m")
    assert (memory["type"], memory["total"], swap["type"]) == ("Mem", total, "Swap")


async def test_a_host_whose_programs_are_busybox(quay, client, parsed, monkeypatch, tmp_path):
    for program in ("ps", "ip"):
        (tmp_path / program).symlink_to(shutil.which("busybox"))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    assert os.getpid() in [row["pid"] for row in await parsed("ps -o user,pid")]
    result = await client.call("exec", command="ip link", format="json")
    assert (result["parse_error"], result["exit_code"]) == ("not_rewritable", 0)


@needs("ip")
async def test_ip(parsed):
    assert (await parsed("ip -4 addr show lo"))[0]["addr_info"][0]["local"] == "127.0.0.1"
    assert "lo" in [link["ifname"] for link in await parsed("ip -c -br link")]
    assert len(await parsed("ip route")) == len(shell_output("ip route").splitlines())


@needs("ss")
async def test_ss(parsed, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        for command in [f"ss -tlnp 'sport = :{port}'", f"ss -Htunp state listening sport = :{port}"]:
            (row,) = await parsed(command)
            assert (row["local_address"], row["local_port_num"]) == ("127.0.0.1", port)
            assert list(row["opts"]["process_id"]) == [str(os.getpid())]
    assert await parsed(f"ss -tln sport = :{port}") == []


async def test_lsblk_and_findmnt(parsed):
    disks = (await parsed("lsblk -d"))["blockdevices"]
    assert [disk["name"] for disk in disks] == shell_output("lsblk -dno NAME").split()
    assert (await parsed("findmnt -n /proc"))["filesystems"][0]["fstype"] == "proc"


@needs("systemctl")
async def test_systemctl(quay, parsed):
    """Lists unit files, because that works without a running systemd."""
    units = quay.work / "etc/systemd/system"
    units.mkdir(parents=True)
    (units / "web.service").write_text("[Service]\nExecStart=/bin/true\n")
    (row,) = await parsed(f"systemctl --root {quay.work} list-unit-files")
    assert (row["unit_file"], row["state"]) == ("web.service", "static")


@needs(JOURNAL_REMOTE)
async def test_journalctl(quay, parsed):
    token = "ghp_" + os.urandom(18).hex()
    messages = ["started", f"\x1b[31m{token}\x1b[0m", "long " * 2000]
    export = "".join(
        f"__REALTIME_TIMESTAMP={int(time.time() * 1e6) + n}\n__MONOTONIC_TIMESTAMP={n}\n_BOOT_ID={'1' * 32}\n"
        f"PRIORITY={n}\nMESSAGE={message}\n\n"
        for n, message in enumerate(messages, 1)
    )
    sh.Command(JOURNAL_REMOTE)("-o", quay.work / "a.journal", "-", _in=export, _tty_out=False)
    entries = await parsed("journalctl --file a.journal")
    assert [untagged(entry["MESSAGE"]) for entry in entries] == ["started", "[quay-redacted:github-token]", messages[2]]
    assert entries[0].keys() == {"__REALTIME_TIMESTAMP", "PRIORITY", "MESSAGE"}
    assert "__CURSOR" in (await parsed("journalctl --file a.journal -n 1 -o json"))[0]
    assert await parsed("journalctl --file a.journal -p 0") == []


async def test_git(quay, parsed):
    message = "Subject\n\n    indented\ncommit abc\n1\t2\tnot a file\nauthor nobody"
    (quay.user_home / "message").write_text(message)
    shell_output(
        "git init -qb main && git config user.name 'Zoë A' && git config user.email z@example.com"
        " && git config color.ui always && git config log.decorate full && git config format.pretty oneline"
    )
    assert (await parsed("git status"))["branch"] == "main"
    shell_output(
        "mkdir d && echo 1 > 'é \"q\"' && seq 9 > 'd/a b' && git add . && git commit -qF ~/message"
        " && git branch base && git branch -qu base && git mv 'd/a b' d/c && git commit -qm Move"
        " && git mv d/c 'x -> y' && echo 2 > 'é \"q\"' && touch new"
    )
    assert await parsed("git status -s") == {
        "branch": "main",
        "upstream": "base",
        "ahead": 1,
        "behind": 0,
        "files": [
            {"path": "x -> y", "from": "d/c", "staged": "renamed", "unstaged": None},
            {"path": 'é "q"', "staged": None, "unstaged": "modified"},
            {"path": "new", "staged": None, "unstaged": "untracked"},
        ],
    }
    moved, first = await parsed("git log --stat --graph")
    assert (first["message"], first["author"], first["parents"]) == (message, "Zoë A", [])
    assert [file["path"] for file in first["files"]] == ["d/a b", 'é "q"']
    assert moved["parents"] == [first["commit"]]
    assert moved["files"] == [{"path": "d/c", "from": "d/a b", "insertions": 0, "deletions": 0}]
    assert await parsed("git log --oneline base") == [{"commit": first["commit"], "message": "Subject"}]
    assert (await parsed("git log -1 --name-only"))[0]["files"][0]["status"] == "renamed"
    assert await parsed("git log --author nobody") == []


@pytest.mark.skipif(bool(docker_missing()), reason=str(docker_missing()))
async def test_docker(parsed):
    secret = os.urandom(6).hex()
    with docker_engine() as engine:
        docker = f"docker -H {engine.url}"
        assert await parsed(f"{docker} ps") == []
        name = engine.start_container("-e", f"DB_PASSWORD={secret} {secret}", "-e", "MODE=fast")
        assert [row["Names"] for row in await parsed(f"{docker} ps -q")] == [name]
        engine.start_container()
        assert len(await parsed(f"{docker} container ls")) == 2
        assert len(await parsed(f"{docker} container ls -f name={name}")) == 1
        assert [row["Repository"] for row in await parsed(f"{docker} images")] == [IMAGE]
        (container,) = await parsed(f"{docker} inspect {name}")
    assert {"DB_PASSWORD=[quay-redacted:named-value]", "MODE=fast"} <= set(untagged(container["Config"]["Env"]))
    assert secret not in json.dumps(container)


@needs("kubectl")
async def test_kubectl(parsed):
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a"}, "data": {"db": "c2FtcGxl"}}
    resources = [
        {"name": f"{kind.lower()}s", "kind": kind, "namespaced": True, "verbs": ["list"]} for kind in ("Pod", "Secret")
    ]
    replies = {
        "/api": {"kind": "APIVersions", "versions": ["v1"]},
        "/apis": {"kind": "APIGroupList", "groups": []},
        "/api/v1": {"kind": "APIResourceList", "groupVersion": "v1", "resources": resources},
        "/api/v1/namespaces/web/pods": {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "p"}}]},
        "/api/v1/namespaces/web/secrets": {"apiVersion": "v1", "kind": "SecretList", "items": [secret]},
    }

    class Api(BaseHTTPRequestHandler):
        def do_GET(self):
            reply = replies.get(self.path.partition("?")[0])
            self.send_response(200 if reply else 404)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

    with HTTPServer(("127.0.0.1", 0), Api) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kubectl = f"kubectl -s http://127.0.0.1:{server.server_port} -n web"
        try:
            pods = await parsed(f"{kubectl} get pods -o wide")
            secrets = await parsed(f"{kubectl} get secrets -o json")
        finally:
            server.shutdown()
    assert [pod["metadata"]["name"] for pod in pods["items"]] == ["p"]
    assert untagged(secrets["items"][0]["data"]) == {"db": "[quay-redacted:kubernetes-secret]"}
