"""The `Emulator` implementation, based on libghostty-vt. This is the only module that imports pyghostty."""

from collections.abc import Callable
from functools import lru_cache
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from pyghostty import Terminal, ffi, lib
from pyghostty.core import check, init_sized, read_buf, union_fn

from shellquay_terminal.emulator import Colour, Cursor, Emulator, Mode, Row, Run, Style

# Enough scrollback to include the first line of a private key whose last line is on the screen.
HISTORY_ROWS = 200
_ATTRIBUTES = ("bold", "faint", "italic", "underline", "strikethrough", "inverse", "invisible")
_WIDTHS = {lib.GHOSTTY_CELL_WIDE_WIDE: 2, lib.GHOSTTY_CELL_WIDE_SPACER_TAIL: 0}
_RUN_KEY = attrgetter("style_id", "background", "is_ascii")
_GRID_REF_BYTES = ffi.sizeof("GhosttyGridRef")
_get_grid_ref = union_fn(
    "ghostty_terminal_grid_ref", "GhosttyResult(*)(GhosttyTerminal, GhosttyPointS, GhosttyGridRef*)"
)


class Ghostty(Emulator):
    def __init__(self, rows: int, cols: int, reply: Callable[[bytes], None] | None) -> None:
        self._terminal = Terminal(cols, rows, HISTORY_ROWS, fg=(221, 226, 232), bg=(16, 20, 26))
        self._terminal.on_reply(reply)
        # pyghostty wraps only part of the C library. The other functions are called directly with this handle.
        self._handle = self._terminal._t[0]
        no_images = ffi.new("uint64_t*", 0)
        lib.ghostty_terminal_set(self._handle, lib.GHOSTTY_TERMINAL_OPT_KITTY_IMAGE_STORAGE_LIMIT, no_images)
        self._format = init_sized("GhosttyTerminalSelectionFormatOptions")
        self._format.selection = self._selection = init_sized("GhosttySelection")
        self._format.emit = lib.GHOSTTY_FORMATTER_FORMAT_PLAIN

    def feed(self, data: bytes) -> None:
        self._terminal.feed(data)

    def resize(self, rows: int, cols: int) -> None:
        self._terminal.resize(cols, rows)

    def cursor(self) -> Cursor:
        col, row = self._terminal.cursor
        return Cursor(row, col, self._terminal.get("cursor_pending_wrap", "bool"))

    def wraps(self, row: int) -> bool:
        if row < 0 and -row > self._history():
            return False
        found, wraps = ffi.new("GhosttyRow*"), ffi.new("bool*")
        lib.ghostty_grid_ref_row(self._grid_ref(row), found)
        lib.ghostty_row_get(found[0], lib.GHOSTTY_ROW_DATA_WRAP, wraps)
        return bool(wraps[0])

    def mode(self, mode: Mode) -> bool:
        return bool(self._terminal.mode(mode))

    def on_alternate_screen(self) -> bool:
        return bool(self._terminal.get("active_screen", "int") == lib.GHOSTTY_TERMINAL_SCREEN_ALTERNATE)

    def rows(self) -> list[Row]:
        cols, rows = self._terminal.size
        first = -min(self._history(), HISTORY_ROWS)
        self._selection.start = self._grid_ref(first)[0]
        self._selection.end = self._grid_ref(rows - 1, cols - 1)[0]
        text = read_buf(
            lambda *buffer: lib.ghostty_terminal_selection_format_buf(self._handle, self._format[0], *buffer)
        )
        lines = text.split("\n")
        lines += [""] * (rows - first - len(lines))
        # `wraps` is the slowest call here, so skip it for rows that are too short to have wrapped.
        return [
            Row(line, (len(line) + 1 >= cols or not line.isascii()) and self.wraps(row))
            for row, line in enumerate(lines, first)
        ]

    def runs(self, row: int) -> list[Run]:
        ref, raw, read = self._grid_ref(row), ffi.new("GhosttyCell*"), lib.ghostty_grid_ref_cell
        cells = []
        for ref.x in range(self._terminal.size[0]):
            read(ref, raw)
            cells.append(_cell(raw[0]))
        runs = []
        col = 0
        for (style_id, background, is_ascii), neighbours in groupby(cells, _RUN_KEY):
            group = list(neighbours)
            ref.x = col
            style = _style(ref) if style_id else Style(background=background)
            if is_ascii:
                runs.append(Run("".join([cell.text for cell in group]), len(group), style))
            else:
                for ref.x, cell in enumerate(group, col):
                    runs += [Run(cell.text or _cluster(ref), cell.width, style)] if cell.width else []
            col += len(group)
        return runs

    def _history(self) -> int:
        return int(self._terminal.get("scrollback_rows", "size_t"))

    def _grid_ref(self, row: int, col: int = 0) -> Any:
        """Equivalent to `Terminal.ref`, but without the reflection that takes most of that method's time."""
        tag = lib.GHOSTTY_POINT_TAG_HISTORY if row < 0 else lib.GHOSTTY_POINT_TAG_ACTIVE
        point = ffi.new("GhosttyPointS*", [tag, [col, self._history() + row if row < 0 else row]])
        ref = ffi.new("GhosttyGridRef*", [_GRID_REF_BYTES])
        check(_get_grid_ref(self._handle, point[0], ref), "grid_ref")
        return ref


