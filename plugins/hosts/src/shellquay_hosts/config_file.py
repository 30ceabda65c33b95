"""Changing one `[hosts.NAME]` table of config.toml, and leaving the rest of the file as it was written."""

import codecs
import tomllib
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Table

from shellquay import QuayError, read_toml, write_atomically

Keys = Mapping[str, Any]
_DELETE_MARK = "#\0"


def read_hosts(file: Path) -> dict[str, dict[str, Any]]:
    """The host tables as they are written, valid or not."""
    hosts = read_toml(file).get("hosts")
    return hosts if isinstance(hosts, dict) else {}


def change_host(file: Path, name: str, change: Callable[[Keys | None], Keys | None]) -> None:
    """`change` gets the table as it stands now and returns the new one. None is no table."""
    from filelock import FileLock  # Imported late, because `host list` takes no lock.

    try:
        # Scripts register hosts in parallel, and one write must not undo another. A soft lock could outlive a crash.
        with FileLock(file.with_name(f".{file.name}.lock"), mode=0o600, fallback_to_soft=False):
            wanted = read_toml(file)
            hosts = wanted.setdefault("hosts", {})
            old = hosts.pop(name, None)
            if (new := change(old)) is not None:
                hosts[name] = dict(new)
            written = file.read_bytes() if file.exists() else b""
            text = written.decode("utf-8-sig")
            edited = _verified_edit(wanted, text.replace("\r\n", "\n"), name, old, new)
            if edited is None:
                message = f"Can't edit hosts.{name} safely in the form that {file} has. Edit it by hand."
                raise QuayError("config_invalid", message)
            mark = codecs.BOM_UTF8 if written.startswith(codecs.BOM_UTF8) else b""
            write_atomically(file, mark + edited.replace("\n", "\r\n" if "\r\n" in text else "\n").encode())
    except OSError as error:
        raise QuayError("config_invalid", f"Can't write {file}: {error.strerror}.") from error


def _verified_edit(wanted: Keys, text: str, name: str, old: Keys | None, new: Keys | None) -> str | None:
    """TOML can write a table in several ways. Return the first edit that parses as `wanted`, tidiest first."""
    tidy = _appended if old is None else _emptied
    for edit in (_in_place,) if old is not None and new is not None else (tidy, _in_place):
        with suppress(tomllib.TOMLDecodeError, TOMLKitError):
            edited = edit(text, name, new)
            if {"hosts": {}} | tomllib.loads(edited) == wanted:
                return edited
    return None


def _appended(text: str, name: str, new: Keys | None) -> str:
    return (text.rstrip("\n") + "\n\n" if text.strip() else "") + tomlkit.dumps({"hosts": {name: new}})


def _emptied(text: str, name: str, new: Keys | None) -> str:
    """Comments at the end of a table are mostly about the next one, so only keys and header go."""
    document: Any = tomlkit.parse(text)
    table = document["hosts"][name]
    if isinstance(table, Table):
        for key in list(table):
            del table[key]
        table.trivia.comment = _DELETE_MARK
    return "\n".join(line for line in document.as_string().split("\n") if _DELETE_MARK not in line)


def _in_place(text: str, name: str, new: Keys | None) -> str:
    document: Any = tomlkit.parse(text)
    hosts = document.setdefault("hosts", {})
    if new is None:
        del hosts[name]
    elif name not in hosts:
        hosts[name] = tomlkit.inline_table()
    if new is not None:
        table = hosts[name]
        for key in [key for key in table if key not in new]:
            del table[key]
        for key, value in new.items():
            if table.get(key) != value:
                table[key] = value
    return str(document.as_string())
