"""What is recorded about each action."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from datetime import datetime
from typing import Any, Literal, NotRequired, TypedDict

from shellquay.contracts.approval import Answer
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError

Outcome = Literal["ok", "failed", "timed_out", "interrupted", "refused", "pending", "error", "unknown"]


def audit_time(moment: datetime) -> str:
    """Format a time in UTC for an event. Times in this format sort correctly as strings."""
    return moment.isoformat(timespec="milliseconds")[:23] + "Z"


class ApprovalPending(QuayError):
    """`approval_pending` from a backend that can tell when the request is answered, so that this is recorded at once.

    `answered` waits, and returns the answer and the seconds for which it is valid, or None if the request is dropped.
    """

    def __init__(
        self, message: str, answered: Callable[[], Awaitable[tuple[Answer, float] | None]], **details: object
    ) -> None:
        super().__init__("approval_pending", message, **details)
        self.answered = answered


class AuditEvent(TypedDict):
    """One event. Every text in it is already masked.

    An action gives an `intent` and later a `result` with the same `id`; a refused one gives only the
    `result`. A `result` repeats the fields of its `intent`, so it can be read alone.

    A request that waits for a person gives a `result` whose outcome is `pending`. The events that say what became
    of it have an `id` of their own, and name the pending one in `follows`.
    """

    event: Literal["intent", "result", "session_opened", "session_closed"]
    id: str
    user: str
    machine: str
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
    follows: NotRequired[str]
    expires: NotRequired[str]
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

    def attach(self, trail: AuditTrail | None, hide: Callable[[str], None]) -> None:  # noqa: B027
        """Called before the first event, with the sink that can be read back. `hide` has a credential masked."""

    def start(self) -> None:  # noqa: B027
        """Start any background work. Only a server calls this; a short subcommand doesn't."""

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

    @abstractmethod
    def add_reader(self, name: str) -> None:
        """Store a position at the oldest record, unless this reader has one. Nothing after it is deleted.

        `name` is made of letters, digits and hyphens. Like the two methods below, this can raise `OSError`.
        """

    @abstractmethod
    async def read_on(self, name: str, max_bytes: int, take: Callable[[list[bytes]], Awaitable[None]]) -> bool | None:
        """Pass a reader's next records to `take`, and move its position past them unless that raises.

        Each record is its stored line of JSON, with its chain hashes and without a newline. A batch ends with the
        record that reaches `max_bytes`. Returns False if nothing is unread, and None if another process is reading.
        """

    @abstractmethod
    def unread_bytes(self, name: str) -> int:
        """How much of the log comes after a reader's position."""
