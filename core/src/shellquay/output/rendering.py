"""Turning a command's output into plain text, in which a redrawn display appears once, as last drawn.

The result does not depend on how the input is split into chunks: text is buffered until the cursor leaves its row,
and a long row is drawn in pieces whose ends depend only on its content.

Text that has been released never changes. If the program redraws it, the new version is appended.
"""

import copy
import re

from shellquay.output.escapes import EscapeFilter, unfinished_from
from shellquay.output.overwrites import LineEnd, apply_backspaces, is_redraw
from shellquay.output.screen import ABSENT, REACH_BYTES, Screen
from shellquay.regexes import regex

PIECE_BYTES = 64 * 1024
_REMEMBERED_BYTES = 1024

_NOT_PLAIN = regex(rb"[\r\x08\x1b](?<!\r(?=\n))(?<!\x1b(?=\[K))")
_LEAVES_ROW = regex(rb"\x1b(?:\[(\d*+)([ABEFJ])|M)")
_WITHIN_ROW = regex(rb"\x1b\[(\d*+)([CDGK])")
_TO_LATER_COLUMN = regex(rb"\r?\x1b\[(?:\d*+C|(?![01]?G)\d++G)")
_ERASED = b"\x1b"
"""Stands for an erase sequence, once the others in a piece have been replaced."""


