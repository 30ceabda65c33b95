"""Giving sudo a person's password, for one action at a time."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable

from shellquay.contracts.approval import Answer, ApprovalRequest
from shellquay.contracts.commands import Observer
from shellquay.errors import QuayError


class PasswordPending(QuayError):
    """Nobody has typed the password yet. The call's approvals are kept for its repetition."""

    keep_sec: float = 0
    """For how long."""
    answered: Callable[[], Awaitable[tuple[Answer, float] | None]] | None = None
    """As in `ApprovalPending`, so that a refusal is recorded at once."""


class SudoAccess(ABC):
    """Lets one action's sudo commands authenticate."""

    function: str
    """The body of a one-line shell function that stands in for `sudo`. It doesn't hold the password."""

    @abstractmethod
    def close(self, after: Callable[[], Awaitable[object]] | None = None) -> None:
        """The action has ended. `after` waits for the processes that it left, which may not have reached sudo yet."""


class SudoProvider(Observer, ABC):
    """Return one from `shellquay_observers`."""

    @abstractmethod
    async def open(self, request: ApprovalRequest, *, approved: bool, hints: list[str]) -> SudoAccess | None:
        """Get any password that the action needs, before it starts, or raise. None leaves `sudo` as it is.

        An action that is not a command runs `sudo /bin/sh -c`. `approved` says that a person or the operator agreed
        to it. The caller is shown what is in `hints` while it runs.
        """
