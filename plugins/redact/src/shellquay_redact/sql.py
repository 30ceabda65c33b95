"""Finds the columns with a secret's name in SQL dumps: in `INSERT` statements and in the rows of `COPY`."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from shellquay import Secret, regex
from shellquay_redact.cells import Columns, secret_cells, secret_columns
from shellquay_redact.fields import Span
from shellquay_redact.lines import lines, split
from shellquay_redact.names import ANY_NAME
from shellquay_redact.scanner import Rule, compile_re2, read_up_to

_NAME = rb"""[\w.`"\[\]$-]{1,200}+"""
_COLUMN_LIST = rb"""\s*+\(([\w\s,`"\[\]$.-]{1,8192}+)\)"""
_CREATE = rb"(?i)CREATE (?:\w++ )?TABLE (?:IF NOT EXISTS )?(%b)\s*+\(" % _NAME
_INSERT = rb"(?i)\w++ (?:\w++ ){0,2}?INTO\s++(%b)(?:%b)?\s*+(?:OVERRIDING \w++ VALUE )?VALUES" % (_NAME, _COLUMN_LIST)
_COPY = rb"COPY %b%b FROM stdin;\r?\n" % (_NAME, _COLUMN_LIST)
_CONSTRAINT = rb"(?i)(?:PRIMARY|FOREIGN|UNIQUE|CONSTRAINT|CHECK|FULLTEXT|SPATIAL)\b|(?:KEY|INDEX) (?:`|\w++ \()"
# Only MySQL escapes with a backslash. Elsewhere one can end a string, so that reading is tried second.
_STRING = rb"""'(?:[^'\\]++|\\.|'')*+'|'(?:[^']++|'')*+'|"(?:[^"\\]++|\\.|"")*+\""""
# A quote counts only where a string can start and end. That finds the way back after a cut inside a string.
_TOKEN = rb"""(?s)(?:(?<![\w\\])|(?<=\b[ENXx]))(?:(?:%b)(?![^\s,):;|])|'[^']*+\Z)|-- [^\n]*+|[(),;]""" % _STRING
_NEXT_ROW = rb"\s*+,\s*+\(|(?<!;)[^;\n]{0,4096}?\),\n?\("
_MAX_ROW_BYTES = 64 * 1024

_INSERT_START = rb"(?i:(?:INSERT|REPLACE) (?:[a-z]+ ){0,2}INTO\s)"
# The start of a statement that can name a secret column. Others matter only after such a `CREATE TABLE`.
_WITH_COLUMNS = rb"""(?i:CREATE (?:[a-z]+ )?TABLE )|(?:%b|COPY )[\w.`"\[\]$-]+\s*\([\w\s,`"\[\]$.-]*%b""" % (
    _INSERT_START,
    ANY_NAME,
)


@cache
def _statements(with_bare_inserts: bool) -> Any:
    return compile_re2(b"%b|%b" % (_WITH_COLUMNS, _INSERT_START) if with_bare_inserts else _WITH_COLUMNS)


def _items(data: bytes, at: int) -> tuple[list[Span], int]:
    """Split the list that follows an opening bracket. Return its items and its end."""
    items, depth, end = [], 0, min(len(data), at + _MAX_ROW_BYTES)
    for token in regex(_TOKEN).finditer(data, at, end):
        mark = token[0]
        if mark == b";" or (not depth and mark in (b",", b")")):
            items.append((at, token.start()))
            at = token.end()
            if mark != b",":
                return items, at
        depth += (mark == b"(") - (mark == b")")
    return [*items, (at, end)], end


def _table_name(name: bytes) -> bytes:
    return name.rpartition(b".")[2].strip(b'`"[]').lower()


def _defined_columns(data: bytes, items: list[Span]) -> Columns:
    definitions = (regex(rb"--.*").sub(b"", data[start:end]).strip() for start, end in items)
    return secret_columns(each.split()[0] for each in definitions if each and not regex(_CONSTRAINT).match(each))


def _inserted(data: bytes, at: int, columns: Columns) -> Iterator[Secret]:
    """Read the rows after `VALUES`."""
    row = regex(rb"\s*+\(").match(data, at)
    while row:
        items, at = _items(data, row.end())
        literals = [regex(rb"""\s*+(?:[ENXx_a-z]{0,8}+\(?(?=')|(?=["\d]))""").match(data, *item) for item in items]
        cells = [(found.end(), end) if found else (end, end) for found, (_, end) in zip(literals, items, strict=True)]
        yield from secret_cells(data, cells, columns)
        row = regex(_NEXT_ROW).match(data, at)
    yield read_up_to(at)


def _copied(data: bytes, at: int, columns: Columns) -> Iterator[Secret]:
    for line in lines(data, at):
        if line.text.startswith((b"\\.", b"COPY ")):
            break
        yield from secret_cells(data, split(line, b"\t"), columns)
        at = line.end
    yield read_up_to(at)


def _read_dump(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    """Read all the statements from here on, since an `INSERT` may rely on any earlier `CREATE TABLE`."""
    tables: dict[bytes, Columns] = {}
    at = start
    while statement := _statements(bool(tables)).search(data, at):
        start, at = statement.start(), statement.start() + 1
        found: Iterator[Secret] = iter(())
        if create := regex(_CREATE).match(data, start):
            items, at = _items(data, create.end())
            tables.pop(_table_name(create[1]), None)
            if defined := _defined_columns(data, items):
                tables[_table_name(create[1])] = defined
        elif insert := regex(_INSERT).match(data, start):
            columns = secret_columns(insert[2].split(b",")) if insert[2] else tables.get(_table_name(insert[1]))
            found = _inserted(data, insert.end(), columns) if columns else found
        elif (copy := regex(_COPY).match(data, start)) and (columns := secret_columns(copy[1].split(b","))):
            found = _copied(data, copy.end(), columns)
        for secret in found:
            at = max(at, secret.end)
            yield secret
    yield read_up_to(len(data))


RULES = [Rule(_WITH_COLUMNS, _read_dump)]
