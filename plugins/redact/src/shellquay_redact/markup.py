"""Finds the columns with a secret's name in the HTML tables that database clients print, and in sqlite's ASCII mode."""

from collections.abc import Iterator

from shellquay import Secret, regex
from shellquay_redact.cells import secret_cells, secret_columns
from shellquay_redact.names import COLUMN_NAME
from shellquay_redact.scanner import Rule, read_up_to

_MAX_HEADER_BYTES = 8192
_HTML_ROW = rb"(?i)\s*+(?:</?t(?:head|body)>\s*+)*+<tr[^<>]*+>((?:[^<]++|<(?!/?tr))*+)(?:</tr>)?"
_HTML_CELL = rb"(?i)<t[dh][^<>]*+>((?:[^<]++|<br ?/?>)*+)"
_ASCII_ROW = rb"([^\x1e]++)\x1e?"
_ASCII_CELL = rb"([^\x1f]*+)(?:\x1f|\Z)"


def _rows(data: bytes, at: int, row: bytes, cell: bytes) -> Iterator[Secret]:
    columns = None
    while match := regex(row).match(data, at):
        cells = [found.span(1) for found in regex(cell).finditer(data, *match.span(1))]
        at = match.end()
        if columns is None:
            columns = secret_columns(data[start:end][-64:] for start, end in cells)
        else:
            yield from secret_cells(data, cells, columns)
    yield read_up_to(at)


def _read_html(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    earliest = max(lower_bound, start - _MAX_HEADER_BYTES)
    row = data[earliest:start].lower().rfind(b"<tr")
    return _rows(data, earliest + row, _HTML_ROW, _HTML_CELL) if row >= 0 else iter(())


def _read_ascii(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    earliest = max(lower_bound, start - _MAX_HEADER_BYTES)
    return _rows(data, max(earliest, data.rfind(b"\n", earliest, start) + 1), _ASCII_ROW, _ASCII_CELL)


RULES = [Rule(COLUMN_NAME + rb"(?i:</th>)", _read_html), Rule(COLUMN_NAME + rb"[\x1e\x1f]", _read_ascii)]
