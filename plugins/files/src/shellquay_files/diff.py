"""The diff in an approval prompt."""

from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from itertools import takewhile
from operator import eq

MAX_DIFF_CHARS = 20_000
_CONTEXT_LINES = 2
_LINE_CHARS = 1000
_STEP_CHARS = 32 * 1024
# Comparing takes quadratic time, so it goes window by window.
_WINDOW_LINES = 400
# After more lines than a prompt can show, the rest counts as one change.
_MAX_CHANGED_LINES = 1000

_Change = tuple[range, range]
"""The old lines, and the new ones that replace them."""


def changed_part(old: str, new: str) -> tuple[int, str, str]:
    """Both texts without most of the lines that they start and end with alike, after the number of the first line."""
    start = end = 0
    size = min(len(old), len(new))
    while start + _STEP_CHARS <= size and old[start : start + _STEP_CHARS] == new[start : start + _STEP_CHARS]:
        start += _STEP_CHARS
    while start + (far := end + _STEP_CHARS) <= size and old[-far : -end or None] == new[-far : -end or None]:
        end = far
    # A step's worth stays on either side, as context.
    start = old.rfind("\n", 0, max(0, start - _STEP_CHARS)) + 1
    end = len(old) - (old.find("\n", len(old) - end + _STEP_CHARS) + 1 or len(old))
    return 1 + old.count("\n", 0, start), old[start : len(old) - end], new[start : len(new) - end]


def describe_change(old: str, new: str, first_line: int = 1) -> tuple[str, str]:
    """Return a count of the changed lines, and the diff. Both texts must be masked already."""
    before, after = _lines(old), _lines(new)
    changes = list(_changes(before, after))
    added, removed = sum(len(new) for _, new in changes), sum(len(old) for old, _ in changes)
    shown, size = [], 0
    for line in _diff_lines(before, after, changes, first_line):
        if (size := size + len(line)) > MAX_DIFF_CHARS:
            shown.append("The rest of the change is too long to show.")
            break
        shown.append(line)
    return f"+{added} -{removed} lines", "\n".join(shown)


def _lines(text: str) -> list[str]:
    *lines, last = text.split("\n")
    return [*lines, f"{last}\n\\ No newline at end of file"] if last else lines


def _common_start(first: Iterable[str], second: Iterable[str]) -> int:
    return sum(takewhile(bool, map(eq, first, second)))


def _changes(before: list[str], after: list[str]) -> Iterator[_Change]:
    end = _common_start(reversed(before), reversed(after))
    old, new, shown = range(len(before) - end), range(len(after) - end), 0
    while True:
        same = _common_start(map(before.__getitem__, old), map(after.__getitem__, new))
        old, new = old[same:], new[same:]
        if not (old and new) or shown > _MAX_CHANGED_LINES:
            break
        windows = [before[at] for at in old[:_WINDOW_LINES]], [after[at] for at in new[:_WINDOW_LINES]]
        steps = SequenceMatcher(None, *windows).get_opcodes()
        # A change at the end of the windows may go on beyond them.
        for tag, old_start, old_end, new_start, new_end in steps[:-1] or steps:
            if tag != "equal":
                shown += old_end - old_start + new_end - new_start
                yield old[old_start:old_end], new[new_start:new_end]
        old, new = old[old_end:], new[new_end:]
    if old or new:
        yield old, new


def _diff_lines(before: list[str], after: list[str], changes: list[_Change], first_line: int) -> Iterator[str]:
    done = -1
    for number, (old, new) in enumerate(changes):
        start = max(0, done, old.start - _CONTEXT_LINES)
        if start != done:
            yield f"@@ line {start + first_line} @@"
        yield from (f" {_excerpt(line, 0, _LINE_CHARS)}" for line in before[start : old.start])
        same = _common_start(before[old.start], after[new.start]) if len(old) == len(new) == 1 else 0
        for sign, lines, changed in ("-", before, old), ("+", after, new):
            yield from (sign + _excerpt(lines[at], same - _LINE_CHARS, MAX_DIFF_CHARS // 4) for at in changed)
        following = changes[number + 1][0].start if number + 1 < len(changes) else len(before)
        done = min(old.stop + _CONTEXT_LINES, following)
        yield from (f" {_excerpt(line, 0, _LINE_CHARS)}" for line in before[old.stop : done])


def _excerpt(line: str, start: int, size: int) -> str:
    start = max(0, start)
    rest = len(line) - start - size
    return ("…" if start else "") + line[start : start + size] + (f"… ({rest:,} more characters)" if rest > 0 else "")
