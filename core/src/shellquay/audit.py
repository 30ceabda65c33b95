"""Handing masked events to the audit sinks."""

import logging
import os
import time
from collections.abc import Sequence
from types import TracebackType
from typing import Any, Self, cast

import anyio

from shellquay.contracts.approval import Action
from shellquay.contracts.audit import AuditEvent, AuditSink, Outcome
from shellquay.contracts.calls import Call
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.output.masking import Masker

logger = logging.getLogger(__name__)


class Journal:
    def __init__(self, sinks: Sequence[AuditSink], masker: Masker) -> None:
        self._sinks = sinks
        self.masker = masker

    def describe(self, call: Call, host: Host, session_id: str | None, cwd: str | None) -> dict[str, Any]:
        """The fields that every event has."""
        fields = {
            "id": os.urandom(8).hex(),
            "principal": call.principal.id,
            "client": call.client.name,
            "tool": call.tool,
            "host": host.name,
        }
        if session_id:
            fields["session_id"] = session_id
        if cwd:
            fields["cwd"] = self.masker.text(cwd)
        return fields

    async def require(self, event: dict[str, Any], host: Host) -> None:
        """Record an event that nothing may happen without."""
        for sink in self._sinks:
            try:
                await sink.record(cast(AuditEvent, event), host)
            except Exception as error:
                message = f"Nothing ran, because the audit log can't be written: {error}. Tell the operator."
                raise QuayError("audit_unavailable", message) from error

    async def note(self, event: dict[str, Any], host: Host) -> bool:
        """Record what has already happened, in every sink that works; False if one didn't."""
        recorded = True
        for sink in self._sinks:
            try:
                await sink.record(cast(AuditEvent, event), host)
            except Exception as error:
                logger.error("An audit event was not recorded: %s", error)
                recorded = False
        return recorded


class Ticket:
    """An action's entry in the audit log.

    As an async context manager it records the result: `ok`, or the exception that left the block.
    """

    def __init__(self, journal: Journal, call: Call, action: Action) -> None:
        self.action = action
        self.approval_note = ""
        """What the approval backend wants the caller to be told."""
        self._journal = journal
        self._started = time.monotonic()
        self._finished = False
        self._fields = journal.describe(call, action.host, action.session_id, action.cwd) | {
            "command": journal.masker.command(action.text),
            "grade": str(action.verdict.grade),
            "reasons": [journal.masker.text(reason) for reason in action.verdict.reasons[:10]],
        }

    @property
    def fields(self) -> dict[str, Any]:
        return self._fields

    async def begin(self, approved_by: str | None) -> None:
        if approved_by is not None:
            self._fields["approved_by"] = approved_by
        await self._journal.require({"event": "intent", **self._fields}, self.action.host)
        self._started = time.monotonic()

    async def finish(self, outcome: Outcome, **fields: object) -> bool:
        """Record the result, once, with further masked fields of `AuditEvent`; False if a sink failed."""
        if self._finished:
            return True
        self._finished = True
        elapsed = round((time.monotonic() - self._started) * 1000)
        event = {"event": "result", **self._fields, "outcome": outcome, "duration_ms": elapsed, **fields}
        return await self._journal.note(event, self.action.host)

    async def fail(self, error: BaseException, outcome: Outcome = "error") -> None:
        with anyio.CancelScope(shield=True):
            if isinstance(error, QuayError):
                await self.finish(outcome, error=error.code, message=self._journal.masker.text(error.message))
            elif isinstance(error, Exception):
                await self.finish(outcome, error="internal_error")
            else:
                await self.finish("interrupted")

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        await (self.fail(error) if error else self.finish("ok"))
