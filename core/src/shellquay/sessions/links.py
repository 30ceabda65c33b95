"""Hosts that stop answering: noticing it early, and finishing work there once they answer again."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field

from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.programs import run_script

PROBE_WITHIN_SEC = 2.0
_SHORTEST_CONNECT_SEC = 3.0
_FIRST_RETRY_SEC = 0.5
_LONGEST_RETRY_SEC = 30.0
_CATCH_UP_SEC = 5.0
# A refused login is not repeated, since that could lock the account.
_PASSING_ERRORS = ("connection_failed", "session_limit_exceeded")


class Unreachable(QuayError):
    def __init__(self, host: Host) -> None:
        super().__init__("connection_failed", f"Host {host.name} is not answering.")


@asynccontextmanager
async def while_reachable(host: Host, probe_after_sec: float | None = 0.5) -> AsyncIterator[None]:
    """Cancel the block and raise `Unreachable` if the host stops answering.

    Keepalives take far longer to notice a silent link. A block that ends before the first probe costs nothing.
    """
    if probe_after_sec is None or host.transport.is_local:
        yield
        return

    async def probe() -> None:
        with suppress(QuayError):
            while True:
                await run_script(host, ":", timeout_sec=PROBE_WITHIN_SEC + 2 * host.cache.start_sec)
                await asyncio.sleep(1)
        limit.reschedule(0)

    probing: list[asyncio.Task[None]] = []
    timer = asyncio.get_running_loop().call_later(probe_after_sec, lambda: probing.append(asyncio.create_task(probe())))
    try:
        async with asyncio.timeout(None) as limit:
            try:
                yield
            finally:
                timer.cancel()
                for task in probing:
                    task.cancel()
    except TimeoutError:
        if limit.expired():
            raise Unreachable(host) from None
        raise


@asynccontextmanager
async def before_sending(host: Host, timeout_sec: float | None) -> AsyncIterator[None]:
    """For the steps before a command is sent: give up on a silent host by the time that the command would time out."""
    try:
        async with while_reachable(host, timeout_sec and max(timeout_sec - PROBE_WITHIN_SEC, 0.5)):
            yield
    except Unreachable:
        raise _not_sent(host) from None


@asynccontextmanager
async def connecting(
    host: Host, timeout_sec: float | None
) -> AsyncIterator[Callable[[], AbstractContextManager[None]]]:
    """The same for a connection, which can't be probed yet. Yields a context manager that stops the clock."""
    within_sec = timeout_sec and max(timeout_sec, _SHORTEST_CONNECT_SEC)

    @contextmanager
    def paused() -> Iterator[None]:
        limit.reschedule(None)
        yield
        limit.reschedule(within_sec and asyncio.get_running_loop().time() + within_sec)

    try:
        async with asyncio.timeout(within_sec) as limit:
            yield paused
    except TimeoutError:
        raise _not_sent(host) from None


def _not_sent(host: Host) -> QuayError:
    message = f"Host {host.name} did not answer before the timeout. The command was not sent, and never will be."
    return QuayError("connection_failed", message, timed_out=True)


@dataclass(eq=False)
class _Retry:
    host: Host
    failed: bool = False
    now: asyncio.Event = field(default_factory=asyncio.Event)
    done: asyncio.Future[None] = field(default_factory=lambda: asyncio.get_running_loop().create_future())


class Retries:
    """Work that has to reach a host whose link is down, such as a timeout that fell due meanwhile."""

    def __init__(self) -> None:
        self._pending: set[_Retry] = set()
        self._stopping = False

    async def until_done(self, host: Host, attempt: Callable[[], Awaitable[object]]) -> None:
        """Repeat `attempt`, with growing pauses, until it gets through or the server stops."""
        retry, pause = _Retry(host), _FIRST_RETRY_SEC
        self._pending.add(retry)
        try:
            while True:
                last_chance = self._stopping
                retry.now.clear()
                try:
                    await attempt()
                    return
                except QuayError as error:
                    if last_chance or error.code not in _PASSING_ERRORS or host.transport.is_local:
                        raise
                retry.failed = True
                with suppress(TimeoutError):
                    await asyncio.wait_for(retry.now.wait(), pause)
                pause = min(2 * pause, _LONGEST_RETRY_SEC)
        finally:
            self._pending.remove(retry)
            retry.done.set_result(None)

    async def catch_up(self, host: Host) -> None:
        """The host answers again, so let what is overdue there happen before a new command."""
        if overdue := [retry for retry in self._pending if retry.host.cache is host.cache and retry.failed]:
            for retry in overdue:
                retry.now.set()
            await asyncio.wait([retry.done for retry in overdue], timeout=_CATCH_UP_SEC)

    def stop(self) -> None:
        """The server is stopping, so each piece of work gets one more attempt."""
        self._stopping = True
        for retry in self._pending:
            retry.now.set()
