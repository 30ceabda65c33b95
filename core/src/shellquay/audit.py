"""Masking audit events and handing them to the sinks."""

from __future__ import annotations

import logging
import os
import socket
import sys
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, cast

from shellquay.contracts.actions import Action
from shellquay.contracts.audit import AuditEvent, AuditSink, AuditTrail, Outcome
from shellquay.contracts.calls import Call
from shellquay.contracts.grading import Grade
from shellquay.contracts.hosts import Host
from shellquay.contracts.redaction import mark_masked
from shellquay.errors import QuayError
from shellquay.output.masking import Masker
from shellquay.output.result_masking import mask_result

logger = logging.getLogger(__name__)


class AuditRecorder:
    """The pipeline records every action by itself. The public methods are for events that are not actions."""

    def __init__(self, sinks: Sequence[AuditSink], masker: Masker) -> None:
        self._sinks = sinks
        self._masker = masker
        self._started = False
        trail = next((sink for sink in sinks if isinstance(sink, AuditTrail)), None)
        for sink in sinks:
            sink.attach(trail, masker.remember)

    def start(self) -> None:
        """For a server to call: let the sinks start their background work."""
        if not self._started:
            self._started = True
            for sink in self._sinks:
                sink.start()

    async def record_change(
        self, call: Call, host: Host, text: str, reason: str, *, session_id: str | None = None, by: str | None = None
    ) -> None:
        """Record a privileged change that the person makes themselves, such as a grant. Raises if that fails."""
        fields = self._describe(call, host, session_id, None)
        fields |= {"command": self._masker.command(text), "grade": str(Grade.PRIVILEGED), "reasons": [reason]}
        record = self.resume(fields, host)
        await record.begin(by)
        await record.finish("ok")

    async def record_stop(self, call: Call, action: Action) -> None:
        """Record that what an action left running is being ended. Neither policy nor a failing sink prevents that."""
        await self.record_for(call, action).finish("interrupted")

    async def session_opened(
        self, call: Call, host: Host, session_id: str, cwd: str | None = None
    ) -> Callable[[], Awaitable[object]]:
        """Record a new session or terminal, or raise. Call the result when it closes."""
        fields = self._describe(call, host, session_id, cwd)
        await self.require({"event": "session_opened", **fields}, host)
        return lambda: self.note({"event": "session_closed", **fields}, host)

    def record_for(self, call: Call, action: Action) -> AuditRecord:
        reasons = action.verdict.reasons[:10] + ([f"it {action.widening}"] if action.widening else [])
        fields = self._describe(call, action.host, action.session_id, action.cwd) | {
            "command": self._masker.command(action.text, action.script),
            "grade": str(action.verdict.grade),
            "reasons": [self._masker.text(reason) for reason in reasons],
        }
        return AuditRecord(self, self._masker, action.host, fields)

    def resume(self, fields: Mapping[str, Any], host: Host, started: float | None = None) -> AuditRecord:
        """The record with these fields, whose intent an earlier server may have written."""
        return AuditRecord(self, self._masker, host, {**self._origin, **fields}, started)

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

    def _describe(self, call: Call, host: Host, session_id: str | None, cwd: str | None) -> dict[str, Any]:
        """The fields that every event has."""
        fields = {
            "id": _new_id(),
            **self._origin,
            "principal": call.principal.id,
            "client": call.client.name,
            "tool": call.tool,
            "host": host.name,
        }
        if session_id:
            fields["session_id"] = session_id
        if cwd:
            fields["cwd"] = self._masker.text(cwd)
        return fields

    @cached_property
    def _origin(self) -> dict[str, str]:
        return {"user": _account_name(), "machine": socket.gethostname()}


class AuditRecord:
    """One action's `intent` and `result` events."""

    def __init__(
        self, recorder: AuditRecorder, masker: Masker, host: Host, fields: dict[str, Any], started: float | None = None
    ) -> None:
        self.fields = fields
        """What both events hold, masked."""
        self._recorder = recorder
        self._masker = masker
        self._host = host
        self._started = started or time.monotonic()

    async def begin(self, approved_by: str | None) -> None:
        if approved_by is not None:
            self.fields["approved_by"] = approved_by
        await self._recorder.require({"event": "intent", **self.fields}, self._host)
        self._started = time.monotonic()

    def another(self) -> AuditRecord:
        """A further record about the same action, with an id of its own."""
        return self._recorder.resume(self.fields | {"id": _new_id()}, self._host, self._started)

    def split(self) -> AuditRecord:
        """Go on under a new id, and return the record so far, which this one then follows."""
        earlier = self._recorder.resume(self.fields, self._host, self._started)
        self.fields |= {"id": _new_id(), "follows": earlier.fields["id"]}
        return earlier

    async def refuse(self, error: QuayError) -> None:
        by = {"refused_by": mark_masked(error.by)} if error.by else {}
        await self.finish("refused", error=mark_masked(error.code), message=error.message, **by)

    async def finish(self, outcome: Outcome, **fields: object) -> bool:
        """Record the result, with further fields of `AuditEvent`. False if a sink failed."""
        if "command" in fields:
            fields["command"] = self._masker.command(str(fields["command"]))
        if outcome == "error" and ("refused_by" in fields or fields.get("error") == "command_denied"):
            outcome = "refused"  # A guard stopped it after its intent was written.
        if outcome == "refused":
            fields.setdefault("refused_by", mark_masked(_default_refuser(str(fields.get("error")))))
        fields = mask_result(fields, self._masker)
        elapsed = round((time.monotonic() - self._started) * 1000)
        event = {"event": "result", **self.fields, "outcome": outcome, "duration_ms": elapsed, **fields}
        return await self._recorder.note(event, self._host)


def _new_id() -> str:
    return os.urandom(8).hex()


def _default_refuser(code: str) -> str:
    return "grant" if code in ("auth_failed", "host_not_found") else "policy"


def _account_name() -> str:
    """The account that this process runs as. `getpass.getuser` would believe a variable, which anyone can set."""
    if sys.platform == "win32":
        return os.getlogin()
    import pwd

    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())
