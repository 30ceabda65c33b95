"""The pipeline's rules, with throwaway plugins at each stage."""

from types import SimpleNamespace

import pytest

from shellquay import (
    Answer,
    Approver,
    AuditSink,
    Classifier,
    Command,
    Finding,
    Grade,
    Parser,
    Principal,
    QuayError,
    Redactor,
    Rewrite,
    Rewriter,
    Script,
    hookimpl,
)
from shellquay.contracts.calls import Client
from shellquay.protocol.dispatch import Dispatcher
from shellquay.testing import untagged
from shellquay.transports import Transport

pytestmark = pytest.mark.anyio


def plugin(**parts):
    return SimpleNamespace(**{f"shellquay_{kind}": hookimpl(returning([part])) for kind, part in parts.items()})


def returning(value):
    return lambda: value


class Words(Parser):
    def parse(self, source):
        program, *args = source.text.split()
        return Script(source, (Command(program, tuple(args)),))


class Always(Classifier):
    def __init__(self, grade):
        self.grade = grade

    def classify(self, script, host):
        yield Finding(self.grade, f"always {self.grade}")


class Log(AuditSink):
    def __init__(self):
        self.events = []

    async def record(self, event, host):
        self.events.append(event)


class Broken(Classifier, Approver, AuditSink, Redactor):
    name, default_rank = "broken", 1

    def fail(self, *arguments):
        raise RuntimeError("broken")

    classify = ask = record = find = fail


def graded(grade):
    return plugin(parsers=Words(), classifiers=Always(grade))


@pytest.mark.parametrize(
    ("mode", "expected"),
    {
        "auto": "run run run run run",
        "ask-destructive": "run run ask ask ask",
        "ask-writes": "run ask ask ask ask",
        "ask-all": "ask ask ask ask ask",
        "deny": "run run refuse refuse refuse",
        "read-only": "run refuse refuse refuse refuse",
    }.items(),
)
async def test_modes(quay, mode, expected):
    classifier, seen = Always(None), []
    quay.configure("local", "approve", plugin(parsers=Words(), classifiers=classifier), approval_mode=mode)
    async with quay.client(answer=True) as client:
        for classifier.grade in Grade:
            client.prompts.clear()
            result = await client.call("exec", command="true")
            seen.append("refuse" if result.get("error") == "command_denied" else "ask" if client.prompts else "run")
    assert seen == expected.split()


async def test_core_and_one_transport_refuse_everything(quay):
    quay.configure("local")
    async with quay.client(answer=True) as client:
        result = await client.call("exec", command="touch made")
    assert (result["error"], "opaque" in result["message"]) == ("approval_unavailable", True)
    assert not (quay.work / "made").exists()


@pytest.mark.parametrize("order", [1, -1])
def test_the_strictest_verdict_wins_in_any_order(quay, order):
    quay.configure("local", *[graded(Grade.SAFE), plugin(classifiers=Always(Grade.DESTRUCTIVE))][::order])
    assert quay.verdict("ls").reasons == ["always destructive"]


@pytest.mark.parametrize(
    ("kind", "mode", "error"),
    [
        ("classifiers", "auto", "command_denied"),
        ("approvers", "ask-all", "approval_unavailable"),
        ("audit_sinks", "auto", "audit_unavailable"),
    ],
)
async def test_a_guard_that_raises_refuses(quay, kind, mode, error):
    quay.configure("local", plugin(**{kind: Broken()}), approval_mode=mode)
    async with quay.client() as client:
        assert (await client.call("exec", command="touch made"))["error"] == error
    assert not (quay.work / "made").exists()


async def test_a_redactor_that_raises_withholds_the_output(quay):
    quay.configure("local", plugin(redactors=Broken()), approval_mode="auto")
    async with quay.client() as client:
        result = await client.call("exec", command="echo private")
    assert (untagged(result["stdout"]), result["exit_code"]) == ("[quay-redacted:withheld]", 0)


