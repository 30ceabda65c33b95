"""Byte channels to a program on a host."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Protocol, TypeVar

from shellquay.errors import QuayError

STDOUT, STDERR = 0, 1
T = TypeVar("T")


class Spawner(Protocol):
    """The part of a `Confinement` that a transport needs."""

    def spawn(self, start: Callable[[], T]) -> T: ...


class Receiver(Protocol):
    """Core's end of a channel. Call it on the event loop, with at most 1 MiB at a time."""

    def received(self, stream: int, data: bytes) -> None: ...

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        """Call once, after the last data. A signal is 128 plus its number; `error` is a lost link."""


class Channel(ABC):
    """A running program's stdin."""

    @property
    def congested(self) -> bool:
        """Whether its output would now wait behind that of other channels, and a new channel's would not."""
        return False

    @abstractmethod
    async def write(self, data: bytes) -> None:
        """Send all of `data`, waiting while the program lags. Failures go to `Receiver.ended`."""

    @abstractmethod
    def close(self) -> None:
        """After what was written, give the program end-of-file, and free the channel without waiting."""

    def pause_output(self, paused: bool) -> None:  # noqa: B027
        """Stop or resume reading, where the transport can, so that the program waits for a slow reader."""


class Pty(Channel):
    """A program on a terminal. `write` raises `QuayError` unless all was written; `close` hangs up."""

    @abstractmethod
    async def resize(self, rows: int, cols: int) -> None: ...

    async def echoes(self) -> bool | None:
        """Whether typed input is shown, as it is not at a password prompt. None if unknown."""
        return None
