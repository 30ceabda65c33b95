"""Finds secrets that are split across rows.

Some programs wrap text themselves, with a newline and sometimes a gutter of line numbers. But two full rows can also
be unrelated, and joining them could hide the start of a secret. Callers therefore search the text both ways.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from shellquay import Masker

GUTTER = rb" {2,24}(?:\d{1,9} )?"
Span = tuple[int, int]


class SecretPart(NamedTuple):
    """The bytes `text[start:end]`, which are all or part of a secret."""

    start: int
    end: int
    kind: str
    value: bytes
    """The whole secret, so that each of its parts gets the same tag."""


def wrap_points(text: bytes, cols: int, start: int, end: int) -> list[Span]:
    """Return the spans of the newlines and gutters that follow full rows. `start` must be the start of a line."""
    rows = re.compile(rb"[^\n]{%d}(?=(\n(?:%b)?|%b)?)" % (cols, GUTTER, GUTTER))
    return [row.span(1) for row in rows.finditer(text, start, end) if row[1]]


def secrets_across(text: bytes, gaps: Sequence[Span], masker: Masker) -> Iterator[SecretPart]:
    """Find secrets in `text` with the `gaps` removed. Yield each part of a secret with its position in `text`."""
    starts = [0, *(end for _, end in gaps)]
    pieces = [text[start:end] for start, (end, _) in zip(starts, [*gaps, (len(text), 0)], strict=True)]
    joined = [0, *accumulate(map(len, pieces))]
    whole = b"".join(pieces)
    for start, end, kind in masker.find(whole):
        value = whole[start:end]
        for index in range(bisect_right(joined, start) - 1, bisect_right(joined, end - 1)):
            shift = starts[index] - joined[index]
            if pieces[index]:
                yield SecretPart(max(start, joined[index]) + shift, min(end, joined[index + 1]) + shift, kind, value)


def masked(text: bytes, secrets: Iterable[SecretPart], start: int, end: int, masker: Masker) -> bytes:
    """Return `text[start:end]` with the secrets masked. They may overlap, or extend beyond that range."""
    parts: list[bytes] = []
    at = start
    for secret in _merged(secrets):
        if secret.start < end and secret.end > at:
            parts += [text[at : secret.start], masker.mask_of(secret.value, secret.kind)]
            at = secret.end
    return b"".join([*parts, text[at:end]])


def _merged(secrets: Iterable[SecretPart]) -> list[SecretPart]:
    """Join overlapping parts. The longest value is kept, because the others are what one row shows of it."""
    merged: list[SecretPart] = []
    for secret in sorted(secrets):
        if merged and secret.start < (last := merged[-1]).end:
            longest = secret if len(secret.value) > len(last.value) else last
            merged[-1] = longest._replace(start=last.start, end=max(last.end, secret.end))
        else:
            merged.append(secret)
    return merged
