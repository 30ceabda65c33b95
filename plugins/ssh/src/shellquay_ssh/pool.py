"""Shares an account's connections among the channels that run programs.

A server limits the channels on one connection, and core needs a further channel to interrupt a command. So a
request never waits for a channel to become free: the pool opens another connection, and keeps one channel in reserve.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

import asyncssh
from asyncssh import SSHClientChannel, SSHClientSession

from shellquay import QuayError
from shellquay_ssh.connector import Connection, describe

# sshd's MaxSessions is 10, and it counts a channel as closed a moment later than we do.
CHANNELS_PER_CONNECTION = 9
# The most output of one channel that can be queued ahead of the other channels on its connection.
WINDOW_BYTES = 1 << 19
IDLE_SEC = 300
MAX_FAILED_ATTEMPTS = 3
T = TypeVar("T")
SessionT = TypeVar("SessionT", bound=SSHClientSession[bytes])
Connect = Callable[[], Coroutine[Any, Any, Connection]]


class RequestRefused(QuayError):
    """The server opened a channel, but refused the command, terminal or subsystem."""


def connection_lost_error(address: str, cause: str) -> QuayError:
    return QuayError("connection_failed", f"The connection to {address} was lost: {cause}. The next call reconnects.")


@dataclass
class _Usage:
    channels: int = 0
    idle_timer: asyncio.TimerHandle | None = None


class Pool:
    def __init__(self, address: str, connect: Connect) -> None:
        self._address = address
        self._connect = connect
        self._usage: dict[Connection, _Usage] = {}
        self._capacity = CHANNELS_PER_CONNECTION
        self._waiters: deque[asyncio.Future[Connection]] = deque()
        self._connecting: set[asyncio.Task[Connection]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def connections(self) -> list[Connection]:
        return list(self._usage)

    async def open(self, make_session: Callable[[Connection], SessionT], **request: Any) -> SessionT:
        """Open a session channel. A failure is retried only if the request can't have been sent."""
        failures = 0
        while True:
            connection = await self._reserve()
            # A half-open channel can't be closed, so the attempt goes on even if the caller is cancelled.
            attempt = self._spawn(self._attempt(connection, make_session, request))
            try:
                opened = await asyncio.shield(attempt)
            except asyncio.CancelledError:
                attempt.add_done_callback(_close_unwanted_channel)
                raise
            if opened:
                return opened[1]
            if connection.lost or not self._usage[connection].channels:
                failures += 1
            if failures == MAX_FAILED_ATTEMPTS:
                cause = connection.lost or "it refuses sessions for this login"
                raise QuayError("connection_failed", f"Nothing was sent to {self._address}: {cause}.")

    async def close(self) -> None:
        connections = self.connections
        self._fail_waiters(QuayError("connection_failed", f"Connecting to {self._address} was cancelled."))
        for task in self._connecting:
            task.cancel()
        for connection in connections:
            connection.close()
        closing = [connection.ssh.wait_closed() for connection in connections]
        await asyncio.gather(*self._tasks, *closing, return_exceptions=True)

    async def _attempt(
        self, connection: Connection, make_session: Callable[[Connection], SessionT], request: dict[str, Any]
    ) -> tuple[SSHClientChannel[bytes], SessionT] | None:
        """Return None if the server never opened the channel."""
        sessions: list[SessionT] = []

        def factory() -> SessionT:
            sessions.append(make_session(connection))
            return sessions[0]

        try:
            channel, _ = await connection.ssh.create_session(factory, encoding=None, window=WINDOW_BYTES, **request)
        except (asyncssh.Error, OSError) as error:
            if connection.ssh.is_closed() or not isinstance(error, asyncssh.ChannelOpenError):
                connection.lost = connection.lost or describe(error)
            if not (sessions or connection.lost):
                self._capacity = max(1, min(self._capacity, self._usage[connection].channels - 1))
            self._release(connection)
            if not sessions:
                return None
            if connection.lost:
                raise connection_lost_error(self._address, connection.lost) from error
            raise RequestRefused("connection_failed", f"{self._address} refused: {error}.") from error
        self._spawn(channel.wait_closed()).add_done_callback(lambda _: self._release(connection))
        return channel, sessions[0]

    async def _reserve(self) -> Connection:
        waiter: asyncio.Future[Connection] = asyncio.get_running_loop().create_future()
        self._waiters.append(waiter)
        self._assign()
        self._grow()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and not waiter.exception():
                self._release(waiter.result())
            raise

    def _release(self, connection: Connection) -> None:
        if usage := self._usage.get(connection):
            usage.channels -= 1
            self._assign()

    def _free_channels(self, connection: Connection, allow_congested: bool = False) -> int:
        """New channels avoid a congested connection, so that an interrupt doesn't wait behind a flood of output."""
        if connection.lost or (connection.congested and not allow_congested):
            return 0
        return max(self._capacity - self._usage[connection].channels, 0)

    def _assign(self, allow_congested: bool = False) -> None:
        """Fill the oldest connections first, so that those opened for a peak become idle and close."""
        for connection, usage in self._usage.items():
            while self._waiters and self._free_channels(connection, allow_congested):
                if not (waiter := self._waiters.popleft()).done():
                    usage.channels += 1
                    waiter.set_result(connection)
            if usage.channels and usage.idle_timer:
                usage.idle_timer.cancel()
                usage.idle_timer = None
            elif not usage.channels and not usage.idle_timer:
                usage.idle_timer = asyncio.get_running_loop().call_later(IDLE_SEC, self._close_idle, connection)

    def _grow(self) -> None:
        free = sum(map(self._free_channels, self._usage))
        wanted = len(self._waiters) + bool(self._usage)
        while free + len(self._connecting) * self._capacity < wanted:
            task = self._spawn(self._connect())
            self._connecting.add(task)
            task.add_done_callback(self._connect_finished)

    def _fail_waiters(self, error: BaseException) -> None:
        while self._waiters:
            if not (waiter := self._waiters.popleft()).done():
                waiter.set_exception(error)

    def _connect_finished(self, task: asyncio.Task[Connection]) -> None:
        self._connecting.discard(task)
        if task.cancelled():
            return
        if error := task.exception():
            if not self._connecting:
                self._assign(allow_congested=True)
                self._fail_waiters(error)
            return
        connection = task.result()
        self._usage[connection] = _Usage()
        connection.on_lost.append(lambda: self._remove(connection))
        self._assign()
        if connection.lost:
            self._remove(connection)
        if self._waiters:
            self._grow()

    def _close_idle(self, connection: Connection) -> None:
        self._remove(connection)
        connection.close()

    def _remove(self, connection: Connection) -> None:
        usage = self._usage.pop(connection, None)
        if usage and usage.idle_timer:
            usage.idle_timer.cancel()
        if not self._usage:
            self._capacity = CHANNELS_PER_CONNECTION

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _close_unwanted_channel(attempt: asyncio.Task[Any]) -> None:
    if not attempt.cancelled() and not attempt.exception() and (opened := attempt.result()):
        opened[0].close()
