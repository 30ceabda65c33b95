"""The interface between this plugin and a terminal emulator."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from enum import IntEnum
from importlib.util import find_spec
from typing import NamedTuple

from shellquay import QuayError

TERM = "xterm-256color"
NOT_INSTALLED = "pyghostty is not installed, so the shell_* tools and `terminal share` are unavailable."
HOW_TO_INSTALL = (
    "Run `pip install pyghostty`, which needs macOS 13+ or Linux with glibc 2.27+, on x86-64 or ARM64. "
    "On other platforms, add terminal to disabled_plugins."
)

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


def is_installed() -> bool:
    """Return whether pyghostty is present, without importing it. It has no wheels for some platforms."""
    return find_spec("pyghostty") is not None


def load_emulator() -> Callable[[int, int, Callable[[bytes], None] | None], Emulator]:
    """Return the emulator's constructor, or raise an error that says why terminals are unavailable.

    The constructor takes rows, columns and a callback for responses to the program's queries, such as the cursor
    position.
    """
    if not is_installed():
        raise QuayError("config_invalid", f"{NOT_INSTALLED} {HOW_TO_INSTALL}")
    try:
        from shellquay_terminal.ghostty import Ghostty
    except (ImportError, OSError) as error:
        raise QuayError("config_invalid", f"The terminal emulator, pyghostty, doesn't load: {error}") from error
    return Ghostty
