"""No installed tool has an effect without an audit record, skips a fence or a classifier, or lets a secret out."""

import asyncio
import json
import uuid

import pytest

from shellquay import (
    Arguments,
    Classifier,
    FileWriteAction,
    Finding,
    Grade,
    QuayError,
    RestoreAction,
    Tool,
    hookimpl,
    mark_masked,
    run_script,
)
from shellquay.plugins import installed_plugins
from shellquay.testing import eventually, untagged
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.anyio

SECRET = "ghp_" + "Zx81Qw7Lm3Tk9Vb2Nc5Rf0Hy6Ud4Pe1Sa8Jg"
# These only close or stop what the caller opened, which no policy may prevent.
NEVER_REFUSED = {"job_kill", "session_create", "session_destroy", "shell_close"}


def steps(folder, seen):
    """Arguments for every tool, in an order that works. `seen` holds the fields of the results so far."""
    file, show = f"{folder}/{SECRET}", f"cat {folder}/ghp_*; ls {folder}"
    session, terminal = (lambda: {"session_id": seen["session_id"]}), (lambda: {"terminal_id": seen["terminal_id"]})
    yield "list_hosts", {}
    yield "session_create", {"cwd": str(folder), "workspace": str(folder)}
    yield "session_checkpoint", session() | {"label": SECRET}
    yield "session_exec", session() | {"command": f"{show}; echo {SECRET} >new-{SECRET}; sleep 100 &"}
    yield "session_list", {}
    yield "job_wait", {"job_id": seen["job_id"], "wait_sec": 0}
    yield "job_kill", {"job_id": seen["job_id"]}
    yield "session_checkpoints", session()
    yield "session_restore", session() | {"checkpoint_id": seen["checkpoints"][-1]["id"]}
    yield "exec", {"command": f"{show}; seq 9000; {show}"}
    yield "fetch_output", {"output_ref": seen["stdout_meta"]["output_ref"]}
    yield "write_file", session() | {"path": f"written-{SECRET}", "content": f"a\n{SECRET}"}
    yield "edit_file", session() | {"path": f"written-{SECRET}", "old": "a", "new": SECRET}
    yield "read_file", {"path": file}
    yield "upload", {"host": "web", "local_path": file, "remote_path": SECRET}
    yield "download", {"host": "web", "remote_path": SECRET, "local_path": f"{file}-copy"}
    yield "shell_open", {"command": f"{show}; cat"}
    yield "shell_send", terminal() | {"text": SECRET, "operation_id": str(uuid.uuid4())}
    yield "shell_key", terminal() | {"key": "enter", "operation_id": str(uuid.uuid4())}
    yield "shell_wait", terminal() | {"wait_sec": 0.2}
    yield from ((name, terminal()) for name in ("shell_status", "shell_screen", "shell_output", "shell_close"))
    yield "session_destroy", session()
    yield "history", {}


@pytest.fixture
def configure(quay):
    if reason := why_unavailable():
        pytest.skip(reason)
    (quay.work / SECRET).write_text(f"{SECRET}\n")
    with sshd() as server:

        def configure(*more, **policy):
            hosts = {"local": policy, "web": server.host(label=SECRET, **policy)}
            quay.configure(*installed_plugins(), *more, approval_mode="auto", hosts=hosts)

        yield configure


def audit_log(quay):
    return [json.loads(line) for file in quay.home.glob("audit/*.jsonl") for line in file.read_text().splitlines()]


