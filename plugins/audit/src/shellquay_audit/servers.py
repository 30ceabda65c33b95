"""Tracks which servers are running, so that readers can tell a running action from an abandoned one."""

import os
from contextlib import suppress
from pathlib import Path

from shellquay_audit.locks import try_lock


class ServerRegistry:
    """Each server locks a file named after its random id. A pid wouldn't do, because pids are reused."""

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
        """Return whether a server still holds its lock. If it was killed, delete its file.

        Two readers that test a killed server at the same instant can see each other's lock. One of them then gets
        True, once.
        """
        try:
            with open(self._folder / server, "rb", buffering=0) as file:
                if not try_lock(file.fileno()):
                    return True
        except FileNotFoundError:
            return False
        self._remove(server)
        return False

    def _remove(self, server: str) -> None:
        with suppress(OSError):
            (self._folder / server).unlink()
