"""A place where commands run."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from shellquay.contracts.settings import HostRole, HostSettings
from shellquay.errors import QuayError

if TYPE_CHECKING:
    from shellquay.transports import Transport

_SHELL_SYNTAX = frozenset(b"\\`|")


@dataclass(frozen=True)
class LoginEnvironment:
    shell: str
    variables: Mapping[str, str]
    """What commands get from the login shell."""
    problem: str = ""
    """Why there are no variables."""


@dataclass(eq=False)
class HostCache:
    """What the server has learnt about a host. It outlasts edits to the host's policy."""

    login: LoginEnvironment | None = None
    loading: asyncio.Task[None] | None = None
    hinted: bool = False
    """Whether a result has told of a problem with the login environment."""
    start_sec: float = 0
    """How long the last shell took to start."""


@dataclass(frozen=True)
class Host:
    name: str
    settings: HostSettings
    """The host's own keys, laid over the top-level ones."""
    transport: Transport
    registered: bool = True
    """False for a target that only a caller named."""
    cache: HostCache = field(default_factory=HostCache, compare=False, repr=False)

    @property
    def address(self) -> str:
        return self.transport.address(self)

    @property
    def role(self) -> HostRole:
        return self.settings.host_role or ("development" if self.transport.is_local else "server")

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
