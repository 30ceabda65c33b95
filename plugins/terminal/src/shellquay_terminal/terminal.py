"""The engine: a program on a PTY, its emulated screen and its output log."""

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
from shellquay_terminal import moves
from shellquay_terminal.emulator import new_emulator
from shellquay_terminal.log import OutputLog
from shellquay_terminal.screen import masked_lines

HUMAN_PRIORITY_SEC = 2.0
WRITE_WITHIN_SEC = 5.0
_CLOSE_WITHIN_SEC = 3.0
_MAX_UNSENT_REPLIES = 64


class Terminal:
    pty: Pty

    def __init__(
        self, host: Host, masker: Masker, rows: int, cols: int, read_only: bool = False, answers: bool = True
    ) -> None:
        """`answers` is false where a real terminal gets the output too, and answers the program's questions."""
        self.id = f"term_{secrets.token_hex(6)}"
        self.host = host
        self.rows, self.cols = rows, cols
        self.read_only = read_only
        self.emulator = new_emulator(rows, cols, self._reply if answers else None)
        self.log = OutputLog(masker, cols)
        self.listeners: list[Callable[[bytes], None]] = []
        """Each gets the raw output."""
        self.running = True
        self.exit_code: int | None = None
        self.lost: QuayError | None = None
        self.changes = 0
        self._masker = masker
        self._changed = asyncio.Event()
        self._started = asyncio.Event()
        self._human_at = -math.inf
        self._agent_write: anyio.CancelScope | None = None
        self._chores: set[asyncio.Task[None]] = set()
        self._unsent_replies = 0

    async def start(self, argv: Sequence[str]) -> None:
        self.pty = await self.host.transport.open_pty(self.host, argv, self.rows, self.cols, self)
        self._started.set()

    def received(self, stream: int, data: bytes) -> None:
        for listener in self.listeners:
            listener(data)
        self.log.feed(moves.feed(self.emulator, data))
        self._notify()

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        if self.running:
            self.running, self.exit_code, self.lost = False, exit_code, error
            self.log.finish()
            self._notify()

    async def changed(self, seen: int, timeout_sec: float | None = None) -> None:
        """Wait until `changes` is no longer `seen`, or the time is up."""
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
        """The masked rows."""
        earlier = self.log.recent() if self.emulator.on_alternate_screen() else b""
        return masked_lines(self.emulator.rows(), self.cols, self._masker, earlier)[-self.rows :]

    def check_remote_input(self) -> None:
        if self.read_only:
            raise QuayError("input_not_allowed", "This terminal is shared read-only. Nothing was typed.")
        if not self.running:
            raise QuayError("input_not_allowed", "The terminal's program has ended. Nothing was typed.")

    def check_agent_input(self) -> None:
        self.check_remote_input()
        if (left := self._human_at + HUMAN_PRIORITY_SEC - time.monotonic()) > 0:
            message = "A person is typing here. Nothing was typed or queued; look at the screen, then try again."
            raise QuayError("human_active", message, retry_after_ms=math.ceil(left * 1000))

    async def type_as_person(self, data: bytes) -> None:
        self._human_at = time.monotonic()
        if self._agent_write:
            self._agent_write.cancel()
        await self.pty.write(data)

    async def type_as_agent(self, data: bytes) -> bool:
        """Whether all of it reached the PTY. What is left when a person types, or time runs out, is dropped."""
        self.check_agent_input()
        with anyio.move_on_after(WRITE_WITHIN_SEC) as self._agent_write, suppress(QuayError):
            await self.pty.write(data)
            return True
        return False

    def in_background(self, chore: Coroutine[Any, Any, None]) -> None:
        """Run something short that `close` waits for."""
        task = asyncio.create_task(chore)
        self._chores.add(task)
        task.add_done_callback(self._chores.discard)

    async def close(self) -> None:
        """Hang up, and give the program a moment to end."""
        self.pty.close()
        with anyio.move_on_after(_CLOSE_WITHIN_SEC):
            await self.wait_for_end()
        self.ended(None)
        await asyncio.gather(*self._chores)

    def _notify(self) -> None:
        self.changes += 1
        self._changed.set()
        self._changed.clear()

    def _reply(self, data: bytes) -> None:
        async def send() -> None:
            with anyio.move_on_after(WRITE_WITHIN_SEC), suppress(QuayError):
                await self._started.wait()
                await self.pty.write(data)
            self._unsent_replies -= 1

        # A program that asks and never reads gets no more answers.
        if self._unsent_replies < _MAX_UNSENT_REPLIES:
            self._unsent_replies += 1
            self.in_background(send())
