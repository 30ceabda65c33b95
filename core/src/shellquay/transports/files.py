"""What a transport provides for `upload` and `download`. Part of the public API.

A transport only moves bytes and names. Core decides what may be replaced, picks the temporary names,
checks every name that a host sends, counts progress, and gives up on a transfer that stalls.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from shellquay.contracts.hosts import Host
from shellquay.transports import Transport

Kind = Literal["file", "folder", "link", "other"]

Read = Callable[[int, int], Awaitable[bytes]]
"""`read(offset, size)` gives exactly `size` bytes, or fewer only where the entry's `size` is reached."""
Write = Callable[[int, bytes], Awaitable[None]]
"""`write(offset, data)`. Like reads, writes may overlap in time and come in any order."""


@dataclass(frozen=True, slots=True)
class Entry:
    """One thing in a transfer. Bytes in names that are not UTF-8 are held as surrogate escapes."""

    path: str
    """Below the transfer's root, with `/` between names. The root itself is ""."""
    kind: Kind
    mode: int = 0
    """Permission bits."""
    size: int = 0
    target: str = ""
    """Where a link points."""


class Source(Protocol):
    """What is uploaded. Several files may be open at once."""

    @property
    def entries(self) -> Sequence[Entry]:
        """The root first, and each folder before what it holds. None is of the kind "other"."""

    def open(self, entry: Entry) -> AbstractContextManager[Read]: ...


class Sink(Protocol):
    """Takes a download, each folder before what it holds. Several files may be open at once.

    Hand over names as the host gave them: the sink raises on any that it won't take.
    """

    def add(self, entry: Entry) -> None:
        """Take anything but a file."""

    def create(self, entry: Entry) -> AbstractContextManager[Write]:
        """Take a file. Its `size` is only a hint: write all that the host gives, to the end."""

    def duplicate(self, entry: Entry, original: str) -> None:
        """Take a file that is a hard link to the file at the path `original`, which came earlier."""


class Disk(ABC):
    """Names on one machine. Paths are absolute, and a link at the end of one is never followed.

    Methods raise `OSError` with a `strerror` for a person, or `QuayError` for a lost connection.
    Those that take many paths should cost about one round trip.
    """

    @abstractmethod
    async def kinds(self, paths: Sequence[str]) -> list[Kind | None]:
        """What is at each path; None where there is nothing."""

    @abstractmethod
    async def rename(self, moves: Mapping[str, str]) -> None:
        """Give each key its value as a new name, atomically replacing a file or link that is there."""

    @abstractmethod
    async def chmod(self, modes: Mapping[str, int]) -> None:
        """Set permission bits, in any order."""

    @abstractmethod
    async def remove(self, path: str) -> None:
        """Delete a temporary file, or a temporary folder with all in it. It may be absent."""


class Files(Disk):
    """A host's files, with the same rights as the commands that run there."""

    @abstractmethod
    async def resolve(self, path: str) -> str:
        """The absolute path, with every link followed. Only its last name may be missing.

        A relative path starts where commands start, and a leading `~/` is the user's home folder.
        """

    @abstractmethod
    async def put(self, root: str, source: Source) -> None:
        """Create all the entries at `root`, which doesn't exist yet, and return once they are whole.

        A file gets exactly its mode, and no wider one meanwhile. A folder gets 0o700: core sets its mode.
        """

    @abstractmethod
    async def get(self, root: str, sink: Sink) -> None:
        """Give the sink the file at `root`, or the folder and all in it, without following links."""


class FileTransport(Transport, ABC):
    """A transport whose hosts take part in transfers."""

    @abstractmethod
    def files(self, host: Host) -> AbstractAsyncContextManager[Files]:
        """Called after `connect`, once for each transfer and again to clean up after one that failed."""
