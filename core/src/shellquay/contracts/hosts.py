"""A place where commands run."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from shellquay.contracts.settings import HostSettings

if TYPE_CHECKING:
    from shellquay.transports import Transport


@dataclass(frozen=True)
class Host:
    name: str
    settings: HostSettings
    """The host's own keys, laid over the top-level ones."""
    transport: Transport
    registered: bool = True
    """False for a target that only a caller named."""

    @property
    def address(self) -> str:
        return self.transport.address(self)
