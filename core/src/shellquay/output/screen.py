"""The recent lines of a stream, which a program can still move its cursor to and redraw."""

import copy
from collections import deque

REACH_BYTES = 64 * 1024
"""How far back the cursor can go. Older lines are final."""
MAX_ROWS = 1000
_MAX_ROWS_BYTES = 1024 * 1024

ABSENT = b"\x1b"
"""A row whose text has already been passed on. It keeps its position, and is left out unless it is redrawn."""


class Screen:
    def __init__(self) -> None:
        # Plain output stays in the blocks of lines that it came in, until the cursor moves up into them.
        self._blocks: deque[bytes] = deque()
        self._blocks_bytes = 0
        self._rows = [b""]
        self._rows_bytes = 0
        self._cursor = 0
        self._final: list[bytes] = []

    def copy(self) -> "Screen":
        other = copy.copy(self)
        other._blocks, other._rows, other._final = self._blocks.copy(), self._rows[:], self._final[:]
        return other

    @property
    def row(self) -> bytes:
        """The text of the cursor's row."""
        return self._rows[self._cursor]

    @row.setter
    def row(self, text: bytes) -> None:
        self._rows_bytes += len(text) - len(self.row)
        self._rows[self._cursor] = text

    @property
    def on_last_row(self) -> bool:
        return self._cursor == len(self._rows) - 1

    @property
    def overfull(self) -> bool:
        return self._rows_bytes > _MAX_ROWS_BYTES

    def add_lines(self, lines: bytes) -> None:
        """Replace the last row, where the cursor must be, with whole lines, and start an empty row after them."""
        if self._cursor:
            lines = b"\n".join([*self._rows[:-1], lines])
        self._rows, self._rows_bytes, self._cursor = [b""], 0, 0
        self._blocks.append(lines)
        self._blocks_bytes += len(lines)
        while self._blocks_bytes - len(self._blocks[0]) >= REACH_BYTES:
            self._blocks_bytes -= len(self._blocks[0])
            self._final.append(_present(self._blocks.popleft()))

    def newline(self) -> None:
        if self.on_last_row:
            self.add_lines(self.row + b"\n")
        else:
            self._cursor += 1

    def down(self, count: int) -> None:
        self._cursor = min(self._cursor + count, len(self._rows) - 1)

    def up(self, count: int) -> None:
        if (missing := min(count - self._cursor, MAX_ROWS - len(self._rows))) > 0:
            self._rows[:0] = self._take_last_lines(missing)
            self._cursor += missing
        self._cursor = max(0, self._cursor - count)

    def _take_last_lines(self, count: int) -> list[bytes]:
        """Remove lines from the blocks, to become rows. Absent rows stand in for those that are out of reach."""
        lines = self._take_blocks()
        if len(lines) > REACH_BYTES:
            # The reach must not depend on where the blocks happen to start.
            cut = lines.index(b"\n", len(lines) - REACH_BYTES - 1) + 1
            self._final.append(_present(lines[:cut]))
            lines = lines[cut:]
        rows = lines.rsplit(b"\n", count + 1)[-count - 1 : -1]
        size = sum(map(len, rows))
        self._rows_bytes += size + count - len(rows)
        self._blocks_bytes = len(lines) - size - len(rows)
        self._blocks.append(lines[: self._blocks_bytes])
        return [ABSENT] * (count - len(rows)) + rows

    def _take_blocks(self) -> bytes:
        lines = b"".join(self._blocks)
        self._blocks.clear()
        self._blocks_bytes = 0
        return lines

    def erase_below(self) -> bool:
        """Remove the rows below the cursor, and return whether they held text."""
        below = b"".join(self._rows[self._cursor + 1 :])
        del self._rows[self._cursor + 1 :]
        self._rows_bytes -= len(below)
        return bool(below.strip(ABSENT + b" "))

    def pass_on(self, text: bytes) -> None:
        """Add text to the final output, ahead of every line that can still be redrawn."""
        self._final.append(text)

    def flush(self, *, below: bool) -> bytes:
        """Give up the text as far as the cursor's row, and with `below` the rest too. Those rows become absent."""
        end = len(self._rows) if below else self._cursor + 1
        rows = self._rows[:end]
        while len(rows) > self._cursor + 1 and not rows[-1].strip(ABSENT + b" "):
            rows.pop()
        if len(rows) > self._cursor + 1:
            rows.append(b"")
        text = _present(self._take_blocks() + b"\n".join(rows)).removesuffix(ABSENT)
        # An empty last row has not been passed on: it is a blank line only once a newline follows.
        end = min(end, len(self._rows) - (not self._rows[-1]))
        self._rows[:end] = [ABSENT] * end
        self._rows_bytes = sum(map(len, self._rows))
        return text

    def take_final(self) -> bytes:
        text = b"".join(self._final)
        self._final.clear()
        return text


def _present(lines: bytes) -> bytes:
    return lines.replace(ABSENT + b"\n", b"") if ABSENT in lines else lines
