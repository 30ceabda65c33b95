"""Finds the text that an edit replaces, or else the text that was probably meant."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from heapq import nlargest
from itertools import accumulate

_WORD = re.compile(r"\w+")
_CANDIDATES = 60
_COMPARED_CHARS = 400
_SHOWN_CHARS = 2000


def occurrences(text: str, old: str, *, overlapping: bool) -> Iterator[int]:
    at = text.find(old)
    while at >= 0:
        yield at
        at = text.find(old, at + (1 if overlapping else len(old)))


def nearest(text: str, old: str) -> tuple[int, str]:
    """The lines that are most like `old`, after the index of the first."""
    lines, words = text.removesuffix("\n").split("\n"), set(_WORD.findall(old))
    count = min(len(lines), old.strip("\n").count("\n") + 1)
    # Shared words pick a few places in one pass, and only those are compared closely.
    totals = [0, *accumulate(sum(map(len, words.intersection(_WORD.findall(line)))) for line in lines)]
    likely = nlargest(_CANDIDATES, range(len(lines) - count + 1), lambda at: totals[at + count] - totals[at])
    matcher = SequenceMatcher(b=old.strip()[:_COMPARED_CHARS], autojunk=False)

    def likeness(at: int) -> float:
        matcher.set_seq1("\n".join(lines[at : at + min(count, _COMPARED_CHARS)]).strip()[:_COMPARED_CHARS])
        return matcher.ratio() + (totals[at + count] - totals[at]) / (len(old) + 1)

    first = max(likely, key=likeness)
    excerpt = "\n".join(lines[first : first + count])
    # In a very long line, show the part around the longest word that is there.
    inside = (excerpt.find(word) for word in nlargest(5, sorted(words), len)) if count == 1 else ()
    start = max(0, next((at for at in inside if at >= 0), 0) - _SHOWN_CHARS // 2)
    return first, excerpt[start : start + _SHOWN_CHARS]
