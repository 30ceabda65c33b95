"""Masking JSON data so that it stays valid."""

import json
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from shellquay.contracts.redaction import Secret
from shellquay.output.masks import Masks
from shellquay.output.spans import encoded
from shellquay.regexes import regex

_JSON_SCALAR = regex(rb'"(?:[^"\\]++|\\.)*+"|[^\s\[\]{},:"]+')
_JSON_STRING = regex(rb'"(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9a-f]{4})*+"')
_NAME_AND_EQUALS = regex(rb"\w+=")
_APART = "\n\0\n"

Find = Callable[[bytes], list[Secret]]


def mask_json(value: Any, find: Find, masks: Masks) -> Any:
    # One search of all the strings together spares most documents a search of each.
    if find(encoded(_APART.join(_texts(value)))):
        value = _by_text(find, masks, value)
    return _by_surroundings(find, masks, value)


def as_document(value: Any) -> bytes:
    return encoded(json.dumps(value, ensure_ascii=False, separators=(",\n", ": ")))


def _by_text(find: Find, masks: Masks, value: Any) -> Any:
    if isinstance(value, str):
        data = encoded(value)
        secrets = find(data) if data else []
        if secrets and _NAME_AND_EQUALS.fullmatch(data, 0, secrets[0].start):
            # In a list of variables, the value is the whole rest of the string.
            secrets = [secrets[0]._replace(end=len(data))]
        return masks.apply(data, secrets).decode(errors="replace") if secrets else value
    if isinstance(value, dict):
        return {key: _by_text(find, masks, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = _as_arguments(find, masks, value) if _is_command_line(value) else value
        return [_by_text(find, masks, item) for item in items]
    return value


def _as_arguments(find: Find, masks: Masks, arguments: Sequence[str]) -> list[str]:
    parts = [encoded(argument) for argument in arguments]
    line = b" ".join(parts)
    secrets = find(line)
    ends = [secret.end for secret in secrets]
    shown, start = [], 0
    for part in parts:
        end = start + len(part)
        inside = secrets[bisect_right(ends, start) : bisect_right(ends, end) + 1]
        shown.append(masks.apply(line, inside, start, end).decode(errors="replace"))
        start = end + 1
    return shown


def _by_surroundings(find: Find, masks: Masks, value: Any) -> Any:
    document = as_document(value)
    secrets = find(document)
    if not secrets:
        return value
    ends = [secret.end for secret in secrets]

    def scalar(match: re.Match[bytes]) -> bytes:
        start, end = match.span()
        first = bisect_right(ends, start)
        if first == len(secrets) or secrets[first].start >= end:
            return match[0]
        if match[0].startswith(b'"'):
            inside = secrets[first : bisect_right(ends, end) + 1]
            text = b'"%b"' % masks.apply(document, inside, start + 1, end - 1, _unescaped)
            # A secret may have begun or ended inside an escape.
            if _JSON_STRING.fullmatch(text):
                return text
        return b'"%b"' % masks.of(match[0].strip(b'"'), secrets[first].kind)

    document = _JSON_SCALAR.sub(scalar, document)
    return json.loads(document.decode(errors="replace"), object_pairs_hook=_without_loss)


def _unescaped(secret: bytes) -> bytes:
    """The escapes are our own, and must not change the value's tag."""
    quoted = b'"%b"' % secret
    return (
        encoded(json.loads(quoted.decode(errors="replace"), strict=False)) if _JSON_STRING.fullmatch(quoted) else secret
    )


def _texts(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
            if _is_command_line(value):
                yield " ".join(value)


def _is_command_line(items: Sequence[Any]) -> bool:
    return all(isinstance(item, str) for item in items) and any(item.startswith("-") for item in items)


def _without_loss(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keys that were masked alike are numbered."""
    fields: dict[str, Any] = {}
    for number, (key, item) in enumerate(pairs, 1):
        fields[f"{key}#{number}" if key in fields else key] = item
    return fields
