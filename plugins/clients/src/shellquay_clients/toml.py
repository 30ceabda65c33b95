"""Editing TOML. Whole tables are added and removed as text.

tomlkit counts the comment above a table as the end of the table before it. Left to itself, it would
insert between that comment and its table, and delete the comment along with ours.
"""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any


def parse(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set the value at `path`, adding the tables that lead to it."""
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.dumps(reduce(lambda inner, key: {key: inner}, reversed(path), value))
        appended = (text.removesuffix("\n") + "\n\n" if text.strip() else "") + table
        # This fails where the table exists, or its parent is written inline.
        with suppress(tomllib.TOMLDecodeError):
            parse(appended)
            return appended
    document = tomlkit.parse(text)
    _table(document, path[:-1])[path[-1]] = value
    return tomlkit.dumps(document)


def drop(text: str, path: Sequence[str]) -> str:
    """Remove the table at `path`, which exists."""
    import tomlkit

    kept: list[str] = []
    inside = False
    for line in text.splitlines(keepends=True):
        if (header := _header(line, path)) is not None:
            inside = header
            if inside and kept[-1:] == ["\n"]:
                kept.pop()
        if not inside or line.lstrip()[:1] in ("", "#"):
            kept.append(line)
    document = tomlkit.parse("".join(kept))
    with suppress(KeyError):
        del _table(document, path[:-1])[path[-1]]  # What was written inline or with dotted keys.
    return tomlkit.dumps(document)


def _header(line: str, path: Sequence[str]) -> bool | None:
    """Whether the line opens the table at `path` or one within it; None if it opens none."""
    if not line.lstrip().startswith("["):
        return None
    try:
        _table(parse(line), path)
    except tomllib.TOMLDecodeError:
        return None
    except (KeyError, TypeError):
        return False
    return True


def _table(document: Any, path: Sequence[str]) -> Any:
    return reduce(lambda table, key: table[key], path, document)
