"""Remembered approvals. Commands that name services or system paths are only graded and approved, never run."""

import asyncio
import time
from argparse import Namespace
from contextlib import asynccontextmanager
from dataclasses import replace

import mcp_types as types
import pytest
from mcp import Client as McpClient

from shellquay import (
    Call,
    Client,
    CommandAction,
    ConnectionAction,
    FileWriteAction,
    Principal,
    QuayError,
    ShellState,
    TransferAction,
)
from shellquay.cli import run
from shellquay.protocol.server import owner_server
from shellquay.testing import eventually
from shellquay_approve.remember import memory

pytestmark = pytest.mark.anyio

HOSTS = {"web": {"transport": "local", "host_role": "server"}, "db": {"transport": "local", "host_role": "server"}}
OPAQUE = 'eval "$(echo true)"'


class Person(Client):
    """Says yes, and remembers that if `remembers` is set."""

    name = "person"
    remembers = True
    covers = None

    async def confirm(self, prompt, key):
        self.covers = ""
        return True

    async def confirm_and_remember(self, prompt, key, covers, offer_key):
        self.covers = covers
        return True, self.remembers


class Server:
    def __init__(self, quay):
        self.runtime, self._cwd = quay.runtime(), str(quay.work)

    async def offer(self, action, *, remember=True, host="web", principal="owner", **fields):
        """What the person was offered: "" for nothing, and None if they were not asked."""

        async def nothing(execution):
            return {}

        host, person = self.runtime.hosts.registered()[host], Person()
        person.remembers = remember
        action = action(host) if callable(action) else CommandAction(host, action, **{"cwd": self._cwd, **fields})
        await self.runtime.pipeline.run(Call("exec", principal=Principal(principal), client=person), action, nothing)
        return person.covers

    async def asks(self, action, **options):
        return await self.offer(action, remember=False, **options) is not None


@asynccontextmanager
async def serving(quay, *plugins, **settings):
    quay.configure("local", "classify", "approve", *plugins, hosts=HOSTS, **settings)
    server = Server(quay)
    try:
        yield server
    finally:
        await server.runtime.close()


# What is approved: what the person is told, what is then covered, and what still asks.
SCOPES = {
    "sudo cat /var/log/syslog": (
        "sudo with any read-only command, on web",
        [
            *(
                "sudo journalctl -u nginx 2>&1 | tail",
                "sudo -u app ls /srv 2>/dev/null; sudo df -h",
                "sudo cat /a > copy",
            ),
            *('sudo journalctl -u a --since "$(date +%F)"', "timeout 5 sudo cat /a"),
        ],
        [
            'sudo journalctl -u --since "$(date +--rotate)"',
            "sudo journalctl --since $(date '+%F --rotate')",
            'sudo journalctl --since "$(date +%F)" --rotate',
            "timeout 5 sudo touch /opt/b",
            "sudo cat /etc/shadow",
            "sudo cat /a; sudo touch /opt/b",
            "sudo sh -c 'cat /a >> /opt/b'",
            "sudo cat /a >> /etc/motd",
            "sudo LD_PRELOAD=/a.so cat /a",
            "sudo -R /mnt cat /a",
            "sudo su -c id",
            "echo 'touch /opt/b' | sudo sh",
            "sudo touch $(ls)",
            "sudo python3 -c 'print(1)'",
        ],
    ),
    "sudo systemctl restart nginx": (
        "`sudo systemctl restart` with other arguments, on web",
        ["sudo systemctl restart app worker", "sudo systemctl restart a && systemctl status a"],
        ["sudo systemctl enable nginx", "sudo systemctl restart a; sudo apt-get install b", "sudo ls"],
    ),
    "kubectl -n dev rollout restart deploy/a": (
        "`kubectl -n dev rollout restart` with other arguments, on web",
        ["kubectl -n dev rollout restart deploy/b"],
        ["kubectl -n prod rollout restart deploy/a", "kubectl -n dev rollout undo deploy/a"],
    ),
    "kubectl apply -f a -n dev": (
        "`kubectl apply -n dev` with other arguments, on web",
        ["kubectl apply -n dev -f b/c --wait"],
        [
            *(f"kubectl apply -f a {each}" for each in ("", "-n prod", "-nprod", "-n dev --context=prod", "-n dev $X")),
            "export KUBECONFIG=prod; kubectl apply -f a -n dev",
        ],
    ),
    "helm upgrade a ./a": (
        "`helm upgrade` ",
        ["helm upgrade b ./b --set c=d"],
        ["helm upgrade a ./a --kube-context b"],
    ),
    "systemctl restart a": ("`systemctl restart` ", ["systemctl restart b"], ["systemctl restart a -H prod"]),
    "acme deploy pg://dev/a": ("`acme deploy pg://dev/a` ", [], ["acme deploy pg://prod/a"]),
    "rsync a dev:/srv": ("`rsync dev:` ", ["rsync -a b dev:/opt"], ["rsync a prod:/srv"]),
    "echo id | sudo sh": ("exactly this command", [], ["echo 'touch /opt/b' | sudo sh"]),
    "sudo touch $(ls)": ("exactly this command", [], ["sudo mkdir $(ls)"]),
    "git push --force origin a": (
        "exactly this command, on web in ",
        ["git push --force origin a"],
        ["git push --force origin b", "git push --force origin a; true"],
    ),
    "echo a >> /etc/motd": ("exactly this command", ["echo a >> /etc/motd"], ["echo a >> /etc/hosts"]),
}


