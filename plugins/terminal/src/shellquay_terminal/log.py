"""A terminal's recent output as plain text, addressed by offset, and masked when it is read."""

import codecs
import re
import secrets
import time

from shellquay import CONTEXT_BYTES, Cleaner, Masker
from shellquay_terminal import moves, wrapped

CAPACITY_BYTES = 2 * 1024 * 1024
SETTLE_SEC = 1.0
"""How long an unfinished word that could begin a secret is held back, waiting for the rest."""

_MAX_WIDTHS = 4
_WRAP_REACH_BYTES = 4096
_MAX_EDITED_BYTES = 16 * 1024
_STEPS = moves.BACK + moves.FORWARD + moves.ERASE
_CONTROLS = bytes(byte for byte in [*range(32), 127] if byte not in b"\t\n")
_IDLE_CONTROLS = _CONTROLS.translate(None, _STEPS)
_C1_CONTROL = re.compile(rb"\xc2[\x80-\x9f]")


class OutputLog:
    """Text that has been given an offset never changes.

    The unfinished last line gets its offsets only when someone needs them, so a progress bar that
    nobody reads takes one line. If it changes after that, it is written again on a new line.
    """

    def __init__(self, masker: Masker, cols: int, capacity: int = CAPACITY_BYTES) -> None:
        self.epoch = 1 + secrets.randbelow(999_999)
        self._widths = [cols]
        """The terminal's latest widths, at which a program may have wrapped the text."""
        self._masker = masker
        self._capacity = capacity
        self._cleaner = Cleaner()
        self._text = bytearray()
        self._dropped = 0
        self._cursor_back = 0
        self._settled_at = 0.0

    @property
    def start(self) -> int:
        """The oldest readable offset. A little more is kept, to recognise a secret that began earlier."""
        return max(0, self._end - self._capacity)

    def resized(self, cols: int) -> None:
        self._widths = [cols, *(each for each in self._widths if each != cols)][:_MAX_WIDTHS]

    def feed(self, data: bytes) -> None:
        self._settled_at = time.monotonic() + SETTLE_SEC
        if lines := self._cleaner.feed(data):
            self._append(lines)

    def finish(self) -> None:
        self._settled_at = 0.0
        self._append(self._cleaner.finish())

    def fix(self) -> int:
        """Give the last line its offsets, and return the offset of the end."""
        self._append(self._cleaner.release())
        return self._end

    def settles_in(self) -> float:
        return max(0.0, self._settled_at - time.monotonic())

    def read(self, start: int, limit: int) -> tuple[bytes, int]:
        """The masked text from `start`, up to about `limit` bytes, and the offset that follows it.

        Call `fix` first if the offset is to be handed out.
        """
        first = max(self._dropped, start - CONTEXT_BYTES)
        window = bytes(self._text[first - self._dropped : start + limit + CONTEXT_BYTES - self._dropped])
        end = start - first + limit
        if first + len(window) == self._end:
            window += self._last_line()
            unsettled = self.settles_in()
            end = min(end, len(window) - (self._masker.undecided(window) if unsettled else 0))
        if end < len(window) or self.settles_in():
            end -= _unfinished_character(window[max(0, end - 3) : end])
        if end <= start - first:
            return b"", start
        return self._masked(window, start - first, end), first + end

    def line_start(self, offset: int, reach: int) -> int:
        """Where a line starts, at most `reach` bytes before `offset`; failing that, just that far back."""
        first = max(self.start, min(offset, self._end) - reach)
        newline = self._text.find(b"\n", first - self._dropped, offset - self._dropped)
        return first if newline < 0 or first == self.start else self._dropped + newline + 1

    def recent(self) -> bytes:
        """The latest lines, unmasked."""
        return bytes(self._text[-CONTEXT_BYTES:]) + self._last_line()

    @property
    def _end(self) -> int:
        return self._dropped + len(self._text)

    def _masked(self, window: bytes, start: int, end: int) -> bytes:
        found = self._masker.find(window)
        near = window.rfind(b"\n", 0, max(0, start - _WRAP_REACH_BYTES)) + 1
        for cols in self._widths:
            if seams := wrapped.seams(window, cols, near, end + _WRAP_REACH_BYTES):
                found += wrapped.secrets_across(window, seams, self._masker)
        return wrapped.masked(window, found, start, end)

    def _last_line(self) -> bytes:
        return self._edited(self._cleaner.peek())[0]

    def _append(self, cleaned: bytes) -> None:
        text, self._cursor_back = self._edited(cleaned)
        self._text += text
        if (excess := len(self._text) - self._capacity - CONTEXT_BYTES) > 0:
            del self._text[:excess]
            self._dropped += excess

    def _edited(self, cleaned: bytes) -> tuple[bytes, int]:
        """What to append for cleaned text, and how far before its end that leaves the cursor."""
        if b"\xc2" in cleaned:
            cleaned = _C1_CONTROL.sub(b"", cleaned)
        if not (self._cursor_back or moves.has_steps(cleaned)):
            return cleaned.translate(None, _CONTROLS), 0
        begun = bytes(self._text[-_MAX_EDITED_BYTES:]).rpartition(b"\n")[2]
        lines = (begun + moves.BACK * self._cursor_back + cleaned.translate(None, _IDLE_CONTROLS)).split(b"\n")
        drawn = [moves.overstrike(line) if moves.has_steps(line) else (line, 0) for line in lines]
        text = b"\n".join(line for line, _ in drawn).replace(moves.ERASE, b"")
        return text[len(begun) :] if text.startswith(begun) else b"\n" + text, drawn[-1][1]


def _unfinished_character(tail: bytes) -> int:
    return len(tail) - codecs.utf_8_decode(tail, "ignore", False)[1]