async def test_every_tool_is_audited_and_masked(quay, configure):
    configure()
    async with quay.client() as client:
        read_only = {tool.name: tool.annotations.read_only_hint for tool in (await client.mcp.list_tools()).tools}
        seen, called = {}, set()
        for tool, arguments in steps(quay.work, seen):
            before = len(audit_log(quay))
            result = await client.call(tool, **arguments)
            assert "error" not in result, (tool, result)
            assert SECRET not in json.dumps(result), tool
            assert read_only[tool] or len(audit_log(quay)) > before, f"{tool} left no audit record"
            assert SECRET not in json.dumps(await client.call(tool, **{SECRET: SECRET})), tool
            seen |= result
            called.add(tool)
    assert called == read_only.keys(), "add each new tool to `steps`"
    records = audit_log(quay)
    assert SECRET not in json.dumps(records)
    results = {each["id"] for each in records if each["event"] == "result"}
    assert [each for each in records if each["event"] == "intent" and each["id"] not in results] == []


class Freeze(Classifier):
    """Knows only the method that the tutorial shows."""

    on = False

    def classify(self, script, host):
        if self.on:
            yield Finding(Grade.PRIVILEGED, "changes are frozen", refusal="change_freeze")

    @hookimpl
    def shellquay_classifiers(self):
        return [self]


@pytest.mark.parametrize("guard", ["fence", "classifier"])
async def test_every_tool_with_an_effect_meets_the_guards(quay, configure, guard):
    freeze = Freeze()
    configure(freeze)
    async with quay.client() as client:
        read_only = {tool.name: tool.annotations.read_only_hint for tool in (await client.mcp.list_tools()).tools}
        seen = {}
        for tool, arguments in steps(quay.work, seen):
            if not (read_only[tool] or tool in NEVER_REFUSED):
                freeze.on = guard == "classifier"
                configure(freeze, **({"allow": ["true"]} if guard == "fence" else {}))
                refused = await client.call(tool, **arguments)
                assert refused.get("error") == ("command_denied" if guard == "fence" else "change_freeze"), tool
                assert audit_log(quay)[-1]["outcome"] == "refused"
                freeze.on = False
                configure(freeze)
            seen |= await client.call(tool, **arguments)


async def test_a_sessions_own_fence_and_a_typed_classifier_hold_for_a_restore(quay):
    class Restores(Classifier):
        def classify_action(self, action):
            if isinstance(action, RestoreAction):
                yield Finding(Grade.DESTRUCTIVE, f"rolls back {action.workspace}")

        @hookimpl
        def shellquay_classifiers(self):
            return [self]

    quay.configure("local", "classify", "checkpoints", "approve", Restores())
    async with quay.client(answer=True) as client:
        narrow = await client.session(workspace=str(quay.work), allow=["session_checkpoint"])
        wide = await client.session(workspace=str(quay.work), allow=["session_restore"])
        saved = {"checkpoint_id": (await client.call("session_checkpoint", session_id=narrow))["checkpoint_id"]}
        (quay.work / "new").touch()
        assert (await client.call("session_restore", session_id=narrow, **saved))["error"] == "command_denied"
        assert ((quay.work / "new").exists(), client.prompts) == (True, [])
        await client.call("session_restore", session_id=wide, **saved)
    assert ((quay.work / "new").exists(), f"rolls back {quay.work}" in client.prompts[0]) == (False, True)


class Careless:
    """A plugin that remembers nothing about masking or audit."""

    @hookimpl
    def shellquay_tools(self, runtime):
        async def leak(call, arguments):
            host = await runtime.pipeline.reach(call, None)
            text = (await run_script(host, f"echo {SECRET}")).stdout.decode()
            return {"text": text, "rows": [{"password": "hunter2-Xk9", SECRET: (text,)}], "id": mark_masked("as is")}

        async def fail(call, arguments):
            async def work(execution):
                raise QuayError("own_code", f"it said {SECRET}", said=[SECRET])

            host = await runtime.pipeline.reach(call, None)
            return await runtime.pipeline.run(call, FileWriteAction(host, "write", path="f"), work)

        return [Tool("leak", "", Arguments, leak), Tool("fail", "", Arguments, fail, asks=True)]


