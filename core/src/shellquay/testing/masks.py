"""Comparing masked text, whose tags depend on a random key."""

import re
from typing import Any

from shellquay.contracts.redaction import MASK_PREFIX

_TAGGED = rf"({re.escape(MASK_PREFIX)}[\w.-]+):[0-9a-f]{{6}}\]"


def untagged(value: Any) -> Any:
    """Text, bytes or JSON data, with each mask shortened to `[quay-redacted:KIND]`."""
    if isinstance(value, str):
        return re.sub(_TAGGED, r"\1]", value)
    if isinstance(value, bytes):
        return re.sub(_TAGGED.encode(), rb"\1]", value)
    if isinstance(value, dict):
        return {untagged(key): untagged(item) for key, item in value.items()}
    return type(value)(map(untagged, value)) if isinstance(value, list | tuple | set) else value
