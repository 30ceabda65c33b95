"""Who acted, who refused, and what became of a request that waited."""

import asyncio
import os
import pwd
import shutil
import socket
from pathlib import Path

import pytest

from shellquay import Action, Answer, Approver, Call, Checkpoint, Client, Principal, QuayError, hookimpl
from shellquay.pipeline import waiting
from shellquay.protocol.dispatch import Dispatcher
from shellquay.testing import eventually
from shellquay_audit import records
from shellquay_audit.follow import follow
from shellquay_audit.verify import verify

pytestmark = pytest.mark.anyio

USER = pwd.getpwuid(os.geteuid()).pw_name
STORED = Path(__file__).parents[3] / "tests/stored/v1/audit-rotated"


async def listed(log, *names, **filters):
    return [tuple(each.get(name) for name in names) for each in (await log.page(**filters))["entries"]]


def with_approver(quay, ask):
    class Backend(Approver):
        name, default_rank = "backend", 0

        async def ask(self, request):
            return await ask()

    class Plugin:
        @hookimpl
        def shellquay_approvers(self):
            return [Backend()]

    quay.configure("local", "audit", Plugin())


@pytest.mark.parametrize("mode", ["full", "metadata-only"])
async def test_records_name_the_account_the_machine_and_who_refused(log, quay, monkeypatch, mode):
    for name in ("USER", "LOGNAME", "LNAME", "USERNAME", "HOSTNAME"):
        monkeypatch.setenv(name, "someone-else")
    quay.configure("local", "classify", "approve", "audit", audit_mode=mode, deny=["id"], approvers=["elicitation"])
    async with quay.client(answer=False) as client:
        session = await client.session()
        for command in ("true", "id", "helm uninstall shop"):
            await client.run(session, command)
    async with quay.client() as client:
        await client.call("exec", command="helm uninstall shop")
    assert {(each["user"], each["machine"]) for each in log.records()} == {(USER, socket.gethostname())}
    assert await listed(log, "outcome", "error", "refused_by") == [
        ("refused", "approval_unavailable", "policy"),
        ("refused", "command_denied", "elicitation (mcp)"),
        ("refused", "command_denied", "policy"),
        ("ok", None, None),
    ]


async def test_a_grant_is_named_as_the_refuser_and_is_not_told_the_account(log):
    runtime = log.server(approval_mode="auto").runtime
    dispatcher, guest = Dispatcher(runtime, runtime.tools), Principal("grant:a", remote=True)
    await dispatcher.call("exec", {"command": "true", "detach": True}, guest, Client())

    def ended():
        raise QuayError("auth_failed", "This grant has ended.")

    def ended_after_the_intent():
        if log.records()[-1]["event"] == "intent":
            ended()

    for limit in ({"hosts": frozenset()}, {"check": ended}, {"check": ended_after_the_intent}):
        principal = Principal("grant:a", **limit)
        with pytest.raises(QuayError):
            await runtime.pipeline.run(Call("exec", principal=principal), Action(log.servers[0].host, "true"), None)
    entries = (await dispatcher.call("history", {}, guest, Client()))["entries"]
    assert [(each["outcome"], each["refused_by"]) for each in entries] == [("refused", "grant")] * 4
    assert not {"user", "machine"} & entries[0].keys()


async def test_a_refused_connection_is_recorded(log, monkeypatch):
    server = log.server()

    async def refuse(host, gate):
        raise QuayError("command_denied", "It is another name for a registered host.")

    monkeypatch.setattr(server.host.transport, "connect", refuse)
    with pytest.raises(QuayError):
        await server.runtime.pipeline.connect(Call("exec"), server.host)
    assert await listed(log, "outcome", "refused_by") == [("refused", "policy")]


@pytest.mark.parametrize("file_mb", [0.001, 8])
async def test_a_console_request_is_listed_once_with_what_became_of_it(log, quay, file_mb):
    quay.configure("local", "approve", "audit", approval_wait_sec=0, audit_file_mb=file_mb)
    console = quay.runtime().approvers[-1]
    async with quay.client() as client:
        ids = {each: (await client.call("exec", command=each))["request_id"] for each in ("true", "false", "true", ":")}
        assert await log.outcomes() == [(":", "pending"), ("true", "pending"), ("false", "pending")]
        assert await log.outcomes(outcome="refused") == []

        # Answers are recorded even if the agent never comes back.
        await console.answer(ids["false"], False)
        await console.answer(ids["true"], True)
        answered = [("true", "pending", f"console ({USER})", None), ("false", "refused", None, f"console ({USER})")]

        async def is_recorded():
            return (await listed(log, "command", "outcome", "approved_by", "refused_by"))[:2] == answered

        await eventually(is_recorded)
        assert (await client.call("exec", command="false"))["error"] == "command_denied"
        assert (await client.call("exec", command="true"))["exit_code"] == 0
        assert [each["command"] for each in (await client.call("history", outcome="pending"))["entries"]] == [":"]
    expected = [("true", "ok"), ("false", "refused"), (":", "pending")]
    assert [(each["command"], each["outcome"]) for page in await log.pages(1) for each in page["entries"]] == expected


