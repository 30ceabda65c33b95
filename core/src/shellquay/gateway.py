"""Serving tools to someone else over the network. Part of the public API.

One plugin describes the tools that it wants to share in an `Offer`. Another provides a `Gateway`, which
listens, and decides who may use the offer and for how long. Importing this doesn't load the MCP SDK.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from shellquay.contracts.calls import Principal
from shellquay.contracts.gateway import Endpoint, Gateway, Grant, Offer, Preset
from shellquay.protocol.dispatch import Dispatcher
from shellquay.runtime import Application

if TYPE_CHECKING:
    from mcp.server.lowlevel import Server

__all__ = ["Dispatcher", "Endpoint", "Gateway", "Grant", "Offer", "Preset", "build_server"]


def build_server(
    runtime: Application, dispatcher: Dispatcher, principal: Principal, instructions: str | None = None
) -> Server[Any]:
    """The SDK's server for one principal. The first call loads the SDK, which takes most of a second."""
    from shellquay.protocol import server

    return server.build_server(runtime, lambda context: (dispatcher, principal), instructions or server.INSTRUCTIONS)
