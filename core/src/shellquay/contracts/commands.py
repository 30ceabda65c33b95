"""Taking part in a command's run: rewriting it before, and watching it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from shellquay.contracts.actions import Action
from shellquay.contracts.calls import Arguments, Result
from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import FileInfo, ShellState


class ParseError(Exception):
    """Output that can't be given as `parsed`. The argument is the result's `parse_error`."""


@dataclass(frozen=True)
class Rewrite:
    command: str
    """What to run: the original, if only the output needs reading."""
    parse: Callable[[str, int], Any]
    """Turns the whole stdout and the exit code into JSON data, or raises `ParseError`."""


class Rewriter(ABC):
    """Serves `format: "json"`."""

    @abstractmethod
    async def rewrite(self, command: str, host: Host) -> Rewrite | None:
        """Return None for a command that it doesn't know. A changed command beats an unchanged one."""


@dataclass(frozen=True)
class Checkpoint:
    """The outcome of saving a command's workspaces."""

    fields: Result
    """For the command's result."""
    problem: str = ""
    """Why the command would run less protected than the decision assumed. A person is then asked."""


class Checkpointer(ABC):
    """Saves workspaces, so that what runs without asking can be undone."""

    def session_workspace(self, session_id: str) -> str | None:
        """The absolute folder that the session named as its `workspace`, if it named one."""
        return None

    def is_narrowed(self, session_id: str) -> bool:
        """Whether the session's arguments narrow its checkpoints. Then every deletion asks."""
        return False

    @abstractmethod
    def covers(self, action: Action, file: FileInfo) -> bool:
        """Whether a checkpoint taken now would hold the file, so that a deletion may rely on it. Does no I/O."""

    @abstractmethod
    async def save(self, action: Action, required: Collection[str]) -> Checkpoint:
        """Save the action's workspaces. It is a `problem` unless the `required` files are held for seven days."""

    @abstractmethod
    async def accept(self, action: Action, checkpoint: Checkpoint) -> None:
        """A person has agreed to run the command despite the checkpoint's problem."""

    @abstractmethod
    async def command_ended(self, action: Action) -> None:
        """The command has ended, so later changes to its workspaces are not its own. Its result waits for this."""


class SessionInfo(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def host(self) -> Host: ...
    @property
    def cwd(self) -> str: ...
    @property
    def allow(self) -> Sequence[str] | None: ...
    @property
    def deny(self) -> Sequence[str]: ...

    def shell_state(self) -> ShellState: ...

    def exports(self) -> Mapping[str, str | None]:
        """The variables that its commands have exported, or with None removed. They may hold secrets."""


class Observer:
    """Follows sessions and commands. Override what you need."""

    arguments: ClassVar[type[Arguments] | None] = None
    """Arguments that it adds to `session_create`."""

    async def session_opened(self, session: SessionInfo, arguments: Arguments) -> Result:
        """Return fields for the result of `session_create`. A `QuayError` closes the session again."""
        return {}

    def session_closed(self, session: SessionInfo) -> None:
        """The session is gone."""

    async def before_command(self, action: Action) -> Result:
        """Runs between approval and the command. Return fields for the command's result."""
        return {}

    def after_command(self, action: Action, result: Result) -> None:
        """Sees a finished command's result, whose output is masked. A `QuayError` is returned in its place."""

    async def release(self, principal_id: str | None) -> None:
        """Close what this principal opened; with None, everything, because the server is stopping."""
