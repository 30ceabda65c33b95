"""The terminal of the user who runs `terminal share` or `terminal attach`. POSIX only."""

import asyncio
import os
import re
import select
import signal
import termios
import tty
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress

import anyio

from shellquay import QuayError
from shellquay_terminal.terminal import Terminal

DEFAULT_SIZE = (24, 80)
MAX_SIDE = 1000
_MAX_PENDING_BYTES = 256 * 1024
_STDIN, _STDOUT = 0, 1
# Resets colours, cursor visibility and key modes, and turns off mouse, focus and paste reporting.
RESET_MODES = b"\x1b[m\x1b[?25h\x1b>\x1b[?1;1000;1002;1003;1004;1006;2004l"
# Reports that a terminal sends without a key press: device attributes, cursor position, modes, colours and focus.
_REPORTS = re.compile(rb"(?:\x1b(?:\[[?>=]?[\d;]*(?:[cnRtIO]|\$y)|\[\?\d+u|[\]P][^\x07\x1b]*(?:\x07|\x1b\\)))+")


class LocalTerminal:
    def __init__(self) -> None:
        self._in_background = _in_background()
        self._keyboard = os.isatty(_STDIN) and not self._in_background
        self.interactive = self._keyboard and os.isatty(_STDOUT)
        """Whether stdin and stdout are both a real terminal, which can then answer the program's queries."""
        self._pending_output = bytearray()

    def size(self) -> tuple[int, int]:
        for descriptor in (_STDOUT, _STDIN):
            with suppress(termios.error):
                rows, cols = termios.tcgetwinsize(descriptor)
                if rows and cols:
                    return min(rows, MAX_SIDE), min(cols, MAX_SIDE)
        return DEFAULT_SIZE

    def collect(self, data: bytes) -> None:
        self._pending_output += data

    @contextmanager
    def raw_mode(self, *, discard_input: bool = False) -> Iterator[None]:
        """With `discard_input`, keys that are unread at the start or at the end are dropped."""
        attributes = termios.tcgetattr(_STDIN)
        try:
            tty.setraw(_STDIN, termios.TCSANOW)
            if discard_input:
                termios.tcflush(_STDIN, termios.TCIFLUSH)
            yield
        finally:
            with suppress(termios.error):
                if discard_input:
                    termios.tcflush(_STDIN, termios.TCIFLUSH)
                termios.tcsetattr(_STDIN, termios.TCSANOW, attributes)

    @asynccontextmanager
    async def attached(self, terminal: Terminal) -> AsyncIterator[None]:
        """Forward keys and window sizes to the shared terminal. Restore the local terminal's settings on exit."""
        loop = asyncio.get_running_loop()
        with ExitStack() as undo:
            if self._keyboard:
                undo.enter_context(self.raw_mode())
            if self.interactive:
                undo.callback(_reset_modes, terminal)
            if not self._in_background:
                undo.callback(asyncio.create_task(self._forward_input(terminal)).cancel)
            loop.add_signal_handler(signal.SIGWINCH, lambda: terminal.in_background(terminal.resize(*self.size())))
            undo.callback(loop.remove_signal_handler, signal.SIGWINCH)
            if self.size() != (terminal.rows, terminal.cols):
                await terminal.resize(*self.size())
            yield

    async def show(self, terminal: Terminal) -> None:
        """Copy the program's output to stdout until the program has ended and all output is written."""

        def pause_if_behind(data: bytes) -> None:
            if len(self._pending_output) > _MAX_PENDING_BYTES:
                terminal.pty.pause_output(True)

        terminal.listeners.append(pause_if_behind)
        while terminal.running or self._pending_output:
            if self._pending_output:
                data, self._pending_output = self._pending_output, bytearray()
                terminal.pty.pause_output(False)
                await anyio.to_thread.run_sync(write_output, data, abandon_on_cancel=True)
            else:
                await terminal.changed(terminal.changes)

    async def _forward_input(self, terminal: Terminal) -> None:
        """Forward stdin to the program. End of file is not forwarded, so a share with no keyboard keeps running."""
        with suppress(QuayError, OSError):
            while data := await read_input():
                await (terminal.pty.write if _REPORTS.fullmatch(data) else terminal.type_as_person)(data)


# Stdin and stdout are left in blocking mode, because the user's shell shares them.
async def read_input() -> bytes:
    with suppress(PermissionError):  # Regular files can't be polled, and are always readable.
        await anyio.wait_readable(_STDIN)
    return os.read(_STDIN, 4096)


def write_output(data: bytearray) -> None:
    # Ignore a closed stdout: browsers and agents can still use the terminal.
    with suppress(OSError):
        while data:
            select.select([], [_STDOUT], [])
            with suppress(BlockingIOError):
                del data[: os.write(_STDOUT, data)]


def _reset_modes(terminal: Terminal) -> None:
    """Reset the terminal modes that the program would have reset if it had exited normally."""
    if terminal.running:
        write_output(bytearray(b"\x1b[?1049l" * terminal.emulator.on_alternate_screen() + RESET_MODES + b"\r\n"))


def _in_background() -> bool:
    """Whether this is a background job (`share &`), which would be stopped if it read from the terminal."""
    try:
        return os.tcgetpgrp(_STDIN) != os.getpgrp()
    except OSError:
        return False
