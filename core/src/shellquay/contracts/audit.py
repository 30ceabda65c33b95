"""What is recorded about each action."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator
from typing import Any, Literal, NotRequired, TypedDict

from shellquay.contracts.hosts import Host

Outcome = Literal["ok", "failed", "timed_out", "interrupted", "refused", "error"]


class AuditEvent(TypedDict):
    """One event. Every text in it is already masked.

    An action gives an `intent` and later a `result` with the same `id`; a refused one gives only the
    `result`. A `result` repeats the fields of its `intent`, so it can be read alone.
    """

    event: Literal["intent", "result", "session_opened", "session_closed"]
    id: str
    principal: str
    client: str
    tool: str
    host: str
    session_id: NotRequired[str]
    cwd: NotRequired[str]
    command: NotRequired[str]
    grade: NotRequired[str]
    reasons: NotRequired[list[str]]
    approved_by: NotRequired[str]
    refused_by: NotRequired[str]
    allowed_by: NotRequired[str]
    outcome: NotRequired[Outcome]
    exit_code: NotRequired[int]
    duration_ms: NotRequired[int]
    error: NotRequired[str]
    message: NotRequired[str]
    stdout: NotRequired[str]
    stderr: NotRequired[str]


class AuditSink(ABC):
    @abstractmethod
    async def record(self, event: AuditEvent, host: Host) -> None:
        """Store the event. If this raises for an `intent`, the action is refused."""

    async def close(self) -> None:  # noqa: B027
        """The server is stopping."""


class AuditTrail(AuditSink):
    """A sink that can be read back, from any process."""

    @abstractmethod
    def follow(self, backlog: int) -> AsyncIterator[dict[str, Any]]:
        """Yield the last `backlog` events of all servers, oldest first, then new ones as they come.

        Each is an `AuditEvent` plus `time` (ISO 8601, UTC) and the `pid` of its server.

        Before them come the `session_opened` and `intent` of whatever is older and still going on. What a
        stopped server left open is ended by a `session_closed`, or a `result` whose outcome is `unknown`.
        """
