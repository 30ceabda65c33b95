"""Reads and edits a client's configuration file. It contains other servers' credentials, so edits are verified."""

import codecs
import json
import os
import re
import tempfile
import time
import tomllib
from collections.abc import Iterator, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from shellquay import QuayError, write_atomically

Entry = dict[str, Any]


class Syntax(Protocol):
    def parse(self, text: str) -> Any: ...
    def put(self, text: str, path: Sequence[Any], value: Any) -> str: ...
    def remove(self, text: str, path: Sequence[Any]) -> str: ...


class Change(NamedTuple):
    path: Sequence[str | int]
    """Keys, and indexes of arrays."""
    value: Any
    """None removes what is there."""

    def apply_to(self, data: Any) -> None:
        *parents, last = self.path
        for key in parents:
            data = data[key] if isinstance(key, int) else data.setdefault(key, {})
        if self.value is None:
            del data[last]
        elif isinstance(last, int):
            data[last : last + 1] = [deepcopy(self.value)]
        else:
            data[last] = deepcopy(self.value)


class ConfigFile:
    def __init__(self, path: Path, syntax: Syntax, section: Sequence[str]) -> None:
        """Read the file. `section` is the path of keys to its `entries`. A missing file is treated as empty."""
        self.path = path
        self._syntax = syntax
        self._section = section
        try:
            if path.exists() and not path.is_file():
                raise ValueError("it is not a regular file")
            self._original = path.read_bytes() if path.exists() else b""
            text = self._original.decode("utf-8-sig")
            self._crlf = 0 < text.count("\r\n") == text.count("\n")
            self._text = text.replace("\r\n", "\n") if self._crlf else text
            self.data = syntax.parse(self._text)
            self.entries = self._section_of(self.data)
        except UnicodeDecodeError as error:
            raise self.error("it is not UTF-8 text") from error
        except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
            raise self.error(f"it has a syntax error: {error}") from error
        except (OSError, ValueError, RecursionError) as error:
            raise self.error(error) from error

    def read_again(self) -> "ConfigFile":
        return ConfigFile(self.path, self._syntax, self._section)

    def with_entry(self, name: str, entry: Entry | None) -> bytes:
        """Return the file's content with one server's entry set, or removed if `entry` is None."""
        path, old = (*self._section, name), self.entries.get(name)
        if entry is not None and isinstance(old, dict) and old.keys() <= entry.keys():
            return self.with_changes(list(_differences(path, old, entry)))
        removal = [Change(path, None)] if name in self.entries else []
        return self.with_changes(removal if entry is None else [*removal, Change(path, entry)])

    def with_changes(self, changes: Sequence[Change]) -> bytes:
        """Return the file's content after the changes, having checked that no other data has changed."""
        text, expected = self._text, deepcopy(self.data)
        try:
            for change in changes:
                change.apply_to(expected)
                path, value = change
                text = self._syntax.remove(text, path) if value is None else self._syntax.put(text, path, value)
            found = self._syntax.parse(text)
            # In TOML, a table vanishes with its last subtable.
            if (self._section_of(found), found) != (self._section_of(expected), expected):
                raise ValueError("its layout is too unusual to edit safely")
            bom = codecs.BOM_UTF8 if self._original.startswith(codecs.BOM_UTF8) else b""
            return bom + (text.replace("\n", "\r\n") if self._crlf else text).encode()
        except ValueError as error:
            raise self.error(error) from error

    @property
    def is_empty(self) -> bool:
        """Whether it has nothing, not even a comment, but the keys that `install` puts around its own."""
        return not re.sub(r'"(mcpServers|servers|hooks)"|"version":\s*1|\[mcp_servers]|[\s{}:,]', "", self._text)

    def check_writable(self) -> None:
        if self.path.exists() and not os.access(self.path, os.W_OK):
            raise self.error("it is read-only")

    def back_up(self, folder: Path) -> Path | None:
        """Copy the file to a private folder. A backup next to a project's file could be committed by accident."""
        if not self._original:
            return None
        try:
            folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            folder.mkdir(mode=0o700, exist_ok=True)
            prefix = f"{time.strftime('%Y%m%d-%H%M%S')}-{self.path.parent.name.lstrip('.')[:40]}-"
            descriptor, backup = tempfile.mkstemp(f"-{self.path.name}.bak", prefix, folder)
            os.close(descriptor)
            write_atomically(Path(backup), self._original)
        except OSError as error:
            raise self.error(f"it can't be backed up ({error})") from error
        return Path(backup)

    def write(self, content: bytes) -> None:
        try:
            self.check_writable()
            self.path.resolve().parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, content)
        except (OSError, RuntimeError) as error:  # RuntimeError means a symlink loop.
            raise self.error(error) from error

    def _section_of(self, data: Any) -> dict[str, Any]:
        """Return the section's table, after adding it to the data if it is missing."""
        name = "the top level"
        for key in self._section:
            if not isinstance(data, dict):
                break
            data, name = data.setdefault(key, {}), key
        if not isinstance(data, dict):
            raise ValueError(f"{name} is not a table of keys and values")
        return data

    def error(self, problem: object) -> QuayError:
        return QuayError("config_invalid", f"Can't use {self.path}: {problem}. The file was not changed.")


def _differences(path: tuple[str, ...], old: Entry, new: Entry) -> Iterator[Change]:
    """Update one key at a time, to preserve comments inside the entry."""
    for key, value in new.items():
        inner = old.get(key)
        if isinstance(inner, dict) and isinstance(value, dict) and inner.keys() <= value.keys():
            yield from _differences((*path, key), inner, value)
        elif inner != value:
            yield Change((*path, key), value)
