"""Keeps files that were just read, so that a person is not asked about the same read twice."""

import time
from collections.abc import Hashable

from shellquay_files.host_files import MAX_FILE_BYTES, HostFile

KEEP_SEC = 900
_MAX_FILES = 256
_MAX_BYTES = 4 * MAX_FILE_BYTES


class RecentReads:
    """An entry may be out of date, which is safe: the host writes nothing unless the file is still the same."""

    def __init__(self) -> None:
        self._files: dict[Hashable, tuple[HostFile, float]] = {}

    def keep(self, key: Hashable, file: HostFile) -> None:
        self._files.pop(key, None)
        self._files[key] = file, time.monotonic() + KEEP_SEC
        while len(self._files) > _MAX_FILES or sum(len(each.data) for each, _ in self._files.values()) > _MAX_BYTES:
            del self._files[next(iter(self._files))]

    def take(self, key: Hashable) -> HostFile | None:
        now = time.monotonic()
        self._files = {each: entry for each, entry in self._files.items() if entry[1] > now}
        return self._files.pop(key, (None, 0))[0]
