"""Collecting one stream of a command, for delivery in one or more parts."""

import codecs
import copy
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing

from shellquay.output.budget import GrepLines
from shellquay.output.byte_order_marks import ByteOrderDecoder, Piece
from shellquay.output.grep import MAX_LAG_BYTES, Blocks, Grep, Pause
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.output.rendering import Renderer
from shellquay.output.spool import Spool
from shellquay.output.stream_ends import StreamEnds
from shellquay.output.transcoding import Transcoder
from shellquay.output.windows import is_binary, read, unfinished_character

SNIFF_BYTES = 64 * 1024
MAX_REPLAY_BYTES = 256 * 1024


class Part:
    """Output that is delivered together."""

    def __init__(self, spool: Spool, masker: Masker, wanted: GrepLines | None = None) -> None:
        self.spool = spool
        self.wanted = wanted
        self.overwritten = False
        """Whether text was dropped from it because the program wrote other text in its place."""
        self.grep = Grep(spool, masker, wanted.compiled, wanted.context) if wanted else None


class Capture:
    """Transcodes and renders a stream as it arrives, and stores the result. A binary stream is stored unchanged."""

    def __init__(self, masker: Masker, wanted: GrepLines | None = None, *, encoding: str = "utf-8") -> None:
        self.part = Part(Spool(), masker, wanted)
        self.earlier = StreamEnds()
        """The parts that were taken before `part`, for the audit log."""
        self.on_data: Callable[[], None] | None = None
        self.pause: Pause | None = None
        self.received = 0
        self._masker = masker
        self._transcoder = None if codecs.lookup(encoding).name == "utf-8" else Transcoder(encoding)
        self._decoder = ByteOrderDecoder()
        self._renderer = Renderer()
        # Rendering would corrupt a binary stream, so the first bytes are buffered until its type can be detected.
        self._start: bytearray | None = bytearray()
        self._replay: bytearray | None = bytearray()
        """Everything received, for `absorb`, while that is short and none of it has been taken."""
        self._starts_with_return = False
        self._finished = False

    def feed(self, data: bytes) -> None:
        if self._finished:
            return
        if not self.received:
            self._starts_with_return = data.startswith(b"\r")
        self.received += len(data)
        if self.received > MAX_REPLAY_BYTES:
            self._replay = None
        elif self._replay is not None:
            self._replay += data
        if self._start is None:
            self._store(self._decoder.feed(data))
        else:
            self._start += data
            if len(self._start) >= SNIFF_BYTES:
                self._store_received()
        if self.on_data:
            self.on_data()

    def absorb(self, other: "Capture") -> None:
        """Append all that `other` has received. It must have the same encoding, and nothing taken from it.

        A long stream is appended as it was rendered there, so it does not redraw lines that were written here.
        """
        if self._finished or not other.received:
            return
        if other._replay is not None:
            self.feed(bytes(other._replay))
            return
        self._store_received(final=True)
        self._start = self._replay = None
        self.received += other.received
        spool = self.part.spool
        if other._starts_with_return:
            self._store([Piece(b"\r", decoded=False)])
        self._end_text(before_text=True)
        spool.extend(other.part.spool)
        spool.verbatim |= other.part.spool.verbatim
        self.part.overwritten |= other.part.overwritten
        self._renderer, self._transcoder = copy.deepcopy(other._renderer), copy.copy(other._transcoder)
        self._decoder = copy.copy(other._decoder)
        if spool.verbatim:
            self._end_text()
        if self.part.grep:
            self.part.grep.keep_up(self.pause)
        if self.on_data:
            self.on_data()

    def finish(self) -> None:
        self._store_received(final=True)
        if self.received and not self._finished:
            self._end_text()
        self._finished = True

    def take(self) -> Part:
        """Return the output that was not yet taken. Once the stream has finished, this is always its last part."""
        part, self._replay = self.part, None
        if not self._finished:
            self._store_received(pause=True)
            spool = part.spool
            self._append(self._renderer.release())
            # The possible start of a secret, or of a character, waits for the next part.
            ending = spool.context_before(spool.total)
            held = max(self._masker.undecided(ending), 0 if spool.verbatim else unfinished_character(ending))
            self.part = Part(spool.split(min(held, spool.total)), self._masker, part.wanted)
            self.earlier.add(spool)
        return part

    async def searches(self, pattern: Pattern) -> AsyncGenerator[bool | None, None]:
        """Search the output that was not yet taken for a pattern, a few blocks at a time.

        Yields True at a match, None where there is more to search, and False when all output so far is searched.
        """
        blocks = Blocks(self.part.spool, self._masker)
        while True:
            self._store_received(pause=True)
            spool = self.part.spool
            if blocks.spool is not spool:
                blocks = Blocks(spool, self._masker)
            # Pause the source during the search, or fast output would push unsearched text out of the spool.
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
        recent = await read(spool, self._masker, blocks.offset, spool.total, more=self._renderer.peek())
        return any(pattern.lines(recent))

    def _store_received(self, *, pause: bool = False, final: bool = False) -> None:
        start = bytes(self._start or b"")
        pieces = self._decoder.feed(start, pause=pause, final=final)
        if start:
            self._start = None
            # An archive starts with text and NUL padding, and its first invalid UTF-8 may come much later.
            self.part.spool.verbatim = b"\0\0" in b"".join(piece.data for piece in pieces)[:SNIFF_BYTES]
        self._store(pieces)

    def _store(self, pieces: list[Piece]) -> None:
        spool = self.part.spool
        for data, decoded in pieces:
            if spool.verbatim:
                spool.append(data)
            elif (text := data if decoded else self._as_utf8(data)) is not None:
                self._append(self._renderer.feed(text))
            else:
                self._end_text()
                spool.verbatim = True
                spool.append(data)
        if pieces and self.part.grep:
            self.part.grep.keep_up(self.pause)

    def _as_utf8(self, data: bytes) -> bytes | None:
        """None if the data is binary."""
        if self._transcoder:
            return self._transcoder.feed(data)
        return None if is_binary(data) else data

    def _end_text(self, *, before_text: bool = False) -> None:
        if self._transcoder:
            self._append(self._renderer.feed(self._transcoder.finish()))
        self._append(self._renderer.finish(before_text=before_text))

    def _append(self, rendered: bytes) -> None:
        self.part.spool.append(rendered)
        self.part.overwritten |= self._renderer.overwritten
        self._renderer.overwritten = False
