"""Compiling our own regular expressions. Callers' go through `Pattern`."""

import re
from functools import lru_cache
from typing import Any, AnyStr

_PART = re.compile(r"\\.|\[\^?\]?(?:[^]\\]|\\.)*\]|(\))(?=(?:[*+?]|\{[\d,]+\})\+)", re.DOTALL)


def regex(pattern: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """`re.compile`, for an expression that may have a possessive group such as `(?:…)*+`.

    Before 3.11.5, as on Debian 12, such a group keeps what its last, failed round had consumed. Secrets
    would be missed and commands misread. A last alternative that fails at once puts the position back.
    """
    return _compiled(pattern, flags)


@lru_cache(maxsize=2048)
def _compiled(pattern: str | bytes, flags: int) -> re.Pattern[Any]:
    if isinstance(pattern, bytes):
        return re.compile(_with_last_alternatives(pattern.decode("latin-1")).encode("latin-1"), flags)
    return re.compile(_with_last_alternatives(pattern), flags)


def _with_last_alternatives(pattern: str) -> str:
    return _PART.sub(lambda part: "|(?!))" if part[1] else part[0], pattern)
