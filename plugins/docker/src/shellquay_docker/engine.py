"""One Docker engine's API, with its failures put into words."""

from __future__ import annotations

import asyncio
import ssl
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit

import aiodocker
import aiohttp

from shellquay import QuayError, shorten
from shellquay_docker.endpoint import Endpoint

ANSWER_SEC = 20.0
PING_EVERY_SEC = 5.0
CLOSE_SEC = 5.0


class Engine:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        url, self._connector = _connector(endpoint)
        self.docker = aiodocker.Docker(url, self._connector)
        self.half_closes = endpoint.certificates is None and not endpoint.url.startswith("npipe:")
        """Whether a program can be given end-of-file while its output is still read."""
        self._watchers: set[Callable[[QuayError], None]] = set()
        self._heartbeat: asyncio.Task[None] | None = None
        self._tasks: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def asking(self) -> AsyncIterator[None]:
        """Bound the requests in the block, and turn their failures into `QuayError`."""
        try:
            async with asyncio.timeout(ANSWER_SEC):
                yield
        except TimeoutError:
            raise self._failure(f"did not answer in {ANSWER_SEC:g} s. Check it with `docker ps`.") from None
        except aiodocker.DockerError as error:
            if isinstance(error.__context__, aiohttp.ClientError):
                raise self._unreachable(error.__context__) from error
            raise self._failure(f"refused: {shorten(error.message.strip(), 300)}") from error
        except (aiohttp.ClientError, OSError) as error:
            raise self._unreachable(error) from error

    async def inspect(self, container: str) -> dict[str, Any] | None:
        """The engine's record of a container, or None if it has none."""
        async with self.asking():
            try:
                return await self.docker.containers.container(container).show()
            except aiodocker.DockerError as error:
                if error.status != 404:
                    raise
                return None

    async def running(self, container: str) -> dict[str, Any]:
        """The record of a container in which programs can start. Otherwise, raises why they can't."""
        record = await self.inspect(container)
        if record is None:
            message = (
                f"There is no container {container!r} on the Docker engine at {self.endpoint}. "
                "`docker ps` shows those that run."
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
        async with self.asking():
            return str((await self.docker.version())["Version"])

    async def names(self) -> list[str]:
        """The running containers."""
        async with self.asking():
            return sorted(each["Names"][0].lstrip("/") for each in await self.docker.containers.list())

    def watch(self, lost: Callable[[QuayError], None]) -> None:
        """A frozen engine or a dead link closes no connection, so the engine is pinged while any is open."""
        self._watchers.add(lost)
        if self._heartbeat is None or self._heartbeat.done():
            self._heartbeat = asyncio.create_task(self._ping())

    def unwatch(self, lost: Callable[[QuayError], None]) -> None:
        self._watchers.discard(lost)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Do something in the background, which `close` gives a moment to finish."""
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
        await self._connector.close()

    async def _ping(self) -> None:
        while self._watchers:
            await asyncio.sleep(PING_EVERY_SEC)
            try:
                async with (
                    self.asking(),
                    self.docker.session.get(f"{self.docker.docker_host}/_ping") as reply,
                ):
                    await reply.read()
            except QuayError as error:
                # Only silence counts. After a refusal, open connections still work or end by themselves.
                for lost in list(self._watchers) if error.__cause__ is None else []:
                    lost(error)

    def _unreachable(self, error: BaseException) -> QuayError:
        cause = getattr(error, "os_error", error)
        if isinstance(cause, PermissionError):
            return self._failure("is closed to this user. Join the docker group, or use a rootless engine.")
        reason = getattr(cause, "strerror", None) or str(cause) or type(cause).__name__
        return self._failure(f"is unreachable: {shorten(reason, 200)}. Start it, or correct its address.")

    def _failure(self, what: str) -> QuayError:
        return QuayError("connection_failed", f"The Docker engine at {self.endpoint} {what}")


def name_of(record: dict[str, Any]) -> str:
    return str(record["Name"]).lstrip("/")


def _connector(endpoint: Endpoint) -> tuple[str, aiohttp.BaseConnector]:
    """Each running program holds a connection, so their number has no limit."""
    scheme, _, place = endpoint.url.partition("://")
    if scheme == "unix":
        return "unix://localhost", aiohttp.UnixConnector(place, limit=0)
    try:
        if scheme == "npipe":
            return "npipe://localhost", aiohttp.NamedPipeConnector(place.replace("/", "\\"), limit=0)
        parts = urlsplit(endpoint.url)
        usual_port = ":2376" if endpoint.certificates else ":2375"
        address = f"{parts.netloc}{'' if parts.port else usual_port}{parts.path.rstrip('/')}"
        if endpoint.certificates is None:
            return f"http://{address}", aiohttp.TCPConnector(limit=0)
        authority, certificate, key = (endpoint.certificates / f"{name}.pem" for name in ("ca", "cert", "key"))
        context = ssl.create_default_context(cafile=authority if authority.exists() else None)
        if not endpoint.verify:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        if certificate.exists():
            context.load_cert_chain(certificate, key, password="")
        return f"https://{address}", aiohttp.TCPConnector(ssl=context, limit=0)
    except (OSError, ValueError, RuntimeError) as error:
        message = f"The Docker engine at {endpoint} can't be used as it is configured: {error}"
        raise QuayError("config_invalid", message) from error
