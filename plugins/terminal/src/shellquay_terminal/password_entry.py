"""Keeps a password that a person is typing from reaching whatever reads the terminal after its prompt has ended."""

import re
from collections.abc import Callable
from typing import Literal

from shellquay_terminal.terminal import Terminal

ASKS_FOR_SECRET = re.compile(rb"(?i)\b(?:passw|passphrase|passcode|(?:pin|otp|code|token)\b).{0,200}: ?$")
DISCARDING = "The prompt ended while you typed. Press Enter"
DISCARDED = "The prompt ended while you typed, so that line was discarded"
_MAX_LINE_BYTES = 4095
# Enter, Ctrl-D, and the keys that send a signal.
_LINE_END = re.compile(rb"\r\n?|[\n\x04\x03\x1a\x1c]")
_SIGNALS = (b"\x03", b"\x1a", b"\x1c")


class PasswordEntry:
    """Passes on one person's keys.

    With echo off, a program gets nothing before Enter, so the line is held here until then. A prompt in raw mode
    needs each key at once, and counts as ended when the program starts a new line.
    """

    def __init__(self, terminal: Terminal, notify: Callable[[str], None]) -> None:
        self._terminal = terminal
        self._notify = notify
        self._state: Literal["unknown", "shown", "held", "raw", "discarding"] = "unknown"
        self._held = b""
        self._lines_seen = 0
        self._changes_seen = 0

    async def type(self, keys: bytes) -> None:
        while keys:
            await self._follow_program(ends_line=bool(end := _LINE_END.search(keys)))
            size = end.end() if end and self._state != "shown" else len(keys)
            await self._pass_on(keys[:size], end[0] if end else b"")
            keys = keys[size:]

    async def _follow_program(self, *, ends_line: bool) -> None:
        """Asking for the PTY's mode can cost a round trip, so it is not done for every key."""
        terminal, state = self._terminal, self._state
        new_line, new_output = terminal.lines_received != self._lines_seen, terminal.changes != self._changes_seen
        self._lines_seen, self._changes_seen = terminal.lines_received, terminal.changes
        if state == "unknown":
            self._notify("")
        if state == "unknown" or (state == "shown" and new_line and not terminal.emulator.on_alternate_screen()):
            echoes = await terminal.pty.echoes()
            asks = echoes is None and ASKS_FOR_SECRET.search(terminal.log.last_line())
            self._state = "held" if echoes is False else "raw" if asks else "shown"
        elif (state == "raw" and new_line) or (
            state == "held" and (ends_line or new_output) and await terminal.pty.echoes() is not False
        ):
            self._state, self._held = "discarding", b""
            self._notify(DISCARDING)

    async def _pass_on(self, keys: bytes, end: bytes) -> None:
        if self._state == "discarding":
            keys = b""
            if end:
                self._notify(DISCARDED)
        elif self._state == "held":
            self._held = (self._held + keys.removesuffix(end))[:_MAX_LINE_BYTES]
            keys = self._held + end if end and end not in _SIGNALS else end
        if end:
            self._state, self._held = "unknown", b""
        if keys:
            await self._terminal.type_as_person(keys)
