"""Runs uvicorn inside a subcommand's event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AbstractContextManager, asynccontextmanager, nullcontext

import uvicorn
from starlette.types import ASGIApp

from shellquay_grants.address import ListenAddress

MAX_CONNECTIONS = 512


class _Server(uvicorn.Server):
    def capture_signals(self) -> AbstractContextManager[None]:  # type: ignore[override]
        """Leave signal handling to the subcommand, which has other things to shut down too."""
        return nullcontext()


@asynccontextmanager
async def listening(app: ASGIApp, address: ListenAddress) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level=logging.ERROR,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=MAX_CONNECTIONS,
        timeout_keep_alive=75,
        timeout_graceful_shutdown=1,
    )
    config.load()
    config.ssl = address.tls
    server = _Server(config)
    serving = asyncio.create_task(server.serve([address.socket]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
