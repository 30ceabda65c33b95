"""Finds a secret's name and its value side by side in a table: in expanded output, or in a table of settings."""

from collections.abc import Iterable, Iterator

from shellquay import Secret, regex
from shellquay_redact.cells import KIND, OTHER_COLUMNS, is_secret_cell, secret_cells, trimmed
from shellquay_redact.fields import Span
from shellquay_redact.labels import is_label
from shellquay_redact.lines import BARS, Line, line_after, line_before, line_from, lines, split_quoted
from shellquay_redact.names import ANY_NAME, Confidence, name_confidence
from shellquay_redact.scanner import Rule
from shellquay_redact.values import (
    COMMON_WORDS,
    is_expression,
    is_not_secret,
    is_password_like,
    is_real_value,
    looks_random,
)

_MAX_RECORD_BYTES = 4096
_FIELD = rb" *+(\w{1,64}+)(: | = )"


def named_cells(data: bytes, line: Line, delimiter: bytes) -> Iterator[Secret]:
    cells = split_quoted(data, line, delimiter)
    if delimiter in BARS and line.text.startswith(delimiter):
        cells = cells[1:-1] if line.text.endswith(delimiter) else cells[1:]
    for at, cell in enumerate(cells[:-1]):
        name = data[slice(*trimmed(data, *cell))]
        if not (regex(rb"[\w.-]{1,64}").fullmatch(name) and (confidence := name_confidence(name))):
            continue
        if at == 0 and delimiter in BARS and _is_in_record(data, line, delimiter):
            yield from secret_cells(data, [(cells[1][0], cells[-1][1])], {0: confidence})
            yield from _continued_value(data, line, delimiter)
            return
        start, end = trimmed(data, *cells[at + 1])
        value = data[start:end][:256]
        if is_password_like(value):
            # A list in code or prose has spaces.
            is_value = delimiter not in b",;" or b" " not in line.text
        else:
            is_pair = delimiter in (*BARS, b"\t") and (
                len(cells) == 2 or _is_below_value_column(data, line, cells[at + 1])
            )
            is_value = is_pair and _is_weak_password(value) and not is_label(data, start, value, name)
        if is_value and is_secret_cell(value, confidence) and not is_not_secret(value, confidence):
            yield Secret(start, end, KIND)


def _is_below_value_column(data: bytes, line: Line, cell: Span) -> bool:
    """Return whether a padded table has the heading `value` or the like above the cell."""
    before = data[max(0, line.start - _MAX_RECORD_BYTES) : line.start].lower()
    for above in before.splitlines() if b"value" in before else ():
        if above[cell[0] - line.start : cell[1] - line.start].rstrip().endswith(b"value"):
            return True
    return False


def spaced_pair(data: bytes, line: Line) -> Iterable[Secret]:
    """Read a name and a generated value with only padding between them, as Vault prints them."""
    pair = regex(rb"([\w.-]{1,64}+)  ++(\S++) *+").fullmatch(data, line.start, line.end)
    is_secret = pair and name_confidence(pair[1]) and looks_random(pair[2]) and is_real_value(pair[2])
    return (Secret(*pair.span(2), KIND),) if pair and is_secret else ()


def _is_weak_password(value: bytes) -> bool:
    """Return whether the value is not a description, a type or code, as in a table in documentation."""
    if value.lower() in COMMON_WORDS or value.lower() in OTHER_COLUMNS or name_confidence(value[:64]):
        return False
    return not (value.istitle() or regex(rb"[ `]").search(value) or (not value.isalnum() and is_expression(value)))


def _is_in_record(data: bytes, line: Line, delimiter: bytes) -> bool:
    if b"[ RECORD " in data[max(0, line.start - _MAX_RECORD_BYTES) : line.start].rpartition(b"\n\n")[2]:
        return True
    # Without headings, a record is lines of a name and a value.
    field, previous = regex(rb"[a-z_]\w*+\|(?! )[^|]*+\Z|\w*+ ++\| "), line_before(data, line).text
    is_pair = previous.count(delimiter) == 1 and regex(rb"\w++(?:\|(?! )| ++\| )").match(line.text)
    return bool(is_pair and field.match(previous))


def _continued_value(data: bytes, first: Line, delimiter: bytes) -> Iterator[Secret]:
    for line in lines(data, first.end + 1):
        more = regex(rb"(?:\%b)? ++\%b(.*)" % (delimiter, delimiter)).match(data, line.start, line.end)
        if not more:
            break
        yield from secret_cells(data, [more.span(1)], {0: Confidence.HIGH})


def _read_right_aligned(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    """Read a field of mysql's `\\G` or of sqlite's line mode. Its value is the rest of the line, spaces included."""
    earliest = max(0, start - 128)
    field = regex(_FIELD).match(data, data.rfind(b"\n", earliest, start) + 1 or earliest)
    if not (field and field.end(1) > start and (confidence := name_confidence(field[1]))):
        return ()
    line = line_from(data, field.start())
    if field[2] == b": ":
        is_record = b". row ***" in data[max(0, start - _MAX_RECORD_BYTES) : start]
    else:
        neighbours = [each.text for each in (line_before(data, line), line_after(data, line)) if each.text]
        others = [regex(_FIELD).match(text) for text in neighbours]
        is_aligned = all(other and other.end() == len(field[0]) for other in others)
        is_record = is_aligned and any(other and len(other[1]) != len(field[1]) for other in others)
    return secret_cells(data, [(field.end(), line.end)], {0: confidence}) if is_record else ()


RULES = [Rule(ANY_NAME + rb"(?:: | = )[^\n ]", _read_right_aligned)]
