"""The audit sink."""

import asyncio
import logging
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from typing import Any

import anyio

from shellquay import AuditEvent, AuditTrail, Config, Host
from shellquay_audit import records
from shellquay_audit.files import LogFiles
from shellquay_audit.index import ENDS, Index
from shellquay_audit.settings import AuditPolicy, AuditSettings
from shellquay_audit.writer import Writer

LOCK_WAIT_SEC = 5.0
INDEX_STEP_BYTES = 1 << 20

# Named one by one, so that a field added later stays out. Reasons and messages quote commands, and
# commands choose the working folder.
METADATA = frozenset(
    {"event", "id", "principal", "client", "tool", "host", "session_id"}
    | {"grade", "approved_by", "outcome", "exit_code", "duration_ms", "error"}
)

logger = logging.getLogger(__name__)


class AuditLog(AuditTrail):
    def __init__(self, config: Config) -> None:
        settings = config.settings.section(AuditSettings)
        self._keep_files = settings.audit_keep_files
        self._files = LogFiles(config.home)
        self._writer = Writer(self._files, round(settings.audit_file_mb * 2**20))
        self._origin = {"pid": os.getpid(), "server": self._writer.presence.own_id}
        self._owed: deque[bytes] = deque()
        self._to_index: set[int] = set()
        self._upkeep: asyncio.Task[None] | None = None

    async def record(self, event: AuditEvent, host: Host) -> None:
        fields: Mapping[str, Any] = event
        if host.settings.section(AuditPolicy).audit_mode == "metadata-only":
            fields = {name: value for name, value in event.items() if name in METADATA}
        encoded = self._encode(fields)
        try:
            if not self._try_append(encoded):
                await self._append_when_free(encoded)
        except OSError:
            # What has run is written once there is room. Nothing starts meanwhile, so this stays short.
            if event["event"] in ENDS and event.get("outcome") != "refused":
                self._owed.append(encoded)
            raise

    def follow(self, backlog: int) -> AsyncIterator[dict[str, Any]]:
        from shellquay_audit.follow import follow

        return follow(self._files, backlog)

    async def close(self) -> None:
        try:
            if self._owed:
                await self._append_when_free(self._owed.pop())
        except OSError as error:
            logger.error("The results of some actions could not be recorded: %s", error)
        try:
            if self._upkeep:
                await self._upkeep
        finally:
            self._writer.close()

    def _encode(self, fields: Mapping[str, Any]) -> bytes:
        if None in fields.values():
            fields = {name: value for name, value in fields.items() if value is not None}
        return records.encode({"v": records.VERSION, "time": records.timestamp(), **fields, **self._origin})

    def _try_append(self, encoded: bytes) -> bool:
        writer = self._writer
        number, step = writer.number, writer.size // INDEX_STEP_BYTES
        while self._owed:
            if not writer.try_append(self._owed[0]):
                return False
            self._owed.popleft()
        if not writer.try_append(encoded):
            return False
        if writer.number != number or writer.size // INDEX_STEP_BYTES != step:
            self._to_index |= {writer.number - 1, writer.number}
            if self._upkeep is None or self._upkeep.done():
                self._upkeep = asyncio.create_task(self._keep_up())
        return True

    async def _append_when_free(self, encoded: bytes) -> None:
        deadline = time.monotonic() + LOCK_WAIT_SEC
        with anyio.CancelScope(shield=True):
            while not self._try_append(encoded):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process, perhaps a suspended one, locks {self._files.folder}")
                await asyncio.sleep(0.001)

    async def _keep_up(self) -> None:
        """Summarise what was written, a little at a time, so that no reader has much to catch up on."""
        index = Index(self._files)
        try:
            while self._to_index:
                number = self._to_index.pop()
                await index.summary(number, growing=number == self._writer.number)
                if self._keep_files:
                    await self._prune(index)
        except OSError as error:
            logger.warning("Upkeep of the audit log failed: %s", error)

    async def _prune(self, index: Index) -> None:
        old = self._files.numbers()[: -self._keep_files]
        if not old:
            return
        # Recorded first, so that `audit verify` can tell this from a deletion by anyone else.
        nobody = dict.fromkeys(["principal", "client", "tool", "host"], "")
        event = {"event": "pruned", "id": os.urandom(8).hex(), **nobody, "through_file": old[-1]}
        await self._append_when_free(self._encode(event))
        for number in old:
            for path in (self._files.path(number), index.path(number)):
                with suppress(FileNotFoundError):
                    path.unlink()
