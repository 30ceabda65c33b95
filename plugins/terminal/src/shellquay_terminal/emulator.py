"""What the rest of the plugin needs from a terminal emulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

TERM = "xterm-256color"

Colour = int | str | None
"""An index into the 256-colour palette, `#rrggbb`, or None for the default."""


class Mode(IntEnum):
    """DEC private modes."""

    APPLICATION_CURSOR = 1
    CURSOR_VISIBLE = 25
    BRACKETED_PASTE = 2004


class Cursor(NamedTuple):
    row: int
    col: int
    at_margin: bool
    """Whether the row is full, so that the next character will start a new one."""


class Row(NamedTuple):
    text: str
    wraps: bool
    """Whether the emulator carried its text on into the next row."""


class Style(NamedTuple):
    foreground: Colour = None
    background: Colour = None
    attributes: str = ""
    """Words such as `bold` and `inverse`, with spaces between."""


class Run(NamedTuple):
    """Neighbouring ASCII cells of one style, or any other character by itself."""

    text: str
    width: int
    style: Style


class Emulator(ABC):
    """Rows and columns count from 0. Negative rows are those that have scrolled off the top."""

    @abstractmethod
    def feed(self, data: bytes) -> None: ...

    @abstractmethod
    def resize(self, rows: int, cols: int) -> None: ...

    @abstractmethod
    def cursor(self) -> Cursor: ...

    @abstractmethod
    def wraps(self, row: int) -> bool: ...

    @abstractmethod
    def mode(self, mode: Mode) -> bool: ...

    @abstractmethod
    def on_alternate_screen(self) -> bool: ...

    @abstractmethod
    def rows(self) -> list[Row]:
        """Some of the rows that have scrolled off, then all of the screen's."""

    @abstractmethod
    def runs(self, row: int) -> list[Run]: ...


def new_emulator(rows: int, cols: int, reply: Callable[[bytes], None] | None) -> Emulator:
    """`reply` takes its answers to the program's questions, such as where the cursor is."""
    from shellquay_terminal.ghostty import Ghostty

    return Ghostty(rows, cols, reply)
