"""The interface that a transport implements to support file transfers. Part of the public API.

A transport only reads, writes and renames files. The caller decides what may be replaced, chooses temporary names,
validates the names that a host sends, reports progress and detects stalls.
"""

from __future__ import annotations

import errno
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from shellquay.contracts.hosts import Host
from shellquay.transports import Transport

Kind = Literal["file", "folder", "link", "other"]

Read = Callable[[int, int], Awaitable[bytes]]
"""`read(offset, size)` returns exactly `size` bytes, or fewer if it reaches the entry's `size` first."""
Write = Callable[[int, bytes], Awaitable[None]]
"""`write(offset, data)`. Like reads, writes may run concurrently and in any order."""


@dataclass(frozen=True, slots=True)
class Entry:
    """A file, folder or link in a transfer. Non-UTF-8 bytes in names are represented as surrogate escapes."""

    path: str
    """Relative to the transfer's root, separated by `/`. The root itself has the empty path."""
    kind: Kind
    mode: int = 0
    """Permission bits."""
    size: int = 0
    target: str = ""
    """The target of a symlink."""


@dataclass(frozen=True, slots=True)
class Attributes:
    """What a file keeps when a transfer replaces it, and what it can't keep."""

    mode: int
    owner: tuple[int, int]
    """The user and group ids."""
    links: int = 1
    """The number of hard links."""


class Source(Protocol):
    """The local files that an upload reads. Several may be open at once."""

    @property
    def entries(self) -> Sequence[Entry]:
        """All entries: the root first, and each folder before its contents. No entry has the kind "other"."""

    def open(self, entry: Entry) -> AbstractContextManager[Read]: ...


class Sink(Protocol):
    """Receives a download. Add each folder before its contents. Several files may be open at once.

    Pass names exactly as the host sent them. The sink validates them, and raises `OSError` for an unsafe one.
    """

    def add(self, entry: Entry) -> None:
        """Add an entry that is not a regular file."""

    def create(self, entry: Entry) -> AbstractContextManager[Write]:
        """Create a file. `entry.size` is only a hint: write everything that the host sends."""

    def duplicate(self, entry: Entry, original: str) -> None:
        """Add a hard link to the file that was created earlier at the path `original`."""


class FileSystem(ABC):
    """Operations on the paths of one machine. Paths are absolute, and a final symlink is never followed.

    Methods raise `OSError` with a readable `strerror`, or `QuayError` if the connection is lost. A method that takes
    many paths should need about one round trip for all of them.
    """

    @abstractmethod
    async def kinds(self, paths: Sequence[str]) -> list[Kind | None]:
        """Return the kind of each path, or None if it doesn't exist."""

    @abstractmethod
    async def rename(self, renames: Mapping[str, str]) -> None:
        """Rename each key to its value, atomically replacing any file or link at the new path."""

    @abstractmethod
    async def chmod(self, modes: Mapping[str, int]) -> None:
        """Set permission bits, in any order."""

    @abstractmethod
    async def remove(self, path: str) -> None:
        """Delete a temporary file, or a temporary folder and its contents. A missing path is not an error."""

    # With the next three methods, a replaced file keeps its mode and owner. Implement all of them or none.

    async def attributes(self, paths: Sequence[str]) -> Mapping[str, Attributes]:
        """Return the attributes of regular files, by path."""
        return {}

    async def chown(self, owners: Mapping[str, tuple[int, int]]) -> Collection[str]:
        """Set user and group ids, in any order. Return the paths for which that is not permitted."""
        return list(owners)

    async def overwrite(self, source: str, target: str) -> None:
        """Copy one file's contents into another, which stays the same file."""
        raise OSError(errno.EPERM, "Its owner can't be kept", target)


class Files(FileSystem):
    """A host's file system, accessed with the same permissions as the commands that run on that host."""

    @abstractmethod
    async def resolve(self, path: str) -> str:
        """Return the absolute path with all symlinks resolved. Only its last component may be missing.

        A relative path is relative to the folder where commands start. A leading `~/` is the user's home folder.
        """

    @abstractmethod
    async def put(self, root: str, source: Source) -> None:
        """Create the source's entries at `root`, which doesn't exist yet. Return when all are fully written.

        Give each file exactly its mode, and never a more permissive one while writing it. Create folders with mode
        0o700; the caller sets their final modes.
        """

    @abstractmethod
    async def get(self, root: str, sink: Sink) -> None:
        """Send the file at `root`, or the folder and its contents, to the sink. Don't follow symlinks."""


class FileTransport(Transport, ABC):
    """A transport that supports file transfers."""

    @abstractmethod
    def files(self, host: Host) -> AbstractAsyncContextManager[Files]:
        """Open the host's file system.

        Called after `connect`: once per transfer, and again to clean up after a failure.
        """
