"""`shellquay approve` on a real terminal, against servers in processes of their own."""

import json
import os
import pty
import secrets
import select
import shlex
import signal
import subprocess
import sys

import anyio
import pytest

from support.stdio import StdioServer
from support.sudo import sudo_machine

# With no classifier, every command needs approval, except on the host named free.
HOSTS = {"free": {"transport": "local", "approval_mode": "auto"}}


class Terminal:
    def __init__(self, argv, env):
        self._ours, theirs = pty.openpty()
        self.process = subprocess.Popen(argv, stdin=theirs, stdout=theirs, stderr=theirs, env=env)
        os.close(theirs)
        self._unread = b""

    def expect(self, text):
        """Return what was shown up to `text`."""
        while text.encode() not in self._unread:
            assert select.select([self._ours], [], [], 30)[0], self._unread
            self._unread += os.read(self._ours, 65536)
        shown, _, self._unread = self._unread.partition(text.encode())
        return shown.decode()

    def type(self, text):
        os.write(self._ours, text.encode())

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)


@pytest.fixture
def terminal(quay):
    opened = []

    def start(*options, **variables):
        opened.append(Terminal(quay.argv("approve", *options), os.environ | variables))
        return opened[-1]

    yield start
    for each in opened:
        each.close()


@pytest.fixture
def server(quay):
    quay.configure("local", "approve", hosts=HOSTS)
    with StdioServer() as started:
        yield started


def begin(server, command):
    server.send("tools/call", {"name": "exec", "arguments": {"command": command}})


def outcome(server):
    return server.read()["result"]["structuredContent"]


def listed(quay):
    return json.loads(quay.cli("approve", "--list", "--json").stdout)


def test_one_terminal_serves_several_servers(quay, server, terminal):
    with StdioServer() as second:
        assert server.call("exec", command="echo one")["error"] == "approval_pending"
        assert second.call("exec", command="echo two")["error"] == "approval_pending"
        person = terminal(SHELLQUAY_APPROVERS='["elicitation"]')
        shown = person.expect("[y/N]")
        assert "1 more waiting ---\r\necho one\r\nHost: local" in shown
        person.type("y\n")
        assert "echo two" in person.expect("[y/N]")
        person.type("\n")
        person.expect("Refused.")
        assert server.call("exec", command="echo one")["stdout"] == "one\n"
        assert second.call("exec", command="echo two")["error"] == "command_denied"

    begin(server, "echo three")
    person.expect("[y/N]")
    person.type("Yes\n")
    assert outcome(server)["stdout"] == "three\n"
    person.type("\x04")
    assert person.process.wait(30) == 0


def test_early_input_is_discarded_and_escapes_are_shown_as_text(server, terminal):
    server.call("exec", command="echo \x1b[2J\n" + "true\n" * 40)
    person = terminal()
    person.type("y\ny")
    shown = person.expect("[y/N]")
    assert "\x1b" not in shown
    assert shown.splitlines()[-2].startswith("Grade: opaque")
    person.type("\n")
    assert "Approved" not in person.expect("Refused.")
    person.process.send_signal(signal.SIGINT)
    assert person.process.wait(30) == 128 + signal.SIGINT


def test_a_killed_server_leaves_no_request_or_endpoint_file(quay, server, terminal):
    server.call("exec", command="true")
    person = terminal()
    person.expect("[y/N]")
    server.process.kill()
    server.process.wait()
    person.expect("was withdrawn")
    assert listed(quay) == []
    assert [entry.name for entry in (quay.home / "approvals").iterdir()] == ["last-poll"]


def test_a_suspended_server_is_named_and_served_once_it_resumes(server, terminal):
    server.call("exec", command="echo late")
    server.process.send_signal(signal.SIGSTOP)
    try:
        person = terminal()
        person.expect(f"pid {server.process.pid} isn't responding")
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert "echo late" in person.expect("[y/N]")


def test_approving_needs_a_terminal_but_listing_and_refusing_do_not(quay, server, terminal):
    first, second = (server.call("exec", command=f"echo {n}")["request_id"] for n in (1, 2))
    for options in ([], ["--yes", first]):
        refused = quay.cli("approve", *options, stdin="y\n")
        assert refused.returncode == 1
        assert "terminal" in refused.stderr
    rows = quay.cli("approve", "--list").stdout.splitlines()[1:]
    assert [(row[:8], row[-6:]) for row in rows] == [(first, "echo 1"), (second, "echo 2")]
    assert not (quay.home / "approvals/last-poll").exists()
    assert [quay.cli("approve", "--no", second).returncode for _ in range(2)] == [0, 1]
    terminal("--yes", first).expect("Approved")
    assert server.call("exec", command="echo 1")["stdout"] == "1\n"
    assert server.call("exec", command="echo 2")["error"] == "command_denied"


