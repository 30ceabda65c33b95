"""The connection that carries one exec's input and output.

This is an HTTP request that the engine upgrades to a raw stream. We make it ourselves, because aiodocker's stream
can't close a program's input while its output is still being read.
"""

import asyncio
import json
import re
from collections import deque
from contextlib import suppress
from typing import cast

from shellquay_docker.frames import STDOUT_STREAM, FrameParser, Message

# More than one read of the socket returns. Otherwise every read would pause and resume the socket.
_READ_AHEAD_BYTES = 1 << 19
_MAX_RESPONSE_BYTES = 1 << 16
_ACCEPTED = re.compile(rb"HTTP/1\.[01] (101|200)\b")


class StartRefused(Exception):
    """The engine answered the request with an error."""


class ExecStream(asyncio.Protocol):
    def __init__(self, terminal: bool) -> None:
        self._terminal = terminal
        self._parser = FrameParser(self._queue)
        self._response = b""
        self._upgraded = self._ended = self._input_closed = False
        self._messages: deque[Message] = deque()
        self._queued_bytes = 0
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()
        self._writable.set()

    async def start(self, host: str, path: str) -> None:
        """Send the request, and wait for the upgrade. The engine would drop input that came before it."""
        body = json.dumps({"Detach": False, "Tty": self._terminal})
        self._transport.write(
            f"POST {path} HTTP/1.1\r\nHost: {host}\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        try:
            await self._readable.wait()
            if not self._response:
                raise ConnectionResetError("it closed the connection")
            if not self._upgraded:
                head, _, content = self._response.decode(errors="replace").partition("\r\n\r\n")
                raise StartRefused(content.strip() or head.partition("\r\n")[0])
        except BaseException:
            self.abort()
            raise

    async def read(self) -> Message | None:
        """Return the next output, or None at its end."""
        while not (self._messages or self._ended):
            self._readable.clear()
            await self._readable.wait()
        if not self._messages:
            return None
        message = self._messages.popleft()
        self._queued_bytes -= len(message.data)
        if self._queued_bytes <= _READ_AHEAD_BYTES and not self._transport.is_closing():
            self._transport.resume_reading()
        return message

    async def write(self, data: bytes) -> bool:
        """Return False if the program no longer accepts input."""
        if self._input_closed or self._transport.is_closing():
            return False
        self._transport.write(data)
        await self._writable.wait()
        return not self._transport.is_closing()

    @property
    def input_closed(self) -> bool:
        return self._input_closed

    def close_input(self) -> None:
        """Send end-of-file. If the connection can't be half-closed, as with TLS, later output is lost."""
        if not self._input_closed:
            self._input_closed = True
            with suppress(OSError):
                self._transport.write_eof() if self._transport.can_write_eof() else self._transport.close()

    def abort(self) -> None:
        """Close the connection. Unsent input is discarded, but output that has arrived can still be read."""
        if not self._ended:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def data_received(self, data: bytes) -> None:
        if not self._upgraded:
            self._response += data
            head, complete, data = self._response.partition(b"\r\n\r\n")
            if not complete and len(head) < _MAX_RESPONSE_BYTES:
                return
            self._upgraded = bool(complete and _ACCEPTED.match(head))
            self._readable.set()
        if self._upgraded and not self._terminal:
            self._parser.feed(data)
        elif self._upgraded and data:
            self._queue(Message(STDOUT_STREAM, data))

    def eof_received(self) -> None:
        # The engine never reads input that a finished program left unread, and an orderly close would wait for that.
        self.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        self._readable.set()
        self._writable.set()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def _queue(self, message: Message) -> None:
        self._messages.append(message)
        self._queued_bytes += len(message.data)
        self._readable.set()
        if self._queued_bytes > _READ_AHEAD_BYTES:
            self._transport.pause_reading()