async def test_a_token_request_is_pending_until_it_expires(log, quay, monkeypatch):
    quay.configure("local", "approve", "audit", approvers=["token"])
    async with quay.client() as client:
        token = (await client.call("exec", command="true"))["confirmation_token"]
        await client.call("exec", command="true", confirmation_token=token)
        await client.call("exec", command="false", confirmation_token=token)
        await client.call("exec", command=":")
    assert await listed(log, "outcome", "refused_by") == [("pending", None), ("refused", "token"), ("ok", None)]
    assert token not in str(log.records())
    monkeypatch.setattr(records, "timestamp", lambda: log.records()[-1]["expires"])
    assert await log.outcomes(outcome="expired") == [(":", "expired")]
    assert await log.outcomes(outcome="pending") == []


async def test_a_question_that_ends_the_call_is_pending_until_the_call_is_repeated(log, quay):
    quay.configure("local", "approve", "audit")
    async with quay.client(answer=True) as client:
        await client.call("exec", command="true")
    asked, intent, result = log.records()
    assert (asked["outcome"], intent["follows"], result["follows"]) == ("pending", asked["id"], asked["id"])
    assert await log.outcomes() == [("true", "ok")]
    log.rewrite(log.lines()[:1])
    assert await log.outcomes() == [("true", "pending")]
    assert (await anext(follow(log.files, 1)))["outcome"] == "pending"


@pytest.mark.parametrize(("ending", "outcome"), [("answer", "refused"), ("cancel", "expired")])
async def test_a_long_wait_inside_a_call_is_pending(log, quay, monkeypatch, ending, outcome):
    monkeypatch.setattr(waiting, "RECORD_AFTER_SEC", 0)
    answer = asyncio.get_running_loop().create_future()
    with_approver(quay, lambda: answer)
    runtime = quay.runtime()
    action = Action(runtime.hosts.registered()["local"], "restart")
    call = asyncio.create_task(runtime.pipeline.run(Call("exec"), action, None))
    assert await eventually(log.outcomes) == [("restart", "pending")]
    answer.set_result(Answer(False, "Ada")) if ending == "answer" else call.cancel()
    await asyncio.gather(call, return_exceptions=True)
    await runtime.close()
    assert await log.outcomes() == [("restart", outcome)]


@pytest.mark.parametrize(("mode", "outcome"), [("ask-destructive", "ok"), ("deny", "refused")])
async def test_a_command_that_its_checkpoint_stops_is_listed_once(log, quay, monkeypatch, mode, outcome):
    async def fail(self, action, required):
        return Checkpoint({}, "the disk is full")

    quay.configure("local", "classify", "approve", "checkpoints", "audit", approval_mode=mode, audit_file_mb=0.001)
    runtime = quay.runtime()
    (checkpointer,) = runtime.plugins.collect("shellquay_checkpointers", config=runtime.config, runtime=runtime)
    monkeypatch.setattr(type(checkpointer), "save", fail)
    command = "touch made # " + "x" * 1100
    async with quay.client(answer=True) as client:
        await client.call("exec", command=command)
    assert await log.outcomes() == [(command, outcome)]
    assert log.records()[1]["outcome"] == ("pending" if outcome == "ok" else "refused")


async def test_new_records_follow_released_ones_in_one_file(log, quay):
    shutil.copytree(STORED, log.files.folder)
    quay.configure("local", "approve", "audit", approval_wait_sec=0)
    async with quay.client() as client:
        await client.call("exec", command="helm uninstall shop")
        found = (await client.call("history", text="HELM"))["entries"]
    assert [(each["outcome"], each.get("user")) for each in found] == [("pending", USER), ("refused", None)]
    assert [outcome for _, outcome in await log.outcomes()] == ["pending", "failed", "refused", "refused", "ok"]
    report = await verify(log.files)
    assert (report.problems, report.files, report.records) == ([], 2, 9)
