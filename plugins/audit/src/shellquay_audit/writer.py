"""Appends records to the hash chain, which all servers with the same home folder share."""

import os
from contextlib import suppress

from shellquay_audit import records
from shellquay_audit.files import LogFiles, lines_backward
from shellquay_audit.locks import open_folder_lock, try_lock, unlock
from shellquay_audit.servers import ServerRegistry

_APPEND = os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0)


class Writer:
    """Appends records under a lock. No file is opened until the first record.

    If the file's size hasn't changed since this writer's last record, that record is still the last one. The usual
    append therefore doesn't need to read the file.
    """

    def __init__(self, files: LogFiles, file_bytes: int) -> None:
        self.servers = ServerRegistry(files.folder)
        self.number = 0
        """The number of the file that was written last."""
        self.size = 0
        self._files = files
        self._file_bytes = file_bytes
        self._head = records.CHAIN_START
        self._ends_mid_line = False
        self._lock: int | None = None
        self._descriptor: int | None = None
        self._inode = 0
        self._path = self._next_path = ""

    def try_append(self, encoded: bytes) -> bool:
        """Append one record, completely or not at all. Return False if another server holds the lock."""
        if self._lock is not None and self._descriptor is not None:
            if not try_lock(self._lock):
                return False
            try:
                if self._still_current():
                    self._write(self._descriptor, encoded)
                    return True
            finally:
                unlock(self._lock)
        return self._reopen_and_append(encoded)

    def close(self) -> None:
        self._close_files()
        self.servers.unregister()

    def _still_current(self) -> bool:
        """Account for other servers' records. Return False if the open file is full, moved or not the newest."""
        try:
            status = os.stat(self._path)
        except FileNotFoundError:
            return False
        full = status.st_size >= self._file_bytes
        if full or status.st_ino != self._inode or os.access(self._next_path, os.F_OK):
            return False
        if status.st_size != self.size:
            self._load_file_state(self.number, status.st_size)
        return True

    def _reopen_and_append(self, encoded: bytes) -> bool:
        self._close_files()
        self._files.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.servers.register()
        self._lock = open_folder_lock(self._files.folder)
        if not try_lock(self._lock):
            return False
        try:
            self._write(self._open_newest(), encoded)
        finally:
            unlock(self._lock)
        return True

    def _open_newest(self) -> int:
        # If all files have been deleted, continue the numbering and the chain, so that `audit verify` finds the gap.
        newest = max(self._files.numbers(), default=self.number + 1)
        self._load_file_state(newest, self._files.size(newest))
        if self.size >= self._file_bytes:
            self.number, self.size, self._ends_mid_line = newest + 1, 0, False
        self._path, self._next_path = (str(self._files.path(self.number + step)) for step in (0, 1))
        self._descriptor = os.open(self._path, _APPEND, 0o600)
        self._inode = os.fstat(self._descriptor).st_ino
        return self._descriptor

    def _load_file_state(self, number: int, size: int) -> None:
        # If the file was truncated, keep the known hash, so that the next record reveals the missing ones.
        if number != self.number or size >= self.size:
            self._head = self._last_hash([number]) or self._last_hash(self._files.numbers()) or self._head
        self._ends_mid_line = size > 0 and self._files.read(number, size - 1, 1) != b"\n"
        self.number, self.size = number, size

    def _last_hash(self, numbers: list[int]) -> bytes | None:
        for number in reversed(numbers):
            for block in self._files.blocks_backward(number, self._files.size(number), 4096):
                for _, line in lines_backward(*block):
                    if found := records.stored_hashes(line):
                        return found[1]
        return None

    def _write(self, descriptor: int, encoded: bytes) -> None:
        line, own_hash = records.add_hashes(encoded, self._head)
        if self._ends_mid_line:
            line = b"\n" + line
        try:
            written = os.write(descriptor, line)
            while written < len(line):
                written += os.write(descriptor, line[written:])
        except OSError as error:
            # If truncating fails too, an incomplete line is left behind. Writers and readers skip such lines.
            with suppress(OSError):
                os.ftruncate(descriptor, self.size)
            raise OSError(error.errno, error.strerror, self._path) from None
        self._head, self._ends_mid_line = own_hash, False
        self.size += written

    def _close_files(self) -> None:
        held = (self._lock, self._descriptor)
        self._lock = self._descriptor = None
        for descriptor in held:
            if descriptor is not None:
                os.close(descriptor)
