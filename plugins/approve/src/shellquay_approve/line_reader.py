"""Reads lines from the terminal without blocking the event loop."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shellquay import QuayError


class LineReader:
    def __init__(self) -> None:
        self._lines: asyncio.Queue[bytes] = asyncio.Queue()
        # Use a daemon thread: Windows can't poll a terminal, and a thread pool's worker would delay the exit.
        threading.Thread(target=self._read, args=(asyncio.get_running_loop(),), daemon=True).start()

    async def line(self, timeout_sec: float) -> str | None:
        """Return the next line, or None on timeout. Raise `EOFError` at the end of input."""
        try:
            async with asyncio.timeout(timeout_sec):
                line = await self._lines.get()
        except TimeoutError:
            return None
        if not line:
            raise EOFError
        return line.decode(errors="replace").rstrip("\r\n")

    @contextmanager
    def without_echo(self) -> Iterator[None]:
        """Hide what is typed. Whatever is unread at the end is discarded, so that no shell gets half a password."""
        if sys.platform == "win32":
            raise QuayError("approval_unavailable", "On Windows, type passwords into `shellquay watch`.")
        import termios

        terminal = sys.stdin.fileno()
        usual, hidden = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
        hidden[3] &= ~termios.ECHO

        def hide() -> None:
            termios.tcsetattr(terminal, termios.TCSANOW, hidden)

        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGCONT, hide)  # After Ctrl-Z, the shell has turned echo back on.
        hide()
        try:
            yield
        finally:
            loop.remove_signal_handler(signal.SIGCONT)
            with suppress(termios.error):
                termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)

    def discard(self) -> None:
        """Discard everything typed so far, so that it isn't taken as the answer to the next question."""
        if sys.platform != "win32":
            import termios

            with suppress(termios.error):
                termios.tcflush(sys.stdin.fileno(), termios.TCIFLUSH)
        while not self._lines.empty():
            if not self._lines.get_nowait():
                raise EOFError

    def _read(self, loop: asyncio.AbstractEventLoop) -> None:
        with suppress(RuntimeError):
            with suppress(OSError):
                while line := os.read(sys.stdin.fileno(), 4096):
                    loop.call_soon_threadsafe(self._lines.put_nowait, line)
            loop.call_soon_threadsafe(self._lines.put_nowait, b"")
