"""Reads and edits a client's configuration file. It contains other servers' credentials, so edits are verified."""

import codecs
import json
import os
import tempfile
import time
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from shellquay import QuayError, write_atomically

Entry = dict[str, Any]


class Syntax(Protocol):
    def parse(self, text: str) -> Any: ...
    def put(self, text: str, path: Sequence[str], value: Any) -> str: ...
    def remove(self, text: str, path: Sequence[str]) -> str: ...


class ConfigFile:
    def __init__(self, path: Path, syntax: Syntax, section: Sequence[str]) -> None:
        """Read the file. `section` is the path of keys to its table of servers. A missing file is treated as empty."""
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
            self.servers = self._split(self._text)[0]
        except UnicodeDecodeError as error:
            raise self._error("it is not UTF-8 text") from error
        except (json.JSONDecodeError, tomllib.TOMLDecodeError) as error:
            raise self._error(f"it has a syntax error: {error}") from error
        except (OSError, ValueError, RecursionError) as error:
            raise self._error(error) from error

    def with_entry(self, name: str, entry: Entry | None) -> bytes:
        """Return the file's content with one server's entry set, or removed if `entry` is None."""
        expected = {**self.servers, name: entry}
        if entry is None:
            del expected[name]
        try:
            text = self._edit(name, entry)
            if self._split(text) != (expected, self._split(self._text)[1]):
                raise ValueError("its layout is too unusual to edit safely")
            bom = codecs.BOM_UTF8 if self._original.startswith(codecs.BOM_UTF8) else b""
            return bom + (text.replace("\n", "\r\n") if self._crlf else text).encode()
        except ValueError as error:
            raise self._error(error) from error

    def back_up(self, folder: Path) -> Path | None:
        """Copy the file to a private folder. A backup next to a project's file could be committed by accident."""
        if not self._original:
            return None
        try:
            folder.mkdir(mode=0o700, exist_ok=True)
            prefix = f"{time.strftime('%Y%m%d-%H%M%S')}-{self.path.parent.name.lstrip('.')[:40]}-"
            descriptor, backup = tempfile.mkstemp(f"-{self.path.name}.bak", prefix, folder)
            os.close(descriptor)
            write_atomically(Path(backup), self._original)
        except OSError as error:
            raise self._error(f"it can't be backed up ({error})") from error
        return Path(backup)

    def write(self, content: bytes) -> None:
        try:
            if self.path.exists() and not os.access(self.path, os.W_OK):
                raise self._error("it is read-only")
            self.path.resolve().parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, content)
        except (OSError, RuntimeError) as error:  # RuntimeError means a symlink loop.
            raise self._error(error) from error

    def _edit(self, name: str, entry: Entry | None) -> str:
        path, old, text = [*self._section, name], self.servers.get(name), self._text
        if entry is not None and isinstance(old, dict) and old.keys() <= entry.keys():
            # Update one key at a time, to preserve comments inside the entry.
            for key in (key for key in entry if old.get(key) != entry[key]):
                text = self._syntax.put(text, [*path, key], entry[key])
            return text
        if name in self.servers:
            text = self._syntax.remove(text, path)
        return text if entry is None else self._syntax.put(text, path, entry)

    def _split(self, text: str) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """Parse the text, and return its table of servers separately from the rest of its data."""
        inner, rest, name = self._syntax.parse(text), [], "the top level"
        for key in self._section:
            if not isinstance(inner, dict):
                break
            rest.append(inner)
            inner, name = inner.pop(key, {}), key
        if not isinstance(inner, dict):
            raise ValueError(f"{name} is not a table of keys and values")
        return inner, rest

    def _error(self, problem: object) -> QuayError:
        return QuayError("config_invalid", f"Can't use {self.path}: {problem}. The file was not changed.")