def test_a_listing_masks_secrets(quay):
    quay.configure("local", "approve", "redact")
    token = "ghp_" + secrets.token_hex(18)
    with StdioServer() as server:
        server.call("exec", command=f"GITHUB_TOKEN={token} true")
        (request,) = listed(quay)
    assert token not in request["prompt"]
    assert "[quay-redacted:" in request["prompt"]


def test_a_servers_own_shell_is_refused_however_it_starts_the_command(quay, server):
    request = server.call("exec", command="true")["request_id"]
    session = server.call("session_create", host="free")["session_id"]
    approve = shlex.join(quay.argv("approve", "--yes", request))
    on_a_terminal = shlex.join([sys.executable, "-c", "import pty, sys; pty.spawn(sys.argv[1:])"])
    unmarked = f"env -i HOME={quay.user_home} {on_a_terminal} {approve}"
    for command in (approve, unmarked, f"({unmarked} &) | cat"):
        result = server.call("session_exec", session_id=session, command=command)
        assert "shellquay started can't answer approvals" in result["stdout"] + result["stderr"]
    assert [each["id"] for each in listed(quay)] == [request]


def test_the_server_checks_its_caller_for_itself(quay, server):
    request = server.call("exec", command="true")["request_id"]
    program = (
        "import asyncio, pathlib; from shellquay_approve.protocol import ApprovalClient; "
        f"asyncio.run(ApprovalClient(pathlib.Path('{quay.home}/approvals')).answer('{request}', True))"
    )
    result = server.call("exec", host="free", command=shlex.join(["exec", "env", "-i", sys.executable, "-c", program]))
    assert "shellquay started can't answer approvals" in result["stderr"]
    assert [each["id"] for each in listed(quay)] == [request]


def test_a_one_off_run_is_only_kept_waiting_while_a_person_is_present(quay, terminal):
    quay.configure("local", "approve")
    assert "approval_unavailable" in quay.cli("run", "--", "echo once").stderr
    person = terminal()
    person.expect("Ctrl-C quits")
    with subprocess.Popen(quay.argv("run", "--", "echo once"), stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as run:
        person.expect("[y/N]")
        person.type("y\n")
        assert run.stdout.read() == b"once\n"


@pytest.mark.anyio
async def test_a_password_is_typed_unseen_and_asked_for_again_if_wrong(quay, terminal):
    def type_passwords(person, password):
        shown = person.expect("sudo password for nobody on box (Enter alone refuses): ")
        person.type("mistyped\n")
        shown += person.expect("Wrong password. sudo password for nobody on box (Enter alone refuses): ")
        person.type(f"{password}\n")
        return shown + person.expect("Sent.")

    with sudo_machine() as machine:
        quay.configure("classify", "approve", machine, hosts={"box": machine.host()})
        async with quay.client(answer=True) as client:
            assert "request_id" in await client.call("exec", host="box", command="sudo id -u")
            shown = await anyio.to_thread.run_sync(type_passwords, terminal(), machine.password)
            assert (await client.call("exec", host="box", command="sudo id -u"))["stdout"] == "0\n"
    assert "sudo id -u\r\nHost: box" in shown
    assert "mistyped" not in shown
    assert machine.password.split()[0] not in shown


def test_remembering_listing_revoking_and_giving_a_reason(quay, server, terminal):
    server.call("exec", command="echo again")
    person = terminal()
    assert "for an hour also allows exactly this command, on local" in person.expect("[y/N]")
    person.type("r\n")
    person.expect("remembered for an hour")
    assert server.call("exec", command="echo again")["stdout"] == "again\n"
    (remembered,) = json.loads(quay.cli("approve", "--remembered", "--json").stdout)
    assert (remembered["action"], remembered["principal"]) == ("echo again", "owner")
    assert quay.cli("approve", "--revoke", remembered["id"]).returncode == 0
    for typed, ending in (("n Use staging", "The person's reason: Use staging"), ("not4you 2", "in another way.")):
        begin(server, "echo again")
        person.expect("[y/N]")
        person.type(f"{typed}\n")
        assert outcome(server)["message"].endswith(ending)
