"""The process's stdin and stdout as lines, on the event loop. A thread hop would double a call's cost."""

import asyncio
import os
import stat
import sys
from collections.abc import AsyncIterator

import anyio

MAX_LINE_BYTES = 32 * 1024 * 1024
MAX_UNSENT_BYTES = 4 * 1024 * 1024
_READ_BYTES = 256 * 1024


class Wire:
    """Takes over descriptors 0 and 1, so that nothing else can read from or print into the protocol."""

    def __init__(self) -> None:
        sys.stdout.flush()
        self._input, self._output = os.dup(0), os.dup(1)
        with open(os.devnull, "rb") as nothing:
            os.dup2(nothing.fileno(), 0)
        os.dup2(2, 1)
        if _is_pipe(self._output):
            os.set_blocking(self._output, False)
        self._pollable = _is_pipe(self._input) or os.isatty(self._input)
        self._unsent = bytearray()
        self._sending: asyncio.Task[None] | None = None

    async def lines(self) -> AsyncIterator[bytes | None]:
        """Yield each line, or None in place of one that is too long."""
        line = bytearray()
        too_long = False
        while data := await self._read():
            *ends, rest = data.split(b"\n")
            for end in ends:
                yield None if too_long else bytes(line) + end
                line.clear()
                too_long = False
            line += rest
            if len(line) > MAX_LINE_BYTES:
                line.clear()
                too_long = True
        if line:
            yield bytes(line)

    async def send(self, line: bytes) -> None:
        """Queue a whole line at once, so that cancellation can't tear it."""
        self._unsent += line
        self._unsent += b"\n"
        if self._sending is None and not self._write():
            self._sending = asyncio.create_task(self._send_rest())
        await self._hold_back()

    async def flush(self) -> None:
        if self._sending:
            await asyncio.shield(self._sending)

    async def _hold_back(self) -> None:
        if len(self._unsent) > MAX_UNSENT_BYTES:
            await self.flush()

    async def _read(self) -> bytes:
        if sys.platform == "win32":
            return await anyio.to_thread.run_sync(os.read, self._input, _READ_BYTES, abandon_on_cancel=True)
        if self._pollable:
            await anyio.wait_readable(self._input)
        try:
            return os.read(self._input, _READ_BYTES)
        except ConnectionError:
            return b""

    def _write(self) -> bool:
        """Write what fits; True if that was everything."""
        try:
            while self._unsent:
                del self._unsent[: os.write(self._output, self._unsent)]
        except BlockingIOError:
            return False
        except ConnectionError:
            self._unsent.clear()  # The client is gone; its end-of-file will stop the server.
        return True

    async def _send_rest(self) -> None:
        while not self._write():
            await anyio.wait_writable(self._output)
        self._sending = None


def _is_pipe(descriptor: int) -> bool:
    mode = os.fstat(descriptor).st_mode
    return sys.platform != "win32" and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode))
