"""A terminal: a program on a PTY, with its emulated screen and its output log."""

import asyncio
import math
import secrets
import time
from collections.abc import Callable, Coroutine, Sequence
from contextlib import suppress
from typing import Any

import anyio

from shellquay import Host, Masker, QuayError
from shellquay.transports import Pty
from shellquay_terminal import cursor_movement
from shellquay_terminal.emulator import load_emulator
from shellquay_terminal.log import OutputLog
from shellquay_terminal.screen import masked_lines

HUMAN_PRIORITY_SEC = 2.0
WRITE_TIMEOUT_SEC = 5.0
_CLOSE_TIMEOUT_SEC = 3.0
_MAX_UNSENT_REPLIES = 64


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
        self._masker = masker
        self._changed = asyncio.Event()
        self._started = asyncio.Event()
        self._last_human_input = -math.inf
        self._agent_write: anyio.CancelScope | None = None
        self._background_tasks: set[asyncio.Task[object]] = set()
        self._unsent_replies = 0

    async def start(self, argv: Sequence[str]) -> None:
        self.pty = await self.host.transport.open_pty(self.host, argv, self.rows, self.cols, self)
        self._started.set()

    def received(self, stream: int, data: bytes) -> None:
        for listener in self.listeners:
            listener(data)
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

    def check_remote_input(self) -> None:
        if self.read_only:
            raise QuayError("input_not_allowed", "This terminal is shared read-only. Nothing was typed.")
        if not self.running:
            raise QuayError("input_not_allowed", "The terminal's program has ended. Nothing was typed.")

    def check_agent_input(self) -> None:
        self.check_remote_input()
        if (left := self._last_human_input + HUMAN_PRIORITY_SEC - time.monotonic()) > 0:
            message = "A person is typing here. Nothing was typed or queued; look at the screen, then try again."
            raise QuayError("human_active", message, retry_after_ms=math.ceil(left * 1000))

    async def type_as_person(self, data: bytes) -> None:
        self._last_human_input = time.monotonic()
        if self._agent_write:
            self._agent_write.cancel()
        await self.pty.write(data)

    async def type_as_agent(self, data: bytes) -> bool:
        """Return whether all of `data` reached the PTY. If a person types or the write times out, drop the rest."""
        self.check_agent_input()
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
