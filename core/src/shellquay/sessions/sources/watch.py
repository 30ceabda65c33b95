"""What is remembered of a host's files, so that they are not read again while they are unchanged."""

import posixpath
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from shellquay.contracts.hosts import Host
from shellquay.contracts.redaction import FileRequest
from shellquay.output.known import Holder
from shellquay.sessions.sources.script import FilesReport, encoded

_MAX_REMEMBERED = 1024
_MAX_VALUES = 16_384
# A file's times are in whole seconds, or even in pairs of them. Until those have passed, it can change unnoticed.
_SETTLED_AFTER_SEC = 2
# A stamp doesn't show a file that another process overwrote in place and gave an old time, as `cp -p` does.
_WATCHED_FOR_SEC = 30


@dataclass(frozen=True)
class _Version:
    values: Sequence[bytes]
    first_read: float
    settled: bool


class FileVersions:
    """The secrets of one host's files, by each file's size, inode and times."""

    def __init__(self) -> None:
        self._versions: LRUCache[bytes, _Version] = LRUCache(_MAX_VALUES, lambda each: 16 + len(each.values))
        self._matched: LRUCache[FileRequest, list[bytes]] = LRUCache(
            4 * _MAX_REMEMBERED, lambda versions: 4 + len(versions)
        )
        self.long_files: LRUCache[str, bool] = LRUCache(_MAX_REMEMBERED)

    def known(self, requests: Sequence[FileRequest]) -> dict[bytes, Sequence[bytes]]:
        """The versions that these requests matched last time, with their secrets."""
        versions = {version for request in requests for version in self._matched.get(request, ())}
        return {name: each.values for name in versions if (each := self._versions.get(name)) and each.settled}

    def add(self, version: bytes, values: Sequence[bytes], asked: float) -> None:
        """`asked` is a time before the file was read."""
        first = earlier.first_read if (earlier := self._versions.get(version)) else time.monotonic()
        if version and len(values) < _MAX_VALUES // 2:
            self._versions[version] = _Version(values, first, asked - first > _SETTLED_AFTER_SEC)

    def note_matches(self, requests: Sequence[FileRequest], report: FilesReport, host: Host) -> None:
        self.long_files.update({file.path: True for file in report.files if file.is_long})
        versions = {file.path: file.version for file in report.files}
        for request, paths in zip(requests, report.paths, strict=False):
            if matched := [version for path in paths if (version := versions.get(host.decode(path)))]:
                self._matched[request] = matched[:_MAX_REMEMBERED]


class WatchedFiles:
    """The files that one shell has reported since it touched its stamp file.

    No builtin gives a file's size or time, but `test -ot` compares it with the stamp's. So while a request's files
    and folders are older than the stamp, the shell need not start a process for it.
    """

    def __init__(self, stamp_name: str, secrets: Holder, *, single_use: bool) -> None:
        self.stamp_name = b"" if single_use else stamp_name.encode()
        self.secrets = secrets
        self._stamp = b""
        self._expires = 0.0
        self._paths: dict[FileRequest, list[bytes]] = {}

    def tests(self, requests: Sequence[FileRequest], host: Host, cwd: str) -> tuple[list[bytes], list[bytes] | None]:
        """The stamp with the paths that must be older, and the paths that must be absent (None if that won't do)."""
        if sum(map(len, self.secrets.values.values())) + len(self.secrets.values) > _MAX_VALUES:
            self.secrets.values.clear()
            self.forget()
        if time.monotonic() > self._expires or len(self._paths) > _MAX_REMEMBERED:
            return [], None
        older = dict.fromkeys(path for request in requests for path in self._paths.get(request, ()))
        new = [request for request in requests if request not in self._paths]
        absent = [encoded(host, posixpath.join("." if each.folder == cwd else each.folder, each.name)) for each in new]
        return [self._stamp, *older], absent if all(each.kind == "file" for each in new) else None

    def note(self, requests: Sequence[FileRequest], report: FilesReport) -> None:
        if report.stamp:
            self._stamp, self._paths, self._expires = report.stamp, {}, time.monotonic() + _WATCHED_FOR_SEC
        for number, (request, paths) in enumerate(zip(requests, report.paths, strict=False)):
            if paths and number not in report.incomplete and request.kind != "sudo" and request.folder != ".":
                self._paths[request] = paths

    def forget(self) -> None:
        self._expires = 0

    def secrets_for(self, requests: Sequence[FileRequest], host: Host) -> dict[str, Collection[bytes]]:
        paths = (host.decode(path) for request in requests for path in self._paths.get(request, ()))
        return {path: self.secrets.values[path] for path in paths if path in self.secrets.values}
