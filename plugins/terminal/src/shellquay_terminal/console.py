"""The sharing person's own terminal, joined to the shared one. POSIX only."""

import asyncio
import os
import re
import select
import signal
import termios
import tty
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Any

import anyio

from shellquay import QuayError
from shellquay_terminal.terminal import Terminal

DEFAULT_SIZE = (24, 80)
MAX_SIDE = 1000
_MAX_UNSHOWN_BYTES = 256 * 1024
_STDIN, _STDOUT = 0, 1
# No colours, a visible cursor, plain keys, and no reports of the mouse, focus or pastes.
_PLAIN_MODES = b"\x1b[m\x1b[?25h\x1b>\x1b[?1;1000;1002;1003;1004;1006;2004l"
# What a terminal sends by itself: its attributes, the cursor's place, modes, colours and focus.
_REPORTS = re.compile(rb"(?:\x1b(?:\[[?>=]?[\d;]*(?:[cnRtIO]|\$y)|\[\?\d+u|[\]P][^\x07\x1b]*(?:\x07|\x1b\\)))+")


class Console:
    def __init__(self) -> None:
        self._in_background = _in_background()
        self._keyboard = os.isatty(_STDIN) and not self._in_background
        self.interactive = self._keyboard and os.isatty(_STDOUT)
        """Whether a real terminal both shows the output and can answer it."""
        self._unshown = bytearray()

    def size(self) -> tuple[int, int]:
        for descriptor in (_STDOUT, _STDIN):
            with suppress(termios.error):
                rows, cols = termios.tcgetwinsize(descriptor)
                if rows and cols:
                    return min(rows, MAX_SIDE), min(cols, MAX_SIDE)
        return DEFAULT_SIZE

    def collect(self, data: bytes) -> None:
        self._unshown += data

    @asynccontextmanager
    async def joined(self, terminal: Terminal) -> AsyncIterator[None]:
        """Pass keys and window sizes to the terminal, and put everything back afterwards."""
        loop = asyncio.get_running_loop()
        with ExitStack() as undo:
            if self._keyboard:
                undo.callback(_restore, termios.tcgetattr(_STDIN))
                tty.setraw(_STDIN, termios.TCSANOW)
            if self.interactive:
                undo.callback(_leave_modes, terminal)
            if not self._in_background:
                undo.callback(asyncio.create_task(self._pass_keys(terminal)).cancel)
            loop.add_signal_handler(signal.SIGWINCH, lambda: terminal.in_background(terminal.resize(*self.size())))
            undo.callback(loop.remove_signal_handler, signal.SIGWINCH)
            if self.size() != (terminal.rows, terminal.cols):
                await terminal.resize(*self.size())
            yield

    async def show(self, terminal: Terminal) -> None:
        """Copy the output to stdout, until the program has ended and all of it is out."""

        def hold_back(data: bytes) -> None:
            if len(self._unshown) > _MAX_UNSHOWN_BYTES:
                terminal.pty.pause_output(True)

        terminal.listeners.append(hold_back)
        while terminal.running or self._unshown:
            if self._unshown:
                data, self._unshown = self._unshown, bytearray()
                terminal.pty.pause_output(False)
                await anyio.to_thread.run_sync(_write, data, abandon_on_cancel=True)
            else:
                await terminal.changed(terminal.changes)

    async def _pass_keys(self, terminal: Terminal) -> None:
        """The end of stdin is not passed on, so that a share without a keyboard stays up."""
        with suppress(QuayError, OSError):
            while data := await _read():
                await (terminal.pty.write if _REPORTS.fullmatch(data) else terminal.type_as_person)(data)


# Stdin and stdout stay blocking, because the person's shell shares them.
async def _read() -> bytes:
    with suppress(PermissionError):  # A file can't be waited for, and needn't be.
        await anyio.wait_readable(_STDIN)
    return os.read(_STDIN, 4096)


def _write(data: bytearray) -> None:
    # With nobody left to show it to, the terminal is still of use to its viewers.
    with suppress(OSError):
        while data:
            select.select([], [_STDOUT], [])
            with suppress(BlockingIOError):
                del data[: os.write(_STDOUT, data)]


def _leave_modes(terminal: Terminal) -> None:
    """Do what a program that is cut off has no chance to."""
    if terminal.running:
        _write(bytearray(b"\x1b[?1049l" * terminal.emulator.on_alternate_screen() + _PLAIN_MODES + b"\r\n"))


def _restore(attributes: list[Any]) -> None:
    with suppress(termios.error):
        termios.tcsetattr(_STDIN, termios.TCSANOW, attributes)


def _in_background() -> bool:
    """After `share &`, touching the keyboard would stop this process."""
    try:
        return os.tcgetpgrp(_STDIN) != os.getpgrp()
    except OSError:
        return False
