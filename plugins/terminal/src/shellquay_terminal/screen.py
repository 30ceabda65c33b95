"""The emulator's grid as lines of text, with secrets masked wherever the rows cut them."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from shellquay import MASK_PREFIX, Masker, Secret
from shellquay_terminal.emulator import Row
from shellquay_terminal.moves import width

_MIN_FRAGMENT_BYTES = 16


def masked_lines(rows: Sequence[Row], cols: int, masker: Masker, earlier: bytes = b"") -> list[str]:
    """`earlier` is recent output, for a screen that may show only the middle of a secret of many lines."""
    lines = [row.text.encode() for row in rows]
    found: dict[int, list[Secret]] = {}
    wrapped = [row.wraps for row in rows]
    # A full-screen program wraps text by itself, perhaps past a gutter. But full rows may also be
    # unrelated, and joining those could hide where a secret begins, so both readings are searched.
    full = [row.wraps or width(row.text.rstrip()) >= cols for row in rows]
    readings = [_secrets(lines, wrapped, masker, indented=False)]
    if any(full):
        readings.append(_secrets(lines, full, masker, indented=True))
    if earlier:
        readings.append(_fragments(lines, earlier, masker))
    for reading in readings:
        for index, secret in reading:
            found.setdefault(index, []).append(secret)
    return [_masked(line, found.get(index, [])).rstrip() for index, line in enumerate(lines)]


def _secrets(
    lines: Sequence[bytes], joined: Sequence[bool], masker: Masker, indented: bool
) -> Iterator[tuple[int, Secret]]:
    """Yield each row's part of each secret. A row marked in `joined` runs on into the next."""
    indents = [
        len(line) - len(line.lstrip()) if indented and follows and line.startswith(b"  ") else 0
        for line, follows in zip(lines, [False, *joined], strict=False)
    ]
    pieces = [
        line[indent:] if runs_on else line[indent:].rstrip() + b"\n"
        for line, indent, runs_on in zip(lines, indents, joined, strict=True)
    ]
    starts = [0, *accumulate(map(len, pieces))]
    for secret in masker.find(b"".join(pieces)):
        for index in range(bisect_right(starts, secret.start) - 1, bisect_right(starts, secret.end - 1)):
            shift = indents[index] - starts[index]
            start, end = max(secret.start, starts[index]) + shift, min(secret.end + shift, len(lines[index]))
            if start < end:
                yield index, Secret(start, end, secret.kind)


def _fragments(lines: Sequence[bytes], earlier: bytes, masker: Masker) -> Iterator[tuple[int, Secret]]:
    secrets = [(earlier[start:end], kind) for start, end, kind in masker.find(earlier)]
    for index, line in enumerate(lines):
        for word in line.split():
            if len(word) >= _MIN_FRAGMENT_BYTES:
                at = line.find(word)
                yield from ((index, Secret(at, at + len(word), kind)) for text, kind in secrets if word in text)


def _masked(line: bytes, secrets: list[Secret]) -> str:
    parts, at = [], 0
    for start, end, kind in sorted(secrets):
        if start >= at:
            parts += [line[at:start], f"{MASK_PREFIX}{kind}]".encode()]
        at = max(at, end)
    return b"".join([*parts, line[at:]]).decode(errors="replace")
