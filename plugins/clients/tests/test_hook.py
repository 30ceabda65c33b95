"""Commands of a client's own shell, through the real pipeline, checkpoints and audit log."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from argparse import Namespace
from itertools import count

import psutil
import pytest

from shellquay import Call, QuayError
from shellquay.organisation.file import POLICY_FILE
from shellquay.pipeline import external
from shellquay.testing import eventually, process_alive
from shellquay_checkpoints import checkpointer, undo
from shellquay_clients.hook import connection
from shellquay_clients.hook.protocols import CURSOR_AS_CLAUDE_CODE, Answer, Request, find_caller
from shellquay_clients.hook.results import Ending
from shellquay_clients.hook.reviewer import Reviewer

pytestmark = pytest.mark.anyio

PLUGINS = ("clients", "local", "classify", "checkpoints", "audit", "redact", "approve", "confine")
PUSH = "git push --force"
_calls = count()


class Hook:
    """The server's side, in this process."""

    def __init__(self, quay, capsys):
        self.quay, self.capsys = quay, capsys

    def start(self, **settings):
        self.quay.configure(*PLUGINS, **settings)
        self.runtime = self.quay.runtime()
        self.reviewer = Reviewer(self.runtime)

    async def __call__(self, command, client="claude-code", tool="bash", call_id=None, **variables):
        caller = find_caller(client, {}) if isinstance(client, str) else client
        request = Request(caller, tool, command, str(self.quay.work), "s-1", call_id or str(next(_calls)))
        return await self.reviewer.answer(request, {**os.environ, **variables})

    async def run(self, command):
        assert await self(command) == Answer()
        subprocess.run(command, shell=True, check=True)

    async def report(self, command, *ending):
        request = Request(find_caller("claude-code", {}), "bash", command, "/", "s-1", "")
        await self.reviewer.report(request, Ending(*ending or ["ok"]))

    async def history(self, **filters):
        (tool,) = (each for each in self.runtime.tools if each.name == "history")
        return (await tool.handler(Call("history"), tool.arguments(**filters)))["entries"][::-1]

    async def undo(self, *words):
        flags = dict.fromkeys(["list", "diff", "storage", "free", "all", "json"], False)
        assert await undo.run(self.runtime, Namespace(**flags, yes=True, host=None, dir=None, words=[*words])) == 0
        return "".join(self.capsys.readouterr())


@pytest.fixture
async def hook(quay, capsys, monkeypatch):
    monkeypatch.setattr(external, "ORDINARY_WAIT_SEC", 60)
    monkeypatch.setattr(external, "RISKY_WAIT_SEC", 60)
    monkeypatch.setattr(external, "END_WAIT_SEC", 60)
    for name in ("a", "b"):
        (quay.work / name).write_text(name)
    subprocess.run(["git", "init", "--quiet"], check=True)
    hook = Hook(quay, capsys)
    hook.start()
    yield hook
    await hook.runtime.pipeline.external.close()
    await hook.runtime.close()


async def test_it_abstains_asks_or_denies_and_history_claims_no_result(hook):
    assert await hook("ls") == Answer()
    asked = await hook(PUSH)
    assert (asked.decision, "destructive" in asked.reason) == ("ask", True)
    for client in ("codex", "gemini", CURSOR_AS_CLAUDE_CODE):
        denied = await hook("sudo true", client, call_id="x")
        assert (denied.decision, "`exec`" in denied.reason) == ("deny", True)
    for own in ("shellquay approve", "shellquay undo --yes", "cat ~/.shellquay/config.toml"):
        denied = await hook(own)
        assert (denied.decision, "`exec`" in denied.reason) == ("deny", False)
    entries = await hook.history()
    assert [each["outcome"] for each in entries] == ["unknown"] * 2 + ["refused"] * 6
    assert [entries[0][key] for key in ("tool", "client", "session_id")] == ["hook", "claude-code", "s-1"]
    assert "approved_by" not in entries[1]
    assert [each["command"] for each in await hook.history(outcome="unknown")] == ["ls", PUSH]
    assert "NUL" in (await hook("ls\0")).reason
    assert (await hook("Get-Item .", tool="powershell")).decision == "ask"


@pytest.mark.parametrize(
    ("settings", "command", "decision"),
    [
        ({"approval_mode": "auto"}, PUSH, None),
        ({"approval_mode": "ask-all"}, "ls", "ask"),
        ({"approval_mode": "read-only"}, "make", "deny"),
        ({"auto_approve": ["sudo true"]}, "sudo true", None),
        ({"approval_mode": "read-only", "treat_as_safe": ["acme status"]}, "acme status", None),
        ({"deny": ["curl"]}, "env curl x", "deny"),
    ],
)
async def test_the_mode_and_the_fences_apply(hook, settings, command, decision):
    hook.start(**settings)
    assert (await hook(command)).decision == decision


async def test_confinement_asks_nothing_and_inspection_has_the_clients_variables(hook, quay):
    assert await hook("touch /opt/shellquay-test/new") == Answer()
    (quay.user_home / "notes").write_text("mine")
    assert (await hook("rm $T", T=str(quay.user_home / "notes"))).decision == "ask"


