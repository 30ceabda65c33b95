"""Converts the emulator's screen to lines of text, and masks secrets, including those that span rows."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from shellquay import Masker
from shellquay_terminal.cursor_movement import width
from shellquay_terminal.emulator import Row
from shellquay_terminal.wrapping import GUTTER, SecretPart, masked, secrets_across

_ROW_END = re.compile(rb"\n(?:%b)?" % GUTTER)
_LONG_WORD = re.compile(rb"\S{16,}")


def masked_lines(rows: Sequence[Row], cols: int, masker: Masker, earlier: bytes = b"") -> list[str]:
    """Return the masked rows. `earlier` is recent output, used to find multi-line secrets that are partly shown."""
    text = "".join((row.text if row.wraps else row.text.rstrip()) + "\n" for row in rows).encode()
    ends = list(zip(rows, _ROW_END.finditer(text), strict=True))
    wraps = [(end.start(), end.start() + 1) for row, end in ends if row.wraps]
    full = [end.span() for row, end in ends if row.wraps or width(row.text.rstrip()) >= cols]
    secrets = [*secrets_across(text, wraps, masker), *_fragments(text, earlier, masker)]
    if full != wraps:
        secrets += secrets_across(text, full, masker)
    starts = [0, *(end.start() + 1 for _, end in ends)]
    by_row = defaultdict(list)
    for secret in secrets:
        for index in range(bisect_right(starts, secret.start) - 1, bisect_right(starts, secret.end - 1)):
            by_row[index].append(secret)
    return [
        masked(text, by_row[index], starts[index], starts[index + 1] - 1, masker).decode(errors="replace").rstrip()
        if index in by_row
        else row.text.rstrip()
        for index, row in enumerate(rows)
    ]


def _fragments(text: bytes, earlier: bytes, masker: Masker) -> Iterator[SecretPart]:
    for start, end, kind in masker.find(earlier) if earlier else ():
        secret = earlier[start:end]
        if b"\n" in secret:
            yield from (
                SecretPart(*word.span(), kind, secret) for word in _LONG_WORD.finditer(text) if word[0] in secret
            )
