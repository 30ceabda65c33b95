"""Translates cursor movements into edits of plain text, for the output log.

Simply dropping the movements would join the rows of a full-screen program into one line. Line editors also move the
cursor where a line wraps. Handled wrongly, that splits a secret in two, and neither half is recognised.
"""

import re
import unicodedata

from shellquay_terminal.emulator import Cursor, Emulator

# Placeholders for cursor movements. Core's `Cleaner` passes these bytes through unchanged.
BACK, FORWARD, ERASE = b"\b", b"\x06", b"\x0b"

_MAX_TRACKED_MOVES = 256
_ESCAPED_MOVE = re.compile(rb"\x1b\[[0-9;]*+[A-Hdf]")
_MOVE = re.compile(rb"(\r(?![\r\n])|%b)" % _ESCAPED_MOVE.pattern)
_TO_ANOTHER_ROW = re.compile(rb"\x1b\[[0-9;]*+[ABEFHdf]")
_MOVEMENT_OR_TEXT = re.compile("\b+|\x06+|\x0b|[^\b\x06\x0b]+")


def feed(emulator: Emulator, data: bytes) -> bytes:
    """Feed the emulator, and return `data` with cursor movements replaced by newlines, `BACK` and `FORWARD`."""
    pieces = [data]
    if data.count(b"\r") != data.count(b"\r\n") or _ESCAPED_MOVE.search(data):
        pieces = _MOVE.split(data, _MAX_TRACKED_MOVES)
    for at in range(1, len(pieces), 2):
        emulator.feed(pieces[at - 1])
        before = emulator.cursor()
        emulator.feed(pieces[at])
        pieces[at] = _as_text(before, emulator.cursor(), emulator)
    emulator.feed(pieces[-1])
    if len(pieces) > 2 * _MAX_TRACKED_MOVES:
        pieces[-1] = _TO_ANOTHER_ROW.sub(b"\n", pieces[-1])
    text = b"".join(pieces)
    return text.replace(BACK + b"\x1b[K", BACK + ERASE) if BACK in text else text


def _as_text(before: Cursor, after: Cursor, emulator: Emulator) -> bytes:
    if after.row != before.row:
        wrapped_line = before.at_margin and (after.row, after.col) == (before.row + 1, 0)
        return b"" if wrapped_line else b"\n"
    if after.col == 0 and not emulator.wraps(after.row - 1):
        return b"\r"
    steps = after.col - before.col - before.at_margin
    return FORWARD * steps + BACK * -steps


def has_movements(text: bytes) -> bool:
    return BACK in text or FORWARD in text


def apply_movements(line: bytes) -> tuple[bytes, int]:
    """Apply the movements in a line. Return the resulting text, and the cursor's distance from its end in cells."""
    cells: list[str] = []
    at = 0
    for step in _MOVEMENT_OR_TEXT.findall(line.decode(errors="surrogateescape")):
        if step[0] == "\b":
            at = max(0, at - len(step))
        elif step[0] == "\x06":
            at += len(step)
            cells += " " * (at - len(cells))
        elif step == "\x0b":
            del cells[at:]
        else:
            drawn = step if step.isascii() else [cell for char in step for cell in _cells(char)]
            cells[at : at + len(drawn)] = drawn
            at += len(drawn)
    return "".join(cells).encode(errors="surrogateescape"), len(cells) - at


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(len(_cells(char)) for char in text)


def _cells(char: str) -> tuple[str, ...]:
    return (char, "") if unicodedata.east_asian_width(char) in "WF" else (char,)
