"""A client for one Docker engine's API, which turns failures into clear errors."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiodocker
import aiohttp

from shellquay import QuayError, shorten
from shellquay_docker.endpoint import Endpoint
from shellquay_docker.sockets import SocketFactory
from shellquay_docker.stream import ExecStream, StartRefused

REQUEST_TIMEOUT_SEC = 20.0
PING_INTERVAL_SEC = 5.0
CLOSE_SEC = 5.0


class Engine:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._sockets = SocketFactory(endpoint)
        self._session = aiohttp.ClientSession(connector=self._sockets.connector, timeout=aiohttp.ClientTimeout())
        self.docker = aiodocker.Docker(self._sockets.base_url, self._sockets.connector, self._session)
        self.can_half_close = endpoint.certificates is None and not endpoint.url.startswith("npipe:")
        """Whether a program can be given end-of-file while its output is still read."""
        self._watchers: set[Callable[[QuayError], None]] = set()
        self._heartbeat: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def request(self) -> AsyncIterator[None]:
        """Limit the time of the requests in the block, and turn their failures into `QuayError`."""
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SEC):
                yield
        except TimeoutError:
            raise self._failure(f"did not answer in {REQUEST_TIMEOUT_SEC:g} s. Check it with `docker ps`.") from None
        except aiodocker.DockerError as error:
            if isinstance(error.__context__, aiohttp.ClientError):
                raise self._unreachable(error.__context__) from error
            raise self._failure(f"refused: {shorten(error.message.strip(), 300)}") from error
        except StartRefused as error:
            raise self._failure(f"refused: {shorten(str(error), 300)}") from error
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error) from error

    async def start_exec(self, exec_id: str, terminal: bool) -> ExecStream:
        """Start an exec that has been created. Call this inside `request`."""
        stream, url = ExecStream(terminal), urlsplit(self._sockets.base_url)
        await self._sockets.connect(stream)
        await stream.start(url.netloc, f"{url.path}/{self.docker.api_version}/exec/{exec_id}/start")
        return stream

    async def inspect(self, container: str) -> dict[str, Any] | None:
        """Return the engine's record of a container, or None if there is no such container."""
        async with self.request():
            try:
                return await self.docker.containers.container(container).show()
            except aiodocker.DockerError as error:
                if error.status != 404:
                    raise
                return None

    async def running(self, container: str) -> dict[str, Any]:
        """Return a container's record, or raise an error that says why no program can start in it."""
        record = await self.inspect(container)
        if record is None:
            message = (
                f"There is no container {container!r} on the Docker engine at {self.endpoint}. "
                "`docker ps` shows the running ones."
            )
            raise QuayError("host_not_found", message)
        name, status = name_of(record), record["State"]["Status"]
        if status == "paused":
            raise QuayError("connection_failed", f"Container {name} is paused. `docker unpause` resumes it.")
        if status != "running":
            message = f"Container {name} is stopped (its state is {status}). `docker start` starts it."
            raise QuayError("connection_failed", message)
        return record

    async def version(self) -> str:
        async with self.request():
            return str((await self.docker.version())["Version"])

    async def names(self) -> list[str]:
        """Return the names of the running containers."""
        async with self.request():
            return sorted(each["Names"][0].lstrip("/") for each in await self.docker.containers.list())

    def watch(self, lost: Callable[[QuayError], None]) -> None:
        """Call `lost` if the engine stops answering pings. A frozen engine or dead network closes no connection."""
        self._watchers.add(lost)
        if self._heartbeat is None or self._heartbeat.done():
            self._heartbeat = asyncio.create_task(self._ping())

    def unwatch(self, lost: Callable[[QuayError], None]) -> None:
        self._watchers.discard(lost)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Run a background task. `close` waits up to `CLOSE_SEC` for it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def close(self) -> None:
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=CLOSE_SEC)
        unfinished = [*self._tasks, *filter(None, [self._heartbeat])]
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)
        await self.docker.close()
        await self._session.close()

    async def _ping(self) -> None:
        while self._watchers:
            await asyncio.sleep(PING_INTERVAL_SEC)
            try:
                async with (
                    self.request(),
                    self._session.get(f"{self._sockets.base_url}/_ping") as reply,
                ):
                    await reply.read()
            except QuayError as error:
                # Only a timeout counts. After any other error, open connections still work or close by themselves.
                for lost in list(self._watchers) if error.__cause__ is None else []:
                    lost(error)

    def _unreachable(self, error: BaseException) -> QuayError:
        cause = error.os_error if isinstance(error, aiohttp.ClientConnectorError) else error
        if isinstance(cause, PermissionError):
            return self._failure("denies access to this user. Join the docker group, or use a rootless engine.")
        reason = (isinstance(cause, OSError) and cause.strerror) or str(cause) or type(cause).__name__
        return self._failure(f"is unreachable: {shorten(reason, 200)}. Start it, or correct its address.")

    def _failure(self, what: str) -> QuayError:
        return QuayError("connection_failed", f"The Docker engine at {self.endpoint} {what}")


def name_of(record: dict[str, Any]) -> str:
    return str(record["Name"]).lstrip("/")
