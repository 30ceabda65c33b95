"""What cursor movements mean for running text.

Dropping them, as for a pipe, would glue a full-screen program's rows together. Worse, line editors move
the cursor where a line wraps, which would tear a secret in two, so that neither half is recognised.
"""

import re
import unicodedata

from shellquay_terminal.emulator import Cursor, Emulator

# These stand for movements in the text that goes to core's cleaner, which lets them through.
BACK, FORWARD, ERASE = b"\b", b"\x06", b"\x0b"

_MAX_FOLLOWED = 256
_ESCAPED_MOVE = re.compile(rb"\x1b\[[0-9;]*+[A-Hdf]")
_MOVE = re.compile(rb"(\r(?![\r\n])|%b)" % _ESCAPED_MOVE.pattern)
_TO_ANOTHER_ROW = re.compile(rb"\x1b\[[0-9;]*+[ABEFHdf]")
_STEP = re.compile("\b+|\x06+|\x0b|[^\b\x06\x0b]+")


def feed(emulator: Emulator, data: bytes) -> bytes:
    """Feed the emulator, and return `data` with its movements put as newlines, `BACK` and `FORWARD`."""
    pieces = [data]
    if data.count(b"\r") != data.count(b"\r\n") or _ESCAPED_MOVE.search(data):
        pieces = _MOVE.split(data, _MAX_FOLLOWED)
    for at in range(1, len(pieces), 2):
        emulator.feed(pieces[at - 1])
        before = emulator.cursor()
        emulator.feed(pieces[at])
        pieces[at] = _as_text(before, emulator.cursor(), emulator)
    emulator.feed(pieces[-1])
    if len(pieces) > 2 * _MAX_FOLLOWED:
        pieces[-1] = _TO_ANOTHER_ROW.sub(b"\n", pieces[-1])
    text = b"".join(pieces)
    return text.replace(BACK + b"\x1b[K", BACK + ERASE) if BACK in text else text


def _as_text(before: Cursor, after: Cursor, emulator: Emulator) -> bytes:
    if after.row != before.row:
        carries_on = before.at_margin and (after.row, after.col) == (before.row + 1, 0)
        return b"" if carries_on else b"\n"
    if after.col == 0 and not emulator.wraps(after.row - 1):
        return b"\r"
    steps = after.col - before.col - before.at_margin
    return FORWARD * steps + BACK * -steps


def has_steps(text: bytes) -> bool:
    return BACK in text or FORWARD in text


def overstrike(line: bytes) -> tuple[bytes, int]:
    """A line as it reads after its movements, and how many cells before its end the cursor is left."""
    cells: list[str] = []
    at = 0
    for step in _STEP.findall(line.decode(errors="surrogateescape")):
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
