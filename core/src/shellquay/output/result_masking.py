"""Masking a tool's whole result, apart from what is marked as masked already."""

import re
from typing import Any

from shellquay.contracts.calls import Result
from shellquay.contracts.redaction import is_masked
from shellquay.output.masking import Masker

# A secret can happen to be a word such as `host`, which must not change the names of a result's fields.
_FIELD_NAME = re.compile(r"[a-z_]{1,30}")


def mask_result(result: Result, masker: Masker) -> Result:
    """Each string is searched once, by its own text and by its key and surroundings."""
    pending = {name: value for name, value in result.items() if _has_unmasked_text(value)}
    if pending:
        masked = masker.data(_without_marked(pending))
        result = result | _merged(pending, masked)
    if all(map(_FIELD_NAME.fullmatch, result)):
        return result
    return {_key(name, masker.text(name)): value for name, value in result.items()}


def _has_unmasked_text(value: Any) -> bool:
    if is_masked(value) or not value:
        return False
    if isinstance(value, dict):
        return any(not _is_field_name(key) or _has_unmasked_text(item) for key, item in value.items())
    return any(map(_has_unmasked_text, value)) if isinstance(value, list | tuple) else isinstance(value, str)


def _without_marked(value: Any) -> Any:
    if is_masked(value):
        return None
    if isinstance(value, dict):
        return {key: _without_marked(item) for key, item in value.items()}
    return [_without_marked(item) for item in value] if isinstance(value, list | tuple) else value


def _merged(original: Any, masked: Any) -> Any:
    """Put the marked parts back. Masking keeps the order and the number of keys and items."""
    if is_masked(original):
        return original
    if isinstance(original, dict):
        pairs = zip(original.items(), masked.items(), strict=True)
        return {_key(key, masked_key): _merged(item, masked_item) for (key, item), (masked_key, masked_item) in pairs}
    if isinstance(original, list | tuple):
        return [_merged(*pair) for pair in zip(original, masked, strict=True)]
    return masked


def _key(key: object, masked_key: str) -> str:
    return str(key) if _is_field_name(key) else masked_key


def _is_field_name(key: object) -> bool:
    return isinstance(key, str) and _FIELD_NAME.fullmatch(key) is not None
