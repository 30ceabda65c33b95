"""A terminal's recent output as plain text, addressed by offset, and masked when it is read."""

import codecs
import re
import secrets
import time

from shellquay import CONTEXT_BYTES, Cleaner, Masker
from shellquay_terminal import cursor_movement, wrapping

CAPACITY_BYTES = 2 * 1024 * 1024
HOLDBACK_SEC = 1.0
"""How long to withhold an unfinished last word, in case it is the start of a secret."""

_MAX_WIDTHS = 4
_LAST_LINE_BYTES = 256
_WRAP_CONTEXT_BYTES = 4096
_MAX_EDITED_BYTES = 16 * 1024
_MOVEMENTS = cursor_movement.BACK + cursor_movement.FORWARD + cursor_movement.ERASE
_CONTROLS = bytes(byte for byte in [*range(32), 127] if byte not in b"\t\n")
_IGNORED_CONTROLS = _CONTROLS.translate(None, _MOVEMENTS)
_C1_CONTROL = re.compile(rb"\xc2[\x80-\x9f]")


class OutputLog:
    """An append-only log: text never changes once it has an offset.

    The unfinished last line is committed only when a caller needs its offsets, so a progress bar that nobody reads
    takes up one line. If the program rewrites a line after it was committed, the new version is appended.
    """

    def __init__(self, masker: Masker, cols: int, capacity: int = CAPACITY_BYTES) -> None:
        self.epoch = 1 + secrets.randbelow(999_999)
        self._widths = [cols]
        """The terminal's most recent widths. A program may have wrapped its text at any of them."""
        self._masker = masker
        self._capacity = capacity
        self._cleaner = Cleaner()
        self._text = bytearray()
        self._dropped = 0
        self._cursor_back = 0
        self._holdback_until = 0.0

    @property
    def start(self) -> int:
        """The oldest readable offset. Some earlier text is kept, to recognise a secret that starts before it."""
        return max(0, self._end - self._capacity)

    def resized(self, cols: int) -> None:
        self._widths = [cols, *(each for each in self._widths if each != cols)][:_MAX_WIDTHS]

    def feed(self, data: bytes) -> None:
        self._holdback_until = time.monotonic() + HOLDBACK_SEC
        if lines := self._cleaner.feed(data):
            self._append(lines)

    def finish(self) -> None:
        self._holdback_until = 0.0
        self._append(self._cleaner.finish())

    def commit(self) -> int:
        """Commit the unfinished last line to the log, and return the end offset."""
        self._append(self._cleaner.release())
        return self._end

    def holdback_remaining(self) -> float:
        return max(0.0, self._holdback_until - time.monotonic())

    def read(self, start: int, limit: int) -> tuple[bytes, int]:
        """Return about `limit` bytes of masked text from `start`, and the offset after it.

        Call `commit` first if that offset will be returned to a caller.
        """
        first = max(self._dropped, start - CONTEXT_BYTES)
        window = bytes(self._text[first - self._dropped : start + limit + CONTEXT_BYTES - self._dropped])
        end = start - first + limit
        if first + len(window) == self._end:
            window += self._uncommitted()
            holding_back = self.holdback_remaining()
            end = min(end, len(window) - (self._masker.undecided(window) if holding_back else 0))
        if end < len(window) or self.holdback_remaining():
            end -= _unfinished_character(window[max(0, end - 3) : end])
        if end <= start - first:
            return b"", start
        return self._masked(window, start - first, end), first + end

    def line_start(self, offset: int, lookback: int) -> int:
        """Return the first line start within `lookback` bytes before `offset`, or else the start of that range."""
        first = max(self.start, min(offset, self._end) - lookback)
        newline = self._text.find(b"\n", first - self._dropped, offset - self._dropped)
        return first if newline < 0 or first == self.start else self._dropped + newline + 1

    def recent(self) -> bytes:
        """Return the most recent output, without masking."""
        return bytes(self._text[-CONTEXT_BYTES:]) + self._uncommitted()

    def last_line(self) -> bytes:
        """Return the end of the unfinished last line, without masking."""
        return (bytes(self._text[-_LAST_LINE_BYTES:]) + self._uncommitted())[-_LAST_LINE_BYTES:].rpartition(b"\n")[2]

    @property
    def _end(self) -> int:
        return self._dropped + len(self._text)

    def _masked(self, window: bytes, start: int, end: int) -> bytes:
        found = list(wrapping.secrets_across(window, [], self._masker))
        near = window.rfind(b"\n", 0, max(0, start - _WRAP_CONTEXT_BYTES)) + 1
        for cols in self._widths:
            if wrap_points := wrapping.wrap_points(window, cols, near, end + _WRAP_CONTEXT_BYTES):
                found += wrapping.secrets_across(window, wrap_points, self._masker)
        return wrapping.masked(window, found, start, end, self._masker)

    def _uncommitted(self) -> bytes:
        return self._edited(self._cleaner.peek())[0]

    def _append(self, cleaned: bytes) -> None:
        text, self._cursor_back = self._edited(cleaned)
        self._text += text
        if (excess := len(self._text) - self._capacity - CONTEXT_BYTES) > 0:
            del self._text[:excess]
            self._dropped += excess

    def _edited(self, cleaned: bytes) -> tuple[bytes, int]:
        """Apply cursor movements. Return the text to append, and the cursor's distance from the end of it."""
        if b"\xc2" in cleaned:
            cleaned = _C1_CONTROL.sub(b"", cleaned)
        if not (self._cursor_back or cursor_movement.has_movements(cleaned)):
            return cleaned.translate(None, _CONTROLS), 0
        partial_line = bytes(self._text[-_MAX_EDITED_BYTES:]).rpartition(b"\n")[2]
        lines = (
            partial_line + cursor_movement.BACK * self._cursor_back + cleaned.translate(None, _IGNORED_CONTROLS)
        ).split(b"\n")
        drawn = [
            cursor_movement.apply_movements(line) if cursor_movement.has_movements(line) else (line, 0)
            for line in lines
        ]
        text = b"\n".join(line for line, _ in drawn).replace(cursor_movement.ERASE, b"")
        return text[len(partial_line) :] if text.startswith(partial_line) else b"\n" + text, drawn[-1][1]


def _unfinished_character(tail: bytes) -> int:
    return len(tail) - codecs.utf_8_decode(tail, "ignore", False)[1]
