"""The local side of a transfer: the files that an upload reads, or that a download writes."""

import asyncio
import errno
import os
import shutil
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
# Setuid, setgid and sticky bits are not copied, because the copy may have a different owner.
PERMISSIONS = 0o777
# Reads and writes up to this size run on the event loop: handing them to a thread would cost more.
_MAX_INLINE_IO_BYTES = 64 * 1024
# Write in small chunks. Linux caches larger writes in large memory blocks, which are slow to allocate in a virtual
# machine that has returned its free memory to the hypervisor.
_WRITE_BYTES = 32 * 1024

T = TypeVar("T")


class LocalTree:
    def __init__(self, root: str, progress: Progress, permissions: int = PERMISSIONS) -> None:
        """Files keep only the `permissions` bits of their modes."""
        self.entries: list[Entry] = []
        self._permissions = permissions
        self.skipped: list[str] = []
        self._root = root
        self._progress = progress

    def _full_path(self, path: str) -> str:
        return join_path(self._root, path)

    def _append(self, entry: Entry) -> None:
        if len(self.entries) >= MAX_ENTRIES:
            raise OSError(errno.E2BIG, f"The folder has over {MAX_ENTRIES:,} entries. Transfer an archive instead")
        self.entries.append(entry)
        self._progress.steps += 1


class UploadSource(LocalTree):
    def scan(self) -> None:
        """Walk the tree and fill `entries`. This does blocking I/O, so call it in a thread."""
        self._identities: dict[str, tuple[int, int]] = {}
        self._scan_entry("")
        for entry in self.entries:  # Breadth first: the loop appends to this list.
            if entry.kind == "folder":
                for name in sorted(os.listdir(self._full_path(entry.path))):
                    self._scan_entry(f"{entry.path}/{name}" if entry.path else name)
        self._progress.total = sum(entry.size for entry in self.entries)

    @contextmanager
    def open(self, entry: Entry) -> Iterator[Read]:
        changed = OSError(errno.EIO, "The source changed during the transfer", self._full_path(entry.path))

        async def read(offset: int, size: int) -> bytes:
            size = max(0, min(size, entry.size - offset))
            data = await file.run_at(offset, size, lambda stream: stream.read(size))
            if len(data) < size:
                raise changed
            self._progress.bytes += size
            return data

        with open(self._full_path(entry.path), "rb", opener=_open_nonblocking) as stream, _LockedFile(stream) as file:
            status = os.fstat(stream.fileno())
            if (status.st_dev, status.st_ino) != self._identities[entry.path] or kind_of(status) != "file":
                raise changed
            if entry.size == status.st_size == 0 and stream.read(1):
                raise OSError(
                    errno.EINVAL, "The file has no fixed size. Copy it and upload the copy", self._full_path(entry.path)
                )
            self._progress.steps += 1
            yield read

    def _scan_entry(self, path: str) -> None:
        status = os.lstat(self._full_path(path))
        kind, mode = kind_of(status), status.st_mode & self._permissions
        if kind == "other":
            self.skipped.append(path)
        elif kind == "file":
            self._identities[path] = (status.st_dev, status.st_ino)
            self._append(Entry(path, kind, mode, status.st_size))
        else:
            self._append(Entry(path, kind, mode, target=os.readlink(self._full_path(path)) if kind == "link" else ""))


class DownloadSink(LocalTree):
    """Writes a download, treating every name from the host as untrusted.

    It writes only into folders that it created, and never overwrites anything.
    """

    def __init__(self, root: str, progress: Progress, permissions: int = PERMISSIONS, *, merges: bool = False) -> None:
        super().__init__(root, progress, permissions)
        self._merges = merges
        self._folders: set[str] = set()
        self._files: set[str] = set()

    def add(self, entry: Entry) -> None:
        full_path = self._validated_path(entry)
        if entry.kind == "folder":
            os.mkdir(full_path, 0o700)
            self._folders.add(entry.path)
        elif entry.kind == "link" and _stays_inside(entry):
            os.symlink(entry.target, full_path)
        else:
            self.skipped.append(entry.path)
            return
        self._append(replace(entry, mode=entry.mode & PERMISSIONS))

    @contextmanager
    def create(self, entry: Entry) -> Iterator[Write]:
        async def write(offset: int, data: bytes) -> None:
            await file.run_at(offset, len(data), lambda stream: stream.writelines(_chunks(data)))
            self._progress.bytes += len(data)

        full_path = self._validated_path(entry)
        if not entry.path:
            self._progress.total = entry.size
        with open(full_path, "xb", opener=_open_private) as stream, _LockedFile(stream) as file:
            self._append(entry)
            self._files.add(entry.path)
            yield write
        os.chmod(full_path, entry.mode & self._permissions)

    def duplicate(self, entry: Entry, original: str) -> None:
        if original not in self._files:
            raise _unsafe_name_error(original)
        full_path = self._validated_path(entry)
        if self._merges:  # Each name may replace a file with another mode or owner.
            os.close(_open_private(full_path, os.O_CREAT | os.O_EXCL))
            shutil.copy(self._full_path(original), full_path)
        else:
            os.link(self._full_path(original), full_path)
        self._append(entry)
        self._progress.bytes += os.path.getsize(full_path)

    def _validated_path(self, entry: Entry) -> str:
        parent, _, name = entry.path.rpartition("/")
        if entry.path and (parent not in self._folders or entry.path[0] == "/" or not _is_single_component(name)):
            raise _unsafe_name_error(entry.path)
        return self._full_path(entry.path)


def join_path(root: str, path: str) -> str:
    return f"{root.removesuffix('/')}/{path}" if path else root


def _chunks(data: bytes) -> list[memoryview]:
    return [memoryview(data)[start : start + _WRITE_BYTES] for start in range(0, len(data), _WRITE_BYTES)]


def _is_single_component(name: str) -> bool:
    """Return whether this operating system treats `name` as one ordinary path component."""
    if os.name == "nt" and (":" in name or name != name.rstrip(". ") or PurePath(name).is_reserved()):
        return False
    return name not in ("", "..") and "\0" not in name and PurePath(name).name == name


def _stays_inside(link: Entry) -> bool:
    """Return whether a symlink's target is certain to be inside the downloaded folder.

    `..` is allowed only at the start of the target. After a name, which could be another symlink, it could point
    anywhere.
    """
    names = [name for name in link.target.split("/") if name not in ("", ".")]
    parent_steps = names.count("..")
    relative = bool(link.path and link.target) and not link.target.startswith("/")
    return relative and parent_steps <= link.path.count("/") and all(map(_is_single_component, names[parent_steps:]))


def _unsafe_name_error(path: str) -> OSError:
    name = shorten(printable(path), 200)
    return OSError(errno.EPERM, f"The host sent the name '{name}', which is not inside the downloaded folder")


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _open_nonblocking(path: str, flags: int) -> int:
    """Open without blocking, in case the file was replaced by a FIFO after the scan."""
    return os.open(path, flags | getattr(os, "O_NONBLOCK", 0))


class _LockedFile:
    """A file shared by concurrent reads or writes.

    Closing also takes the lock, because the thread of a cancelled call may still be using the file.
    """

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self._lock = threading.Lock()

    async def run_at(self, offset: int, size: int, action: Callable[[BinaryIO], T]) -> T:
        def run_locked() -> T:
            with self._lock:
                self._stream.seek(offset)
                return action(self._stream)

        if size > _MAX_INLINE_IO_BYTES:
            return await asyncio.to_thread(run_locked)
        await asyncio.sleep(0)
        return run_locked()

    def __enter__(self) -> "_LockedFile":
        return self

    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._stream.close()
