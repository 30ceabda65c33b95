"""Collecting one stream of a command, for delivery in one or more parts."""

from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from shellquay.output.budget import GrepLines
from shellquay.output.cleaning import Cleaner
from shellquay.output.grep import MAX_LAG_BYTES, Blocks, Grep, Pause
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.output.spool import Spool
from shellquay.output.windows import is_binary, read, unfinished_character

SNIFF_BYTES = 64 * 1024


class Part:
    """Output that is delivered together."""

    def __init__(self, spool: Spool, masker: Masker, wanted: GrepLines | None = None) -> None:
        self.spool = spool
        self.wanted = wanted
        self.grep = Grep(spool, masker, wanted.compiled, wanted.context) if wanted else None


class Capture:
    def __init__(self, masker: Masker, wanted: GrepLines | None = None) -> None:
        self.part = Part(Spool(), masker, wanted)
        self.on_data: Callable[[], None] | None = None
        self.pause: Pause | None = None
        self.received = 0
        self._masker = masker
        self._cleaner = Cleaner()
        # Cleaning would corrupt a binary stream, so the start waits until that can be told.
        self._start: bytearray | None = bytearray()
        self._finished = False

    def feed(self, data: bytes) -> None:
        if self._finished:
            return
        self.received += len(data)
        if self._start is None:
            self._store(data)
        else:
            self._start += data
            if len(self._start) >= SNIFF_BYTES:
                self._settle()
        if self.on_data:
            self.on_data()

    def finish(self) -> None:
        self._settle()
        if self.received and not self._finished:
            self.part.spool.append(self._cleaner.finish())
        self._finished = True

    def take(self) -> Part:
        """The output that was not yet taken. A finished stream keeps its last part."""
        part = self.part
        if not self._finished:
            self._settle()
            spool = part.spool
            spool.append(self._cleaner.release())
            ending = spool.context_before(spool.total)
            held = max(self._masker.undecided(ending), 0 if spool.verbatim else unfinished_character(ending))
            self.part = Part(spool.split(min(held, spool.total)), self._masker, part.wanted)
        return part

    async def searches(self, pattern: Pattern) -> AsyncGenerator[bool | None, None]:
        """Look for a pattern in the output not yet taken, a few blocks at a step.

        Yields True at a match, None where there is more to search, and False when it has caught up.
        """
        blocks = Blocks(self.part.spool, self._masker)
        while True:
            self._settle()
            spool = self.part.spool
            if blocks.spool is not spool:
                blocks = Blocks(spool, self._masker)
            # The source waits meanwhile, or a flood would push unsearched output out of the spool.
            resume = self.pause() if self.pause else None
            try:
                found = await self._search_some(blocks, pattern)
            finally:
                if resume:
                    resume()
            yield found

    async def _search_some(self, blocks: Blocks, pattern: Pattern) -> bool | None:
        spool, start = blocks.spool, blocks.offset
        async with aclosing(blocks.until(spool.total, partial_line=False)) as unsearched:
            async for block in unsearched:
                if any(pattern.lines(block)):
                    return True
                if blocks.offset - start >= MAX_LAG_BYTES:
                    return None
        if spool is not self.part.spool or b"\n" in spool.raw(blocks.offset, spool.total):
            return None
        last_line = await read(spool, self._masker, blocks.offset, spool.total, more=self._cleaner.peek())
        return bool(last_line) and pattern.search(last_line)

    def _settle(self) -> None:
        if self._start:
            start, self._start = bytes(self._start), None
            # Archives start with text and padding, and only later with what is not UTF-8.
            self.part.spool.verbatim = b"\0\0" in start[:SNIFF_BYTES]
            self._store(start)

    def _store(self, data: bytes) -> None:
        spool = self.part.spool
        if not spool.verbatim and is_binary(data):
            spool.append(self._cleaner.finish())
            spool.verbatim = True
        spool.append(data if spool.verbatim else self._cleaner.feed(data))
        if self.part.grep:
            self.part.grep.keep_up(self.pause)
