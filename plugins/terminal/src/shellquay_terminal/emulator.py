"""The interface between this plugin and a terminal emulator."""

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
    """Whether the emulator wrapped this row's text onto the next row."""


class Style(NamedTuple):
    foreground: Colour = None
    background: Colour = None
    attributes: str = ""
    """Space-separated words such as `bold` and `inverse`."""


class Run(NamedTuple):
    """Adjacent ASCII cells with the same style, or a single non-ASCII character."""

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
        """Return the most recent scrollback rows, followed by all rows of the screen."""

    @abstractmethod
    def runs(self, row: int) -> list[Run]: ...


def new_emulator(rows: int, cols: int, reply: Callable[[bytes], None] | None) -> Emulator:
    """Create an emulator. `reply` receives its responses to the program's queries, such as the cursor position."""
    from shellquay_terminal.ghostty import Ghostty

    return Ghostty(rows, cols, reply)
