"""The MCP server for one grant, which runs until the grant ends. Importing this module loads the MCP SDK.

Each grant has its own server, so one grant's token can't reach another grant's protocol sessions.
"""

import asyncio
import time
from collections.abc import Mapping
from typing import Any

import anyio
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from shellquay import Application, Client, Principal, QuayError, Result
from shellquay.gateway import Dispatcher, Grant, Offer, build_server
from shellquay_grants.store import GrantStore

MAX_BODY_BYTES = 4 * 1024 * 1024
MAX_CALLS = 32
MAX_REQUESTS = 64
MAX_PROTOCOL_SESSIONS = 256
POLL_SEC = 0.1
_SHUTDOWN_GRACE_SEC = 0.1


class _GrantDispatcher(Dispatcher):
    """A dispatcher that limits the number of concurrent calls and lets them be cancelled."""

    def __init__(self, runtime: Application, offer: Offer, grant: Grant) -> None:
        super().__init__(runtime, offer.tools(grant))
        self.running: set[anyio.CancelScope] = set()

    async def call(self, name: str, given: Mapping[str, Any], principal: Principal, client: Client) -> Result:
        if len(self.running) >= MAX_CALLS:
            message = f"This grant has {MAX_CALLS} calls in progress. Wait for one to finish, then try again."
            return QuayError("session_limit_exceeded", message).as_result()
        with anyio.CancelScope() as scope:
            self.running.add(scope)
            try:
                result = await super().call(name, given, principal, client)
            finally:
                self.running.remove(scope)
        # The scope is cancelled only when the grant ends. Check the grant again, so that a result obtained after that
        # point is not returned.
        try:
            principal.check()
        except QuayError as error:
            return error.as_result()
        return result


class GrantServer:
    """An ASGI application that serves one grant, and closes the grant's sessions when it ends."""

    def __init__(self, runtime: Application, offer: Offer, grant: Grant, store: GrantStore) -> None:
        self._runtime = runtime
        self._grant = grant
        self._store = store
        # Use the monotonic clock too, so that setting the system clock back can't extend a grant.
        self._deadline = time.monotonic() + grant.expires_at - time.time()
        self._dispatcher = _GrantDispatcher(runtime, offer, grant)
        self._requests = 0
        self._ready, self._stopping = asyncio.Event(), asyncio.Event()
        self._sessions = StreamableHTTPSessionManager(
            build_server(runtime, self._dispatcher, grant.principal(self._check), offer.instructions),
            max_request_body_size=MAX_BODY_BYTES,
            max_sessions=MAX_PROTOCOL_SESSIONS,
        )
        self.serving = asyncio.create_task(self._serve())

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._ready.wait()
        if self._stopping.is_set():
            await JSONResponse(self._closed_error().as_result(), 503 if self._is_live() else 401)(scope, receive, send)
        elif self._requests >= MAX_REQUESTS:
            refusal = {"error": "too_many_requests", "message": f"{MAX_REQUESTS} requests are open."}
            await JSONResponse(refusal, 429, {"Retry-After": "1"})(scope, receive, send)
        else:
            self._requests += 1
            try:
                await self._sessions.handle_request(scope, receive, send)
            finally:
                self._requests -= 1

    async def stop(self) -> None:
        self._stopping.set()
        await self.serving

    def _is_live(self) -> bool:
        return time.monotonic() < self._deadline and self._store.is_live(self._grant)

    def _check(self) -> None:
        if self._stopping.is_set() or not self._is_live():
            raise self._closed_error()

    def _closed_error(self) -> QuayError:
        if self._is_live():
            return QuayError("connection_failed", "The server is stopping. This grant's sessions are closed.")
        message = "This grant has ended, and its sessions are closed. Only the server's owner can create another."
        return QuayError("auth_failed", message)

    async def _serve(self) -> None:
        async with self._sessions.run():
            self._ready.set()
            while self._is_live() and not self._stopping.is_set():
                with anyio.move_on_after(POLL_SEC):
                    await self._stopping.wait()
            self._stopping.set()
            for scope in self._dispatcher.running:
                scope.cancel()
            await self._runtime.release(self._grant.id)
            await asyncio.sleep(_SHUTDOWN_GRACE_SEC)
        while self._dispatcher.running:
            await asyncio.sleep(POLL_SEC)
        # Release again: a call may have finished opening a session while it was being cancelled.
        await self._runtime.release(self._grant.id)
        if not self._is_live():
            self._store.remove(self._grant.id)
