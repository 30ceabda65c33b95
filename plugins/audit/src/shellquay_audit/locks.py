"""File locks. The system drops them when their process ends, however it ends."""

import os
import sys
from contextlib import suppress
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def open_folder_lock(folder: Path) -> int:
        return os.open(folder / ".lock", os.O_RDWR | os.O_CREAT, 0o600)

    def try_lock(descriptor: int, shared: bool = False) -> bool:
        try:
            msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
        except PermissionError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)

else:
    import fcntl

    def open_folder_lock(folder: Path) -> int:
        # A lock file could be deleted under a running server, and then two would hold "the" lock.
        return os.open(folder, os.O_RDONLY)

    def try_lock(descriptor: int, shared: bool = False) -> bool:
        try:
            fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def unlock(descriptor: int) -> None:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


class ServerRegistry:
    """Which servers are running. Each holds a lock on a file named after it, because pids get reused."""

    def __init__(self, folder: Path) -> None:
        self.own_id = os.urandom(6).hex()
        self._folder = folder / ".servers"
        self._descriptor: int | None = None

    def register(self) -> None:
        path = self._folder / self.own_id
        if self._descriptor is None or not path.exists():
            self.unregister()
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            try_lock(self._descriptor)

    def unregister(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
            self._remove(self.own_id)

    def is_running(self, server: str) -> bool:
        """Also clears away the file of a server that was killed."""
        try:
            with open(self._folder / server, "rb", buffering=0) as file:
                if not try_lock(file.fileno(), shared=True):
                    return True
        except FileNotFoundError:
            return False
        self._remove(server)
        return False

    def _remove(self, server: str) -> None:
        with suppress(OSError):
            (self._folder / server).unlink()