async def test_what_an_approval_covers(quay):
    async with serving(quay) as server:
        for approved, (told, covered, asking) in SCOPES.items():
            assert (await server.offer(approved)).startswith(told), approved
            assert [each for each in covered + asking if await server.asks(each)] == asking
            assert await server.asks(approved, host="db")
            assert await server.asks(approved, principal="grant")
            assert await server.asks(approved, cwd="/") == told.startswith("exactly")
            await server.runtime.release("owner")
            assert await server.asks(approved)


async def test_what_is_never_remembered(quay):
    def command(text, **fields):
        return lambda host: CommandAction(host, text, **fields)

    never = [
        "sudo cat /etc/shadow",
        "cat ~/.ssh/id_ed25519",
        "sudo mysql --password=Zk3x9Qw7Lm2Pv8 -e 'drop table a'",
        "sudo ./missing.sh",
        "touch only-ordinary",
        command("sudo ls", terminal=True),
        command("sudo ls", detail="Not protected: the snapshot failed"),
        command("sudo ls; pwd", shell_state=lambda: ShellState(functions=frozenset(["pwd"]))),
        lambda host: ConnectionAction(host, "trust the key of web"),
        lambda host: FileWriteAction(host, "edit a", path="a", detail="-old\n+new"),
    ]
    async with serving(quay, "redact", approval_mode="ask-writes") as server:
        await server.offer("sudo ls")
        assert [await server.offer(each) for each in never] == [""] * len(never)
        assert await server.asks("sudo ls; touch a")
    async with serving(quay, remember=False) as server:
        assert await server.offer("sudo ls") == ""


async def test_the_same_text_asks_again_when_its_script_or_variable_changes(quay):
    (quay.work / "app").mkdir()
    scripts = {"cd app && sudo ./run.sh": "app/run.sh", "sudo python3 a.py": "a.py", "sudo make install": "Makefile"}
    async with serving(quay) as server:
        for command, name in scripts.items():
            (quay.work / name).write_text("# one\n")
            assert (await server.offer(command)).endswith("while its scripts are unchanged")
            assert not await server.asks(command)
            (quay.work / name).write_text("# two\n")
            assert await server.asks(command)
        await server.offer('eval "$X"', shell_state=lambda: ShellState({"X": "true"}))
        assert not await server.asks('eval "$X"', shell_state=lambda: ShellState({"X": "true"}))
        assert await server.asks('eval "$X"', shell_state=lambda: ShellState({"X": "false"}))


async def test_a_remembered_sudo_lifts_confinement_for_nothing_else(quay):
    async with serving(quay, "confine") as server:
        if not (await server.offer("sudo ls", host="local")).endswith("it runs unconfined, so it can write anywhere"):
            pytest.skip("needs Landlock")
        assert not await server.asks("sudo cat /a | wc -l", host="local")
        for command in ("sudo ls; cargo build", "sudo ls > ~/listing"):
            assert await server.asks(command, host="local")
        assert await server.asks("sudo ls", host="local", unconfined=True)


async def test_it_ends_after_an_hour_or_with_a_change_of_policy(quay, monkeypatch):
    async with serving(quay) as server:
        queue = server.runtime.approval_queues[0]
        quay.policy_file.parent.mkdir()

        def switch_off_and_on():
            for remember in (False, True):
                quay.configure("local", "classify", "approve", hosts=HOSTS, remember=remember)

        def add_policy():
            quay.policy_file.write_text('users_may_set = ["disabled_plugins"]')

        for change in (switch_off_and_on, add_policy, quay.policy_file.unlink):
            await server.offer("sudo ls")
            assert not await server.asks("sudo ls")
            change()
            assert await server.asks("sudo ls")
        await server.offer("sudo ls", host="db")
        (left,) = await queue.remembered()
        assert left.expires_at == pytest.approx(time.time() + 3600, abs=100)
        monkeypatch.setattr(memory, "time", type("Clock", (), {"time": lambda: left.expires_at}))
        assert await server.asks("sudo ls", host="db")
        assert await queue.remembered() == []


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_form_offers_it_and_the_log_names_it(quay, mode):
    quay.configure("local", "classify", "approve", "audit", approvers=["elicitation"])
    forms = []
    answers = [{"confirm": True}, {"confirm": False, "remember": True}, {"confirm": True, "remember": True}]

    async def fill_in(context, params):
        forms.append(params.requested_schema)
        return types.ElicitResult(action="accept", content=answers.pop(0))

    runtime = quay.runtime()
    async with McpClient(owner_server(runtime), mode=mode, elicitation_callback=fill_in) as client:
        results = [(await client.call_tool("exec", {"command": OPAQUE})).structured_content for _ in range(4)]
        (remembered,) = await runtime.approval_queues[0].remembered()
        await runtime.approval_queues[0].revoke(remembered.id)
    await runtime.close()
    assert [each.get("exit_code") for each in results] == [0, None, 0, 0]
    box = forms[0]["properties"]["remember"]
    assert (box["default"], box["description"], forms[0]["required"]) == (
        False,
        f"Covers {remembered.covers}.",
        ["confirm"],
    )
    log = "".join(file.read_text() for file in quay.home.rglob("audit*.jsonl"))
    assert f"{remembered.by}, remembered as {remembered.id}" in log
    assert f"remembered approval {remembered.id} from {remembered.by}" in log
    for verb in ("remember", "revoke"):
        assert f"{verb} approval {remembered.id}, which covers {remembered.covers}" in log


