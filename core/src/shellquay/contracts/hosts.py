"""Hosts, where commands run, and the transports that reach them."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from shellquay.contracts.calls import Arguments
from shellquay.contracts.channels import Channel, Pty, Receiver, Spawner
from shellquay.contracts.settings import HostRole, HostSettings, Settings
from shellquay.errors import QuayError

Gate = Callable[[str, str], Awaitable[None]]
"""Takes a new connection's one-line description and its detail through the pipeline, or raises."""

_SHELL_SYNTAX = frozenset(b"\\`|")


@dataclass(frozen=True)
class LoginEnvironment:
    shell: str
    variables: Mapping[str, str]
    """What commands get from the login shell."""
    problem: str = ""
    """Why there are no variables."""


@dataclass(frozen=True)
class Machine:
    """What a host's machine is called, for the host-name patterns of an organisation's policy."""

    names: tuple[str, ...]
    """The names and addresses that the transport really connects to."""
    aliases: tuple[str, ...] = ()
    """Further names, which a user may have chosen. A pattern that fits one of these can only tighten the policy."""
    ids: tuple[str, ...] = ()
    """Two hosts of one transport that share one of these are the same machine."""


@dataclass(eq=False)
class HostCache:
    """What the server has learnt about a host. It outlasts edits to the host's policy."""

    login: LoginEnvironment | None = None
    loading: asyncio.Task[None] | None = None
    hinted: bool = False
    """Whether a result has told of a problem with the login environment."""
    start_sec: float = 0
    """How long the last shell took to start."""
    machine: Machine | None = None
    machine_expires: float = 0


@dataclass(frozen=True)
class Host:
    name: str
    settings: HostSettings
    """The host's own keys, with the top-level ones as defaults."""
    transport: Transport
    registered: bool = True
    """False for a target that only a caller named."""
    cache: HostCache = field(default_factory=HostCache, compare=False, repr=False)

    @property
    def address(self) -> str:
        return self.transport.address(self)

    @property
    def role(self) -> HostRole:
        return self.settings.host_role or self.default_role

    @property
    def default_role(self) -> HostRole:
        return "development" if self.transport.is_local else "server"

    @property
    def login(self) -> LoginEnvironment | None:
        """None until it has been read, and where it is switched off."""
        return self.cache.login if self.settings.login_environment else None

    def decode(self, data: bytes) -> str:
        return data.decode(self.settings.encoding, "backslashreplace")

    def encode(self, text: str, argument: str) -> bytes:
        """A caller's text in the host's encoding. `argument` names it in the error."""
        encoding = self.settings.encoding
        try:
            data = text.encode(encoding)
        except UnicodeEncodeError as error:
            problem = f"{text[error.start]!a} does not exist in host {self.name}'s encoding, {encoding}"
            raise QuayError("invalid_arguments", f"{argument}: {problem}.") from None
        # In Shift JIS and Big5, a character's second byte can be a backslash, which a shell may take for syntax.
        for char in () if encoding == "utf-8" else set(text):
            if not char.isascii() and not _SHELL_SYNTAX.isdisjoint(char.encode(encoding)):
                problem = f"in {encoding}, {char!r} holds a byte of shell syntax. Write its bytes with printf"
                raise QuayError("invalid_arguments", f"{argument}: {problem}.")
        return data


@dataclass(frozen=True)
class Target:
    """The host that a caller specified with more than a registered host's name."""

    name: str
    keys: Mapping[str, Any]
    """Its host keys, as they would stand in `[hosts.NAME]`."""
    registered_as: str | None = None
    """The registered host that is the same machine. Its name, keys and policy apply, with `keys` on top."""


class Transport(ABC):
    """Constructing one must be cheap: import client libraries on first use."""

    name: ClassVar[str]
    host_settings: ClassVar[type[Settings] | None] = None
    """The keys that it adds to `[hosts.NAME]`."""
    arguments: ClassVar[type[Arguments] | None] = None
    """Optional arguments that it adds to `session_create`. Other transports may use the same names."""
    builtin_hosts: ClassVar[Sequence[str]] = ()
    """Hosts that are registered without any settings."""
    is_local: ClassVar[bool] = False
    """Whether its programs are the server's own children: they inherit its environment, and no link can drop."""
    can_confine: ClassVar[bool] = False
    """Whether it has `open_confined`, and its programs see the server's own files."""

    @abstractmethod
    def address(self, host: Host) -> str:
        """Where the host is, for people. It holds no secret."""

    def machine(self, host: Host) -> Machine:
        """What the host's settings alone say about its machine. No I/O."""
        address = self.address(host)
        return Machine((address,), ids=(address,))

    async def look_up_machine(self, host: Host) -> Machine:
        """Like `machine`, with what files or a name service add. Only called if the policy has host patterns."""
        return self.machine(host)

    async def may_share_machine(self, host: Host, others: Sequence[Host]) -> Sequence[Host]:
        """Leave out those of `others` that can't be the host's machine, to save looking each of them up."""
        return others

    @abstractmethod
    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        """Start a program in a process session of its own, with no terminal, or raise `QuayError`.

        All programs on one host must be able to see and signal each other.
        """

    async def open_confined(self, host: Host, argv: Sequence[str], receiver: Receiver, confinement: Spawner) -> Channel:
        """Like `open`, but start the program through `confinement.spawn`."""
        raise QuayError("unsupported_shell", f"The {self.name} transport can't confine commands.")

    async def resolve(
        self, name: str | None, arguments: Arguments, registered: Sequence[Host], chosen: bool
    ) -> Target | None:
        """Find the target that a caller means, or return None if it is not one of this transport's.

        `registered` are this transport's hosts. `chosen` says that the caller asked for this transport,
        by `transport`, by arguments that no other transport takes, or by naming one of its hosts.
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
