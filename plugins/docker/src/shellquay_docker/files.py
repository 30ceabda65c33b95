"""A container's files, through its own `cat` and `tar`.

The engine's archive API acts as root whoever the host's user is, sees no tmpfs, and refuses a read-only root.
"""

import asyncio
import errno
import posixpath
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from shlex import join, quote
from typing import cast

import anyio

from shellquay.transports.files import Entry, Files, Kind, Sink, Source
from shellquay_docker import archive
from shellquay_docker.archive import CHUNK_BYTES
from shellquay_docker.execution import STDERR_STREAM, Container, Execution
from shellquay_docker.shell import Shell, failure

_WIND_UP_SEC = 5
# Even with the longest paths, this many fit one program's arguments.
_PATHS_PER_PROGRAM = 250

_RESOLVE = """\
unset CDPATH; cd -P .; links=0
until [ -d "$p" ]; do
  case $p in */*)
    cd -P "${p%/*}/" 2>/dev/null || { printf '%s: No such folder, or it is closed' "${p%/*}"; exit 1; }
  esac
  p=${p##*/}
  [ -L "$p" ] || { printf %s "${PWD%/}/$p"; exit; }
  [ $((links += 1)) -lt 40 ] || { printf '%s: Too many levels of links' "$p"; exit 1; }
  p=$(readlink "./$p" && echo .); p=${p%??}
  case $p in /*) ;; *) p=./$p; esac
done
cd -P "$p"; printf %s "$PWD"
"""
_KINDS = """do
  if [ -L "$p" ]; then echo link; elif [ -d "$p" ]; then echo folder; elif [ -f "$p" ]; then echo file
  elif [ -e "$p" ]; then echo other; else echo none; fi
done"""
_NEEDS_TAR = 'command -v tar >/dev/null || { echo "The container has no tar, which folders need" >&2; exit 1; }'
# A sender's success doesn't show that all arrived: the link can break after it, and the engine drops late output.
_THE_END = b"shellquay:all-was-sent"
# The engine leaves a program blocked when its reader has gone, but it does end that program's input.
_WHILE_HEARD = f"""&
sender=$!; exec 3<&0 4>&1 >/dev/null 2>&1
{{ read -r line <&3; kill $sender; }} 4>&- &
wait $sender && printf {_THE_END.decode()} >&4; status=$?; kill $!; wait; exit $status"""


