"""Edits TOML. Whole tables are added and removed as text, instead of through tomlkit.

tomlkit treats the comment above a table as part of the previous table. It would insert a new table between such a
comment and the table that it describes, and later delete the comment together with the new table.
"""

import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from typing import Any


def parse(text: str) -> Any:
    return tomllib.loads(text)


def put(text: str, path: Sequence[str], value: Any) -> str:
    """Set the value at `path`, creating any missing parent tables."""
    import tomlkit

    if isinstance(value, dict):
        table = tomlkit.dumps(reduce(lambda inner, key: {key: inner}, reversed(path), value))
        appended = (text.removesuffix("\n") + "\n\n" if text.strip() else "") + table
        # Appending is invalid if the table already exists or its parent is an inline table.
        with suppress(tomllib.TOMLDecodeError):
            parse(appended)
            return appended
    document = tomlkit.parse(text)
    _table(document, path[:-1])[path[-1]] = value
    return tomlkit.dumps(document)


def remove(text: str, path: Sequence[str]) -> str:
    """Remove the table at `path`, which must exist."""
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
        del _table(document, path[:-1])[path[-1]]  # For an inline table or dotted keys.
    return tomlkit.dumps(document)


def _header(line: str, path: Sequence[str]) -> bool | None:
    """Return whether the line is the header of the table at `path` or a subtable; None if it is not a header."""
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
