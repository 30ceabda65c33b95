"""Reads and writes a container's files with its own `cat` and `tar`.

The engine's archive API is unsuitable: it always acts as root, can't see tmpfs mounts, and refuses a read-only root.
"""

import asyncio
import errno
import posixpath
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from shlex import join, quote
from typing import cast

import anyio

from shellquay.transports.files import Attributes, Entry, Files, Kind, Sink, Source
from shellquay_docker import archive
from shellquay_docker.archive import CHUNK_BYTES
from shellquay_docker.execution import Container, Execution
from shellquay_docker.frames import STDERR_STREAM
from shellquay_docker.shell import Shell, script_error

_EXIT_WAIT_SEC = 5
# Even with the longest paths, this many fit into one program's arguments.
_PATHS_PER_PROGRAM = 250

_RESOLVE = """\
unset CDPATH; cd -P .; links=0
until [ -d "$p" ]; do
  case $p in */*)
    cd -P "${p%/*}/" 2>/dev/null || { printf '%s: No such folder, or permission denied' "${p%/*}"; exit 1; }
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
# Follows the data. The sender's exit status doesn't prove that everything arrived: the connection can break after
# it has exited, and the engine can drop late output.
_END_MARKER = b"shellquay:all-was-sent"
# Kills the sender when stdin ends. If we disconnect, the engine closes stdin but leaves the sender blocked on stdout.
_UNTIL_STDIN_ENDS = f"""&
sender=$!; exec 3<&0 4>&1 >/dev/null 2>&1
{{ read -r line <&3; kill $sender; }} 4>&- &
wait $sender && printf {_END_MARKER.decode()} >&4; status=$?; kill $!; wait; exit $status"""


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

    async def rename(self, renames: Mapping[str, str]) -> None:
        lines, into = [":"], defaultdict(list)
        for old, new in renames.items():
            folder, name = posixpath.split(new)
            if name == posixpath.basename(old):
                into[folder].append(old)
            else:  # mv would move it into a folder, or through a link to one.
                lines += [f"[ ! -d {quote(new)} ] || rm {quote(new)}", join(["mv", "-f", old, new])]
        for folder, paths in into.items():
            lines += [join(["mv", "-f", *batch, f"{folder}/"]) for batch in _batches(paths)]
        await self._shell.run("\n".join(lines))

    async def chmod(self, modes: Mapping[str, int]) -> None:
        paths_by_mode = defaultdict(list)
        for path, mode in modes.items():
            paths_by_mode[mode].append(path)
        lines = [
            join(["chmod", f"{mode:o}", *batch]) for mode in paths_by_mode for batch in _batches(paths_by_mode[mode])
        ]
        await self._shell.run("\n".join([":", *lines]))

    async def remove(self, path: str) -> None:
        await self._shell.run(join(["rm", "-rf", path]))

    async def attributes(self, paths: Sequence[str]) -> Mapping[str, Attributes]:
        lines = [join(["stat", "-c", "%a %u %g %h", *batch]) for batch in _batches(list(paths))]
        rows = map(bytes.split, (await self._shell.run("\n".join([":", *lines]))).splitlines())
        return {
            path: Attributes(int(mode, 8), (int(user), int(group)), int(links))
            for path, (mode, user, group, links) in zip(paths, rows, strict=True)
        }

    async def chown(self, owners: Mapping[str, tuple[int, int]]) -> Collection[str]:
        paths_by_owner = defaultdict(list)
        for path, (user, group) in owners.items():
            paths_by_owner[f"{user}:{group}"].append(path)
        batches = [(owner, batch) for owner, paths in paths_by_owner.items() for batch in _batches(paths)]
        lines = [
            f"{join(['chown', owner, *batch])} 2>/dev/null || echo {at}" for at, (owner, batch) in enumerate(batches)
        ]
        failed = (await self._shell.run("\n".join([":", *lines]))).split()
        return [path for at in failed for path in batches[int(at)][1]]

    async def overwrite(self, source: str, target: str) -> None:
        await self._shell.run(f"cat {quote(source)} >{quote(target)}")

    async def put(self, root: str, source: Source) -> None:
        top, *rest = source.entries
        if top.kind == "file":
            size, create = top.size, f'umask 077; set -C; cat >"$1" && chmod {top.mode:o} "$1"'
        else:
            size, create = 0, f'{_NEEDS_TAR}; umask 0; mkdir -m 700 "$1" && cd "$1" && tar -xof -'
        if not self._container.engine.can_half_close:
            size = await asyncio.to_thread(_archive_size, rest) if top.kind == "folder" else size
            create = f"head -c {size} | {{ {create}; }}"
        async with self._running(create, root) as program:
            for entry in rest if top.kind == "folder" else [top]:
                await _send(program, source, entry)
            await program.send(archive.END if top.kind == "folder" else b"", flush=True)
        if top.kind == "file" and (await self._stat(root)).size != top.size:
            raise OSError(errno.EIO, "The container did not receive the whole file")

    async def get(self, root: str, sink: Sink) -> None:
        if await self.kinds([root]) == ["folder"]:
            pack = f'{_NEEDS_TAR}; cd "$1" || exit; tar -cf - . {_UNTIL_STDIN_ENDS}'
            async with self._running(pack, root, uploading=False) as program:
                await archive.unpack(program.read, sink)
            return
        entry = await self._stat(root)
        async with self._running(f'cat "$1" {_UNTIL_STDIN_ENDS}', root, uploading=False) as program:
            with sink.create(entry) as write:
                await archive.copy_stream(program.read, write)

    async def _stat(self, path: str) -> Entry:
        mode, size = (await self._shell.run(join(["stat", "-c", "%a %s", path]))).split()
        return Entry("", "file", int(mode, 8), int(size))

    @asynccontextmanager
    async def _running(self, script: str, path: str, uploading: bool = True) -> AsyncIterator["_TransferProgram"]:
        execution = await self._container.start(["sh", "-c", f"unset TAR_OPTIONS; {script}", "sh", path])
        program = _TransferProgram(execution, uploading)
        try:
            yield program
            await program.finish()
        finally:
            await program.close()


class _TransferProgram:
    """Buffers a program's input and output, and raises its error message if it fails."""

    def __init__(self, execution: Execution, uploading: bool) -> None:
        self._execution = execution
        self._input, self._stderr = bytearray(), bytearray()
        self._output: deque[memoryview] = deque()
        self._buffered_bytes = 0
        # A write to a program that has failed ends the connection, so stderr must be read as it arrives.
        self._reader = asyncio.create_task(self._drain()) if uploading else None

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
        """Return up to `size` bytes of the output that precedes `_END_MARKER`."""
        while self._buffered_bytes < size + len(_END_MARKER):
            if not await self._receive():
                output = b"".join(self._output)
                await self.finish()
                if not output.endswith(_END_MARKER):
                    raise OSError(errno.EIO, "The end of the data was lost on its way from the container. Try again")
                return output.removesuffix(_END_MARKER)
        self._buffered_bytes -= size
        pieces = []
        while size:
            piece = self._output.popleft()
            if len(piece) > size:
                self._output.appendleft(piece[size:])
            pieces.append(piece[:size])
            size -= len(pieces[-1])
        return b"".join(pieces)

    async def finish(self) -> None:
        if self._reader and self._execution.container.engine.can_half_close:
            self._execution.close_input()
        await (asyncio.shield(self._reader) if self._reader else self._drain())
        if await self._execution.exit_code() != 0:
            raise script_error(self._stderr)

    async def close(self) -> None:
        try:
            if self._reader and not self._reader.done():
                # Core is about to remove the partial upload, so wait until the program has stopped writing.
                self._execution.close_input()
                with anyio.CancelScope(shield=True):
                    await asyncio.wait([self._reader], timeout=_EXIT_WAIT_SEC)
        finally:
            self._execution.close()

    async def _receive(self) -> bool:
        message = await self._execution.read()
        if message and message.stream != STDERR_STREAM:
            self._output.append(memoryview(message.data))
            self._buffered_bytes += len(message.data)
        elif message and len(self._stderr) < 2000:
            self._stderr += message.data
        return message is not None

    async def _drain(self) -> None:
        while await self._receive():
            self._output.clear()
            self._buffered_bytes = 0


async def _send(program: _TransferProgram, source: Source, entry: Entry) -> None:
    """Send a single file as raw data, and an entry inside a folder as a tar member."""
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


def _batches(paths: list[str]) -> list[list[str]]:
    return [paths[start : start + _PATHS_PER_PROGRAM] for start in range(0, len(paths), _PATHS_PER_PROGRAM)]