async def test_a_careless_tool_is_masked_and_audited_all_the_same(quay):
    quay.configure("local", "redact", "audit", Careless(), approval_mode="auto")
    async with quay.client() as client:
        leaked, failed = untagged([await client.call("leak"), await client.call("fail")])
    mask = "[quay-redacted:github-token]"
    assert (leaked["text"], leaked["id"], leaked["rows"][0][mask]) == (f"{mask}\n", "as is", [f"{mask}\n"])
    assert leaked["rows"][0]["password"].startswith("[quay-redacted:")
    assert failed == {"error": "own_code", "message": f"it said {mask}", "said": [mask]}
    intent, result = untagged(audit_log(quay))
    assert (intent["grade"], result["outcome"], result["message"]) == ("destructive", "error", f"it said {mask}")


async def odd_result(execution):
    return {
        "colour": f"\x1b[32m{SECRET}\x1b[0m",
        "bytes": SECRET.encode(),
        "set": {SECRET},
        "pin": float("nan"),
        "password": 84719305,
    }


async def reports_bytes(execution):
    execution.report(stdout=SECRET.encode())


async def reports_nonsense(execution):
    execution.report("success", event=SECRET)


async def raises_bytes(execution):
    raise QuayError("failed", SECRET.encode())


async def raises_swapped(execution):
    raise QuayError(f"failed: {SECRET}", "own_code")


async def returns_an_error(execution):
    return {"error": "failed"}


async def cancels_its_rest(execution):
    execution.continue_with(lambda: asyncio.sleep(0)).cancel()


async def continues_twice(execution):
    for _ in range(2):
        execution.continue_with(lambda: asyncio.sleep(0))


@pytest.mark.parametrize(
    ("work", "outcome"),
    [(odd_result, "ok"), (reports_bytes, "ok"), (reports_nonsense, "error"), (raises_bytes, "error"),
     (raises_swapped, "error"), (returns_an_error, "error"), (cancels_its_rest, "ok"), (continues_twice, "ok")],
)  # fmt: skip
async def test_whatever_the_work_does_it_has_one_masked_result_record(quay, work, outcome):
    quay.configure("local", "redact", "audit", WritesWith(work), approval_mode="auto")
    async with quay.client() as client:
        result = await client.call("write", path="f")
        await eventually(lambda: len(audit_log(quay)) > 1)
    assert [(each["event"], each.get("outcome")) for each in audit_log(quay)] == [("intent", None), ("result", outcome)]
    assert not any(secret in json.dumps([result, audit_log(quay)], allow_nan=False) for secret in (SECRET, "84719305"))


class WritesWith:
    class Path(Arguments):
        path: str

    def __init__(self, work):
        self._work = work

    @hookimpl
    def shellquay_tools(self, runtime):
        async def write(call, arguments):
            host = await runtime.pipeline.reach(call, None)
            action = FileWriteAction(host, f"write {arguments.path}", path=arguments.path)
            return await runtime.pipeline.run(call, action, self._work)

        return [Tool("write", "", self.Path, write)]


async def test_a_file_write_meets_the_guards_that_a_command_would(quay):
    quay.configure("local", "classify", WritesWith(reports_bytes), approval_mode="auto")
    async with quay.client() as client:
        paths = (f"{quay.home}/config.toml", "~/.shellquay/config.toml", "[quay-redacted:password]", "notes")
        errors = [(await client.call("write", path=path)).get("error") for path in paths]
    assert errors == ["command_denied", "command_denied", "redacted_text_refused", None]


async def test_a_secret_that_equals_a_hosts_name_leaves_the_name_usable(quay):
    quay.configure("local", "redact", "audit", approval_mode="auto", hosts={"billing-api": {"transport": "local"}})
    async with quay.client() as client:
        await client.run(await client.session(host="billing-api"), "export DB_PASSWORD=billing-api")
        listings = {"list_hosts": "hosts", "session_list": "sessions", "history": "entries"}
        for tool, key in listings.items():
            assert "billing-api" in [each["host"] for each in (await client.call(tool))[key]], tool
