"""Checks the origin, host and token of each HTTP request before it reaches a tool or page."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from shellquay import Application
from shellquay.gateway import Grant, Offer
from shellquay_grants.address import ListenAddress
from shellquay_grants.store import GrantStore

if TYPE_CHECKING:
    from shellquay_grants.grant_server import GrantServer

_TOKEN_REQUIRED = "Send a live grant's token as Authorization: Bearer TOKEN. The server's owner can create a grant."


class AuthMiddleware:
    """An ASGI application that routes each authenticated MCP request to the `GrantServer` of its grant."""

    def __init__(self, runtime: Application, offer: Offer, address: ListenAddress, store: GrantStore) -> None:
        self._runtime = runtime
        self._offer = offer
        self._address = address
        self._store = store
        self._servers: dict[str, GrantServer] = {}
        self._sdk_loaded = False
        self._closed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = await self._route(scope["path"], Headers(scope=scope))
        await app(scope, receive, send)

    async def load_sdk(self) -> None:
        """Import the MCP SDK in a thread. It takes most of a second, which would freeze a shared terminal."""
        if not self._sdk_loaded:
            await asyncio.to_thread(importlib.import_module, "shellquay_grants.grant_server")
            self._sdk_loaded = True

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(server.stop() for server in list(self._servers.values())))

    async def _route(self, path: str, headers: Headers) -> ASGIApp:
        host = headers.get("host", "")
        if not all(self._address.accepts_origin(origin, host) for origin in headers.getlist("origin")):
            return _error_response(403, "forbidden_origin", "Requests from other sites are refused.")
        if not self._address.accepts_host(host):
            return _error_response(421, "unknown_host", "Behind a proxy, start this endpoint with --public-url.")
        if path.rstrip("/") != "/mcp":
            return self._offer.pages or _error_response(404, "not_found", "MCP is served at /mcp.")
        scheme, _, token = ", ".join(headers.getlist("authorization")).partition(" ")
        grant = self._store.by_token(self._offer.id, token.strip()) if scheme.lower() == "bearer" else None
        if grant is None:
            return _error_response(
                401, "invalid_token", _TOKEN_REQUIRED, {"WWW-Authenticate": 'Bearer realm="shellquay"'}
            )
        await self.load_sdk()
        if self._closed:
            return _error_response(503, "stopping", "This endpoint is stopping.")
        return self._servers.get(grant.id) or self._start_server(grant)

    def _start_server(self, grant: Grant) -> "GrantServer":
        from shellquay_grants.grant_server import GrantServer

        server = self._servers[grant.id] = GrantServer(self._runtime, self._offer, grant, self._store)
        server.serving.add_done_callback(lambda task: self._servers.pop(grant.id))
        return server


def _error_response(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> ASGIApp:
    return JSONResponse({"error": code, "message": message}, status, headers)
