"""Helpers for parsing stdout. A parser takes the output and the command's exit code, and returns data."""

import json
import math
import re
from typing import Any

from shellquay import ParseError

Row = dict[str, Any]
MAX_DEPTH = 100
_SPACE = re.compile(r"[ \t\r\n]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


def json_values(text: str, exit_code: int) -> list[Any]:
    """Return all the JSON values in the text. Empty output from a successful command is an empty list."""
    text = text.removeprefix("\ufeff")
    found: list[Any] = []
    at = 0
    try:
        while (space := _SPACE.match(text, at)) and space.end() < len(text):
            if found and "\n" not in space[0]:
                raise ValueError("two values on a line")
            value, at = _DECODER.raw_decode(text, space.end())
            found.append(value)
        if _SURROGATE.search(text):
            # Raises for an unpaired surrogate, which can't be encoded in the result.
            json.dumps(found, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise ParseError("invalid_json") from None
    if not found and exit_code:
        raise ParseError("empty_output")
    if _too_deep(found):
        raise ParseError("parsed_too_large")
    return found


def json_document(text: str, exit_code: int) -> Any:
    """Parse a single JSON value, or JSON Lines as a list."""
    found = json_values(text, exit_code)
    if not found:
        raise ParseError("empty_output")
    return found[0] if len(found) == 1 else found


def json_if_present(text: str, exit_code: int) -> Any:
    """Parse the output of a command that could not be rewritten, in case it is JSON anyway."""
    try:
        return json_document(text, exit_code)
    except ParseError:
        if text.lstrip("\ufeff \t\n").startswith(("{", "[")):
            raise
        raise ParseError("not_rewritable") from None


def lines(text: str) -> list[str]:
    """Split a table into lines. Raise `ParseError` if it is empty or its last line is incomplete."""
    if not text.strip():
        raise ParseError("empty_output")
    if not text.endswith("\n"):
        raise ParseError("row_unparsable")
    return text[:-1].split("\n")


def parse_with_jc(parser: str, table: list[str], *, raw: bool = False) -> list[Row]:
    import importlib

    parse = importlib.import_module(f"jc.parsers.{parser}").parse
    try:
        rows: list[Row] = parse("\n".join(table), raw=raw, quiet=True)
    except (LookupError, ValueError, TypeError, AttributeError):
        raise ParseError("row_unparsable") from None
    return rows


def require(condition: object, code: str = "row_unparsable") -> None:
    """Raise `ParseError` unless the condition is true. jc accepts almost any text, so its results need checking."""
    if not condition:
        raise ParseError(code)


def _too_deep(level: list[Any]) -> bool:
    for _ in range(MAX_DEPTH):
        nested = [each for each in level if isinstance(each, dict | list)]
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return False
    return True
