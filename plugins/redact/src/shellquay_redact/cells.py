"""Decides which cells of a table are secrets, whatever the table's format."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from shellquay import Secret, regex
from shellquay_redact.fields import Span
from shellquay_redact.names import Confidence, name_confidence, word_set
from shellquay_redact.values import LITERALS, is_not_secret, is_password_like, is_prose, looks_random

KIND = "secret-column"
Columns = Mapping[int, Confidence]
"""The positions of the columns that have a secret's name."""

OTHER_COLUMNS = word_set("id name user username login email host url account description type value")
_NO_VALUE = LITERALS | word_set(r"\n t f y n 0 1 x nan <null> (null) [null] &nbsp;")
_TEMPLATE = (
    rb"(?:[^\w\x80-\xff]|\xe2..)*+\Z|%(?:\(\w++\))?s\Z|`?(?:\$\{\w++\}|\{\{.*\}\}|<[a-z_ -]++>)`?\Z|\[quay-redacted:"
)


def secret_columns(names: Iterable[bytes]) -> dict[int, Confidence]:
    return {at: confidence for at, name in enumerate(names) if (confidence := name_confidence(name.strip(b" \"'`")))}


def secret_cells(data: bytes, cells: Sequence[Span], columns: Columns, extra: int = 0) -> Iterator[Secret]:
    """`extra` is the number of delimiters inside values. Any value may hold them, so each secret spans as many."""
    for at, confidence in columns.items():
        if at >= len(cells):
            break
        start, end = trimmed(data, cells[at][0], cells[min(at + extra, len(cells) - 1)][1])
        if is_secret_cell(data[start : min(end, start + 256)], Confidence.HIGH if extra else confidence):
            yield Secret(start, end, KIND)


def trimmed(data: bytes, start: int, end: int) -> Span:
    """Return the span of a cell's value, without padding or quotes."""
    cell = data[start:end]
    value = cell.strip()
    start += len(cell) - len(cell.lstrip())
    quoted = len(value) > 1 and value[0] == value[-1] and value[0] in b"\"'"
    return start + quoted, start + len(value) - quoted


def is_secret_cell(value: bytes, confidence: Confidence) -> bool:
    if value.lower() in _NO_VALUE or regex(_TEMPLATE).match(value):
        return False
    if confidence == Confidence.HIGH:
        return True
    if is_prose(value) or is_not_secret(value, confidence):
        return False
    return is_password_like(value) or looks_random(value) or value.isdigit() or (value.isalpha() and len(value) >= 20)
