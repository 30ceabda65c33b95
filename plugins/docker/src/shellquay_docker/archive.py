"""Reads and writes tar archives as async streams. `tarfile` handles only the headers, because its I/O blocks."""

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
"""Returns as many bytes as requested, or fewer at the end of the stream."""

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


async def copy_stream(read: Reader, write: Write, size: int = sys.maxsize) -> None:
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
    """Pass the entries in the output of `tar -cf - .` to the sink."""

    async def read_exactly(size: int) -> bytes:
        if len(data := await read(size)) < size:
            raise _damaged("ended early")
        return data

    overrides: dict[str, str] = {}
    while any(block := await read_exactly(BLOCK)):
        try:
            member = tarfile.TarInfo.frombuf(block, "utf-8", "surrogateescape")
            size = int(overrides.get("size", member.size))
        except (tarfile.HeaderError, ValueError):
            raise _damaged("is damaged") from None
        is_extended_header = member.type in (*_LONG_FIELDS, tarfile.XHDTYPE)
        if size < 0 or (is_extended_header and size > _MAX_NAME_BYTES):
            raise _damaged("is damaged")
        if is_extended_header:
            overrides |= _extended_fields(member.type, (await read_exactly(size + padding(size)))[:size])
            continue
        path, target = _relative_path(overrides.get("path", member.name)), overrides.get("linkpath", member.linkname)
        entry, overrides = Entry(path, _KINDS.get(member.type, "other"), member.mode, size, target), {}
        if member.islnk():
            sink.duplicate(entry, _relative_path(target))
        elif entry.kind != "file":
            sink.add(entry)
        else:
            with sink.create(entry) as write:
                await copy_stream(read_exactly, write, size)
            await read_exactly(padding(size))


def _extended_fields(code: bytes, data: bytes) -> dict[str, str]:
    if code in _LONG_FIELDS:
        return {_LONG_FIELDS[code]: data.rstrip(b"\0").decode(errors="surrogateescape")}
    fields = {}
    while data:  # Each record is "LENGTH key=value\n", and LENGTH includes itself.
        digits = data[:10].partition(b" ")[0]
        if not digits.isdigit() or int(digits) <= len(digits):
            raise _damaged("is damaged")
        key, _, value = data[len(digits) + 1 : int(digits) - 1].decode(errors="surrogateescape").partition("=")
        fields[key], data = value, data[int(digits) :]
    return fields


def _relative_path(name: str) -> str:
    return "" if name in (".", "./") else name.removeprefix("./").removesuffix("/")


def _damaged(how: str) -> OSError:
    return OSError(errno.EIO, f"The archive from the container {how}")
