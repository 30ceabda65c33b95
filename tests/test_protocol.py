"""The real server on stdio, as clients of both protocol generations meet it."""

import json
import os
import signal
import subprocess

import mcp_types as types
import pytest
from mcp.shared.exceptions import MCPError

from shellquay.testing import eventually, process_alive
from support.stdio import SHELLQUAY, StdioServer

pytestmark = pytest.mark.anyio
DEFAULT_PLUGINS = ["local", "classify", "approve", "redact", "audit", "structured", "checkpoints", "clients", "files"]
EXTRA_PLUGINS = ["ssh", "docker", "transfers", "terminal", "grants", "watch"]
MODERN = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {"elicitation": {"form": {}}},
}


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_risky_command_waits_for_a_person(quay, mode):
    for name in ("spared", "doomed"):
        (quay.user_home / name).touch()  # No checkpoint covers a home folder.
    async with quay.client(stdio=True, mode=mode, answer=lambda prompt: "doomed" in prompt) as client:
        assert (client.mcp.protocol_version == "2026-07-28") == (mode == "auto")
        session = await client.session(cwd="~")
        assert (await client.run(session, "rm spared"))["error"] == "command_denied"
        assert (await client.run(session, "rm doomed"))["exit_code"] == 0
        assert (await client.run(session, "ls"))["stdout"] == "spared\n"
    assert [prompt.splitlines()[0] for prompt in client.prompts] == ["rm spared", "rm doomed"]


def test_an_approval_works_once_and_for_one_action(quay):
    quay.configure("local", "approve")
    server = StdioServer()

    def call(command, state=None, confirm=True):
        answer = {"approval": {"action": "accept", "content": {"confirm": confirm}}}
        params = {"name": "exec", "arguments": {"command": command}, "_meta": MODERN, "inputResponses": answer}
        return server.request("tools/call", params | ({"requestState": state} if state else {}))

    try:
        state = call("echo a >>log")["requestState"]
        assert call("echo a >>log", state)["structuredContent"]["exit_code"] == 0
        replayed, forged = call("echo a >>log", state), call("echo a >>log", "invented")
        swapped = call("echo b >>log", replayed["requestState"])
        assert {each["resultType"] for each in (replayed, forged, swapped)} == {"input_required"}
        assert call("echo a >>log", forged["requestState"], "true")["structuredContent"]["error"] == "command_denied"
    finally:
        server.__exit__()
    assert (quay.work / "log").read_text() == "a\n"


@pytest.mark.parametrize(("plugins", "limit"), [(DEFAULT_PLUGINS, 11_000), (DEFAULT_PLUGINS + EXTRA_PLUGINS, 17_000)])
def test_the_tool_list_is_small_and_flat(quay, plugins, limit):
    def check(schema):
        assert not schema.keys() & {"$ref", "$defs", "anyOf", "oneOf", "allOf", "const"}
        assert isinstance(schema["type"], str)
        inner = {"object": lambda: schema["properties"].values(), "array": lambda: [schema["items"]]}
        for each in inner.get(schema["type"], list)():
            check(each)

    quay.configure(*plugins)
    with StdioServer() as server:
        listing = server.request("tools/list", {})
    assert len(json.dumps(listing, separators=(",", ":"), ensure_ascii=False).encode()) <= limit
    for tool in listing["tools"]:
        check(tool["inputSchema"])
        assert "readOnlyHint" in tool["annotations"]


async def test_only_what_is_installed_is_listed(quay):
    quay.configure("local", require_user_interaction=True)
    async with quay.client() as client:
        tools = {tool.name: tool for tool in (await client.mcp.list_tools()).tools}
    assert len(tools) == 9
    assert not tools["exec"].input_schema["properties"].keys() & {"format", "confirmation_token"}
    assert (tools["exec"].meta, tools["list_hosts"].meta) == ({"anthropic/requiresUserInteraction": True}, None)


