"""An MCP client on a server's stdio, with many calls under way at once. Its user approves everything."""

import asyncio
import itertools
import json
from contextlib import asynccontextmanager, suppress

from support.stdio import SHELLQUAY

ANSWER_WITHIN_SEC = 90


class Fault(AssertionError):
    """The product did something that it must not."""


def require(condition, message):
    if not condition:
        raise Fault(message)


class Server:
    def __init__(self, process):
        self.process = process
        self.reading = asyncio.Event()
        """While this is clear, the server's stdout is left unread."""
        self.reading.set()
        self.stray_replies = []
        self.stderr = b""
        self._ids = itertools.count(1)
        self._waiting = {}

    async def call(self, tool, /, **arguments):
        reply = await self.request("tools/call", {"name": tool, "arguments": arguments})
        return json.loads(reply["content"][0]["text"])

    async def session(self, **arguments):
        created = await self.call("session_create", **arguments)
        require("session_id" in created, f"session_create {arguments}: {created}")
        return created["session_id"]

    async def request(self, method, params):
        """Cancelling this cancels the call, as a client would."""
        request_id = next(self._ids)
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        self.send(id=request_id, method=method, params=params)
        try:
            async with asyncio.timeout(ANSWER_WITHIN_SEC):
                message = await reply
        except TimeoutError:
            raise Fault(f"no answer within {ANSWER_WITHIN_SEC} s to {params}") from None
        except asyncio.CancelledError:
            self.send(method="notifications/cancelled", params={"requestId": request_id})
            raise
        require("result" in message, f"{params}: {message}")
        return message["result"]

    def send(self, **message):
        if not self.process.stdin.is_closing():
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")

    async def read_replies(self):
        while await self.reading.wait() and (line := await self.process.stdout.readline()).endswith(b"\n"):
            message = json.loads(line)
            if message.get("method") == "elicitation/create":
                self.send(id=message["id"], result={"action": "accept", "content": {"confirm": True}})
            elif "method" in message:
                continue
            elif (reply := self._waiting.pop(message.get("id"), None)) is None:
                self.stray_replies.append(message)
            elif not reply.done():
                reply.set_result(message)
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(ConnectionError("the server closed its stdout"))

    async def read_stderr(self):
        while data := await self.process.stderr.read(1 << 16):
            self.stderr += data


@asynccontextmanager
async def serving(environment, cwd):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], asyncio.subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(*SHELLQUAY, env=environment, cwd=cwd, limit=1 << 18, **pipes)
    server = Server(process)
    readers = [asyncio.create_task(server.read_replies()), asyncio.create_task(server.read_stderr())]
    try:
        hello = {"capabilities": {"elicitation": {}}, "clientInfo": {"name": "soak", "version": "1"}}
        await server.request("initialize", {"protocolVersion": "2025-11-25", **hello})
        server.send(method="notifications/initialized")
        yield server
        process.stdin.close()
        async with asyncio.timeout(ANSWER_WITHIN_SEC):
            await asyncio.wait(readers[:1])
            while process.returncode is None:
                await asyncio.sleep(0.02)
        require(not server.stray_replies, f"replies that nothing was waiting for: {server.stray_replies[:3]}")
        require(b"Traceback" not in server.stderr, f"the server logged:\n{server.stderr.decode()[-6000:]}")
    finally:
        server.reading.set()
        process.stdin.close()
        for _ in range(100):
            if process.returncode is None:
                await asyncio.sleep(0.1)
        with suppress(ProcessLookupError):
            process.kill()
        for reader in readers:
            reader.cancel()