async def test_one_string_is_graded_shown_audited_and_run(quay):
    class Loud(Rewriter):
        async def rewrite(self, command, host):
            return Rewrite(f"{command} loud", lambda text, exit_code: text.split())

    log = Log()
    quay.configure("local", "approve", graded(Grade.OPAQUE), plugin(rewriters=Loud(), audit_sinks=log))
    async with quay.client(answer=True) as client:
        result = await client.call("exec", command="echo a", format="json")
    assert (result["parsed"], result["stdout"], result["command"]) == (["a", "loud"], "", "echo a loud")
    assert client.prompts[0].startswith("echo a loud\n")
    assert [(event["event"], event["command"]) for event in log.events] == [
        ("intent", "echo a loud"),
        ("result", "echo a loud"),
    ]
    assert log.events[1]["approved_by"].startswith("elicitation")


async def test_a_rewrite_is_no_way_round_a_fence(quay):
    quay.configure("local", "classify", "structured", deny=["df -h"])
    async with quay.client() as client:
        assert (await client.call("exec", command="df -h", format="json"))["error"] == "command_denied"


async def test_a_session_can_narrow_the_fence_but_not_widen_it(quay):
    log = Log()
    quay.configure("local", graded(Grade.SAFE), plugin(audit_sinks=log), approval_mode="auto", deny=["touch"])
    async with quay.client() as client:
        session = await client.session(allow=["touch", "echo"])
        errors = [(await client.run(session, command)).get("error") for command in ("touch made", "true", "echo")]
    assert errors == ["command_denied", "command_denied", None]
    assert [event["outcome"] for event in log.events if "outcome" in event] == ["refused", "refused", "ok"]


async def test_a_mode_tightened_during_the_question_still_refuses(quay):
    class Tightens(Approver):
        name, default_rank = "tightens", 1

        async def ask(self, request):
            quay.configure("local", hosts={"local": {"approval_mode": "read-only"}})
            return Answer(True, "test")

    quay.configure("local", plugin(approvers=Tightens()))
    async with quay.client() as client:
        assert (await client.call("exec", command="touch made"))["error"] == "command_denied"


async def test_an_approved_connection_that_fails_is_recorded_as_failed(quay):
    class Unreachable(Transport):
        name, builtin_hosts, open = "far", ["far"], None

        def address(self, host):
            return "far away"

        async def connect(self, host, gate):
            await gate("connect to far", "")
            raise QuayError("auth_failed", "No.")

    log = Log()
    quay.configure("approve", plugin(transports=Unreachable(), audit_sinks=log))
    async with quay.client(answer=True) as client:
        assert (await client.call("exec", host="far", command="true"))["error"] == "auth_failed"
    assert [(event["event"], event.get("error")) for event in log.events] == [
        ("intent", None),
        ("result", "auth_failed"),
    ]


async def test_principals_see_only_their_own(quay):
    quay.configure("local", approval_mode="auto", hosts={"other": {"transport": "local"}})
    runtime = quay.runtime()
    dispatcher = Dispatcher(runtime, runtime.tools)
    owner, guest = Principal(), Principal("guest", frozenset(["other"]))

    async def call(principal, tool, **arguments):
        return await dispatcher.call(tool, arguments, principal, Client())

    session = (await call(owner, "session_create"))["session_id"]
    cut = await call(owner, "session_exec", session_id=session, command="seq 99999")
    job = await call(owner, "exec", command="sleep 100", background=True)
    refused = [
        await call(guest, "exec", command="true"),
        await call(guest, "session_exec", session_id=session, command="true"),
        await call(guest, "job_kill", job_id=job["job_id"]),
        await call(guest, "fetch_output", output_ref=cut["stdout_meta"]["output_ref"]),
    ]
    assert [each["error"] for each in refused] == [
        "host_not_found",
        "session_not_found",
        "job_not_found",
        "output_expired",
    ]
    assert await call(guest, "session_destroy", session_id=session) == {"destroyed": False}
    await runtime.release("guest")
    assert len((await call(owner, "session_list"))["sessions"]) == 1
    await runtime.close()
