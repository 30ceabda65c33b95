"""Starts a program in a container, exchanges data with it, and finds out how it ended."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import aiodocker

from shellquay import QuayError, printable, shorten
from shellquay_docker.engine import Engine
from shellquay_docker.frames import Message
from shellquay_docker.stream import ExecStream, StartRefused

_SIGKILL_STATUS = 137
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
        async with engine.request():
            try:
                created = await engine.docker.containers.container(self.reference).exec(
                    list(argv),
                    stdin=True,
                    tty=terminal,
                    user=self.user,
                    environment={"TERM": "xterm-256color"} if terminal else None,
                    detach_keys=_DETACH_KEYS,
                )
                stream = await engine.start_exec(created.id, terminal)
            except (aiodocker.DockerError, StartRefused):
                await engine.running(self.reference)
                raise
        return Execution(self, argv[0], created.id, stream)


class Execution:
    """A running program. The code that starts one must call `close`."""

    def __init__(self, container: Container, program: str, exec_id: str, stream: ExecStream) -> None:
        self.container = container
        self._program = program
        self._exec = container.engine.docker.containers.exec(exec_id)
        self._stream = stream
        self._first_output: bytes | None = None
        self._lost: QuayError | None = None
        container.engine.watch(self._engine_unresponsive)

    async def read(self) -> Message | None:
        """Return the next output, or None at its end."""
        message = await self._stream.read()
        if message and self._first_output is None:
            self._first_output = message.data[:1000]
        return message

    async def write(self, data: bytes) -> bool:
        """Return False if the program no longer accepts input."""
        return await self._stream.write(data)

    def close_input(self) -> None:
        self._stream.close_input()

    async def resize(self, rows: int, cols: int) -> None:
        async with self.container.engine.request():
            await self._exec.resize(h=rows, w=cols)

    def close(self) -> None:
        self.container.engine.unwatch(self._engine_unresponsive)
        self._stream.abort()

    async def exit_code(self) -> int | None:
        """Call this after the output has ended. Return None if the program is still running.

        Raises `QuayError` if the program never started, or if its container or the engine stopped.
        """
        try:
            record = await self._final_record()
        except QuayError as error:
            await self._raise_if_stopped(self.container.reference, probe=False)
            raise _engine_lost_error(error) from error
        if record["Running"]:
            if self._stream.input_closed:
                return None
            raise QuayError("connection_failed", "The Docker engine dropped the connection. The next call reconnects.")
        code: int = record["ExitCode"]
        # A program that never started has no pid, and its only output is the engine's error message.
        if code >= 126 and not record.get("Pid") and (self._first_output or b"").endswith(b"\r\n"):
            await self._raise_if_stopped(record["ContainerID"], probe=False)
            raise self._start_failure()
        if code == _SIGKILL_STATUS:
            await self._raise_if_stopped(record["ContainerID"], probe=True)
        return code

    async def _final_record(self) -> dict[str, Any]:
        for pause in _EXIT_POLLS_SEC:
            if self._lost:
                raise self._lost
            async with self.container.engine.request():
                record = await self._exec.inspect()
            if not record["Running"] and record["ExitCode"] is not None:
                return record
            await asyncio.sleep(pause)
        return {"Running": True}

    async def _raise_if_stopped(self, reference: str, probe: bool) -> None:
        """Programs die before the engine reports their container as stopped, so `probe` tries to start a new one."""
        if self._lost:
            return
        engine = self.container.engine
        try:
            record = await engine.inspect(reference)
        except QuayError as error:
            raise _engine_lost_error(error) from error
        alive = record is not None and record["State"]["Running"] and not record["State"].get("Restarting")
        if not alive or (probe and not await _can_start_programs(Container(engine, reference))):
            name = record["Name"].lstrip("/") if record else self.container.reference
            message = f"Container {name} stopped, which ended everything in it. `docker start` starts it."
            raise QuayError("connection_failed", message)

    def _start_failure(self) -> QuayError:
        output = printable((self._first_output or b"").decode(errors="replace").strip())
        name = self.container.reference
        if f'"{self._program}"' in output and ("not found" in output or "no such file" in output):
            message = f"Container {name} has no {self._program}. Commands need a POSIX shell; busybox will do."
            return QuayError("unsupported_shell", message)
        message = f"The engine could not start {self._program} in container {name}: {shorten(output, 400)}"
        return QuayError("connection_failed", message)

    def _engine_unresponsive(self, error: QuayError) -> None:
        self._lost = error
        self._stream.abort()


def _engine_lost_error(cause: QuayError) -> QuayError:
    return QuayError("connection_failed", f"The connection to the container was lost. {cause.message}")


async def _can_start_programs(container: Container) -> bool:
    try:
        probe = await container.start(["sh", "-c", "echo up"])
    except QuayError:
        return False
    try:
        message = await probe.read()
        return message is not None and message.data.strip() == b"up"
    finally:
        probe.close()
