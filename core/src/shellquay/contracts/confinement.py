"""Limiting where a command can write. The limits are fixed when its shell starts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.calls import Result
from shellquay.contracts.grading import Finding
from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import Workspace

T = TypeVar("T")


class Confinement(ABC):
    """The limits of one shell, which may be none. A command runs in a shell whose limits equal its own."""

    @property
    @abstractmethod
    def setup(self) -> str:
        """Shell text that sets the variables for these limits, and removes those for any others."""

    @abstractmethod
    def spawn(self, start: Callable[[], T]) -> T:
        """Call `start`, so that the processes which it starts have these limits."""

    @abstractmethod
    def launcher(self, file: str) -> list[str]:
        """Words to put before a program, so that it has these limits and can also write to an existing `file`."""


class ConfinementPlan(ABC):
    """What one command needs."""

    findings: tuple[Finding, ...] = ()
    """What it needs that only a person can allow."""
    widening: str = ""
    """What a yes allows, for the prompt, such as "runs unconfined"."""
    functions: Mapping[str, str] = {}
    """The bodies of shell functions to define for this command, by name. `prepare` sets them."""

    @abstractmethod
    async def prepare(self, current: Confinement | None, *, approved: bool) -> Confinement:
        """Get the host ready, and return the command's limits. `current` are those of the shell that is there."""

    def hint(self, result: Result) -> str | None:
        """What to tell the caller, if the result suggests that the limits stopped the command."""
        return None

    def clean_up(self, *, ran: bool) -> None:  # noqa: B027
        """The command has ended, or will not run."""


class Confiner(ABC):
    """Decides the limits. Both methods return None for a host whose commands are not confined."""

    @abstractmethod
    def initial(self, host: Host, workspaces: Sequence[Workspace]) -> Confinement | None:
        """The limits for a new shell, whose commands will probably have these workspaces."""

    @abstractmethod
    def plan(self, action: CommandAction) -> ConfinementPlan | None:
        """The action has been graded, and inspected unless it is `safe`."""
