"""Finds the secrets in what a printer wrote, and keeps names, JSON syntax and error messages visible."""

import json
from collections.abc import Iterator, Sequence

from shellquay import FoundSecrets, Secret, regex
from shellquay_redact.names import name_confidence
from shellquay_redact.sources.contents import PUBLIC, decoded, worth_remembering
from shellquay_redact.sources.programs import Printer
from shellquay_redact.values import is_generated, is_made_of_words, is_placeholder, looks_generated, looks_random

KIND = "secret-output"
_JSON_TOKEN = rb'"((?:[^"\\]++|\\.)*+)"(\s*+:)?|([\[{])|([\]}])|(-?\d[\d.]*+)'
_PAIR = rb"""(?:export |- )?([\w.-]++)(?:=(?=[^=])|: ++|  ++|:\Z)"""
_HEADING = rb"(?:=+ [\w ]+ =+|Key +Value|[-= ]+)\Z"
_NO_VALUE = rb"null|NULL|None|undefined|\(nil\)|OCI runtime exec failed: .*"
_WORD = rb"""[^\s"',]{12,}+"""
_CELL = rb"(?<![^\s|,])(?![\da-f]{8}-[\da-f]{4}-|\d{4}-\d\d-|\d\d:\d\d:)[^\s|,]{12,}+"
_ROW = rb"(?m)^(?!\(\d+ rows?\)$)[^\r\n]*\w[^\r\n]*"
_ERROR = rb"(?i)(?:error|fatal|warning|usage|an error occurred|\[error\]|no \w+)\W.* .* |.*: (?:command )?not found\Z"


def find_printed(
    data: bytes, printer: Printer, *, direct: bool = True, labels: Sequence[bytes] = (), with_errors: bool = False
) -> FoundSecrets:
    """`labels` are texts that other commands may have put at the start of a line. `with_errors` is for `2>&1`."""
    if printer.whole_rows:
        # Some of these may be ids, so none is remembered.
        cells = regex(_CELL).finditer(data)
        return FoundSecrets([Secret(*cell.span(), KIND) for cell in cells if is_generated(cell[0])], ())
    if printer.columns and direct:
        parts = list(_cell_parts(data, printer.columns))
    elif _is_json(data):
        fields = {name.encode() for name in printer.fields if b'"%b"' % name.encode() in data}
        parts = list(_json_parts(data, fields))
    else:
        labels = [*labels, *(label.encode() for label in printer.labels)]
        parts = list(_line_parts(data, labels, pairs=printer.pairs and direct))
        parts = [part for part in parts if not (with_errors and regex(_ERROR).match(data[part[0] : part[1]][:300]))]
    parts = [part for part in parts if not regex(_NO_VALUE).fullmatch(data, part[0], part[1])]
    if printer.doubtful:
        words = (word for start, end, _ in parts for word in regex(_WORD).finditer(data, start, end))
        parts = [(*word.span(), b"") for word in words if looks_random(word[0]) and not is_placeholder(word[0])]
    values = []
    for start, end, name in parts:
        value = data[start:end]
        if len(parts) == 1 or name_confidence(name) or _is_random(value):
            values += [value, *decoded(value)[:1], *_inner_values(value)]
    return FoundSecrets([Secret(start, end, KIND) for start, end, _ in parts], worth_remembering(values))


def find_in_trace(data: bytes) -> list[Secret]:
    """The arguments and assigned values in the lines of `set -x`."""
    return [Secret(*line.span(1), KIND) for line in regex(rb"(?m)^\++(?:\S*>)? [^\s=]++[ =](.+)").finditer(data)]


def _is_json(data: bytes) -> bool:
    try:
        return isinstance(json.loads(data), dict | list)
    except (ValueError, RecursionError):
        return False


def _json_parts(data: bytes, fields: set[bytes]) -> Iterator[tuple[int, int, bytes]]:
    """The span and the key of each string under one of the fields, or of every string if there are none."""
    keys = [b""]
    for token in regex(_JSON_TOKEN).finditer(data):
        if token[2]:
            keys[-1] = token[1]
        elif token[3]:
            keys.append(keys[-1])
        elif token[4]:
            keys.pop()
        elif (not fields or not fields.isdisjoint(keys)) and (token[1] or (token[5] and name_confidence(keys[-1]))):
            yield *token.span(1 if token[1] else 5), keys[-1]


def _line_parts(data: bytes, labels: Sequence[bytes], *, pairs: bool) -> Iterator[tuple[int, int, bytes]]:
    data = regex(PUBLIC).sub(lambda public: b" " * len(public[0]), data)
    for line in regex(rb"\S(?:[^\n]*\S)?").finditer(data):
        (start, end), text, name = line.span(), line[0], b""
        if pairs and regex(_HEADING).match(text):
            continue
        if pairs and (pair := regex(_PAIR).match(text)):
            start, name = start + pair.end(), pair[1]
        else:
            start += max((len(label) for label in labels if text.startswith(label)), default=0)
        if end - start > 2 and data[start] == data[end - 1] and data[start] in b"\"'":
            start, end = start + 1, end - 1
        if start < end:
            yield start, end, name


def _cell_parts(data: bytes, columns: Sequence[bool]) -> Iterator[tuple[int, int, bytes]]:
    """A secret may contain the delimiter, so the other cells are counted from both ends of the row."""
    before, after = columns.index(True), columns[::-1].index(True)
    for row in regex(_ROW).finditer(data):
        start, end = row.span()
        if delimiter := next((each for each in (b"\t", b"|", b",") if row[0].count(each) >= len(columns) - 1), None):
            rest = row[0].split(delimiter, before)[-1]
            start = end - len(rest)
            end = start + len(rest.rsplit(delimiter, after)[0])
        if cell := regex(rb"\S(?:.*\S)?").search(data, start, end):
            yield *cell.span(), b""


def _is_random(value: bytes) -> bool:
    is_host = regex(rb"(?:[a-z\d-]++\.){2,}[a-z]++").fullmatch(value)
    return looks_generated(value) and not is_host and not is_made_of_words(value)


def _inner_values(value: bytes) -> list[bytes]:
    """A secret is often itself JSON, inside a JSON string."""
    if b"\\" not in value:
        return []
    try:
        text: bytes = json.loads(b'"%b"' % value).encode(errors="replace")
    except ValueError:
        return []
    return [text, *(find_printed(text, Printer()).values if _is_json(text) else ())]
