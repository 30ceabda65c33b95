"""The widget that shows one session's transcript. It renders only the visible rows."""

import re
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple

from rich.cells import chop_cells
from rich.text import Text
from textual.geometry import Size
from textual.scroll_view import ScrollView
from textual.strip import Strip

from shellquay import printable
from shellquay_watch import formatting
from shellquay_watch.sessions import ActionGroup, Event

RED, GREEN, YELLOW, BLUE, GREY = "#ff6b6b", "#69db7c", "#ffd43b", "#74c0fc", "#909296"
_OUTCOME_COLOURS = {"ok": GREEN, "running": YELLOW, "pending": YELLOW, "interrupted": YELLOW, "unknown": YELLOW}
_GRADE_COLOURS = {"safe": GREY, "ordinary": GREY, "destructive": RED}
# Command and status lines have a mark in this margin. Output lines never do, so output can't imitate a command.
_MARGIN = 2


_NO_MARK, _CONTINUED = Text(" "), Text("┆", GREY)


class Row(NamedTuple):
    """One screen row of a wrapped line. Output is kept as a plain string until it is rendered."""

    mark: Text
    line: Text | str
    colour: str
    start: int
    end: int

    @property
    def plain(self) -> str:
        return str(self.line)[self.start : self.end]


def action_lines(event: Event) -> list[tuple[Text, Text | str, str]]:
    """Lay out an action like a shell transcript. Return the margin mark, text and colour of each line."""
    first, *more = formatting.command_lines(event)
    colour = _OUTCOME_COLOURS.get(event.get("outcome", "running"), RED)
    status = [
        Text(formatting.outcome_text(event), f"bold {colour}"),
        Text(formatting.grade(event), _GRADE_COLOURS.get(event.get("grade", ""), YELLOW)),
        *(Text(each, GREY) for each in [*formatting.details(event), formatting.time_of_day(event)]),
    ]
    prompt = (printable(event.get("cwd", "")) + " $ ").lstrip()
    return [
        (Text("●", colour), Text.assemble((prompt, BLUE), (first, "bold")), ""),
        *((Text(">", BLUE), line, "bold") for line in more),
        *((_NO_MARK, line, "") for line in formatting.lines_of(event.get("stdout", ""))),
        *((_NO_MARK, line, RED) for line in formatting.lines_of(event.get("stderr", ""))),
        *((Text("│", colour), line, f"italic {colour}") for line in formatting.lines_of(event.get("message", ""))),
        (Text("└", colour), Text(" · ", GREY).join(filter(None, status)), ""),
    ]


def _rows_of(event: Event, width: int) -> list[Row]:
    rows = []
    for mark, line, colour in action_lines(event):
        plain, start = str(line), 0
        if plain.isascii():
            ends: Iterable[int] = range(width, max(len(plain), 1) + width, width)
        else:
            ends = accumulate(map(len, chop_cells(plain, width)))
        for end in ends:
            rows.append(Row(_CONTINUED if start and mark is not _NO_MARK else mark, line, colour, start, end))
            start = end
    return rows


class Transcript(ScrollView, can_focus=False):
    def __init__(self) -> None:
        super().__init__()
        self.rows: list[Row] = []
        self._group: ActionGroup | None = None
        self._search_pattern: re.Pattern[str] | None = None
        self._match: int | None = None
        self._laid_out: dict[str, tuple[Event, list[Row]]] = {}
        self._width = 0
        self._at_end = True

    def show(self, group: ActionGroup | None) -> None:
        """Show a group's actions. Follow new output if the view is at the end; otherwise keep the scroll position."""
        if group is not self._group:
            self._laid_out, self._match, self._at_end = {}, None, True
        self._group = group
        self._lay_out()

    def search(self, text: str) -> None:
        self._search_pattern = re.compile(re.escape(text), re.IGNORECASE) if text else None
        self._match = None
        self.refresh()

    def go_to_match(self, step: int) -> tuple[int, int]:
        """Move to an earlier (-1) or later (1) matching row. Return its number and how many there are."""
        found = [n for n, row in enumerate(self.rows) if self._match_begins_in(row)]
        if not found:
            return 0, 0
        place = (found.index(self._match) + step) % len(found) if self._match in found else len(found) - 1
        self._match = found[place]
        self._jump(self._match - self.size.height // 2)
        return place + 1, len(found)

    def follow(self) -> None:
        self._match, self._at_end = None, True
        self._jump(len(self.rows))

    def on_resize(self) -> None:
        self._lay_out()

    def render_line(self, y: int) -> Strip:
        index = self.scroll_offset.y + y
        if index >= len(self.rows):
            return Strip.blank(self.size.width, self.rich_style)
        row = self.rows[index]
        text = Text.assemble(row.line, style=row.colour)
        if self._search_pattern:
            text.highlight_regex(self._search_pattern, f"not italic #000000 on {YELLOW}")
        line = Text.assemble(row.mark, "▶" if index == self._match else " ", text.divide([row.start, row.end])[1])
        strip = Strip(line.render(self.app.console)).apply_style(self.rich_style)
        return strip.crop_extend(0, self.size.width, self.rich_style)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        # Record this only on scrolling. Shrinking the window also moves the view off the end, but shouldn't stop it
        # from following new output.
        self._at_end = new_value >= self.max_scroll_y

    def _match_begins_in(self, row: Row) -> bool:
        found = self._search_pattern.search(str(row.line), row.start) if self._search_pattern else None
        return found is not None and found.start() < row.end

    def _lay_out(self) -> None:
        following, top = self._at_end and self._match is None, self.scroll_offset.y
        width = max(10, self.scrollable_content_region.width - _MARGIN)
        actions = self._group.actions if self._group else {}
        before = self._laid_out
        dropped = sum(len(rows) for name, (_, rows) in before.items() if name not in actions)
        self._laid_out = {}
        for name, event in actions.items():
            unchanged = width == self._width and name in before and before[name][0] is event
            self._laid_out[name] = before[name] if unchanged else (event, _rows_of(event, width))
        self._width = width
        self.rows = [row for _, rows in self._laid_out.values() for row in rows]
        self.virtual_size = Size(width, len(self.rows))
        if self._match is not None:
            self._match -= dropped
        self._jump(len(self.rows) if following else top - dropped)

    def _jump(self, row: int) -> None:
        self.scroll_to(y=row, animate=False, immediate=True, force=True)
        self.refresh()
