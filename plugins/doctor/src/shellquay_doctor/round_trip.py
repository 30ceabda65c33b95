"""Starting a real server and talking MCP to it, as a client would. No command is run."""

import asyncio
import json
import sys
import tempfile
import time
from contextlib import suppress
from itertools import takewhile
from typing import Any

from shellquay import Health

SUBJECT = "MCP round trip"
SERVER = (sys.executable, "-P", "-m", "shellquay")
START_WITHIN_SEC = 10
"""Some clients give up on a server that takes longer."""
_INITIALIZE_PARAMS = {
    "protocolVersion": "2025-11-25",
    "capabilities": {},
    "clientInfo": {"name": "shellquay doctor", "version": "1"},
}


class _RoundTripError(Exception):
    pass


async def check_round_trip() -> list[Health]:
    pipe = asyncio.subprocess.PIPE
    with tempfile.TemporaryFile() as log:
        started = time.monotonic()
        server = await asyncio.create_subprocess_exec(*SERVER, stdin=pipe, stdout=pipe, stderr=log, limit=1 << 24)
        try:
            await _request(server, "initialize", _INITIALIZE_PARAMS)
            _send(server, {"method": "notifications/initialized"})
            tools = (await _request(server, "tools/list", {}))["tools"]
            seconds = time.monotonic() - started
            result = await _request(server, "tools/call", {"name": "list_hosts", "arguments": {}})
            if result.get("isError"):
                raise _RoundTripError(f"list_hosts failed: {result['content'][0]['text']}")
        except _RoundTripError as problem:
            log.seek(0)
            last_messages = _last_messages(log.read().decode(errors="replace"))
            advice = "Run `shellquay` in a terminal to see what it prints, and disable the plugin at fault."
            return [Health(SUBJECT, "failed", f"{problem}. {last_messages}".strip(), advice)]
        finally:
            await _stop(server)
    message = f"a new server listed {len(tools)} tools after {seconds:.1f} s, and answered a call"
    if seconds > START_WITHIN_SEC:
        advice = "Some clients won't wait so long. Reinstall with compiled bytecode, or disable unused plugins."
        return [Health(SUBJECT, "warning", message, advice)]
    return [Health(SUBJECT, "ok", message)]


def _last_messages(log: str) -> str:
    """The last messages, or the exception that ends a traceback."""
    return " ".join(list(takewhile(lambda line: not line.startswith(" "), reversed(log.splitlines())))[2::-1])


def _send(server: asyncio.subprocess.Process, message: dict[str, Any]) -> None:
    assert server.stdin
    server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")


async def _request(server: asyncio.subprocess.Process, method: str, params: dict[str, Any]) -> Any:
    assert server.stdout
    _send(server, {"id": method, "method": method, "params": params})
    async for line in server.stdout:
        try:
            reply = json.loads(line)
            if reply.get("id") != method:
                continue
        except (ValueError, AttributeError):
            raise _RoundTripError(f"the server printed something that is not MCP: {line[:80]!r}") from None
        if "result" not in reply:
            raise _RoundTripError(f"{method} failed: {reply.get('error')}")
        return reply["result"]
    raise _RoundTripError(f"the server ended before it answered {method}")


async def _stop(server: asyncio.subprocess.Process) -> None:
    assert server.stdin
    server.stdin.close()
    with suppress(TimeoutError):
        await asyncio.wait_for(server.wait(), 1)
    with suppress(ProcessLookupError):
        server.kill()
    await server.wait()
