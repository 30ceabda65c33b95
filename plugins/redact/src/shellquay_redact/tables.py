"""Finds the columns with a secret's name in CSV and TSV, and in the tables that database clients print.

A header is recognised at a secret's name. The rows below it are read until several lines in a row don't fit, so a
value with line breaks or a line that was cut does not end the table.
"""

from collections.abc import Iterable, Iterator
from itertools import islice, pairwise

from shellquay import MASK_PREFIX, Secret, regex
from shellquay_redact.cells import OTHER_COLUMNS, Columns, secret_cells, secret_columns
from shellquay_redact.fields import Span
from shellquay_redact.lines import (
    BARS,
    DELIMITERS,
    MAX_LINE_BYTES,
    Line,
    column_offsets,
    line_after,
    line_before,
    line_from,
    lines,
    split,
    split_quoted,
)
from shellquay_redact.names import COLUMN_NAME, Confidence
from shellquay_redact.records import named_cells, spaced_pair
from shellquay_redact.scanner import Rule, read_up_to
from shellquay_redact.values import is_password_like

_MAX_STRAY_LINES = 20
# A mask has changed the widths in its row, so such a row can no longer be read by position.
_MASK = MASK_PREFIX.encode()
_HEADER_CELL = rb"""(?:\xef\xbb\xbf|[\w./-]*+:)?(["']?)(?:[\w#?@\x80-\xff][\w .()/#?*@:%\x80-\xff-]{0,63}+)?\1"""
_UP_TO_FOOTER = rb"(?:(?!\(\d)[^\n]{0,256}+\n){1,100}+\(\d++ [^\s)]++\)(?![^\n])"
# A line number, a diff's marker or indentation. In the rows, it only widens the first cell.
_CSV_PREFIX = rb"(?: *+\d++\t|[+ -] *+)(?=[^\s,]++(?:,[^\s,]++)++\r?\Z)"
# An indented line is a header only if it has bars or is split by spaces. This quickly rules out most source code.
_INDENTED_CODE = rb"(?=[^\n]*?[,;\t])(?:\t|  )[ \t]*+(?![^\s,]++(?:,[^\s,]++)++\r?\n|\d)[^\n|\xe2]*+(?=\n)"
_KEYWORD_PART = rb"pass|secret|token|credential|key|pw"


