"""The registry of running endpoints.

Each endpoint holds a lock on its own file. The lock ends with the process, so a crashed endpoint is never listed.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from shellquay import QuayError
from shellquay.gateway import Endpoint


class EndpointRegistry:
    def __init__(self, home: Path) -> None:
        self._folder = home / "endpoints"

    def running(self) -> list[Endpoint]:
        if not self._folder.exists():
            return []
        with self._registry_lock():
            return self._running()

    @contextmanager
    def register(self, endpoint: Endpoint) -> Iterator[None]:
        """List an endpoint as running for the duration of the context."""
        path = self._folder / f"{endpoint.offer_id}.json"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        with self._registry_lock():
            for other in self._running():
                if other.offer_id == endpoint.offer_id:
                    message = f"Process {other.pid} already serves {other.offer_id}, at {other.mcp_url}."
                    raise QuayError("config_invalid", f"{message} Use that one, or stop it first.")
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
            _lock(descriptor, wait=True)
            os.write(descriptor, json.dumps({"version": 1, **asdict(endpoint)}).encode())
        try:
            yield
        finally:
            path.unlink(missing_ok=True)
            os.close(descriptor)

    def _running(self) -> list[Endpoint]:
        found = []
        for path in sorted(self._folder.glob("*.json")):
            try:
                with path.open("rb") as file:
                    if _lock(file.fileno(), wait=False):
                        path.unlink()
                    elif (record := json.load(file)).pop("version") == 1:
                        found.append(Endpoint(**record))
            except FileNotFoundError:
                continue  # The endpoint stopped after the folder was listed.
        return found

    @contextmanager
    def _registry_lock(self) -> Iterator[None]:
        """Lock the whole registry, so that no other process sees a file before it is locked and written."""
        descriptor = os.open(self._folder, os.O_RDONLY)
        try:
            _lock(descriptor, wait=True)
            yield
        finally:
            os.close(descriptor)


def _lock(descriptor: int, wait: bool) -> bool:
    """Take an exclusive lock, which lasts until the descriptor is closed."""
    from filelock import lock_descriptor  # Imported late: most commands load this module but take no lock.

    return lock_descriptor(descriptor, blocking=wait, poll_interval=0.002)
