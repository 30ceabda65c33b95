"""Sharing connections among channels.

A server allows only so many channels on a connection, and core ends a command through a further
channel. So nothing waits for a channel to come free: the pool dials, and does so one channel ahead.
"""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

import asyncssh
from asyncssh import SSHClientChannel, SSHClientSession

from shellquay import QuayError
from shellquay_ssh.dialer import Link, describe

# sshd's MaxSessions is 10, and it frees a place a moment after we do.
CHANNELS_PER_LINK = 9
# Larger packets than the usual 32 KiB cost less for each byte of a flood.
PACKET_BYTES = 1 << 17
IDLE_SEC = 300
MAX_SETBACKS = 3
T = TypeVar("T")
SessionT = TypeVar("SessionT", bound=SSHClientSession[bytes])


class RequestRefused(QuayError):
    """The server opened a channel, but won't run that on it."""


@dataclass
class _Use:
    channels: int = 0
    idle: asyncio.TimerHandle | None = None


class Pool:
    def __init__(self, place: str, dial: Callable[[], Coroutine[Any, Any, Link]]) -> None:
        self._place = place
        self._dial = dial
        self._links: dict[Link, _Use] = {}
        self._capacity = CHANNELS_PER_LINK
        self._waiting: deque[asyncio.Future[Link]] = deque()
        self._dials: set[asyncio.Task[Link]] = set()
        self._tasks: set[asyncio.Task[Any]] = set()

    @property
    def links(self) -> list[Link]:
        return list(self._links)

    async def open(self, make: Callable[[Link], SessionT], **request: Any) -> tuple[SSHClientChannel[bytes], SessionT]:
        """Start a session. It is tried again only where the request can't have been sent."""
        setbacks = 0
        while True:
            link = await self._reserve()
            # A channel that is half open can't be closed, so an attempt outlives its caller.
            attempt = self._spawn(self._attempt(link, make, request))
            try:
                opened = await asyncio.shield(attempt)
            except asyncio.CancelledError:
                attempt.add_done_callback(_abandon)
                raise
            if opened:
                return opened
            if link.lost or not self._links[link].channels:
                setbacks += 1
            if setbacks == MAX_SETBACKS:
                cause = link.lost or "it refuses sessions for this login"
                raise QuayError("connection_failed", f"Nothing was sent to {self._place}: {cause}.")

    def lost(self, cause: str) -> QuayError:
        message = f"The connection to {self._place} was lost: {cause}. The next call reconnects."
        return QuayError("connection_failed", message)

    async def close(self) -> None:
        links = self.links
        self._turn_away(QuayError("connection_failed", f"Connecting to {self._place} was given up."))
        for dial in self._dials:
            dial.cancel()
        for link in links:
            link.close()
        closing = [link.connection.wait_closed() for link in links]
        await asyncio.gather(*self._tasks, *closing, return_exceptions=True)

    async def _attempt(
        self, link: Link, make: Callable[[Link], SessionT], request: dict[str, Any]
    ) -> tuple[SSHClientChannel[bytes], SessionT] | None:
        """None if the server never opened the channel."""
        made: list[SessionT] = []

        def factory() -> SessionT:
            made.append(make(link))
            return made[0]

        try:
            channel, _ = await link.connection.create_session(
                factory, encoding=None, max_pktsize=PACKET_BYTES, **request
            )
        except (asyncssh.Error, OSError) as error:
            if link.connection.is_closed() or not isinstance(error, asyncssh.ChannelOpenError):
                link.lost = link.lost or describe(error)
            if not (made or link.lost):
                self._capacity = max(1, min(self._capacity, self._links[link].channels - 1))
            self._release(link)
            if not made:
                return None
            if link.lost:
                raise self.lost(link.lost) from error
            raise RequestRefused("connection_failed", f"{self._place} refused: {error}.") from error
        self._spawn(channel.wait_closed()).add_done_callback(lambda _: self._release(link))
        return channel, made[0]

    async def _reserve(self) -> Link:
        waiter: asyncio.Future[Link] = asyncio.get_running_loop().create_future()
        self._waiting.append(waiter)
        self._hand_out()
        self._grow()
        try:
            return await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled() and not waiter.exception():
                self._release(waiter.result())
            raise

    def _release(self, link: Link) -> None:
        if use := self._links.get(link):
            use.channels -= 1
            self._hand_out()

    def _hand_out(self) -> None:
        """The oldest links fill first, so that those of a busy moment fall idle and close."""
        for link, use in self._links.items():
            while self._waiting and use.channels < self._capacity and not link.lost:
                if not (waiter := self._waiting.popleft()).done():
                    use.channels += 1
                    waiter.set_result(link)
            if use.channels and use.idle:
                use.idle.cancel()
                use.idle = None
            elif not use.channels and not use.idle:
                use.idle = asyncio.get_running_loop().call_later(IDLE_SEC, self._retire, link)

    def _grow(self) -> None:
        free = sum(max(self._capacity - use.channels, 0) for link, use in self._links.items() if not link.lost)
        wanted = len(self._waiting) + bool(self._links)
        while free + len(self._dials) * self._capacity < wanted:
            dial = self._spawn(self._dial())
            self._dials.add(dial)
            dial.add_done_callback(self._dialled)

    def _turn_away(self, error: BaseException) -> None:
        while self._waiting:
            if not (waiter := self._waiting.popleft()).done():
                waiter.set_exception(error)

    def _dialled(self, dial: asyncio.Task[Link]) -> None:
        self._dials.discard(dial)
        if dial.cancelled():
            return
        if error := dial.exception():
            if not self._dials:
                self._turn_away(error)
            return
        link = dial.result()
        self._links[link] = _Use()
        link.on_lost.append(lambda: self._forget(link))
        self._hand_out()
        if link.lost:
            self._forget(link)
        if self._waiting:
            self._grow()

    def _retire(self, link: Link) -> None:
        self._forget(link)
        link.close()

    def _forget(self, link: Link) -> None:
        use = self._links.pop(link, None)
        if use and use.idle:
            use.idle.cancel()
        if not self._links:
            self._capacity = CHANNELS_PER_LINK

    def _spawn(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _abandon(attempt: asyncio.Task[Any]) -> None:
    if not attempt.cancelled() and not attempt.exception() and (opened := attempt.result()):
        opened[0].close()
