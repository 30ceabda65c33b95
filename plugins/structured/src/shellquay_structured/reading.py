"""Turning stdout into data. Each reader takes the text and the exit code."""

import json
import math
import re
from collections.abc import Callable
from typing import Any

from shellquay import ParseError

Reader = Callable[[str, int], Any]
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
    """Every JSON value in the text. From a command that worked, none at all is an empty listing."""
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
            # Half of a pair can't be sent on.
            json.dumps(found, ensure_ascii=False).encode()
    except (ValueError, RecursionError):
        raise ParseError("invalid_json") from None
    if not found and exit_code:
        raise ParseError("empty_output")
    if _too_deep(found):
        raise ParseError("parsed_too_large")
    return found


def json_document(text: str, exit_code: int) -> Any:
    """One value as itself, and JSON Lines as a list."""
    found = json_values(text, exit_code)
    if not found:
        raise ParseError("empty_output")
    return found[0] if len(found) == 1 else found


def json_by_chance(text: str, exit_code: int) -> Any:
    """For a command that could not be rewritten, but may print JSON anyway."""
    try:
        return json_document(text, exit_code)
    except ParseError:
        if text.lstrip("\ufeff \t\n").startswith(("{", "[")):
            raise
        raise ParseError("not_rewritable") from None


def lines(text: str) -> list[str]:
    """The lines of a table, which must be there and whole."""
    if not text.strip():
        raise ParseError("empty_output")
    if not text.endswith("\n"):
        raise ParseError("row_unparsable")
    return text[:-1].split("\n")


def with_jc(parser: str, table: list[str], *, raw: bool = False) -> list[Row]:
    import importlib

    parse = importlib.import_module(f"jc.parsers.{parser}").parse
    try:
        rows: list[Row] = parse("\n".join(table), raw=raw, quiet=True)
    except (LookupError, ValueError, TypeError, AttributeError):
        raise ParseError("row_unparsable") from None
    return rows


def require(condition: object, code: str = "row_unparsable") -> None:
    """jc makes something of any text, so what it returns is checked."""
    if not condition:
        raise ParseError(code)


def _too_deep(level: list[Any]) -> bool:
    for _ in range(MAX_DEPTH):
        nested = [each for each in level if isinstance(each, dict | list)]
        level = [item for each in nested for item in (each.values() if isinstance(each, dict) else each)]
        if not level:
            return False
    return True
