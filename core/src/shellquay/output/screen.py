"""The recent lines of a stream, which a program can still move its cursor to and redraw."""

import copy

REACH_BYTES = 64 * 1024
"""How far back the cursor can go. Older lines are final."""
MAX_ROWS = 1000
_MAX_ROWS_BYTES = 1024 * 1024

ABSENT = b"\x1b"
"""A row whose text has already been passed on. It keeps its position, and is left out unless it is redrawn."""


class Screen:
    def __init__(self) -> None:
        # Plain output stays in one buffer. Lines are split into rows only when the cursor moves up to them.
        self._lines = bytearray()
        self._rows = [b""]
        self._rows_bytes = 0
        self._cursor = 0
        self._final: list[bytes] = []

    def copy(self) -> "Screen":
        other = copy.copy(self)
        other._lines, other._rows, other._final = self._lines[:], self._rows[:], self._final[:]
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
            self._lines += b"\n".join(self._rows[:-1]) + b"\n"
        self._rows, self._rows_bytes, self._cursor = [b""], 0, 0
        if len(lines) > REACH_BYTES:
            cut = lines.find(b"\n", len(lines) - REACH_BYTES - 1) + 1
            self._final += _present(bytes(self._lines)), _present(lines[:cut])
            self._lines = bytearray(lines[cut:])
            return
        self._lines += lines
        if len(self._lines) > REACH_BYTES:
            cut = self._lines.find(b"\n", len(self._lines) - REACH_BYTES - 1) + 1
            self._final.append(_present(bytes(self._lines[:cut])))
            del self._lines[:cut]

    def newline(self) -> None:
        if self.on_last_row:
            self.add_lines(self.row + b"\n")
        else:
            self._cursor += 1

    def down(self, count: int) -> None:
        self._cursor = min(self._cursor + count, len(self._rows) - 1)

    def up(self, count: int) -> None:
        if (missing := min(count - self._cursor, MAX_ROWS - len(self._rows))) > 0:
            rows = bytes(self._lines).rsplit(b"\n", missing + 1)[-missing - 1 : -1]
            del self._lines[len(self._lines) - sum(map(len, rows)) - len(rows) :]
            rows[:0] = [ABSENT] * (missing - len(rows))
            self._rows[:0] = rows
            self._rows_bytes += sum(map(len, rows))
            self._cursor += missing
        self._cursor = max(0, self._cursor - count)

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
        text = _present(b"".join((self._lines, b"\n".join(rows)))).removesuffix(ABSENT)
        self._lines.clear()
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
