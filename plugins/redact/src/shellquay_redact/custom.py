"""Patterns that the operator adds with the `redact_patterns` setting."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints

from shellquay import KeyRule, Secret, Settings


def _compile(pattern: str) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(b"(?m)" + pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise ValueError(f"{cause}. Patterns use RE2 syntax, which has no lookaround or backreferences") from None


def _validate_pattern(pattern: str) -> str:
    if _compile(pattern).search(b""):
        raise ValueError("the pattern matches empty text, so it would match everywhere")
    return pattern


class RedactSettings(Settings):
    redact_patterns: Annotated[
        dict[
            Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_.-]{1,40}$")],
            Annotated[str, AfterValidator(_validate_pattern)],
        ],
        KeyRule.MORE,
    ] = Field(default_factory=dict)
    """Maps each kind, which is the label shown in the mask, to an RE2 expression."""


class CustomPattern:
    def __init__(self, kind: str, pattern: str) -> None:
        self._kind = kind
        self._compiled = _compile(pattern)
        self._group = self._compiled.groupindex.get(b"secret", 0)

    def find(self, data: bytes) -> Iterator[Secret]:
        for match in self._compiled.finditer(data):
            start, end = match.span(self._group)
            if start < end:
                yield Secret(start, end, self._kind)