class Renderer:
    def __init__(self) -> None:
        self.overwritten = False
        """Whether text was dropped because other text replaced it."""
        self._escapes = EscapeFilter()
        self._screen = Screen()
        self._undrawn = bytearray()
        self._at_row_start = True
        self._moved_here = False
        """Whether the cursor came to a row that was drawn before, and has written nothing on it yet."""
        self._moved_up = False
        self._redrawing: bool | None = None
        """What carriage returns have meant on this row so far."""
        self._released: bytes | None = None
        """The end of the released text, while the program is still adding to that line."""
        self._newline_due = False
        """Whether the released text lacks its last newline, and the program has stopped adding to that line."""

    def feed(self, data: bytes) -> bytes:
        """Return the text that can no longer change."""
        self._write(self._escapes.feed(data))
        return self._screen.take_final()

    def peek(self) -> bytes:
        """The text that is being held back, as it stands."""
        other = copy.copy(self)
        other._escapes, other._screen, other._undrawn = EscapeFilter(), self._screen.copy(), self._undrawn[:]
        return other.finish()

    def release(self) -> bytes:
        """Give up the text that is being held back, although the stream goes on."""
        self._draw_rest("not yet")
        # While a row is being written, the rows below are from the last frame, and would cut its text in two.
        self._flush(below=self._moved_up and self._moved_here)
        return self._screen.take_final()

    def finish(self, *, before_text: bool = False) -> bytes:
        """End the stream. With `before_text`, a line that the cursor has left gets its newline."""
        self._write(self._escapes.finish())
        self._draw_rest("end of stream")
        self._flush(below=True)
        if before_text:
            self._end_released_line()
        return self._screen.take_final()

    def _write(self, data: bytes) -> None:
        at, lines_end = 0, data.rfind(b"\n") + 1
        plain = not (b"\r" in data or b"\x1b" in data or b"\b" in data)
        while at < lines_end:
            end = data.index(b"\n", at)
            self._write_within_line(data[at:end])
            self._newline()
            at = end + 1
            if self._screen.on_last_row and not self._screen.row:
                # The fast path: whole lines in which nothing is overwritten.
                special = None if plain else _NOT_PLAIN.search(data, at, lines_end)
                end = data.rfind(b"\n", 0, special.start()) + 1 if special else lines_end
                if lines := data[at:end]:
                    self._screen.add_lines(lines if plain else lines.replace(b"\x1b[K", b"").replace(b"\r", b""))
                    at = end
        self._write_within_line(data[at:])

    def _write_within_line(self, data: bytes) -> None:
        at = 0
        for move in _LEAVES_ROW.finditer(data) if b"\x1b" in data else ():
            self._buffer(data[at : move.start()])
            self._move(move[2] or b"A", int(move[1] or 0))
            at = move.end()
        self._buffer(data[at:])

    def _buffer(self, data: bytes) -> None:
        self._undrawn += data
        while len(self._undrawn) > PIECE_BYTES:
            piece = bytes(self._undrawn[:PIECE_BYTES])
            piece = piece[: max(0, piece.rfind(b"\r"))].rstrip(b"\r") or piece[: unfinished_from(piece)]
            del self._undrawn[: len(piece)]
            self._draw(piece, "not yet")
            if len(self._screen.row) > REACH_BYTES:
                self._flush(below=False)

    def _newline(self) -> None:
        self._draw_rest("newline")
        self._leave_row()
        self._end_released_line()
        self._screen.newline()
        self._at_row_start, self._moved_up = True, False
        self._moved_here = bool(self._screen.row) or not self._screen.on_last_row

    def _move(self, command: bytes, count: int) -> None:
        if command == b"J":
            # Clearing the whole screen keeps the text, as a terminal's scrollback does.
            if count == 0:
                self._buffer(b"\x1b[K")
                self._draw_rest("not yet")
                self.overwritten |= self._screen.erase_below()
            return
        self._redrawing = True
        self._draw_rest("not yet")
        self._leave_row()
        self._moved_here, self._moved_up = True, command in b"AF"
        (self._screen.up if self._moved_up else self._screen.down)(count or 1)
        self._at_row_start |= command in b"EF"

    def _leave_row(self) -> None:
        self._stop_adding_to_released()
        self._redrawing = None
        self._screen.row = self._screen.row.rstrip(b"\b")
        if self._screen.overfull:
            self._flush(below=True)
            self._stop_adding_to_released()

    def _draw_rest(self, end: LineEnd) -> None:
        if self._undrawn:
            piece = bytes(self._undrawn)
            self._undrawn.clear()
            self._draw(piece, end)

    def _draw(self, piece: bytes, end: LineEnd) -> None:
        """Apply text, carriage returns, backspaces and erasures to the cursor's row."""
        screen = self._screen
        explicit = self._moved_here or not screen.on_last_row
        if b"\x1b" in piece:
            if self._moved_here and _TO_LATER_COLUMN.match(piece):
                piece, self._at_row_start = piece.removeprefix(b"\r"), False
            returns = piece.count(b"\r")
            piece = _WITHIN_ROW.sub(_as_control_characters, piece)
            if self._at_row_start and piece.startswith(_ERASED) and screen.row:
                piece = b"\r" + piece
            piece = (b"\r" + _ERASED + b"\r").join(part.replace(_ERASED, b"") for part in piece.split(b"\r" + _ERASED))
            explicit = explicit or piece.count(b"\r") > returns
        if self._released is not None:
            piece = self._add_to_released(piece)
        body = piece.rstrip(b"\r")
        if body:
            text = self._after_row(piece)
            if b"\r" in text:
                self._redrawing = explicit or is_redraw(text, end, self._redrawing)
                text = self._last_frame(text) if self._redrawing else self._as_lines(text, end)
            if text != _ERASED:
                screen.row = self._without_backspaces(text)
            elif screen.row != ABSENT:
                screen.row = b""
            self._moved_here = False
        if piece:
            self._at_row_start = len(body) < len(piece)

    def _after_row(self, piece: bytes) -> bytes:
        """The row's present text followed by `piece`, as if the program had written both in one go."""
        row = self._screen.row
        if row in (b"", ABSENT):
            return piece
        if self._at_row_start:
            return row + b"\r" + piece
        # Text at some column of an earlier row must not run into that row's last word.
        return row + b" " + piece if self._moved_here else row + piece

    def _last_frame(self, text: bytes) -> bytes:
        earlier, _, last = text.rstrip(b"\r").rpartition(b"\r")
        if not self.overwritten:
            frames = set(earlier.split(b"\r"))
            self.overwritten = not all(last.startswith(frame.rstrip(_ERASED + b" ")) for frame in frames)
        return last

    def _as_lines(self, text: bytes, end: LineEnd) -> bytes:
        """Add the lines that carriage returns end, and return the unfinished last one."""
        *lines, last = (text if end == "end of stream" else text.rstrip(b"\r")).split(b"\r")
        if b"\b" in text:
            lines = [self._without_backspaces(line).rstrip(b"\b") for line in lines]
        if lines:
            if self._newline_due and not lines[0]:
                del lines[0]
            self._end_released_line()
            self._screen.add_lines(b"\n".join([*lines, b""]))
        return last

    def _without_backspaces(self, text: bytes) -> bytes:
        text, overwritten = apply_backspaces(text)
        self.overwritten |= overwritten
        return text

    def _flush(self, *, below: bool) -> None:
        row = self._screen.row
        if row != ABSENT:
            self._screen.row = row.rstrip(b"\b")
        if not (text := self._screen.flush(below=below)):
            return
        self._end_released_line()
        self._screen.pass_on(text)
        if not text.endswith(b"\n"):
            self._released = row[-_REMEMBERED_BYTES:]
            if self._at_row_start or self._moved_here:
                self._stop_adding_to_released()

    def _add_to_released(self, piece: bytes) -> bytes:
        """Pass on the rest of a frame whose start was released, and return what follows that frame.

        Dropping it would leave the first half of a secret, which could not be recognised.
        """
        more, carriage_return, rest = piece.partition(b"\r")
        before = self._released or b""
        shown = before.rstrip(b"\b")
        line = self._without_backspaces(before + more)
        self._screen.pass_on((line[len(shown) :] if line.startswith(shown) else b"\n" + line).rstrip(b"\b"))
        self._released = line[-_REMEMBERED_BYTES:]
        if carriage_return:
            self._stop_adding_to_released()
        return carriage_return + rest

    def _stop_adding_to_released(self) -> None:
        if self._released is not None:
            self._released, self._newline_due = None, True

    def _end_released_line(self) -> None:
        if self._newline_due:
            self._screen.pass_on(b"\n")
            self._newline_due = False


def _as_control_characters(sequence: re.Match[bytes]) -> bytes:
    count, command = int(sequence[1] or 0), sequence[2]
    if command == b"K":
        return b"\r" + _ERASED if count else _ERASED
    if command == b"D":
        # Programs move left by a large number to reach the first column.
        return b"\r" if count >= 80 else b"\b" * (count or 1)
    return b"\r" if command == b"G" and count <= 1 else b""
