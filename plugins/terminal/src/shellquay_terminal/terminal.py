"""A terminal: a program on a PTY, with its emulated screen and its output log."""

import asyncio
import codecs
import math
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio

from shellquay import Host, Masker, QuayError
from shellquay.transports import Pty
from shellquay_terminal import cursor_movement
from shellquay_terminal.emulator import load_emulator
from shellquay_terminal.log import OutputLog
from shellquay_terminal.screen import masked_lines
from shellquay_terminal.unfinished_line import UnfinishedLine

HUMAN_PRIORITY_SEC = 2.0
WRITE_TIMEOUT_SEC = 5.0
_CLOSE_TIMEOUT_SEC = 3.0
_MAX_UNSENT_REPLIES = 64
_ECHO_WAIT_SEC = 0.5
_ERASE_LINE = b"\x15"


class Terminal:
    pty: Pty

    def __init__(
        self, host: Host, masker: Masker, rows: int, cols: int, read_only: bool = False, answer_queries: bool = True
    ) -> None:
        """Set `answer_queries` to False if a real terminal also gets the output and answers the program's queries."""
        self.id = f"term_{secrets.token_hex(6)}"
        self.host = host
        self.rows, self.cols = rows, cols
        self.read_only = read_only
        self.emulator = load_emulator()(rows, cols, self._reply if answer_queries else None)
        self.log = OutputLog(masker, cols)
        self.listeners: list[Callable[[bytes], None]] = []
        """Callbacks that receive the raw output."""
        self.running = True
        self.exit_code: int | None = None
        self.connection_error: QuayError | None = None
        self.changes = 0
        self.lines_received = 0
        self._masker = masker
        encoding = host.settings.encoding
        self._decoder = None if encoding == "utf-8" else codecs.getincrementaldecoder(encoding)("surrogateescape")
        self._changed = asyncio.Event()
        self._started = asyncio.Event()
        self._last_human_input = -math.inf
        self._people_in_control = 0
        self._line = UnfinishedLine()
        self._agent_write: anyio.CancelScope | None = None
        self._background_tasks: set[asyncio.Task[object]] = set()
        self._unsent_replies = 0

    async def start(self, argv: Sequence[str]) -> None:
        self.pty = await self.host.transport.open_pty(self.host, argv, self.rows, self.cols, self)
        self._started.set()

    def received(self, stream: int, data: bytes) -> None:
        if self._decoder:
            data = self._decoder.decode(data).encode(errors="surrogateescape")
        for listener in self.listeners:
            listener(data)
        if b"\n" in data:
            self.lines_received += data.count(b"\n")
            self._line.program_moved_on()
        self.log.feed(cursor_movement.feed(self.emulator, data))
        self._notify()

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        if self.running:
            self.running, self.exit_code, self.connection_error = False, exit_code, error
            self.log.finish()
            self._notify()

    async def changed(self, seen: int, timeout_sec: float | None = None) -> None:
        """Wait until `changes` differs from `seen`, or until the timeout."""
        if self.changes == seen:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout_sec):
                    await self._changed.wait()

    async def wait_for_end(self) -> None:
        while self.running:
            await self.changed(self.changes)

    async def resize(self, rows: int, cols: int) -> None:
        self.rows, self.cols = rows, cols
        self.emulator.resize(rows, cols)
        self.log.resized(cols)
        self._notify()
        await self.pty.resize(rows, cols)

    def screen(self) -> list[str]:
        """Return the rows of the screen, with secrets masked."""
        earlier = self.log.recent() if self.emulator.on_alternate_screen() else b""
        return masked_lines(self.emulator.rows(), self.cols, self._masker, earlier)[-self.rows :]

    @property
    def taken_over(self) -> bool:
        return self._people_in_control > 0

    @asynccontextmanager
    async def take_over(self) -> AsyncIterator[None]:
        """Refuse agents' input throughout the block. A pause is no sign that a person has finished their password."""
        self._people_in_control += 1
        try:
            if self._agent_write:
                self._agent_write.cancel()
            await self._erase_hidden_input()
            yield
        finally:
            try:
                await self._erase_hidden_input()
            finally:
                self._people_in_control -= 1

    def check_remote_input(self) -> None:
        if self.read_only:
            raise QuayError("input_not_allowed", "This terminal is shared read-only. Nothing was typed.")
        if not self.running:
            raise QuayError("input_not_allowed", "The terminal's program has ended. Nothing was typed.")

    def check_agent_input(self) -> None:
        self.check_remote_input()
        if self.taken_over:
            message = (
                "A person has attached to this terminal to type. Nothing was typed or queued. "
                "You can still read it, and can type again once they detach with Ctrl-]."
            )
            raise QuayError("human_active", message, retry_after_ms=math.ceil(HUMAN_PRIORITY_SEC * 1000))
        if (left := self._last_human_input + HUMAN_PRIORITY_SEC - time.monotonic()) > 0:
            message = "A person is typing here. Nothing was typed or queued; look at the screen, then try again."
            raise QuayError("human_active", message, retry_after_ms=math.ceil(left * 1000))

    async def type_as_person(self, data: bytes) -> None:
        self._last_human_input = time.monotonic()
        self._line.typed(data)
        if self._agent_write:
            self._agent_write.cancel()
        await self.pty.write(
            data.decode(errors="replace").encode(self.host.settings.encoding, "replace") if self._decoder else data
        )

    async def type_as_agent(self, data: bytes) -> bool:
        """Return whether all of `data` reached the PTY. If a person types or the write times out, drop the rest."""
        self.check_agent_input()
        self._line.typed(data)
        with anyio.move_on_after(WRITE_TIMEOUT_SEC) as self._agent_write, suppress(QuayError):
            await self.pty.write(data)
            return True
        return False

    def in_background(self, coroutine: Coroutine[Any, Any, object]) -> None:
        """Run a short task in the background. `close` waits for it."""
        task = asyncio.create_task(coroutine)
        self._background_tasks.add(task)
        task.add_done_callback(self._background_tasks.discard)

    async def close(self) -> None:
        """Hang up the PTY, and wait briefly for the program to exit."""
        self.pty.close()
        with anyio.move_on_after(_CLOSE_TIMEOUT_SEC):
            await self.wait_for_end()
        self.ended(None)
        await asyncio.gather(*self._background_tasks)

    async def _erase_hidden_input(self) -> None:
        """Erase an unfinished line that isn't shown, so that one typist's keys can't join or reveal another's."""
        if self._people_in_control == 1 and self.running and self._line.started and await self._line_is_hidden():
            self._line.typed(_ERASE_LINE)
            with anyio.move_on_after(WRITE_TIMEOUT_SEC), suppress(QuayError):
                await self.pty.write(_ERASE_LINE)

    async def _line_is_hidden(self) -> bool:
        if (echoes := await self.pty.echoes()) is not None:
            return not echoes
        with anyio.move_on_after(_ECHO_WAIT_SEC):
            while not self._line.is_shown("".join(row.text for row in self.emulator.rows()[-self.rows :])):
                await self.changed(self.changes)
            return False
        return True

    def _notify(self) -> None:
        self.changes += 1
        self._changed.set()
        self._changed.clear()

    def _reply(self, data: bytes) -> None:
        async def send() -> None:
            with anyio.move_on_after(WRITE_TIMEOUT_SEC), suppress(QuayError):
                await self._started.wait()
                await self.pty.write(data)
            self._unsent_replies -= 1

        # Limit the queued replies, in case a program sends queries but never reads its input.
        if self._unsent_replies < _MAX_UNSENT_REPLIES:
            self._unsent_replies += 1
            self.in_background(send())
