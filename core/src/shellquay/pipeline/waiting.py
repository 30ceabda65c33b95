"""Recording requests that wait for a person, and linking each to the record that says what became of it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import anyio

from shellquay.audit import AuditRecord
from shellquay.contracts.actions import Action
from shellquay.contracts.approval import Answer
from shellquay.contracts.audit import ApprovalPending, audit_time
from shellquay.contracts.calls import Call
from shellquay.contracts.redaction import mark_masked
from shellquay.contracts.sudo import PasswordPending
from shellquay.errors import QuayError, Refusal

RECORD_AFTER_SEC = 5.0
"""A question that is answered sooner, within its call, gets no `pending` record."""
DEFAULT_LIFETIME_SEC = 600.0
_MAX_REQUESTS = 4096
_ASKED = "Nothing ran yet: a person has been asked."


@dataclass
class _Request:
    record_id: str
    """Its newest record."""
    expires: datetime
    refused_by: str | None = None
    """Who refused it while no call was waiting."""
    listener: asyncio.Task[None] | None = None


class WaitingRequests:
    """Approval backends keep their requests in memory, so the call that repeats one reaches the same server."""

    def __init__(self) -> None:
        self._requests: dict[tuple[object, ...], _Request] = {}

    @asynccontextmanager
    async def deciding(self, call: Call, action: Action, record: AuditRecord) -> AsyncIterator[None]:
        """Wrap the decision about an action. If the block raises, the action's refusal or wait is recorded."""
        earlier = self._take(call, action)
        if earlier and not earlier.refused_by:
            record.fields["follows"] = earlier.record_id
        try:
            async with recording_long_wait(record):
                yield
        except QuayError as error:
            if error.code == "approval_pending" or not error.is_error:
                await self.record_pending(call, action, record, error)
            elif not (earlier and error.by and error.by == earlier.refused_by):
                await record.refuse(error)
            raise
        except asyncio.CancelledError:
            await _finish_pending(record, 0, message="Nothing ran: the call was cancelled before anyone answered.")
            raise
        except (Exception, KeyboardInterrupt, SystemExit, GeneratorExit):
            raise
        except BaseException:
            # On the modern protocol a question ends the call, and the client repeats it with the answer.
            await self.record_pending(call, action, record, QuayError("approval_pending", _ASKED))
            raise

    async def record_pending(self, call: Call, action: Action, record: AuditRecord, error: QuayError) -> None:
        given = error.details.get("expires_in_sec")
        lifetime_sec = given if isinstance(given, int | float) else DEFAULT_LIFETIME_SEC
        self._take(call, action)
        if len(self._requests) >= _MAX_REQUESTS:
            del self._requests[next(iter(self._requests))]
        request = self._requests[_key(call, action)] = _Request(record.fields["id"], _after(lifetime_sec))
        await _finish_pending(record, lifetime_sec, error=mark_masked(error.code), message=error.message)
        if isinstance(error, ApprovalPending | PasswordPending) and error.answered:
            request.listener = asyncio.create_task(_record_answer(request, record, error.answered, lifetime_sec))

    def _take(self, call: Call, action: Action) -> _Request | None:
        """Remove and return the open request that this call repeats. From now on, the call records the answer."""
        request = self._requests.pop(_key(call, action), None)
        if request and request.listener:
            request.listener.cancel()
        return request if request and datetime.now(UTC) < request.expires else None


async def _record_answer(
    request: _Request,
    pending: AuditRecord,
    wait: Callable[[], Awaitable[tuple[Answer, float] | None]],
    lifetime_sec: float,
) -> None:
    """Record an answer when it is given, since the caller may never come back for it."""
    answered = None
    with anyio.move_on_after(lifetime_sec):
        answered = await wait()
    if answered is None:
        return
    answer, valid_sec = answered
    record = pending.another()
    record.fields["follows"] = request.record_id
    request.record_id, request.expires, request.listener = record.fields["id"], _after(valid_sec), None
    if answer.approved is True:
        message = "Nothing ran yet: it is approved, and runs when the call is repeated."
        await _finish_pending(record, valid_sec, approved_by=mark_masked(answer.by), message=message)
    else:
        request.refused_by = answer.by
        message = f"It was not approved, so nothing ran. {answer.note}".rstrip()
        await record.refuse(Refusal("command_denied", message, by=answer.by))


@asynccontextmanager
async def recording_long_wait(record: AuditRecord, *, begun: bool = False) -> AsyncIterator[None]:
    """If the block takes long, the record ends as `pending`, and goes on under a new id.

    `begun` says that it has an intent, which the new id then needs too.
    """
    writing: list[asyncio.Task[None]] = []

    def write() -> None:
        pending = record.split()
        writing.append(asyncio.create_task(_finish_pending(pending, DEFAULT_LIFETIME_SEC, message=_ASKED)))

    timer = asyncio.get_running_loop().call_later(RECORD_AFTER_SEC, write)
    try:
        yield
    finally:
        timer.cancel()
        if writing:
            with anyio.CancelScope(shield=True):
                await writing[0]
    if writing and begun:
        await record.begin(None)


async def _finish_pending(record: AuditRecord, lifetime_sec: float, **fields: object) -> None:
    with anyio.CancelScope(shield=True):
        await record.finish("pending", expires=mark_masked(audit_time(_after(lifetime_sec))), **fields)


def _after(seconds: float) -> datetime:
    return datetime.now(UTC) + timedelta(seconds=seconds)


def _key(call: Call, action: Action) -> tuple[object, ...]:
    return call.principal.id, call.tool, action.host.name, action.session_id, action.cwd, hash(action.text)
