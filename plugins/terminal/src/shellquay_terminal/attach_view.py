"""Draws frames on the terminal of the person who attached. Does no I/O.

The program's own escape sequences never get here. A frame holds only cells and their styles, so the program can't set
the clipboard or the title, make the terminal answer queries, or draw over the status line.
"""

import re
from typing import Any

from shellquay import printable
from shellquay_terminal.emulator import Colour, Mode

# Switches to the alternate screen, and turns wrapping off.
ENTER = b"\x1b[?1049h\x1b[?7l"
LEAVE = b"\x1b[?7h\x1b[?1049l"
_ATTRIBUTES = {"bold": 1, "faint": 2, "italic": 3, "underline": 4, "inverse": 7, "invisible": 8, "strikethrough": 9}
# Control characters, line separators and changes of direction.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")
_DIRECTIONS = {"A": (-1, 0), "B": (1, 0), "C": (0, 1), "D": (0, -1)}


class AttachView:
    """Shows the part of the screen that fits in the window, above a status line. That part follows the cursor."""

    def __init__(self, status: str, title: str, window: tuple[int, int]) -> None:
        self.status, self._title = status, title
        self._state: dict[str, Any] = {"size": (0, 0), "cursor": None}
        self._rows: dict[int, list[Any]] = {}
        self._top = self._left = 0
        self.resize(window)

    @property
    def cropped(self) -> bool:
        rows, cols = self._state["size"]
        return bool(rows > self._height or cols > self._width)

    def resize(self, window: tuple[int, int]) -> None:
        self._height, self._width = max(1, window[0] - 1), window[1]
        self._drawn: dict[int, str] = {}
        self._follow_cursor()

    def update(self, frame: dict[str, Any]) -> None:
        self._rows |= {int(row): runs for row, runs in frame.get("rows", {}).items()}
        self._state |= frame
        if frame.get("cursor"):
            self._follow_cursor()

    def scroll(self, arrow: str) -> None:
        """Move by half a window. `arrow` is the last letter of an arrow key's escape sequence."""
        down, right = _DIRECTIONS[arrow]
        self._move_to(self._top + down * (self._height + 1) // 2, self._left + right * (self._width + 1) // 2)

    def draw(self) -> bytes:
        """Return the output that brings the window up to date."""
        lines = [self._line(self._rows.get(self._top + row, [])) for row in range(self._height)]
        parts = ["\x1b[?25l"]
        for row, line in enumerate([*lines, self._status_line()]):
            if self._drawn.get(row) != line:
                self._drawn[row] = line
                parts.append(f"\x1b[{row + 1}H\x1b[m\x1b[2K{line}\x1b[m")
        # These two modes change what the keyboard sends.
        for mode in (Mode.APPLICATION_CURSOR, Mode.BRACKETED_PASTE):
            parts.append(f"\x1b[?{mode}{'h' if mode in self._state.get('modes', ()) else 'l'}")
        if cursor := self._state["cursor"]:
            row, col = cursor[0] - self._top, cursor[1] - self._left
            if 0 <= row < self._height and 0 <= col < self._width:
                parts.append(f"\x1b[{row + 1};{col + 1}H\x1b[?25h")
        return "".join(parts).encode(errors="replace")

    def _follow_cursor(self) -> None:
        row, col = self._state["cursor"] or (self._top, self._left)
        top = min(max(self._top, row - self._height + 1), row)
        self._move_to(top, max(0, col - self._width + 1) if not 0 <= col - self._left < self._width else self._left)

    def _move_to(self, top: int, left: int) -> None:
        rows, cols = self._state["size"]
        self._top, self._left = max(0, min(top, rows - self._height)), max(0, min(left, cols - self._width))

    def _line(self, runs: list[Any]) -> str:
        parts, start = [], -self._left
        for text, width, style in runs:
            if text.isascii():
                text = text[max(0, -start) : max(0, self._width - start)]
            elif start < 0 or start + width > self._width:
                text = ""
            # Each run is placed by itself, because terminals disagree about the widths of some characters.
            if text:
                parts.append(f"\x1b[{max(0, start) + 1}G{_style(*style)}{_UNSAFE.sub('', text)}")
            start += width
        return "".join(parts)

    def _status_line(self) -> str:
        parts = [self._state.get("notice"), self.status, "Shift-arrows scroll" if self.cropped else "", self._title]
        return "\x1b[7m" + printable(" | ".join(filter(None, parts)))[: self._width].ljust(self._width)


def _style(foreground: Colour, background: Colour, attributes: str) -> str:
    codes = ["0", *(str(_ATTRIBUTES[name]) for name in attributes.split())]
    for base, colour in ((38, foreground), (48, background)):
        if isinstance(colour, str):
            codes.append(f"{base};2;{';'.join(map(str, bytes.fromhex(colour[1:])))}")
        elif colour is not None:
            codes.append(f"{base};5;{colour:d}")
    return f"\x1b[{';'.join(codes)}m"
