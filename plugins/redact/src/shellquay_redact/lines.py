"""Splits the lines of a table into cells."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from shellquay import regex
from shellquay_redact.fields import Span

BARS = ("│".encode(), b"|")
DELIMITERS = (*BARS, b"\t", b",", b";", b'" "')
MAX_LINE_BYTES = 8192
_RULE = rb"[ |+:]*+(?:[-=]|\xe2[\x94\x95].)(?:[ |+:=-]|\xe2[\x94\x95].)++\r?"


class Line(NamedTuple):
    start: int
    text: bytes

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def is_rule(self) -> bool:
        """Whether it is a horizontal line, such as the one below a header."""
        return regex(_RULE).fullmatch(self.text) is not None

    @property
    def is_footer(self) -> bool:
        """Whether it is psql's `(3 rows)`."""
        return regex(rb"\(\d++ [^\s)]++\)").fullmatch(self.text) is not None


def lines(data: bytes, at: int) -> Iterator[Line]:
    while at < len(data):
        line = line_from(data, at)
        yield line
        at = line.end + 1


def line_from(data: bytes, at: int) -> Line:
    end = data.find(b"\n", at)
    return Line(at, data[at:end] if end >= 0 else data[at:])


def line_after(data: bytes, line: Line) -> Line:
    return line_from(data, line.end + 1)


def line_before(data: bytes, line: Line) -> Line:
    end = max(0, line.start - 1)
    earliest = max(0, end - MAX_LINE_BYTES)
    start = data.rfind(b"\n", earliest, end) + 1 or earliest
    return Line(start, data[start:end])


def split(line: Line, delimiter: bytes) -> list[Span]:
    cells, at = [], line.start
    for cell in line.text.split(delimiter):
        cells.append((at, at + len(cell)))
        at += len(cell) + len(delimiter)
    return cells


def split_quoted(data: bytes, line: Line, delimiter: bytes) -> list[Span]:
    """Split a row in which a quoted value can contain the delimiter, and can run on into the next lines."""
    if delimiter in BARS or not (b'"' in line.text or b"'" in line.text):
        return split(line, delimiter)
    escaped = rb"\\.|" if delimiter == b'" "' else b""
    delimiter = delimiter.strip(b'"')
    quoted = rb""" ?(?:"(?:%b[^"]|"")*+"|'(?:[^'\n]|'')*+')(?=[%b\r\n]|\Z)""" % (escaped, delimiter)
    cell, cells, at = regex(rb"%b|[^%b\n]*+" % (quoted, delimiter)), [], line.start
    while match := cell.match(data, at):
        cells.append(match.span())
        at = match.end() + 1
        if data[match.end() : at] != delimiter:
            break
    return cells


def column_offsets(line: Line) -> list[list[int]]:
    """Return the offset in the data of each screen column, and of the line's end.

    Some clients count a wide character as two columns and some as one, so there can be two readings.
    """
    if line.text.isascii():
        return [list(range(line.start, line.end + 1))]
    by_character, by_width, at = [], [], line.start
    for character in line.text.decode(errors="surrogateescape"):
        by_character.append(at)
        if unicodedata.category(character) not in ("Mn", "Me"):
            by_width += [at] * (1 + (unicodedata.east_asian_width(character) in "WF"))
        at += len(character.encode(errors="surrogateescape"))
    return [[*by_character, at], [*by_width, at]]
