"""Keeps the destinations up to date while a server runs."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from shellquay import Application, AuditEvent, AuditSink, AuditTrail, Host, QuayError
from shellquay_export.destination import Destination, ExportFailed
from shellquay_export.settings import ExportSettings

POLL_SEC = 0.5
MAX_RETRY_SEC = 30.0
LAST_BATCH_SEC = 1.5
"""Clients kill a server that takes about two seconds to stop."""
_GATHER_BELOW_BYTES = 256 * 1024
"""A smaller backlog waits for the next poll, so that a busy server doesn't connect for each record."""
_SHORTEST_CREDENTIAL = 12

logger = logging.getLogger(__name__)


class ExportSink(AuditSink):
    def __init__(self, home: Path, settings: ExportSettings) -> None:
        self.destinations: list[Destination] = []
        self._home = home
        self._settings = settings
        self._stopping = asyncio.Event()
        self._tasks: list[asyncio.Task[None]] = []

    def attach(self, trail: AuditTrail | None, hide: Callable[[str], None]) -> None:
        if trail is None:
            message = "export_syslog and export_otlp send the local audit log. Install or enable the audit plugin."
            raise QuayError("config_invalid", message)
        for value in self._settings.export_otlp_headers.values():
            if len(credential := value.get_secret_value().split()[-1]) >= _SHORTEST_CREDENTIAL:
                hide(credential)
        self.destinations = [Destination(kind, self._settings, trail, self._home) for kind in self._settings.urls]
        for destination in self.destinations:
            # Even a process that only appends can delete old files. If the log is unusable, its first record says so.
            with suppress(OSError):
                trail.add_reader(destination.name)

    async def record(self, event: AuditEvent, host: Host) -> None:
        """Do nothing. Records are read from the log, where they have their hashes and no command waits for them."""

    def start(self) -> None:
        self._tasks = [asyncio.create_task(self._keep_sending(each)) for each in self.destinations]

    async def close(self) -> None:
        self._stopping.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._tasks), LAST_BATCH_SEC)
        self._tasks = []

    async def _keep_sending(self, destination: Destination) -> None:
        pause, failing = POLL_SEC, False
        while not self._stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)
            try:
                while await destination.send_next():
                    if not self._stopping.is_set() and destination.backlog_bytes() < _GATHER_BELOW_BYTES:
                        break
            except (ExportFailed, OSError) as error:
                if not failing:
                    logger.warning("warning: %s It will be sent later.", error)
                pause, failing = min(2 * pause, MAX_RETRY_SEC), True
            else:
                pause, failing = POLL_SEC, False


def destinations(runtime: Application) -> list[Destination]:
    _ = runtime.audit  # Building the recorder attaches the sinks.
    return [each for sink in runtime.audit_sinks if isinstance(sink, ExportSink) for each in sink.destinations]