def _read_table(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    earliest = max(0, start - MAX_LINE_BYTES)
    line_start = data.rfind(b"\n", earliest, start) + 1 or earliest
    if code := regex(_INDENTED_CODE).match(data, line_start, line_start + MAX_LINE_BYTES):
        yield read_up_to(code.end())
        return
    line = line_from(data, line_start)
    if len(line.text) < MAX_LINE_BYTES:
        if prefix := regex(_CSV_PREFIX).match(line.text):
            line = Line(line.start + prefix.end(), line.text[prefix.end() :])
        delimiter = next((each for each in DELIMITERS if each in line.text), None)
        yield from _read_delimited(data, line, delimiter) if delimiter else _read_undelimited(data, line)
    yield read_up_to(line.end)


def _read_delimited(data: bytes, line: Line, delimiter: bytes) -> Iterable[Secret]:
    if delimiter not in BARS and line.text[:1].isspace():
        return ()
    below = line_after(data, line)
    rule = below if below.is_rule else None
    if delimiter in BARS and (rule or b" %b " % delimiter in line.text):
        if _follows_row(data, line, delimiter) or (rule and _repeats_below(data, line, rule, delimiter)):
            return named_cells(data, line, delimiter)
        if rule:
            return _delimited_rows(data, line, delimiter, line.text.split(delimiter), rule)
    if secret_columns(names := _header(data, line, delimiter)) and not _is_field(names, below, delimiter):
        found = list(_delimited_rows(data, line, delimiter, names, rule))
        if found[-1].end > line.end:
            # Below another row, this may be a second file's header or a row such as `7,smtp_password,…`.
            return [*named_cells(data, line, delimiter), *found] if _follows_row(data, line, delimiter) else found
    return named_cells(data, line, delimiter)


def _follows_row(data: bytes, line: Line, delimiter: bytes) -> bool:
    above = line_before(data, line)
    if b"[ RECORD " in above.text:
        return True
    above = line_before(data, above) if above.is_rule else above
    counts = above.text.count(delimiter), line.text.count(delimiter)
    # A value can contain more bars, but then the first ones are still in line.
    at = line.text.find(delimiter, 1)
    return not above.is_rule and (counts[0] == counts[1] or above.text[at - 1 :].startswith(b" " + delimiter))


def _repeats_below(data: bytes, line: Line, rule: Line, delimiter: bytes) -> bool:
    """Return whether the rule is between two records of one field."""
    first = line.text.partition(delimiter)[0]
    return bool(first.strip()) and line_after(data, rule).text.startswith(first + delimiter)


def _header(data: bytes, line: Line, delimiter: bytes) -> list[bytes]:
    """Return the names of the columns, or nothing if the line is code, prose or data."""
    names = [data[start:end].rstrip(b"\r") for start, end in split_quoted(data, line, delimiter)]
    # `grep` can leave a padded table without its rule.
    if delimiter in BARS or regex(rb"[^\s,]++(?:(?:, | , ?)[^\s,]++)++ ?\r?").fullmatch(line.text):
        names = [name.strip() for name in names]
    are_names = all(regex(_HEADER_CELL).fullmatch(name) and name.count(b" ") < 6 for name in names)
    return names if are_names and sum(map(bool, names)) > 1 and not names[0].isdigit() else []


def _is_field(names: list[bytes], below: Line, delimiter: bytes) -> bool:
    """Tell `password|letmein`, above the next field of a record, from `password|email` above its rows."""
    if len(names) > 2 or 0 not in secret_columns(names) or names[1].strip(b"\"'").lower() in OTHER_COLUMNS:
        return False
    first, found, _ = below.text.partition(delimiter)
    return not found or is_password_like(names[1]) or regex(rb"[A-Za-z_.]* *").fullmatch(first) is not None


def _delimited_rows(
    data: bytes, header: Line, delimiter: bytes, names: list[bytes], rule: Line | None
) -> Iterator[Secret]:
    columns, count = secret_columns(names), len(names)
    done, strays, is_first = (rule or header).end, 0, True
    for line in lines(data, done + 1) if columns else ():
        if line.text == header.text:
            done = max(done, line.end)
        if line.start < done or not line.text.strip():
            continue
        if rule and line.is_rule:
            # A bottom border followed by a top border starts another table.
            if len(line.text) != len(rule.text) or line_after(data, line).is_rule:
                break
            continue
        if rule and line.start > done + 1 and not line_before(data, line).text and line_after(data, line).is_rule:
            break
        # In TSV, a quote is usually just a character.
        is_plain = delimiter == b"\t" and line.text.count(delimiter) == count - 1
        cells = split(line, delimiter) if is_plain else split_quoted(data, line, delimiter)
        if len(cells) > count:
            cells = _at_header_bars(line, header, delimiter) or cells
        elif len(cells) < count:
            cells = _with_next_lines(data, cells, delimiter, count) or cells
        if not rule and (others := _other_columns(data, line, delimiter)):
            if len(cells) != count:
                break
            # This is either a row or the header of another table, so the columns of both count.
            columns = dict(sorted((others | columns).items()))
        is_cut = line.end == len(data) and not strays
        is_ragged = len(cells) > 1 and not strays and not (is_first and len(cells) < count < 3)
        if len(cells) == count or ((is_cut or is_ragged) and _MASK not in line.text):
            yield from secret_cells(data, cells, columns, max(0, len(cells) - count))
            done, strays, is_first = cells[-1][1], 0, False
        elif is_first or (strays := strays + 1) > _MAX_STRAY_LINES or _ends_table(data, line):
            break
    yield read_up_to(done)


def _at_header_bars(line: Line, header: Line, delimiter: bytes) -> list[Span]:
    """Split a row of a padded table, whose values contain bars, at those that are below the header's."""
    if delimiter != b"|" or b" |" not in header.text or len(line.text) > 4 * len(header.text):
        return []
    bars = [at for at, character in enumerate(header.text.decode(errors="replace")) if character == "|"]
    for offsets in column_offsets(line):
        ends = [offsets[at] for at in bars if at < len(offsets)]
        if len(ends) == len(bars) and all(line.text.startswith(b"|", end - line.start) for end in ends):
            return [(start + 1, end) for start, end in pairwise([line.start - 1, *ends, line.end])]
    return []


def _with_next_lines(data: bytes, cells: list[Span], delimiter: bytes, count: int) -> list[Span]:
    """Complete a row in which a value has line breaks, and which the client did not quote."""
    for line in islice(lines(data, cells[-1][1] + 1), _MAX_STRAY_LINES if len(cells) > 1 else 0):
        first, *rest = split(line, delimiter)
        cells = [*cells[:-1], (cells[-1][0], first[1]), *rest]
        if len(cells) >= count:
            break
    return cells if len(cells) == count else []


def _other_columns(data: bytes, line: Line, delimiter: bytes) -> dict[int, Confidence]:
    return secret_columns(_header(data, line, delimiter)) if regex(_KEYWORD_PART).search(line.text.lower()) else {}


def _ends_table(data: bytes, line: Line) -> bool:
    others = (_other_columns(data, line, each) for each in DELIMITERS if each in line.text)
    return line.is_footer or line.is_rule or any(others)


def _read_undelimited(data: bytes, line: Line) -> Iterable[Secret]:
    below = line_after(data, line)
    if found := spaced_pair(data, line):
        return found
    if regex(rb""" *+"?[\w.-]++"? *+\r?""").fullmatch(line.text):
        return _single_column(data, line, below) if below.is_rule or not line.text[:1].isspace() else ()
    if below.is_rule:
        starts = [dashes.start() for dashes in regex(rb"-++").finditer(below.text)]
    elif regex(rb"(?:[A-Za-z_]\w*+(?: \w++)?(?:  ++|$)){2,}+").fullmatch(line.text):
        starts = [name.start() for name in regex(rb"\w++(?: \w++)?").finditer(line.text)]
    else:
        return ()
    columns = secret_columns(line.text[start:end] for start, end in pairwise([*starts, len(line.text)]))
    # Without a rule, a secret's name at the start of a line is more likely a keyword, as in PAM's files.
    is_table = bool(columns) if below.is_rule else 0 not in columns and Confidence.HIGH in columns.values()
    return _spaced_rows(data, below if below.is_rule else line, starts, columns) if is_table and starts[1:] else ()


def _spaced_rows(data: bytes, after: Line, starts: list[int], columns: Columns) -> Iterator[Secret]:
    """Read a table whose columns are told apart only by their positions."""
    done, strays = after.end, 0
    for line in lines(data, done + 1):
        if line.is_footer or line.is_rule or line_after(data, line).is_rule or strays > 2:
            break
        strays += 1
        for offsets in column_offsets(line) if _MASK not in line.text else ():
            edges = [offsets[at] for at in starts if at < len(offsets) - 1]
            if edges[1:] and all(data[edge - 1] == ord(" ") for edge in edges[1:]):
                yield from secret_cells(data, list(pairwise([*edges, line.end])), columns)
                done, strays = line.end, 0
    yield read_up_to(done)


def _single_column(data: bytes, header: Line, below: Line) -> Iterator[Secret]:
    """A lone name is more often a heading or a file's name, so the lines below it must look like a client's."""
    columns, ruled = secret_columns([header.text]), below.is_rule
    is_indented = ruled and header.text.startswith(b" ") and not below.text.startswith(b" ")
    is_padded = ruled and header.text.islower() and len(header.text) == len(below.text)
    has_footer = not ruled and regex(_UP_TO_FOOTER).match(data, below.start) is not None
    done, count = header.end, 0
    for line in lines(data, below.end + 1 if ruled else below.start) if columns else ():
        is_aligned = line.text.startswith(b" ") if is_indented else is_padded and len(line.text) == len(below.text)
        is_value = has_footer or is_aligned or is_password_like(line.text.strip(b' "\r')) or _MASK in line.text
        if line.is_footer or not (is_value or (count > 1 and regex(rb"\S++").fullmatch(line.text))):
            break
        yield from secret_cells(data, [(line.start, line.end)], columns)
        done, count = line.end, count + 1
    yield read_up_to(done)


RULES = [Rule(COLUMN_NAME + rb"""["']?(?: *(?:\||\xe2\x94\x82|\r?$)|[,;\t]| [ ,"])""", _read_table)]
