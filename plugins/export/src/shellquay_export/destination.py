"""One receiver: sending it the next batch, and remembering how that went."""

import asyncio
import hashlib
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from shellquay import AuditTrail, audit_time, write_atomically
from shellquay_export.sender import TIMEOUT_SEC, Sender, describe
from shellquay_export.settings import ExportSettings, Kind

# Each syslog batch costs a pause. A collector behind a proxy often takes at most 1 MB, attributes included.
_BATCH_BYTES = {"syslog": 1 << 20, "otlp": 1 << 18}


class Status(BaseModel):
    """What `doctor` shows. All processes share it."""

    model_config = ConfigDict(defer_build=True)

    version: Literal[1] = 1
    failing: bool = False
    last_error: str | None = None
    last_error_time: str | None = None
    rejected: int = 0


class ExportFailed(Exception):
    pass


class Destination:
    def __init__(self, kind: Kind, settings: ExportSettings, trail: AuditTrail, home: Path) -> None:
        self.kind = kind
        self.url = url = settings.urls[kind]
        self.address = url.geturl() if url.scheme == "unix" else f"{url.scheme}://{url.netloc}"
        """For messages. Some services put a token in the URL's path."""
        # Each address has its own position, so records that went to a wrong one still reach the right one.
        self.name = f"{kind}-{hashlib.sha256(url.geturl().rstrip('/').encode()).hexdigest()[:12]}"
        self.status_file = home / "export" / f"{self.name}.json"
        self.sent = 0
        """The number of records that this process has sent."""
        self._settings = settings
        self._trail = trail

    def backlog_bytes(self) -> int:
        return self._trail.unread_bytes(self.name)

    def status(self) -> Status:
        try:
            return Status.model_validate_json(self.status_file.read_bytes())
        except (OSError, ValidationError):
            return Status()

    async def send_next(self) -> bool | None:
        """Send one batch. Return False if nothing is waiting, and None if another process is sending."""
        try:
            return await self._trail.read_on(self.name, _BATCH_BYTES[self.kind], self._send)
        except Exception as error:
            problem = describe(error)
            await self._update(failing=True, last_error=problem, last_error_time=audit_time(datetime.now(UTC)))
            raise ExportFailed(f"The audit log was not sent to {self.address}: {problem}.") from None

    async def _send(self, lines: list[bytes]) -> None:
        # The libraries take a while to import, so that happens at the first batch and off the event loop.
        sender = await asyncio.to_thread(lambda: self._sender)
        async with asyncio.timeout(TIMEOUT_SEC):
            rejected = await sender.send(lines)
        self.sent += len(lines) - rejected
        if (status := self.status()).failing or rejected:
            await self._update(failing=False, rejected=status.rejected + rejected)

    @cached_property
    def _sender(self) -> Sender:
        if self.kind == "syslog":
            from shellquay_export.syslog import SyslogSender

            return SyslogSender(self.url, self._settings)
        from shellquay_export.otlp import OtlpSender

        return OtlpSender(self.url, self._settings)

    async def _update(self, **changes: object) -> None:
        content = self.status().model_copy(update=changes).model_dump_json().encode()
        with suppress(OSError):
            self.status_file.parent.mkdir(mode=0o700, exist_ok=True)
            await asyncio.to_thread(write_atomically, self.status_file, content)
