"""Searching a stream's masked lines while it grows."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from shellquay.contracts.redaction import CONTEXT_BYTES
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.output.spool import Spool
from shellquay.output.windows import read

BLOCK_BYTES = 512 * 1024
_OVERLAP_BYTES = 4096
# How far a search may fall behind the stream. It must be well below what a spool keeps of its tail.
MAX_LAG_BYTES = 4 * 512 * 1024

Pause = Callable[[], Callable[[], None]]
"""Pauses a stream's source, and returns a function that resumes it."""


class Blocks:
    """Reads a spool's masked text in blocks of whole lines. A line longer than a block comes in overlapping parts."""

    def __init__(self, spool: Spool, masker: Masker) -> None:
        self.spool = spool
        self.offset = 0
        self.missed = False
        """Whether a part was dropped before it could be read."""
        self._masker = masker

    async def until(self, limit: int, *, partial_line: bool) -> AsyncGenerator[bytes, None]:
        while self.offset < limit:
            gap = self.spool.gap
            if gap and gap[0] <= self.offset < gap[1]:
                self.offset, self.missed = gap[1], True
                continue
            start = self.offset
            end = min(limit, start + BLOCK_BYTES, gap[0] if gap and start < gap[0] else limit)
            if line_end := self.spool.raw(start, end).rfind(b"\n") + 1:
                self.offset = end = start + line_end
            elif end == limit and not partial_line:
                return
            else:
                self.offset = end - _OVERLAP_BYTES if end - start == BLOCK_BYTES and end < limit else end
            block = await read(self.spool, self._masker, start, end)
            yield block if block.endswith(b"\n") or end == limit else block + b"\n"


class Grep:
    """Collects the matching lines and their context, with `--` between groups as grep does."""

    def __init__(self, spool: Spool, masker: Masker, pattern: Pattern, context: int) -> None:
        self.blocks = Blocks(spool, masker)
        self.matches = Spool()
        self._pattern = pattern
        self._context = context
        self._recent = b""
        self._context_lines_due = 0
        self._skipped = False
        self._stream_ended = False
        self._task: asyncio.Task[None] | None = None
        self._resume: Callable[[], None] | None = None

    def keep_up(self, pause: Pause | None) -> None:
        """Search what has arrived before the spool drops it, and pause the source if the search falls behind."""
        if self._lag > BLOCK_BYTES:
            self._start()
        if self._lag > MAX_LAG_BYTES and pause and not self._resume:
            self._resume = pause()

    async def finish(self) -> None:
        self._stream_ended = True
        await asyncio.shield(self._start())

    @property
    def _lag(self) -> int:
        """How many bytes are ready to search. The newest are not, as masking needs the text that follows them."""
        return self.blocks.spool.total - CONTEXT_BYTES - self.blocks.offset

    def _start(self) -> asyncio.Task[None]:
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._follow())
        return self._task

    async def _follow(self) -> None:
        spool = self.blocks.spool
        try:
            while self._lag > BLOCK_BYTES:
                async with aclosing(self.blocks.until(spool.total - CONTEXT_BYTES, partial_line=False)) as blocks:
                    self._search(await anext(blocks, b""))
                if self._lag <= MAX_LAG_BYTES - BLOCK_BYTES:
                    self._resume_source()
                await asyncio.sleep(0)
            if self._stream_ended:
                async for block in self.blocks.until(spool.total, partial_line=True):
                    self._search(block)
        finally:
            self._resume_source()

    def _resume_source(self) -> None:
        resume, self._resume = self._resume, None
        if resume:
            resume()

    def _search(self, block: bytes) -> None:
        data, shift = self._recent + block, len(self._recent)
        done, self._context_lines_due = _after_lines(data, 0, self._context_lines_due)
        parts = [data[:done]]
        found = self.matches.total > 0
        for start, end in self._pattern.lines(block):
            first = max(done, _before_lines(data, start + shift, self._context))
            if self._context and found and (first > done or self._skipped):
                parts.append(b"--\n")
            done, self._context_lines_due = _after_lines(data, end + shift, self._context)
            parts.append(data[first:done])
            found, self._skipped = True, False
        first = max(done, _before_lines(data, len(data), self._context), len(data) - BLOCK_BYTES)
        self._skipped = self._skipped or first > done
        self._recent = data[first:]
        self.matches.append(b"".join(parts))


def _after_lines(data: bytes, at: int, count: int) -> tuple[int, int]:
    """The offset after `count` more lines, and how many of those lines lie beyond the end of the data."""
    while count and at < len(data):
        at = data.find(b"\n", at) + 1 or len(data)
        count -= 1
    return at, count


def _before_lines(data: bytes, at: int, count: int) -> int:
    while count and at:
        at = data.rfind(b"\n", 0, at - 1) + 1
        count -= 1
    return at