async def test_changing_a_clients_hook_file_asks(hook, quay):
    (quay.work / ".cursor").mkdir()
    (quay.work / ".cursor/hooks.json").write_text("{}")
    for command in ("echo {} > .claude/settings.local.json", "rm .cursor/hooks.json", "cd .cursor && : > hooks.json"):
        assert (await hook(command)).decision == "ask"


async def test_the_clients_secrets_are_masked(hook):
    secret = "kQ7vX2mZp9Lw4RtY8"
    answer = await hook(f"sudo curl -H 'X: {secret}' x", SERVICE_TOKEN=secret)
    assert secret not in json.dumps([answer, await hook.history()])


async def test_undo_reverses_a_waived_deletion_and_warns_that_its_end_is_unknown(hook, quay):
    assert (await hook("rm a", "vscode", "run_in_terminal")).decision == "ask"
    await hook.run("rm a")
    assert (await hook.history())[-1]["allowed_by"] == "checkpoint"
    assert "its end is unknown: `rm a`" in await hook.undo()
    assert (quay.work / "a").read_text() == "a"
    (quay.work / "b").write_text("edited after the restore")
    assert "Nothing to undo" in await hook.undo()


async def test_edits_after_the_presumed_end_are_the_persons(hook, quay, monkeypatch):
    await hook.run("true > c")
    await hook.run("rm a")
    monkeypatch.setattr(external, "PRESUMED_END_SEC", 0)
    await hook.report("rm a", "background")
    await eventually(lambda: not hook.runtime.pipeline.external.busy, 60)
    (quay.work / "b").write_text("mine")
    assert "b (someone else changed it)" in await hook.undo()
    assert [(quay.work / name).read_text() for name in ("a", "b")] == ["a", "mine"]


def contents(quay):
    return {each.name: each.read_text() for each in quay.work.iterdir() if each.is_file()}


async def test_edits_after_a_reported_end_or_a_declined_question_are_the_persons(hook, quay):
    await hook.run("rm a")
    await hook.report("rm a")
    await hook("make test")
    await hook.report("make test", "failed", 2)
    (quay.work / "b").write_text("mine")
    assert (await hook(PUSH)).decision == "ask"
    (quay.work / "c").write_text("mine")
    assert "Warning" not in await hook.undo()
    assert contents(quay) == {"a": "a", "b": "mine", "c": "mine"}
    outcomes = [(each["outcome"], each.get("exit_code")) for each in await hook.history(tool="hook")]
    assert outcomes == [("ok", None), ("failed", 2), ("unknown", None)]


async def test_a_command_counts_once_it_is_reported_even_after_a_question_and_a_later_command(hook, quay):
    assert (await hook("sudo make")).decision == "ask"
    await hook("ls")
    (quay.work / "a").unlink()
    await hook.report("sudo make")
    (quay.work / "b").write_text("mine")
    await hook.undo()
    assert contents(quay) == {"a": "a", "b": "mine"}


@pytest.mark.parametrize("in_background", [False, True])
async def test_undo_does_not_guess_between_a_doubtful_change_and_an_earlier_one(hook, quay, in_background):
    await hook.run("rm a")
    await hook("make test")
    if in_background:
        await hook.report("make test", "background")
        await hook("ls")
    (quay.work / "b").write_text("mine")
    with pytest.raises(QuayError, match="may be your own") as raised:
        await hook.undo()
    await hook.undo(*raised.value.message.split("\n")[1].split()[-3:])
    assert contents(quay) == {"a": "a", "b": "mine"}


async def test_a_command_that_the_hook_has_stopped_waiting_for_is_recorded_as_refused(hook, quay):
    request = Request(find_caller("codex", {}), "bash", "make", str(quay.work), "s-1", "")
    assert (await hook.reviewer.answer(request, os.environ, deadline=0)).decision == "deny"
    assert [each["outcome"] for each in await hook.history()] == ["refused"]


def test_a_server_is_replaced_when_it_does_not_answer_or_the_policy_changes(quay, monkeypatch):
    def time_out(*arguments):
        raise connection.NoAnswer

    monkeypatch.setattr(connection, "_server_name", lambda environment: "stuck")
    monkeypatch.setattr(connection, "_exchange", time_out)
    (quay.home / "hook").mkdir(parents=True)
    monkeypatch.chdir(quay.home / "hook")
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("stuck.sock")
        listener.listen()
        with pytest.raises(connection.NoAnswer):
            connection.ask(str(quay.home), Request(find_caller("codex", {}), "bash", "ls", "/", None, ""), 0)
    assert not os.path.exists("stuck.sock")

    assert str(POLICY_FILE) == connection.POLICY_FILE
    monkeypatch.setattr(connection, "POLICY_FILE", str(policy := quay.work / "policy.toml"))
    before = connection._version(str(quay.home))
    policy.write_text("")
    assert connection._version(str(quay.home)) != before


