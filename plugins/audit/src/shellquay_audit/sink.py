"""The audit sink: writes events to the log, and keeps the index up to date."""

import asyncio
import logging
import math
import os
import time
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import suppress
from typing import Any

import anyio

from shellquay import AuditEvent, AuditTrail, Config, Host
from shellquay_audit import records
from shellquay_audit.files import LogFiles
from shellquay_audit.index import END_EVENTS, Index
from shellquay_audit.readers import Readers
from shellquay_audit.settings import AuditPolicy, AuditSettings
from shellquay_audit.writer import Writer

LOCK_WAIT_SEC = 5.0
INDEX_STEP_BYTES = 1 << 20

# The fields kept in metadata-only mode. This is an allow list, so that fields added later are left out by default.
# `reasons` and `message` can quote a command, and a command can choose `cwd`.
METADATA = frozenset(
    {"event", "id", "user", "machine", "principal", "client", "tool", "host", "session_id", "follows", "expires"}
    | {"grade", "approved_by", "refused_by", "allowed_by", "outcome", "exit_code", "duration_ms", "error"}
)

logger = logging.getLogger(__name__)


class AuditLog(AuditTrail):
    def __init__(self, config: Config) -> None:
        settings = config.settings.section(AuditSettings)
        self._keep_files = settings.audit_keep_files
        self._files = LogFiles(config.home)
        self._readers = Readers(self._files)
        self._writer = Writer(self._files, round(settings.audit_file_mb * 2**20))
        self._origin = {"pid": os.getpid(), "server": self._writer.servers.own_id}
        self._last_event: Mapping[str, Any] = {}
        self._unwritten: deque[bytes] = deque()
        self._to_index: set[int] = set()
        self._maintenance: asyncio.Task[None] | None = None

    async def record(self, event: AuditEvent, host: Host) -> None:
        fields: Mapping[str, Any] = event
        if host.settings.section(AuditPolicy).audit_mode == "metadata-only":
            fields = {name: value for name, value in event.items() if name in METADATA}
        encoded, self._last_event = self._encode(fields), event
        try:
            if not self._try_append(encoded):
                await self._append_when_free(encoded)
        except OSError:
            # The action has already happened, so keep its end event and write it later. No new action can start while
            # the log is failing, so this queue stays short.
            if event["event"] in END_EVENTS and event.get("outcome") not in ("refused", "pending"):
                self._unwritten.append(encoded)
            raise

    def follow(self, backlog: int) -> AsyncIterator[dict[str, Any]]:
        from shellquay_audit.follow import follow

        return follow(self._files, backlog)

    def add_reader(self, name: str) -> None:
        self._readers.add(name)

    async def read_on(self, name: str, max_bytes: int, take: Callable[[list[bytes]], Awaitable[None]]) -> bool | None:
        return await self._readers.read_on(name, max_bytes, take)

    def unread_bytes(self, name: str) -> int:
        return self._readers.unread_bytes(name)

    async def close(self) -> None:
        try:
            if self._unwritten:
                await self._append_when_free(self._unwritten.pop())
        except OSError as error:
            logger.error("The results of some actions could not be recorded: %s", error)
        try:
            if self._maintenance:
                await self._maintenance
        finally:
            self._writer.close()

    def _encode(self, fields: Mapping[str, Any]) -> bytes:
        if None in fields.values():
            fields = {name: value for name, value in fields.items() if value is not None}
        return records.encode({"v": records.VERSION, "time": records.timestamp(), **fields, **self._origin})

    def _try_append(self, encoded: bytes) -> bool:
        writer = self._writer
        number, step = writer.number, writer.size // INDEX_STEP_BYTES
        while self._unwritten:
            if not writer.try_append(self._unwritten[0]):
                return False
            self._unwritten.popleft()
        if not writer.try_append(encoded):
            return False
        if writer.number != number or writer.size // INDEX_STEP_BYTES != step:
            self._to_index |= {writer.number - 1, writer.number}
            if self._maintenance is None or self._maintenance.done():
                self._maintenance = asyncio.create_task(self._index_and_prune())
        return True

    async def _append_when_free(self, encoded: bytes) -> None:
        deadline = time.monotonic() + LOCK_WAIT_SEC
        with anyio.CancelScope(shield=True):
            while not self._try_append(encoded):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process, perhaps a suspended one, locks {self._files.folder}")
                await asyncio.sleep(0.001)

    async def _index_and_prune(self) -> None:
        """Index new records in small steps, so that readers have little left to index. Then prune old files."""
        index = Index(self._files)
        try:
            while self._to_index:
                number = self._to_index.pop()
                await index.summary(number, growing=number == self._writer.number)
                if self._keep_files:
                    await self._prune(index)
        except OSError as error:
            logger.warning("Indexing or pruning the audit log failed: %s", error)

    async def _prune(self, index: Index) -> None:
        needed = min(self._readers.oldest_needed().values(), default=math.inf)
        old = [number for number in self._files.numbers()[: -self._keep_files] if number < needed]
        if not old:
            return
        # Record the deletion first, so that `audit verify` can tell it from tampering.
        empty_fields = dict.fromkeys(["principal", "client", "tool", "host"], "")
        origin = {name: self._last_event.get(name) for name in ("user", "machine")}
        event = {"event": "pruned", "id": os.urandom(8).hex(), **origin, **empty_fields, "through_file": old[-1]}
        await self._append_when_free(self._encode(event))
        for number in old:
            for path in (self._files.path(number), index.path(number)):
                with suppress(FileNotFoundError):
                    path.unlink()