async def test_arguments_as_clients_send_them(quay):
    quay.configure("local", approval_mode="auto")
    async with quay.client() as client:
        budget = '{"keep": {"mode": "head", "n": "1"}}'
        loose = await client.call("exec", command="seq 3", budget=budget, background="false", wait_sec="9", cwd=None)
        assert loose["stdout"] == "1\n"
        for command in ("true", "[ 1 ]", "{ :; }"):
            assert (await client.call("exec", command=command))["exit_code"] == 0
        for arguments, cause in [
            ({"comand": "true"}, "Did you mean command?"),
            ({"command": 7}, "command: Input should be a valid string"),
            ({"command": "a\0"}, "NUL"),
            ({"command": "true", "timeout_sec": -1}, "timeout_sec"),
            ({"command": "touch made", "budget": {"grep": {"pattern": "("}}}, "pattern"),
        ]:
            result = await client.call("exec", **arguments)
            assert (result["error"], cause in result["message"]) == ("invalid_arguments", True), result
        assert (await client.call("exec", command="é" * 600_000))["error"] == "command_too_long"
    assert not (quay.work / "made").exists()


def test_malformed_messages_are_answered_and_survived(quay):
    with StdioServer() as server:
        for line, request_id, code, cause in [
            (b"{not json", None, types.PARSE_ERROR, "Invalid JSON"),
            (b"\xff\xfe", None, types.PARSE_ERROR, "Invalid JSON"),
            (b"[" * 100_000, None, types.PARSE_ERROR, "recursion"),
            (b"[]", None, types.INVALID_REQUEST, "object"),
            (b'{"id":"a","method":"ping"}', "a", types.INVALID_REQUEST, "jsonrpc"),
            (b'{"jsonrpc":"2.0","id":{},"method":"ping"}', None, types.INVALID_REQUEST, "id"),
            (b'{"jsonrpc":"2.0","id":"b","method":"nope"}', "b", types.METHOD_NOT_FOUND, "not found"),
            (b"x" * (33 << 20), None, types.INVALID_REQUEST, "32 MiB"),
        ]:
            server.write(line)
            reply = server.read()
            assert (reply["id"], reply["error"]["code"]) == (request_id, code)
            assert cause in reply["error"]["message"]
        assert server.call("exec", command="echo alive")["stdout"] == "alive\n"


def test_stdin_and_stdout_can_be_files(quay):
    request = {"jsonrpc": "2.0", "id": 1, "method": "server/discover", "params": {"_meta": MODERN}}
    (quay.work / "in").write_text(json.dumps(request) + "\r\n")
    with open("in") as requests, open("out", "w") as replies:
        subprocess.run(SHELLQUAY, stdin=requests, stdout=replies, check=True)
    assert "session_create" in json.loads((quay.work / "out").read_text())["result"]["instructions"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_a_long_call_reports_progress(quay, mode):
    async def progressed(progress, total, message):
        (quay.work / "go").touch()

    quay.configure("local", approval_mode="auto")
    async with quay.client(mode=mode, stdio=True) as client:
        arguments = {"command": "until [ -e go ]; do sleep 0.05; done"}
        reply = await client.mcp.call_tool("exec", arguments, progress_callback=progressed)
    assert reply.structured_content["exit_code"] == 0


@pytest.mark.parametrize("end", ["eof", signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
async def test_no_process_outlives_the_server(quay, end):
    quay.configure("local", approval_mode="auto")
    with StdioServer() as server:
        idle, busy = (server.call("session_create")["session_id"] for _ in range(2))
        pids = server.call("session_exec", session_id=idle, command="sleep 100 & echo $$ $PPID $!")["stdout"].split()
        command = "echo $$ $PPID >pids; sh -c 'echo $$ >>pids; exec sleep 100'"
        server.send("tools/call", {"name": "session_exec", "arguments": {"session_id": busy, "command": command}})
        await eventually(lambda: os.path.exists("pids") and len((quay.work / "pids").read_text().split()) == 3)
        running = (quay.work / "pids").read_text().split()
        if end != "eof":
            server.process.send_signal(end)
            server.process.wait(30)
    if end == signal.SIGKILL:
        # Nothing is left to interrupt a running command; its shell goes when it ends.
        os.kill(int(running[2]), signal.SIGTERM)
    await eventually(lambda: not any(map(process_alive, pids + running)))


@pytest.mark.anyio
@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_unknown_tool_is_an_error_of_the_protocol(quay, mode):
    quay.configure("local")
    async with quay.client(mode=mode, stdio=True) as client:
        with pytest.raises(MCPError, match="Did you mean exec") as caught:
            await client.call("exce", command="true")
    assert caught.value.code == types.INVALID_PARAMS == -32602