class _Cell(NamedTuple):
    text: str
    """Empty if the character consists of several code points."""
    width: int
    style_id: int
    background: Colour = None
    """Set for a cell that was erased with a background colour."""
    is_ascii: bool = True


@lru_cache(maxsize=4096)
def _cell(raw: int) -> _Cell:
    def get(key: str, kind: str) -> Any:
        value = ffi.new(f"{kind}*")
        lib.ghostty_cell_get(raw, getattr(lib, f"GHOSTTY_CELL_DATA_{key}"), value)
        return value[0]

    content = get("CONTENT_TAG", "int")
    if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_PALETTE:
        return _Cell(" ", 1, 0, get("COLOR_PALETTE", "uint8_t"))
    if content == lib.GHOSTTY_CELL_CONTENT_BG_COLOR_RGB:
        return _Cell(" ", 1, 0, _hex(get("COLOR_RGB", "GhosttyColorRgb")))
    single = content == lib.GHOSTTY_CELL_CONTENT_CODEPOINT
    text = chr(get("CODEPOINT", "uint32_t") or ord(" ")) if single else ""
    width = _WIDTHS.get(get("WIDE", "int"), 1)
    return _Cell(text, width, get("STYLE_ID", "uint16_t"), is_ascii=single and width == 1 and text.isascii())


def _cluster(ref: Any) -> str:
    points, count = ffi.new("uint32_t[32]"), ffi.new("size_t*")
    if lib.ghostty_grid_ref_graphemes(ref, points, len(points), count) != lib.GHOSTTY_SUCCESS:
        return "\N{REPLACEMENT CHARACTER}"
    return "".join(map(chr, points[0 : count[0]]))


def _style(ref: Any) -> Style:
    style = ffi.new("GhosttyStyle*", {"size": ffi.sizeof("GhosttyStyle")})
    lib.ghostty_grid_ref_style(ref, style)
    attributes = " ".join(name for name in _ATTRIBUTES if getattr(style, name))
    return Style(_colour(style.fg_color), _colour(style.bg_color), attributes)


def _colour(colour: Any) -> Colour:
    if colour.tag == lib.GHOSTTY_STYLE_COLOR_PALETTE:
        return int(colour.value.palette)
    return _hex(colour.value.rgb) if colour.tag == lib.GHOSTTY_STYLE_COLOR_RGB else None


def _hex(rgb: Any) -> str:
    return f"#{rgb.r:02x}{rgb.g:02x}{rgb.b:02x}"