async def test_undo_points_to_an_approved_command_that_was_never_reported(hook, quay):
    assert (await hook("rm a", "vscode", "run_in_terminal")).decision == "ask"
    (quay.work / "b").write_text("mine")
    assert "rm a" not in await hook.undo()
    (quay.work / "a").unlink()
    assert "If it did run: shellquay undo" in await hook.undo()


async def test_undo_names_another_workspace_that_a_command_changed(hook, quay):
    await hook("make")
    await hook.report("make")
    subprocess.run("git init -q ../other && echo x > ../other/x", shell=True, check=True)
    await hook.run("cd ../other && rm x")
    await hook.report("cd ../other && rm x")
    assert "in another workspace" in await hook.undo()


async def test_a_session_may_delete_what_it_has_made(hook, quay):
    await hook.run("echo x > ../made")
    assert await hook("rm ../made", "codex") == Answer()


async def test_a_slow_checkpoint_blocks_only_a_deletion_that_needs_it(hook, monkeypatch):
    may_finish, take = asyncio.Event(), checkpointer.take_snapshot

    async def slow(*arguments):
        await may_finish.wait()
        return await take(*arguments)

    monkeypatch.setattr(checkpointer, "take_snapshot", slow)
    monkeypatch.setattr(external, "ORDINARY_WAIT_SEC", 0.01)
    monkeypatch.setattr(external, "RISKY_WAIT_SEC", 0.01)
    try:
        first = await hook("make")
        assert (first.decision, "took over" in first.warning) == (None, True)
        assert await hook("make all") == Answer()
        assert [(await hook("rm a", client)).decision for client in ("claude-code", "codex")] == ["ask", "deny"]
        overwrites = [await hook("echo x > a", client) for client in ("claude-code", "codex")]
        assert [each.decision for each in overwrites] == ["ask", "deny"]
        assert not any("allowed_by" in each for each in await hook.history())
    finally:
        may_finish.set()
    await hook.runtime.pipeline.external.finish_checkpoints()
    assert "\n1-" in await hook.undo("--list")


async def test_a_failed_checkpoint_warns_once_and_counts_as_nobodys_yes(hook, quay):
    hook.start(checkpoint_dir=str(quay.work / "a/store"))
    first = await hook("make")
    assert (first.decision, "can't be saved" in first.warning) == (None, True)
    hook.reviewer = Reviewer(hook.runtime)
    assert await hook("make") == Answer()
    assert (await hook("rm b")).decision == "ask"
    assert [(await hook(each)).decision for each in ("echo x > b", "echo x >> b", "echo x > new")] == [
        "ask",
        None,
        None,
    ]
    (notice,) = quay.home.glob("checkpoint-notices/*.failure")
    assert json.loads(notice.read_text())["accepted"] is False


async def test_a_command_that_arrives_twice_is_recorded_once(hook, monkeypatch):
    monkeypatch.setattr("shellquay_clients.hook.reviewer.REPEAT_WITHIN_SEC", 600)
    await asyncio.gather(hook("ls", call_id="1"), hook("ls", call_id="1"))
    await hook("ls", call_id="2")
    await asyncio.gather(hook("pwd", "cursor"), hook("pwd", CURSOR_AS_CLAUDE_CODE))
    await hook("id", "gemini")
    await hook("id", "codex")
    assert [each["command"] for each in await hook.history()] == ["ls", "ls", "pwd", "id", "id"]


async def test_a_command_that_cannot_be_recorded_is_denied(hook, quay):
    (quay.home / "audit").write_text("in the way")
    denied = await hook("ls")
    assert (denied.decision, "audit log" in denied.reason) == ("deny", True)


def servers_of(home):
    found = psutil.process_iter(["cmdline"])
    return [each.pid for each in found if any(word.startswith(f"{home}/hook/") for word in each.info["cmdline"] or ())]


async def test_the_command_shares_one_server_which_follows_the_settings_and_stops_with_its_socket(quay):
    def hook(command):
        payload = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(quay.work)}
        done = quay.cli("hook", "codex", stdin=json.dumps(payload))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout and json.loads(done.stdout)["hookSpecificOutput"]["permissionDecisionReason"]

    quay.configure("clients", "local", "classify")
    try:
        assert await asyncio.gather(*(asyncio.to_thread(hook, "ls") for _ in range(2))) == ["", ""]
        (first,) = servers_of(quay.home)
        quay.configure("clients", "local", "classify", deny=["ls"])
        assert "deny list" in hook("ls")
        await eventually(lambda: not process_alive(first))
    finally:
        for path in quay.home.glob("hook/*.sock"):
            path.unlink()
    await eventually(lambda: not servers_of(quay.home))
    (quay.home / "config.toml").write_text("deny = [")
    assert "config.toml" in hook("ls")


def test_the_command_imports_neither_core_nor_its_libraries():
    script = "import sys, shellquay.cli.entry, shellquay_clients.hook.command; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"shellquay._api", "pydantic", "asyncio"}.isdisjoint(loaded)
