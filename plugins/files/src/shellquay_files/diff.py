"""The diff in an approval prompt."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import groupby, takewhile

MAX_DIFF_CHARS = 20_000
_CONTEXT_LINES = 2
_LINE_CHARS = 1000
# Comparing takes quadratic time or worse.
_MAX_COMPARED_LINES = 2000

_Change = tuple[range, range]
"""The old lines, and the new ones that replace them."""


def describe_change(old: str, new: str) -> tuple[str, str]:
    """Return a count of the changed lines, and the diff. Both texts must be masked already."""
    before, after = _lines(old), _lines(new)
    changes = list(_changes(before, after))
    added, removed = sum(len(new) for _, new in changes), sum(len(old) for old, _ in changes)
    shown, size = [], 0
    for line in _diff_lines(before, after, changes):
        if (size := size + len(line)) > MAX_DIFF_CHARS:
            shown.append("The rest of the change is too long to show.")
            break
        shown.append(line)
    return f"+{added} -{removed} lines", "\n".join(shown)


def _lines(text: str) -> list[str]:
    *lines, last = text.split("\n")
    return [*lines, f"{last}\n\\ No newline at end of file"] if last else lines


def _common_start(first: list[str] | str, second: list[str] | str) -> int:
    return sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], zip(first, second, strict=False)))


def _changes(before: list[str], after: list[str]) -> Iterator[_Change]:
    start = _common_start(before, after)
    end = _common_start(before[start:][::-1], after[start:][::-1])
    old, new = before[start : len(before) - end], after[start : len(after) - end]
    if len(old) + len(new) <= _MAX_COMPARED_LINES:
        for tag, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new).get_opcodes():
            if tag != "equal":
                yield range(start + old_start, start + old_end), range(start + new_start, start + new_end)
    elif len(old) == len(new):
        for differs, group in groupby(range(start, start + len(old)), lambda at: before[at] != after[at]):
            if differs:
                numbers = list(group)
                yield (lines := range(numbers[0], numbers[-1] + 1)), lines
    else:
        yield range(start, start + len(old)), range(start, start + len(new))


def _diff_lines(before: list[str], after: list[str], changes: list[_Change]) -> Iterator[str]:
    done = -1
    for number, (old, new) in enumerate(changes):
        start = max(0, done, old.start - _CONTEXT_LINES)
        if start != done:
            yield f"@@ line {start + 1} @@"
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
