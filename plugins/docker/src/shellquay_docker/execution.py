"""Programs in a container: starting one, its bytes, and finding out how it ended."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import aiodocker
from aiodocker.execs import Exec
from aiodocker.stream import Message, Stream

from shellquay import QuayError, printable, shorten
from shellquay_docker.engine import Engine
from shellquay_docker.frames import Frames

STDERR_STREAM = 2
_KILLED = 137
# Above what one read of the socket brings, or each would pause and resume it.
_READ_AHEAD_BYTES = 1 << 19
_EXIT_POLLS_SEC = (0.002, 0.01, 0.05, 0.1, 0.3, 0.5, 1, 2)
# The engine holds back the first of these keys until it sees the next. Its default would be Ctrl-P.
_DETACH_KEYS = ",".join(["ctrl-@", *"shellquay-never-detaches"])


@dataclass(frozen=True)
class Container:
    engine: Engine
    reference: str
    """Its name or id."""
    user: str = ""

    async def start(self, argv: Sequence[str], *, terminal: bool = False) -> Execution:
        engine = self.engine
        async with engine.asking():
            try:
                made = await engine.docker.containers.container(self.reference).exec(
                    list(argv),
                    stdin=True,
                    tty=terminal,
                    user=self.user,
                    environment={"TERM": "xterm-256color"} if terminal else None,
                    detach_keys=_DETACH_KEYS,
                )
                stream = await made.start().__aenter__()
            except aiodocker.DockerError:
                await engine.running(self.reference)
                raise
        return Execution(self, argv[0], made, stream)


class Execution:
    """A running program. Whoever starts one calls `close`."""

    def __init__(self, container: Container, program: str, made: Exec, stream: Stream) -> None:
        self.container = container
        self._program = program
        self._exec = made
        self._stream = stream
        # aiodocker has no public way to end the input alone, or to ask whether the connection stands.
        response: Any = stream._resp
        self._socket: asyncio.Transport = response.connection.transport
        self._response = response
        # The engine never takes what an ended program left unread, and an orderly close would wait for that.
        response.connection.protocol.eof_received = self._socket.abort
        _read_in_bulk(response.connection.protocol._payload_parser)
        self._input_ended = False
        self._first_output: bytes | None = None
        self._lost: QuayError | None = None
        container.engine.watch(self._lose)

    async def read(self) -> Message | None:
        """The next output, or None at its end."""
        message = await self._stream.read_out()
        if message and self._first_output is None:
            self._first_output = message.data[:1000]
        return message

    async def write(self, data: bytes) -> bool:
        """False once the program takes no more."""
        if not (self._input_ended or self._socket.is_closing()):
            with suppress(OSError):
                await self._stream.write_in(data)
                return not self._socket.is_closing()
        return False

    def end_input(self) -> None:
        """Where the connection can't be half closed, later output is lost."""
        if not self._input_ended:
            self._input_ended = True
            with suppress(OSError):
                self._socket.write_eof() if self._socket.can_write_eof() else self._socket.close()

    async def resize(self, rows: int, cols: int) -> None:
        async with self.container.engine.asking():
            await self._exec.resize(h=rows, w=cols)

    def close(self) -> None:
        self.container.engine.unwatch(self._lose)
        self._stream._closed = True
        if not self._socket.is_closing() and self._socket.get_write_buffer_size():
            self._socket.abort()
        self._response.close()

    async def exit_code(self) -> int | None:
        """After the output's end. Raises where it wasn't the program's own doing; None if it still runs."""
        try:
            record = await self._final_record()
        except QuayError as error:
            await self._raise_if_stopped(self.container.reference, probe=False)
            raise _engine_lost(error) from error
        if record["Running"]:
            if self._input_ended:
                return None
            raise QuayError("connection_failed", "The Docker engine dropped the connection. The next call reconnects.")
        code: int = record["ExitCode"]
        # A program that never started has no process, and the engine's own complaint as its only output.
        if code >= 126 and not record.get("Pid") and (self._first_output or b"").endswith(b"\r\n"):
            await self._raise_if_stopped(record["ContainerID"], probe=False)
            raise self._start_failure()
        if code == _KILLED:
            await self._raise_if_stopped(record["ContainerID"], probe=True)
        return code

    async def _final_record(self) -> dict[str, Any]:
        for pause in _EXIT_POLLS_SEC:
            if self._lost:
                raise self._lost
            async with self.container.engine.asking():
                record = await self._exec.inspect()
            if not record["Running"] and record["ExitCode"] is not None:
                return record
            await asyncio.sleep(pause)
        return {"Running": True}

    async def _raise_if_stopped(self, reference: str, probe: bool) -> None:
        """A container's programs die before the engine calls it stopped, but no new one starts by then."""
        if self._lost:
            return
        engine = self.container.engine
        try:
            record = await engine.inspect(reference)
        except QuayError as error:
            raise _engine_lost(error) from error
        alive = record is not None and record["State"]["Running"] and not record["State"].get("Restarting")
        if not alive or (probe and not await _starts_programs(Container(engine, reference))):
            name = record["Name"].lstrip("/") if record else self.container.reference
            message = f"Container {name} stopped, which ended all that ran in it. `docker start` starts it."
            raise QuayError("connection_failed", message)

    def _start_failure(self) -> QuayError:
        said = printable((self._first_output or b"").decode(errors="replace").strip())
        name = self.container.reference
        if f'"{self._program}"' in said and ("not found" in said or "no such file" in said):
            message = f"Container {name} has no {self._program}. Commands need a POSIX shell; busybox will do."
            return QuayError("unsupported_shell", message)
        message = f"The engine could not start {self._program} in container {name}: {shorten(said, 400)}"
        return QuayError("connection_failed", message)

    def _lose(self, error: QuayError) -> None:
        self._lost = error
        self._socket.abort()


def _read_in_bulk(parser: Any) -> None:
    """Take over from aiodocker's parser, which may already hold the start of a frame."""
    if parser and not parser.tty:
        parser.queue._limit = _READ_AHEAD_BYTES
        parser.feed_data = Frames(parser.queue.feed_data).feed_data
        parser.feed_data(bytes(parser._buf))


def _engine_lost(cause: QuayError) -> QuayError:
    return QuayError("connection_failed", f"The link to the container was lost. {cause.message}")


async def _starts_programs(container: Container) -> bool:
    try:
        probe = await container.start(["sh", "-c", "echo up"])
    except QuayError:
        return False
    try:
        message = await probe.read()
        return message is not None and message.data.strip() == b"up"
    finally:
        probe.close()
