"""The tar format as a stream. `tarfile` reads and writes the headers; its own streams would block."""

import asyncio
import errno
import sys
import tarfile
import time
from collections.abc import Awaitable, Callable

from shellquay.transports.files import Entry, Kind, Sink, Write

BLOCK = tarfile.BLOCKSIZE
END = bytes(2 * BLOCK)
CHUNK_BYTES = 1024 * 1024

Reader = Callable[[int], Awaitable[bytes]]
"""Returns fewer bytes than it is asked for only at the end."""

_MAX_NAME_BYTES = 64 * 1024
_TYPES: dict[Kind, bytes] = {"file": tarfile.REGTYPE, "folder": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}
_KINDS: dict[bytes, Kind] = {
    tarfile.AREGTYPE: "file",
    tarfile.LNKTYPE: "file",
    **{code: kind for kind, code in _TYPES.items()},
}
_LONG_FIELDS = {tarfile.GNUTYPE_LONGNAME: "path", tarfile.GNUTYPE_LONGLINK: "linkpath"}


def header(entry: Entry) -> bytes:
    member = tarfile.TarInfo(f"./{entry.path}")
    member.type, member.size, member.linkname = _TYPES[entry.kind], entry.size, entry.target
    member.mode = 0o700 if entry.kind == "folder" else entry.mode
    member.mtime = int(time.time())
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def padding(size: int) -> int:
    return -size % BLOCK


async def pour(read: Reader, write: Write, size: int = sys.maxsize) -> None:
    """Copy up to `size` bytes. Each chunk is written while the next is read."""
    offset, data = 0, await read(min(CHUNK_BYTES, size))
    while len(data) == CHUNK_BYTES:
        writing = asyncio.ensure_future(write(offset, data))
        offset += CHUNK_BYTES
        try:
            data = await read(min(CHUNK_BYTES, size - offset))
            await writing
        finally:
            writing.cancel()
    await write(offset, data)


async def unpack(read: Reader, sink: Sink) -> None:
    """Give the sink what `tar -cf - .` wrote."""

    async def exactly(size: int) -> bytes:
        if len(data := await read(size)) < size:
            raise _damaged("ended early")
        return data

    long: dict[str, str] = {}
    while any(block := await exactly(BLOCK)):
        try:
            member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
            size = int(long.get("size", member.size))
        except (tarfile.HeaderError, ValueError):
            raise _damaged("is damaged") from None
        describes_next = member.type in (*_LONG_FIELDS, tarfile.XHDTYPE)
        if size < 0 or (describes_next and size > _MAX_NAME_BYTES):
            raise _damaged("is damaged")
        if describes_next:
            long |= _long_fields(member.type, (await exactly(size + padding(size)))[:size])
            continue
        path, target = _inside(long.get("path", member.name)), long.get("linkpath", member.linkname)
        entry, long = Entry(path, _KINDS.get(member.type, "other"), member.mode, size, target), {}
        if member.islnk():
            sink.duplicate(entry, _inside(target))
        elif entry.kind != "file":
            sink.add(entry)
        else:
            with sink.create(entry) as write:
                await pour(exactly, write, size)
            await exactly(padding(size))


def _long_fields(code: bytes, data: bytes) -> dict[str, str]:
    if code in _LONG_FIELDS:
        return {_LONG_FIELDS[code]: data.rstrip(b"\0").decode(errors="surrogateescape")}
    fields = {}
    while data:  # Each record is "LENGTH key=value\n", and counts itself.
        digits = data[:10].partition(b" ")[0]
        if not digits.isdigit() or int(digits) <= len(digits):
            raise _damaged("is damaged")
        key, _, value = data[len(digits) + 1 : int(digits) - 1].decode(errors="surrogateescape").partition("=")
        fields[key], data = value, data[int(digits) :]
    return fields


def _inside(name: str) -> str:
    return "" if name in (".", "./") else name.removeprefix("./").removesuffix("/")


def _damaged(how: str) -> OSError:
    return OSError(errno.EIO, f"The archive from the container {how}")
