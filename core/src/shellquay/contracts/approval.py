"""The backends that ask a person about an action."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

from shellquay.contracts.actions import Action
from shellquay.contracts.calls import Arguments, Call
from shellquay.contracts.commands import Observer


@dataclass(frozen=True)
class ApprovalRequest:
    call: Call
    action: Action
    prompt: str
    """What to show. Control characters are escaped, and the first three lines can stand alone."""
    mask: Callable[[str], str]
    """Masks secrets, for a backend that stores the request or sends it elsewhere."""
    remember: RememberOffer | None = None
    """Set if the person may have their yes remembered. A backend is free to ignore it."""

    @property
    def key(self) -> str:
        """Equal only for the same action by the same principal, in the same place."""
        action = self.action
        who = (self.call.principal.id, self.call.tool)
        where = (action.host.name, action.host.address, action.session_id, action.cwd)
        what = (action.text, action.detail, action.verdict.grade, action.widening)
        return hashlib.sha256(json.dumps([who, where, what]).encode()).hexdigest()


@dataclass(frozen=True)
class Answer:
    approved: bool
    by: str
    """Who answered, for the audit log."""
    note: str = ""
    """Added to the refusal's message, or to the result as `approval`."""
    unverified: bool = False
    """Whether the agent could have given this yes by itself. It then unlocks no sudo password."""


class RememberOffer(ABC):
    """What remembering one request's approval would mean."""

    covers: str
    """What else would then run unasked. Show this before the person chooses."""
    key: str
    """Equal only for offers that cover the same."""

    @abstractmethod
    def recall(self) -> Answer | None:
        """The yes of the remembered approvals that already cover the request, if there are any."""

    @abstractmethod
    async def accept(self, by: str) -> Answer:
        """A person has approved the request and chosen to remember that. Returns their answer."""


class ApprovalMemory(Observer, ABC):
    """Keeps remembered approvals. Return one from `shellquay_observers`."""

    @abstractmethod
    async def offer(self, request: ApprovalRequest) -> RememberOffer | None:
        """None for a request that must be asked about every time."""


class Approver(ABC):
    name: ClassVar[str]
    """What the `approvers` setting calls it."""
    default_rank: ClassVar[int | None] = None
    """Its place, lowest first, when `approvers` is not set. None makes it opt-in."""
    asks_caller: ClassVar[bool] = False
    """Whether the answer comes through the caller. Such a backend is skipped for remote principals."""
    arguments: ClassVar[type[Arguments] | None] = None
    """Arguments that it adds to each tool that can ask."""

    @abstractmethod
    async def ask(self, request: ApprovalRequest) -> Answer | None:
        """Get a person's answer, or return None to let the next backend try.

        A `QuayError`, such as `approval_pending`, goes to the caller, and the action doesn't run.
        """

    async def close(self) -> None:  # noqa: B027
        """The server is stopping."""


@dataclass(frozen=True)
class PendingApproval:
    id: str
    prompt: str
    expires_at: float
    session_id: str | None = None
    password_prompt: str = ""
    """Set if a password is wanted instead of a yes, and says whose. Answer with `send_password`, or refuse."""
    remember: str = ""
    """What remembering a yes would cover. Empty if it can't be remembered."""


@dataclass(frozen=True)
class RememberedApproval:
    id: str
    covers: str
    action: str
    """The one that the person approved."""
    principal: str
    by: str
    expires_at: float


class ApprovalQueue(Approver):
    """A backend whose requests wait where another process can answer them."""

    @abstractmethod
    async def pending(self) -> list[PendingApproval]:
        """The open requests of all running servers. Polling this says that a person is present.

        Raises `QuayError` in a process that may not answer them.
        """

    @abstractmethod
    async def answer(self, request_id: str, approved: bool) -> bool:
        """Answer one request; False if it is no longer open."""

    async def send_password(self, request_id: str, password: str) -> bool:
        """Answer a request that has a `password_prompt`; False if it is no longer open."""
        return False

    async def refuse(self, request_id: str, reason: str) -> bool:
        """Like `answer`, with a reason for the agent."""
        return await self.answer(request_id, False)

    async def remember(self, request_id: str) -> bool:
        """Approve a request that has `remember`, and remember that; False if it is no longer open."""
        return False

    async def remembered(self) -> list[RememberedApproval]:
        """The remembered approvals of all running servers."""
        return []

    async def revoke(self, approval_id: str) -> bool:
        """False if there is no such remembered approval."""
        return False
