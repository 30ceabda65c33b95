"""What a transport provides: byte channels to programs on a host. Part of the public API."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from shellquay.contracts.calls import Arguments
from shellquay.contracts.settings import Settings
from shellquay.errors import QuayError

if TYPE_CHECKING:
    from shellquay.contracts.confinement import Confinement
    from shellquay.contracts.hosts import Host

STDOUT, STDERR = 0, 1

Gate = Callable[[str, str], Awaitable[None]]
"""Takes a new connection's one-line description and its detail through the pipeline, or raises."""


class Receiver(Protocol):
    """Core's end of a channel. Call it on the event loop, with at most 1 MiB at a time."""

    def received(self, stream: int, data: bytes) -> None: ...

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        """Call once, after the last data. A signal is 128 plus its number; `error` is a lost link."""


class Channel(ABC):
    """A running program's stdin."""

    @abstractmethod
    async def write(self, data: bytes) -> None:
        """Send all of `data`, waiting while the program lags. Failures go to `Receiver.ended`."""

    @abstractmethod
    def close(self) -> None:
        """After what was written, give the program end-of-file, and free the channel without waiting."""

    def pause_output(self, paused: bool) -> None:  # noqa: B027
        """Stop or resume reading, where the transport can, so that the program waits for a slow reader."""


class Pty(Channel):
    """A program on a terminal. `write` raises `QuayError` unless all was written; `close` hangs up."""

    @abstractmethod
    async def resize(self, rows: int, cols: int) -> None: ...

    async def echoes(self) -> bool | None:
        """Whether typed input is shown, as it is not at a password prompt. None if unknown."""
        return None


@dataclass(frozen=True)
class Target:
    """What a caller's words name, where they are more than a registered host's name."""

    name: str
    keys: Mapping[str, Any]
    """Its host keys, as they would stand in `[hosts.NAME]`."""
    registered_as: str | None = None
    """The registered host that is the same machine. Its name, keys and policy lie under `keys`."""


class Transport(ABC):
    """Constructing one must be cheap: import client libraries on first use."""

    name: ClassVar[str]
    host_settings: ClassVar[type[Settings] | None] = None
    """The keys that it adds to `[hosts.NAME]`."""
    arguments: ClassVar[type[Arguments] | None] = None
    """Arguments that it adds to `session_create`."""
    builtin_hosts: ClassVar[Sequence[str]] = ()
    """Hosts that are registered without any settings."""
    is_local: ClassVar[bool] = False
    """Whether its programs are the server's own children: they inherit its environment, and no link can drop."""
    can_confine: ClassVar[bool] = False
    """Whether it has `open_confined`, and its programs see the server's own files."""

    @abstractmethod
    def address(self, host: Host) -> str:
        """Where the host is, for people. It holds no secret."""

    @abstractmethod
    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        """Start a program in a process session of its own, with no terminal, or raise `QuayError`.

        All programs on one host must be able to see and signal each other.
        """

    async def open_confined(
        self, host: Host, argv: Sequence[str], receiver: Receiver, confinement: Confinement
    ) -> Channel:
        """Like `open`, but start the program through `confinement.spawn`."""
        raise QuayError("unsupported_shell", f"The {self.name} transport can't confine commands.")

    async def resolve(
        self, name: str | None, arguments: Arguments, registered: Sequence[Host], chosen: bool
    ) -> Target | None:
        """Find the target that a caller means, or return None if it is not one of this transport's.

        `registered` are this transport's hosts. `chosen` says that the caller asked for this transport,
        by `transport`, by one of its `arguments`, or by naming one of its hosts.
        """
        return None

    async def connect(self, host: Host, gate: Gate) -> None:  # noqa: B027
        """Get ready for `open`; called before every action, so be quick when already connected.

        Await `gate` before first reaching anything that the operator has not registered.
        """

    def has_posix_shell(self, host: Host) -> bool:
        """Known after `connect`. Without one there are no sessions, and `exec` uses `open_native`."""
        return True

    async def open_native(self, host: Host, command: str, receiver: Receiver) -> Channel:
        """Hand a command to whatever interprets commands on a host with no POSIX shell."""
        raise QuayError("unsupported_shell", f"Host {host.name} has no POSIX shell, so it can't run commands.")

    async def open_pty(self, host: Host, argv: Sequence[str], rows: int, cols: int, receiver: Receiver) -> Pty:
        """Start a program on a new terminal. Its output arrives as `STDOUT`."""
        raise QuayError("invalid_arguments", f"The {self.name} transport offers no terminals.")

    async def close(self) -> None:  # noqa: B027
        """The server is stopping."""
