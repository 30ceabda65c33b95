"""What a plugin offers to remote callers, and the gateway that serves it."""

from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Literal

from shellquay.contracts.calls import Principal, Tool

Preset = Literal["observe", "control"]


@dataclass(frozen=True, kw_only=True)
class Grant:
    """The owner's decision to let one holder use one offer for a while."""

    id: str
    """Also the id of the principal that its calls are made as."""
    offer_id: str
    label: str
    """For display only."""
    preset: Preset
    keys: bool
    """Whether it includes pressing a terminal's named keys."""
    hosts: frozenset[str]
    expires_at: float
    """In seconds since 1970."""

    def principal(self, check: Callable[[], None] = lambda: None) -> Principal:
        return Principal(self.id, self.hosts, read_only=self.preset == "observe", remote=True, check=check)


@dataclass(frozen=True, kw_only=True)
class Offer:
    """The tools that one running process makes available."""

    id: str
    """What the owner calls it when making a grant: letters, digits and underscores."""
    tools: Callable[[Grant], Sequence[Tool[Any]]]
    """The tools that a grant's holder gets."""
    host: str | None = None
    """The one host that it acts on. With None, each grant names its hosts, and outlasts this process."""
    allows_control: bool = True
    instructions: str | None = None
    """What an MCP client is told about the tools, if they are not the ordinary ones."""
    pages: Callable[..., Awaitable[None]] | None = None
    """An ASGI application for every other path. The gateway keeps other sites out; it checks no password."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """JSON data for other processes to list it by. It holds no secret."""


@dataclass(frozen=True, kw_only=True)
class Endpoint:
    """An offer that is being served, as any process of the owner's sees it."""

    offer_id: str
    pid: int
    url: str
    mcp_url: str
    host: str | None
    allows_control: bool
    facts: Mapping[str, Any]


class Gateway(ABC):
    """Serves offers to the holders of credentials that it issues. Constructing one must be cheap."""

    @abstractmethod
    def configure(self, parser: ArgumentParser) -> None:
        """Add the command-line options that say where to listen."""

    @abstractmethod
    def serve(self, offer: Offer, options: Namespace) -> AbstractAsyncContextManager[Endpoint]:
        """Listen until the block ends, or raise `QuayError`.

        When a grant ends, its calls are cancelled and `Application.release` is called with its id.
        """

    @abstractmethod
    def endpoints(self) -> list[Endpoint]:
        """What the owner's running processes serve."""

    @abstractmethod
    def grants(self, offer_id: str) -> list[Grant]:
        """An offer's live grants. Cheap enough to call several times a second."""

    @abstractmethod
    def revoke(self, offer_id: str) -> list[Grant]:
        """End an offer's grants, from any process, and return them."""
