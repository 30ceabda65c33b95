"""Reads and writes one file on a host, in one round trip each, with the scripts in scripts/."""

import hashlib
import os
import posixpath
import re
from collections.abc import Awaitable, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import NamedTuple, Protocol
from weakref import WeakKeyDictionary

from shellquay import Host, QuayError, ScriptResult, printable, run_script, shorten

MAX_FILE_BYTES = 16 * 1024 * 1024
TIMEOUT_SEC = 120
_END = b"\0."
EXISTS = "file_exists", "exists. Use edit_file, or pass overwrite to replace all of it"
_NOT_FOUND = "file_not_found", "does not exist"
_NOT_WRITABLE = "file_access_denied", "can't be written: permission denied. To act as root, pass sudo: true"
_PROBLEMS = {
    "missing": _NOT_FOUND,
    "no_folder": _NOT_FOUND,
    "blocked": ("file_not_found", "can't be reached, because a part of its path is not a folder"),
    "loop": ("file_not_found", "can't be reached, because its symlinks form a loop"),
    "folder": ("file_not_text", "is a folder. List it with ls"),
    "special": ("file_not_text", "is a device, a pipe or a socket"),
    "denied": ("file_access_denied", "can't be read: permission denied. To act as root, pass sudo: true"),
    "large": ("file_too_large", "is over 16 MiB. Use a command such as grep, tail or sed"),
}


class Runner(Protocol):
    """Runs a script as the host's user, or as root."""

    def __call__(
        self, script: str, args: Sequence[str], *, stdin: bytes, timeout_sec: float
    ) -> Awaitable[ScriptResult]: ...


@dataclass(frozen=True)
class HostFile:
    """What was at a path."""

    host: Host
    given: bytes
    """The caller's path, made absolute."""
    real: bytes
    """The same without symlinks."""
    project: bytes
    """The work tree around it, if there is one."""
    state: str
    data: bytes = field(repr=False)
    writable: bool = True
    """Without sudo."""
    readable: bool = True
    """Without sudo."""

    @property
    def path(self) -> str:
        return self.host.decode(self.real)

    @property
    def names(self) -> list[str]:
        """Rules about either form of the path apply."""
        return list(dict.fromkeys([self.host.decode(self.given), self.path]))

    @property
    def is_missing(self) -> bool:
        return self.state in ("missing", "no_folder")

    def check(self) -> None:
        """Raise unless it is a regular file that could be read."""
        if self.state != "file":
            raise self.error(*_PROBLEMS[self.state])

    def check_writable(self) -> None:
        if not self.writable:
            raise self.error(*_NOT_WRITABLE)

    def error(self, code: str, problem: str, **details: object) -> QuayError:
        return QuayError(code, f"{shorten(printable(self.path), 500)} {problem}.", **details)


class Folders(NamedTuple):
    start: bytes
    """Where commands start."""
    home: bytes

    def absolute(self, path: bytes) -> bytes:
        """`..` stays, since what it means depends on symlinks."""
        path = self.home + path[1:] if path.startswith(b"~/") else posixpath.join(self.start, path)
        return re.sub(rb"/(?:\.?/)+", b"/", path)


_folders: WeakKeyDictionary[object, Folders] = WeakKeyDictionary()


async def folders(host: Host) -> Folders:
    """Asked once, of a new shell: a kept one starts from `/`."""
    if host.cache not in _folders:
        result = await run_script(host, """printf '%s\\0' "$HOME"; pwd -P""")
        if result.stdout.count(b"\0") != 1:
            raise QuayError("file_failed", f"Finding the home folder on host {host.name} failed: {_cause(result)}.")
        home, start = result.stdout.removesuffix(b"\n").split(b"\0")
        _folders[host.cache] = Folders(start or b"/", home)
    return _folders[host.cache]


async def read(run: Runner, host: Host, path: bytes, *, contents: bool = True) -> HostFile:
    """`path` is absolute."""
    limit = str(MAX_FILE_BYTES if contents else 0)
    result = await run(_script("read"), [limit], stdin=_path_line(path), timeout_sec=TIMEOUT_SEC)
    fields = result.stdout.removesuffix(_END).split(b"\0", 4)
    if result.exit_code or not result.stdout.endswith(_END) or len(fields) < 5:
        raise QuayError(
            "file_failed", f"Reading {shorten(printable(host.decode(path)), 500)} failed: {_cause(result)}."
        )
    real, project, found, access, data = fields
    state = "large" if len(data) > MAX_FILE_BYTES else found.decode()
    writable, readable = (state != "file" or letter in access for letter in (b"w", b"r"))
    return HostFile(host, path, real, project, state, data, writable, readable and state != "denied")


async def write(run: Runner, file: HostFile, data: bytes) -> str:
    """Replace or create the file, if it is still as it was found. Return what the caller should know about that."""
    old_digest = hashlib.sha256(file.data).hexdigest() if file.state == "file" else "none"
    header = f"{len(data)} {hashlib.sha256(data).hexdigest()} {old_digest} {os.urandom(6).hex()}\n"
    result = await run(
        _script("write"), [], stdin=_path_line(file.real) + header.encode() + data, timeout_sec=TIMEOUT_SEC
    )
    outcome, _, argument = file.host.decode(result.stdout).strip().partition(" ")
    match outcome:
        case "replaced" if argument != "1":
            return f"The file had {argument} hard links. The other names still have the old contents."
        case "replaced" | "created":
            return ""
        case "in_place":
            return "It was written in place, not atomically: it is a mount point, or a copy couldn't take its place."
        case "changed" if file.state == "denied":
            raise file.error(*EXISTS)
        case "changed":
            problem = "has changed since it was read" if file.state == "file" else "turned out to exist"
            raise file.error("file_changed", f"{problem}, so nothing was written. Read it, and then try again")
        case "moved":
            problem = "leads somewhere else than was approved, so nothing was written. Give the path without symlinks"
            raise file.error("file_changed", problem)
        case "damaged":
            kept = f"Its old and new contents are in {printable(argument)}"
            raise file.error("file_failed", f"is only partly written: {_cause(result)}. {kept}")
        case "failed" if _cause(result) == "Permission denied":
            raise file.error(*_NOT_WRITABLE)
        case "failed":
            raise file.error("file_failed", f"can't be written, and is unchanged: {_cause(result)}")
    raise file.error("file_failed", f"may not have been written: {_cause(result)}. Read it to check")


def _path_line(path: bytes) -> bytes:
    return re.sub(rb"[^\w/.~-]", lambda special: b"\\0%03o" % special[0][0], path) + b"\n"


def _cause(result: ScriptResult) -> str:
    """The end of the last message, without the name of the program or of a temporary file."""
    lines = result.stderr.decode(errors="replace").strip().splitlines() or ["the script on the host was stopped"]
    return shorten(printable(lines[-1].rpartition(": ")[2]), 300)


@cache
def _script(name: str) -> str:
    source = "".join((files(__package__) / "scripts" / f"{each}.sh").read_text() for each in ("common", name))
    return "\n".join(line for line in map(str.strip, source.splitlines()) if line and not line.startswith("#"))