async def test_the_console_settles_covered_requests_and_leaves_no_yes_after_a_revocation(quay):
    async def nothing(execution):
        return {}

    async with serving(quay, approvers=["console"]) as server:
        runtime, queue = server.runtime, server.runtime.approval_queues[0]
        action = CommandAction(runtime.hosts.registered()["web"], "sudo ls")
        with pytest.raises(QuayError, match="Nothing ran yet"):
            await runtime.pipeline.run(Call("exec"), action, nothing)
        (request,) = await queue.pending()
        waiting = asyncio.create_task(runtime.pipeline.run(Call("exec"), replace(action, text="sudo id"), nothing))

        async def both_are_open():
            return len(await queue.pending()) == 2

        await eventually(both_are_open)
        assert await queue.remember(request.id)
        (remembered,) = await queue.remembered()
        assert remembered.id in (await waiting)["approval"]
        assert [await queue.revoke(remembered.id) for _ in range(2)] == [True, False]
        (quay.home / "approvals/last-poll").unlink()
        with pytest.raises(QuayError, match="Nothing ran yet"):
            await runtime.pipeline.run(Call("exec"), action, nothing)


async def test_a_variable_that_chooses_the_target_belongs_to_the_scope(quay):
    def shell(**variables):
        return {"shell_state": lambda: ShellState(variables)}

    async with serving(quay) as server:
        for command in ("kubectl apply -f a", "kubectl delete pod a"):
            await server.offer(command, **shell(KUBECONFIG="dev"))
            assert not await server.asks(command, **shell(KUBECONFIG="dev", COLUMNS="80"))
            assert await server.asks(command, **shell(KUBECONFIG="prod"))


async def test_credentials_are_not_reached_by_a_pattern_a_link_or_a_folder(quay):
    for name in ("keys/deep/.ssh/id_rsa", "db/.pgpass", "logs/a.log", "logs/.hidden"):
        (quay.work / name).parent.mkdir(parents=True, exist_ok=True)
        (quay.work / name).touch()
    (quay.work / "link").symlink_to("keys/deep/.ssh/id_rsa")
    (quay.work / "folder").symlink_to("keys/deep/.ssh")

    def transfer(direction, local, remote):
        paths = {"local_path": str(quay.work / local), "remote_path": str(quay.work / remote)}
        return lambda host: TransferAction(host, direction, direction=direction, **paths)

    covered = ["grep -r x /var/log", "grep -r x /etc/nginx", "grep -r . ./logs", "cat logs/*", "ls -R /etc keys link"]
    never = ["grep -r ^a: /etc/sha*", "grep -rs ^a: /etc --include=shadow", "grep -r x keys", "rg x ./db", "grep -r x"]
    never += ["cat link", "cat folder/id_rsa", "cat db/.pg*", "grep -r x ~", "find keys -exec cat {} +"]
    never = [*(f"sudo {each}" for each in never), "cd keys && sudo grep -r x deep/"]
    never += [transfer("upload", each, "a") for each in ("keys/deep/.ssh/id_rsa", "keys/deep/.ssh", "keys")]
    never += [transfer("download", "a", "db"), transfer("upload", "logs/a.log", ".ssh/authorized_keys")]
    async with serving(quay) as server:
        await server.offer("sudo cat /a")
        assert [each for each in covered if await server.asks(f"sudo {each}")] == []
        assert [each for each in never if await server.offer(each) != ""] == []
        assert await server.asks("sudo sh -c 'cat /root/.ss?/id_rsa'")
        assert await server.asks("ls | sudo xargs cat")
        assert await server.offer(transfer("upload", "logs", "a"))


async def test_the_command_line_gives_advice_that_fits_it(quay, monkeypatch):
    async def message(**settings):
        arguments = Namespace(
            command=[OPAQUE], host=None, cwd=None, timeout=None, yes=False, unconfined=False, json=False
        )
        async with serving(quay, login_environment=False, **settings) as server:
            with pytest.raises(QuayError) as caught:
                await run.COMMAND.run(server.runtime, arguments)
        return caught.value.message

    async def refuse(self, prompt, key):
        return False

    monkeypatch.setattr(run._Terminal, "confirm", refuse)
    assert "start `shellquay approve` in another terminal" in await message(approvers=["console"])
    assert (await message()).endswith("in another way.")
