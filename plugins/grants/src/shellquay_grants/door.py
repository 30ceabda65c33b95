"""The checks that every HTTP request passes before it reaches tools or pages."""

import asyncio
import importlib
from typing import TYPE_CHECKING

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from shellquay import Runtime
from shellquay.gateway import Grant, Offer
from shellquay_grants.address import Address
from shellquay_grants.store import GrantStore

if TYPE_CHECKING:
    from shellquay_grants.holder import Holder

_NO_BEARER = "Send a live grant for this endpoint, as Authorization: Bearer TOKEN. Its owner can make one."


class Door:
    def __init__(self, runtime: Runtime, offer: Offer, address: Address, store: GrantStore) -> None:
        self._runtime = runtime
        self._offer = offer
        self._address = address
        self._store = store
        self._holders: dict[str, Holder] = {}
        self._sdk_loaded = False
        self._closed = False

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = await self._choose(scope["path"], Headers(scope=scope))
        await app(scope, receive, send)

    async def load_sdk(self) -> None:
        """In a thread, and only when needed: it takes most of a second, and a person may be typing."""
        if not self._sdk_loaded:
            await asyncio.to_thread(importlib.import_module, "shellquay_grants.holder")
            self._sdk_loaded = True

    async def close(self) -> None:
        self._closed = True
        await asyncio.gather(*(holder.stop() for holder in list(self._holders.values())))

    async def _choose(self, path: str, headers: Headers) -> ASGIApp:
        host = headers.get("host", "")
        if not all(self._address.knows_origin(origin, host) for origin in headers.getlist("origin")):
            return _refusal(403, "forbidden_origin", "Requests from other sites are refused.")
        if not self._address.knows_host(host):
            return _refusal(421, "unknown_host", "Behind a proxy, start this endpoint with --public-url.")
        if path.rstrip("/") != "/mcp":
            return self._offer.pages or _refusal(404, "not_found", "MCP is served at /mcp.")
        scheme, _, token = ", ".join(headers.getlist("authorization")).partition(" ")
        grant = self._store.by_token(self._offer.id, token.strip()) if scheme.lower() == "bearer" else None
        if grant is None:
            return _refusal(401, "invalid_token", _NO_BEARER, {"WWW-Authenticate": 'Bearer realm="shellquay"'})
        await self.load_sdk()
        if self._closed:
            return _refusal(503, "stopping", "This endpoint is stopping.")
        return self._holders.get(grant.id) or self._admit(grant)

    def _admit(self, grant: Grant) -> "Holder":
        from shellquay_grants.holder import Holder

        holder = self._holders[grant.id] = Holder(self._runtime, self._offer, grant, self._store)
        holder.serving.add_done_callback(lambda task: self._holders.pop(grant.id))
        return holder


def _refusal(status: int, code: str, message: str, headers: dict[str, str] | None = None) -> ASGIApp:
    return JSONResponse({"error": code, "message": message}, status, headers)