class ContainerFiles(Files):
    def __init__(self, container: Container) -> None:
        self._container = container
        self._shell = Shell(container)

    def close(self) -> None:
        self._shell.close()

    async def resolve(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            word = '"${HOME:-/}"' + quote(path[1:])
        else:
            word = quote(posixpath.join(".", path))
        return (await self._shell.run(f"p={word}\n{_RESOLVE}")).decode(errors="surrogateescape")

    async def kinds(self, paths: Sequence[str]) -> list[Kind | None]:
        found = (await self._shell.run(f"for p in {join(paths)}; {_KINDS}")).decode().split()
        return [None if kind == "none" else cast(Kind, kind) for kind in found]

    async def rename(self, moves: Mapping[str, str]) -> None:
        lines, into = [":"], defaultdict(list)
        for old, new in moves.items():
            folder, name = posixpath.split(new)
            if name == posixpath.basename(old):
                into[folder].append(old)
            else:  # mv would move it into a folder, or through a link to one.
                lines += [f"[ ! -d {quote(new)} ] || rm {quote(new)}", join(["mv", "-f", old, new])]
        for folder, paths in into.items():
            lines += [join(["mv", "-f", *some, f"{folder}/"]) for some in _in_parts(paths)]
        await self._shell.run("\n".join(lines))

    async def chmod(self, modes: Mapping[str, int]) -> None:
        having = defaultdict(list)
        for path, mode in modes.items():
            having[mode].append(path)
        lines = [join(["chmod", f"{mode:o}", *some]) for mode in having for some in _in_parts(having[mode])]
        await self._shell.run("\n".join([":", *lines]))

    async def remove(self, path: str) -> None:
        await self._shell.run(join(["rm", "-rf", path]))

    async def put(self, root: str, source: Source) -> None:
        top, *rest = source.entries
        if top.kind == "file":
            size, create = top.size, f'umask 077; set -C; cat >"$1" && chmod {top.mode:o} "$1"'
        else:
            size, create = 0, f'{_NEEDS_TAR}; umask 0; mkdir -m 700 "$1" && cd "$1" && tar -xof -'
        if not self._container.engine.half_closes:
            size = await asyncio.to_thread(_archive_size, rest) if top.kind == "folder" else size
            create = f"head -c {size} | {{ {create}; }}"
        async with self._running(create, root) as program:
            for entry in rest if top.kind == "folder" else [top]:
                await _send(program, source, entry)
            await program.send(archive.END if top.kind == "folder" else b"", flush=True)
        if top.kind == "file" and (await self._measure(root)).size != top.size:
            raise OSError(errno.EIO, "The container did not take the whole file")

    async def get(self, root: str, sink: Sink) -> None:
        if await self.kinds([root]) == ["folder"]:
            pack = f'{_NEEDS_TAR}; cd "$1" || exit; tar -cf - . {_WHILE_HEARD}'
            async with self._running(pack, root, takes=False) as program:
                await archive.unpack(program.read, sink)
            return
        entry = await self._measure(root)
        async with self._running(f'cat "$1" {_WHILE_HEARD}', root, takes=False) as program:
            with sink.create(entry) as write:
                await archive.pour(program.read, write)

    async def _measure(self, path: str) -> Entry:
        mode, size = (await self._shell.run(join(["stat", "-c", "%a %s", path]))).split()
        return Entry("", "file", int(mode, 8), int(size))

    @asynccontextmanager
    async def _running(self, script: str, path: str, takes: bool = True) -> AsyncIterator["_Program"]:
        execution = await self._container.start(["sh", "-c", f"unset TAR_OPTIONS; {script}", "sh", path])
        program = _Program(execution, takes)
        try:
            yield program
            await program.finish()
        finally:
            await program.close()


class _Program:
    """Buffers a program's input and output, and raises its own complaint when it fails."""

    def __init__(self, execution: Execution, takes: bool) -> None:
        self._execution = execution
        self._input, self._complaint = bytearray(), bytearray()
        self._output: deque[memoryview] = deque()
        self._held = 0
        # A write to a program that has failed ends the connection, so its complaint is read as it comes.
        self._listening = asyncio.create_task(self._drain()) if takes else None

    async def send(self, data: bytes, flush: bool = False) -> None:
        if self._input or len(data) < CHUNK_BYTES:
            self._input += data
            if len(self._input) < CHUNK_BYTES and not flush:
                return
            data = bytes(self._input)
            self._input.clear()
        if not await self._execution.write(data):
            await self.finish()

    async def read(self, size: int) -> bytes:
        """What the program wrote before `_THE_END`."""
        while self._held < size + len(_THE_END):
            if not await self._receive():
                output = b"".join(self._output)
                await self.finish()
                if not output.endswith(_THE_END):
                    raise OSError(errno.EIO, "The end of the data was lost on its way from the container. Try again")
                return output.removesuffix(_THE_END)
        self._held -= size
        pieces = []
        while size:
            piece = self._output.popleft()
            if len(piece) > size:
                self._output.appendleft(piece[size:])
            pieces.append(piece[:size])
            size -= len(pieces[-1])
        return b"".join(pieces)

    async def finish(self) -> None:
        if self._listening and self._execution.container.engine.half_closes:
            self._execution.end_input()
        await (asyncio.shield(self._listening) if self._listening else self._drain())
        if await self._execution.exit_code() != 0:
            raise failure(self._complaint)

    async def close(self) -> None:
        try:
            if self._listening and not self._listening.done():
                # Core is about to remove what it wrote, so it must have stopped writing.
                self._execution.end_input()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([self._listening], timeout=_WIND_UP_SEC)
        finally:
            self._execution.close()

    async def _receive(self) -> bool:
        message = await self._execution.read()
        if message and message.stream != STDERR_STREAM:
            self._output.append(memoryview(message.data))
            self._held += len(message.data)
        elif message and len(self._complaint) < 2000:
            self._complaint += message.data
        return message is not None

    async def _drain(self) -> None:
        while await self._receive():
            self._output.clear()
            self._held = 0


async def _send(program: _Program, source: Source, entry: Entry) -> None:
    """The root goes as it is, and anything below it as a member of an archive."""
    if entry.path:
        await program.send(archive.header(entry))
    if entry.kind == "file":
        with source.open(entry) as read:
            for offset in range(0, entry.size, CHUNK_BYTES):
                await program.send(await read(offset, CHUNK_BYTES))
    if entry.path:
        await program.send(bytes(archive.padding(entry.size)))


def _archive_size(entries: Sequence[Entry]) -> int:
    members = (len(archive.header(each)) + each.size + archive.padding(each.size) for each in entries)
    return sum(members) + len(archive.END)


def _in_parts(paths: list[str]) -> list[list[str]]:
    return [paths[start : start + _PATHS_PER_PROGRAM] for start in range(0, len(paths), _PATHS_PER_PROGRAM)]
