"""Reads and writes a host's files over SFTP."""

import asyncio
import errno
import posixpath
import stat
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import aclosing, contextmanager, nullcontext, suppress
from itertools import count, groupby
from typing import TypeVar, cast

import asyncssh
from asyncssh import SFTPAttrs, SFTPClient, SFTPClientFile, SFTPName

from shellquay import QuayError
from shellquay.transports.files import Attributes, Entry, Files, Kind, Read, Sink, Source, Write

PARALLEL_NAMES = 64
PARALLEL_BLOCKS = 32
MAX_BLOCK_BYTES = 1 << 18
SMALL_FILE_BYTES = 1 << 14
MAX_NAMES_LISTED = 20_000
T = TypeVar("T")
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}
_CREATE = asyncssh.FXF_WRITE | asyncssh.FXF_CREAT | asyncssh.FXF_EXCL


class SftpFiles(Files):
    def __init__(self, client: SFTPClient, lost_error: Callable[[], QuayError]) -> None:
        self._client = client
        self._lost_error = lost_error
        self._read_bytes = min(client.limits.max_read_len, MAX_BLOCK_BYTES)
        self._write_bytes = min(client.limits.max_write_len, MAX_BLOCK_BYTES)
        # Shared by all files, so that memory stays bounded however many are open.
        self._blocks = asyncio.Semaphore(PARALLEL_BLOCKS)
        # Large blocks are read in turn. Otherwise one pass of the event loop would encrypt many, and delay other calls.
        self._reading = asyncio.Lock()
        self._hard_links: dict[str, dict[str, int]] = {}
        """By folder and name, for the files that have more than one."""

    async def resolve(self, path: str) -> str:
        # SFTP starts in the home folder.
        relative = "." + path[1:] if path == "~" or path.startswith("~/") else path
        with self._as_os_error(path):
            try:
                return await self._client.realpath(relative)
            except asyncssh.SFTPNoSuchFile:
                folder, name = posixpath.split(relative.rstrip("/"))
                return posixpath.join(await self._client.realpath(folder or "."), name)

    async def kinds(self, paths: Sequence[str]) -> list[Kind | None]:
        found: dict[str, Kind] = {}

        async def stat_one(path: str) -> None:
            with self._as_os_error(path), suppress(asyncssh.SFTPNoSuchFile):
                found[path] = _entry(path, await self._client.lstat(path)).kind

        await _for_each(paths, stat_one)
        return [found.get(path) for path in paths]

    async def rename(self, renames: Mapping[str, str]) -> None:
        async def move(old: str) -> None:
            with self._as_os_error(renames[old]):
                try:
                    await self._client.posix_rename(old, renames[old])
                except asyncssh.SFTPOpUnsupported:
                    await self._client.rename(old, renames[old])

        await _for_each(list(renames), move)

    async def chmod(self, modes: Mapping[str, int]) -> None:
        async def change(path: str) -> None:
            with self._as_os_error(path):
                await self._client.chmod(path, modes[path])

        await _for_each(list(modes), change)

    async def remove(self, path: str) -> None:
        (kind,) = await self.kinds([path])
        folders, others = ([path], []) if kind == "folder" else ([], [path] if kind else [])
        with self._as_os_error(path):
            levels = []
            while folders:
                levels.append(folders)
                await self.chmod(dict.fromkeys(folders, 0o700))
                inside = await self._children("", folders)
                folders = [entry.path for entry in inside if entry.kind == "folder"]
                others += [entry.path for entry in inside if entry.kind != "folder"]
            await _for_each(others, self._client.remove)
            for level in reversed(levels):
                await _for_each(level, self._client.rmdir)

    async def attributes(self, paths: Sequence[str]) -> Mapping[str, Attributes]:
        found = {}

        async def stat_one(path: str) -> None:
            with self._as_os_error(path):
                attrs = await self._client.lstat(path)
            folder, name = posixpath.split(path)
            if attrs.permissions is not None and attrs.uid is not None and attrs.gid is not None:
                links = self._hard_links[folder].get(name, 1)
                found[path] = Attributes(stat.S_IMODE(attrs.permissions), (attrs.uid, attrs.gid), links)

        await _for_each(list({*map(posixpath.dirname, paths)} - self._hard_links.keys()), self._count_hard_links)
        await _for_each(paths, stat_one)
        return found

    async def chown(self, owners: Mapping[str, tuple[int, int]]) -> Collection[str]:
        refused = []

        async def change(path: str) -> None:
            user, group = owners[path]
            with self._as_os_error(path):
                try:
                    await self._client.setstat(path, SFTPAttrs(uid=user, gid=group))
                except (asyncssh.SFTPPermissionDenied, asyncssh.SFTPFailure, asyncssh.SFTPOpUnsupported):
                    refused.append(path)

        await _for_each(list(owners), change)
        return refused

    async def overwrite(self, source: str, target: str) -> None:
        with self._as_os_error(target):
            await self._client.copy(source, target, sparse=False)

    async def put(self, root: str, source: Source) -> None:
        async def create(entry: Entry) -> None:
            path = _join(root, entry.path)
            with self._as_os_error(entry.path or root):
                if entry.kind == "folder":
                    await self._client.mkdir(path, SFTPAttrs(permissions=0o700))
                elif entry.kind == "link":
                    await self._client.symlink(entry.target, path)
                else:
                    with source.open(entry) as read:
                        await self._put_file(path, entry, read)

        folders = sorted((entry for entry in source.entries if entry.kind == "folder"), key=_depth)
        for _, level in groupby(folders, _depth):
            await _for_each(list(level), create)
        await _for_each([entry for entry in source.entries if entry.kind != "folder"], create)

    async def get(self, root: str, sink: Sink) -> None:
        async def fetch(entry: Entry) -> None:
            path = _join(root, entry.path)
            with self._as_os_error(path):
                if entry.kind == "file":
                    with sink.create(entry) as write:
                        await self._get_file(path, entry.size, write)
                elif entry.kind == "link":
                    sink.add(Entry(entry.path, "link", target=await self._client.readlink(path)))
                else:
                    sink.add(entry)

        with self._as_os_error(root):
            level = [_entry("", await self._client.lstat(root))]
        while level:
            await _for_each(level, fetch)
            level = await self._children(root, [entry.path for entry in level if entry.kind == "folder"])

    async def _children(self, root: str, folders: Sequence[str]) -> list[Entry]:
        found = []

        async def scan(folder: str) -> None:
            path = _join(root, folder)
            with self._as_os_error(path):
                async for child in self._client.scandir(path):
                    name = str(child.filename)
                    if "/" in name or not name:
                        raise OSError(errno.EINVAL, f"The host lists the invalid name {name!r}", path)
                    if name not in (".", ".."):
                        found.append(_entry(_join(folder, name), child.attrs))

        await _for_each(folders, scan)
        return found

    async def _count_hard_links(self, folder: str) -> None:
        """Version 3 of SFTP gives the number only in a listing, whose lines are like those of `ls -l`."""
        counts = self._hard_links[folder] = {}
        listed = count(1)
        with suppress(asyncssh.SFTPError):  # The folder may not be readable.
            async with aclosing(cast("AsyncGenerator[SFTPName[str], None]", self._client.scandir(folder))) as children:
                async for child in children:
                    links = "".join(str(child.longname).split()[1:2])
                    if links.isdecimal() and int(links) > 1:
                        counts[str(child.filename)] = int(links)
                    if next(listed) == MAX_NAMES_LISTED:
                        break

    async def _put_file(self, path: str, entry: Entry, read: Read) -> None:
        private = SFTPAttrs(permissions=entry.mode & 0o600)
        file = await self._client.open(path, _CREATE, private, encoding=None, block_size=0)

        async def send(offset: int) -> None:
            async with self._blocks:
                async with self._reading if entry.size > SMALL_FILE_BYTES else nullcontext():
                    data = await read(offset, self._write_bytes)
                await file.write(data, offset)

        await _for_each(range(0, entry.size, self._write_bytes), send, PARALLEL_BLOCKS)
        await file.chmod(entry.mode)
        await file.close()

    async def _get_file(self, path: str, size: int, write: Write) -> None:
        file = await self._client.open(path, asyncssh.FXF_READ, encoding=None, block_size=0)
        step = self._read_bytes
        whole_blocks = range(0, size - size % step, step)

        async def get_whole(offset: int) -> None:
            # Blocks arrive in any order, so a short one would leave a gap of zeros in the copy.
            if not await self._get_block(file, offset, write):
                raise OSError(errno.EIO, "It shrank while it was being sent", path)

        await _for_each(whole_blocks, get_whole, PARALLEL_BLOCKS)
        # The size is only a hint: a log grows, and files in /proc claim to be empty.
        for offset in count(whole_blocks.stop, step):
            if not await self._get_block(file, offset, write):
                break
        await file.close()

    async def _get_block(self, file: SFTPClientFile, offset: int, write: Write) -> bool:
        """Return False if the file ends inside the block. A server may send less than was requested."""
        end = offset + self._read_bytes
        async with self._blocks:
            while offset < end:
                data: bytes = await file.read(end - offset, offset)
                if not data:
                    return False
                await write(offset, data)
                offset += len(data)
        return True

    @contextmanager
    def _as_os_error(self, path: str) -> Iterator[None]:
        try:
            yield
        except (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, ConnectionError) as error:
            raise self._lost_error() from error
        except asyncssh.SFTPNoSuchFile as error:
            raise OSError(errno.ENOENT, "No such file or folder", path) from error
        except asyncssh.SFTPPermissionDenied as error:
            raise OSError(errno.EACCES, "Permission denied", path) from error
        except asyncssh.SFTPError as error:
            explanation = "The host reports a failure, such as a full or read-only disk"
            raise OSError(errno.EIO, explanation if error.reason == "Failure" else error.reason, path) from error
        except asyncssh.Error as error:
            raise self._lost_error() from error


async def _for_each(
    items: Sequence[T], work: Callable[[T], Awaitable[object]], concurrency: int = PARALLEL_NAMES
) -> None:
    """Process up to `concurrency` items at once, so that round trips overlap. The first failure cancels the rest."""

    async def worker(queue: Iterable[T]) -> None:
        for item in queue:
            await work(item)

    if len(items) < 2:
        return await worker(items)
    shared = iter(items)
    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(concurrency, len(items))):
                group.create_task(worker(shared))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def _entry(path: str, attributes: SFTPAttrs) -> Entry:
    mode = attributes.permissions or 0
    return Entry(path, _KINDS.get(stat.S_IFMT(mode), "other"), stat.S_IMODE(mode), attributes.size or 0)


def _join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder and name else folder or name


def _depth(entry: Entry) -> int:
    return entry.path.count("/") + bool(entry.path)
