"""The local end of a transfer: the tree that an upload reads, and the one that a download writes."""

import asyncio
import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import PurePath
from typing import BinaryIO, TypeVar

from shellquay import printable, shorten
from shellquay.transports.files import Entry, Read, Write
from shellquay_transfers.local import kind_of
from shellquay_transfers.progress import Progress

MAX_ENTRIES = 500_000
# Setuid, setgid and sticky bits don't travel: they would mean something else under another owner.
PERMISSIONS = 0o777
# Up to here, a thread costs more than the call that it would take off the event loop.
_SMALL_BYTES = 64 * 1024
# Linux caches a larger write in large blocks of memory, which a virtual machine must first get back from its host.
_WRITE_BYTES = 32 * 1024

T = TypeVar("T")


class Tree:
    def __init__(self, root: str, progress: Progress) -> None:
        self.entries: list[Entry] = []
        self.skipped: list[str] = []
        self._root = root
        self._progress = progress

    def _at(self, path: str) -> str:
        return below(self._root, path)

    def _keep(self, entry: Entry) -> None:
        if len(self.entries) >= MAX_ENTRIES:
            raise OSError(errno.E2BIG, f"The folder holds over {MAX_ENTRIES:,} entries. Send an archive")
        self.entries.append(entry)
        self._progress.steps += 1


class SourceTree(Tree):
    def scan(self) -> None:
        """Find the entries. This blocks."""
        self._identities: dict[str, tuple[int, int]] = {}
        self._note("")
        for entry in self.entries:  # It grows meanwhile.
            if entry.kind == "folder":
                for name in sorted(os.listdir(self._at(entry.path))):
                    self._note(f"{entry.path}/{name}" if entry.path else name)
        self._progress.total = sum(entry.size for entry in self.entries)

    @contextmanager
    def open(self, entry: Entry) -> Iterator[Read]:
        changed = OSError(errno.EIO, "It changed while it was being sent", self._at(entry.path))

        async def read(offset: int, size: int) -> bytes:
            size = max(0, min(size, entry.size - offset))
            data = await file.at(offset, size, lambda stream: stream.read(size))
            if len(data) < size:
                raise changed
            self._progress.bytes += size
            return data

        with open(self._at(entry.path), "rb", opener=_without_waiting) as stream, _Shared(stream) as file:
            status = os.fstat(stream.fileno())
            if (status.st_dev, status.st_ino) != self._identities[entry.path] or kind_of(status) != "file":
                raise changed
            if entry.size == status.st_size == 0 and stream.read(1):
                raise OSError(errno.EINVAL, "It has no fixed size. Send a copy", self._at(entry.path))
            self._progress.steps += 1
            yield read

    def _note(self, path: str) -> None:
        status = os.lstat(self._at(path))
        kind, mode = kind_of(status), status.st_mode & PERMISSIONS
        if kind == "other":
            self.skipped.append(path)
        elif kind == "file":
            self._identities[path] = (status.st_dev, status.st_ino)
            self._keep(Entry(path, kind, mode, status.st_size))
        else:
            self._keep(Entry(path, kind, mode, target=os.readlink(self._at(path)) if kind == "link" else ""))


class SinkTree(Tree):
    """Trusts nothing that it is given. It writes only into folders that it made, and never over anything."""

    def __init__(self, root: str, progress: Progress) -> None:
        super().__init__(root, progress)
        self._folders: set[str] = set()
        self._files: set[str] = set()

    def add(self, entry: Entry) -> None:
        place = self._place(entry)
        if entry.kind == "folder":
            os.mkdir(place, 0o700)
            self._folders.add(entry.path)
        elif entry.kind == "link" and _stays_inside(entry):
            os.symlink(entry.target, place)
        else:
            self.skipped.append(entry.path)
            return
        self._keep(replace(entry, mode=entry.mode & PERMISSIONS))

    @contextmanager
    def create(self, entry: Entry) -> Iterator[Write]:
        async def write(offset: int, data: bytes) -> None:
            await file.at(offset, len(data), lambda stream: stream.writelines(_pieces(data)))
            self._progress.bytes += len(data)

        place = self._place(entry)
        if not entry.path:
            self._progress.total = entry.size
        with open(place, "xb", opener=_privately) as stream, _Shared(stream) as file:
            self._keep(entry)
            self._files.add(entry.path)
            yield write
        os.chmod(place, entry.mode & PERMISSIONS)

    def duplicate(self, entry: Entry, original: str) -> None:
        if original not in self._files:
            raise _refused(original)
        os.link(self._at(original), place := self._place(entry))
        self._keep(entry)
        self._progress.bytes += os.path.getsize(place)

    def _place(self, entry: Entry) -> str:
        parent, _, name = entry.path.rpartition("/")
        if entry.path and (parent not in self._folders or entry.path[0] == "/" or not _is_plain(name)):
            raise _refused(entry.path)
        return self._at(entry.path)


def below(root: str, path: str) -> str:
    return f"{root.removesuffix('/')}/{path}" if path else root


def _pieces(data: bytes) -> list[memoryview]:
    return [memoryview(data)[start : start + _WRITE_BYTES] for start in range(0, len(data), _WRITE_BYTES)]


def _is_plain(name: str) -> bool:
    """Whether this system takes it for one name in a folder, and nothing more."""
    if os.name == "nt" and (":" in name or name != name.rstrip(". ") or PurePath(name).is_reserved()):
        return False
    return name not in ("", "..") and "\0" not in name and PurePath(name).name == name


def _stays_inside(link: Entry) -> bool:
    """`..` may only lead the target: after a name, which may be another link, it could go anywhere."""
    names = [name for name in link.target.split("/") if name not in ("", ".")]
    ups = names.count("..")
    relative = bool(link.path and link.target) and not link.target.startswith("/")
    return relative and ups <= link.path.count("/") and all(map(_is_plain, names[ups:]))


def _refused(path: str) -> OSError:
    name = shorten(printable(path), 200)
    return OSError(errno.EPERM, f"The host sent the name '{name}', which doesn't lie inside the folder")


def _privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _without_waiting(path: str, flags: int) -> int:
    """Opening a FIFO that has taken a file's place would otherwise block."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


class _Shared:
    """A file that overlapping calls use. It isn't closed under a thread that a cancelled call left behind."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    async def at(self, offset: int, size: int, action: Callable[[BinaryIO], T]) -> T:
        def act() -> T:
            with self._lock:
                self._stream.seek(offset)
                return action(self._stream)

        if size > _SMALL_BYTES:
            return await asyncio.to_thread(act)
        await asyncio.sleep(0)
        return act()

    def __enter__(self) -> "_Shared":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._stream.close()
