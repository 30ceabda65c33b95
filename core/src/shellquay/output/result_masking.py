"""Masking a tool's whole result, apart from what is marked as masked already."""

import math
import re
from collections.abc import Mapping
from typing import Any

from shellquay.contracts.calls import Result
from shellquay.contracts.redaction import is_masked
from shellquay.output.escapes import ESCAPE
from shellquay.output.masking import Masker
from shellquay.output.spans import encoded

# A secret can happen to be a word such as `host`, which must not change the names of a result's fields.
_FIELD_NAME = re.compile(r"[a-z_]{1,30}")
_SMALLEST_PIN = 100_000


def mask_result(result: Mapping[str, Any], masker: Masker) -> Result:
    """Return JSON data. Each string is searched once, by its own text and by its key and surroundings."""
    pending = {
        name: _as_json(value) for name, value in result.items() if not (_is_field_name(name) and _is_harmless(value))
    }
    if not pending:
        return dict(result)
    masked = iter(_merged(pending, masker.data(_without_marked(pending))).items())
    return dict(next(masked) if name in pending else (name, value) for name, value in result.items())


def _is_harmless(value: Any) -> bool:
    return is_masked(value) or value is None or (isinstance(value, int) and abs(value) < _SMALLEST_PIN)


def _as_json(value: Any) -> Any:
    """Escape sequences are removed, since a colour code beside a secret would hide it from the search."""
    if (
        is_masked(value)
        or value is None
        or isinstance(value, int)
        or (isinstance(value, float) and math.isfinite(value))
    ):
        return value
    if isinstance(value, Mapping):
        return {_as_text(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_as_json(item) for item in value]
    return _as_text(value)


def _as_text(value: object) -> str:
    data = value if isinstance(value, bytes | bytearray) else encoded(str(value))
    return ESCAPE.sub(b"", data).decode(errors="backslashreplace")


def _without_marked(value: Any) -> Any:
    if is_masked(value):
        return None
    if isinstance(value, dict):
        return {key: _without_marked(item) for key, item in value.items()}
    return [_without_marked(item) for item in value] if isinstance(value, list) else value


def _merged(original: Any, masked: Any) -> Any:
    """Put the marked parts and the field names back. Masking keeps the order and the number of keys and items."""
    if is_masked(original):
        return original
    if isinstance(original, dict):
        pairs = zip(original.items(), masked.items(), strict=True)
        return {key if _is_field_name(key) else shown: _merged(old, new) for (key, old), (shown, new) in pairs}
    if isinstance(original, list):
        return [_merged(*pair) for pair in zip(original, masked, strict=True)]
    return masked


def _is_field_name(key: object) -> bool:
    return isinstance(key, str) and _FIELD_NAME.fullmatch(key) is not None
