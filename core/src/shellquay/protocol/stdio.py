"""MCP over stdio: JSON-RPC messages in lines."""

import json
from contextlib import suppress
from typing import Any, Self

import anyio
import mcp_types as types
from mcp.server.lowlevel import Server
from mcp.shared.message import SessionMessage
from pydantic import ValidationError

from shellquay.protocol.wire import MAX_LINE_BYTES, Wire
from shellquay.text import explain


async def serve_stdio(server: Server[Any], wire: Wire) -> None:
    stream = _Messages(wire)
    await server.run(stream, stream, server.create_initialization_options())
    with anyio.move_on_after(1):
        await wire.flush()


class _Messages:
    """Both of the streams that the SDK's server runs on."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._lines = wire.lines()

    async def send(self, item: SessionMessage, /) -> None:
        await self._wire.send(item.message.model_dump_json(by_alias=True, exclude_unset=True).encode())

    async def receive(self) -> SessionMessage:
        try:
            return await anext(self)
        except StopAsyncIteration:
            raise anyio.EndOfStream from None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionMessage:
        while True:
            line = await anext(self._lines)
            if line is None:
                await self._reject(None, types.INVALID_REQUEST, f"The message is over {MAX_LINE_BYTES >> 20} MiB.")
            elif line := line.removeprefix(b"\xef\xbb\xbf").strip():
                with suppress(ValidationError):
                    message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                    # A request with a bad id would pass for a notification, and get no answer.
                    if not isinstance(message, types.JSONRPCNotification) or message.method.startswith(
                        "notifications/"
                    ):
                        return SessionMessage(message)
                await self._explain(line)

    async def _explain(self, line: bytes) -> None:
        request_id = None
        with suppress(ValueError, RecursionError, TypeError, KeyError):
            given = json.loads(line.decode(errors="replace"))["id"]
            request_id = given if type(given) in (int, str) else None
        try:
            types.JSONRPCRequest.model_validate_json(line)
        except ValidationError as error:
            code = types.PARSE_ERROR if error.errors()[0]["type"] == "json_invalid" else types.INVALID_REQUEST
            await self._reject(request_id, code, f"Not a JSON-RPC request: {explain(error, 'member', ())}")

    async def _reject(self, request_id: int | str | None, code: int, message: str) -> None:
        reply = {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
        await self._wire.send(json.dumps(reply).encode())

    async def aclose(self) -> None:
        """The descriptors last as long as the process."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        pass
