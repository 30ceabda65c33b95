"""Programs as child processes, on pipes."""

import asyncio
import os
from collections.abc import Sequence
from typing import cast

from shellquay import Host, QuayError
from shellquay.transports import Channel, Receiver, Transport


class LocalTransport(Transport):
    name = "local"
    builtin_hosts = ("local",)

    def address(self, host: Host) -> str:
        return "this machine"

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        try:
            _, process = await asyncio.get_running_loop().subprocess_exec(
                lambda: _Process(receiver), *argv, env=child_environment(), start_new_session=True
            )
        except FileNotFoundError as error:
            raise QuayError(
                "unsupported_shell", f"This machine has no {argv[0]} on the server's PATH."
            ) from error
        except OSError as error:
            raise QuayError("connection_failed", f"Can't start {argv[0]}: {error.strerror}.") from error
        return process


def child_environment() -> dict[str, str]:
    """The server's own settings can hold credentials, so commands don't inherit them."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SHELLQUAY_")}
    return {"PATH": os.defpath, **inherited}


class _Process(asyncio.SubprocessProtocol, Channel):
    def __init__(self, receiver: Receiver) -> None:
        self._receiver = receiver
        self._writable = asyncio.Event()
        self._writable.set()
        self._closed = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))

    async def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)
            await self._writable.wait()

    def close(self) -> None:
        self._closed = True
        self._stdin.close()
        self._free_if_done()

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._receiver.received(fd - 1, data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 0:
            self._writable.set()

    def process_exited(self) -> None:
        self._free_if_done()

    def connection_lost(self, exc: Exception | None) -> None:
        self._process.close()
        code = self._process.get_returncode()
        self._receiver.ended(128 - code if code is not None and code < 0 else code)

    def _free_if_done(self) -> None:
        # A detached child may hold the pipes for ever. Closing earlier would kill the program.
        if self._closed and self._process.get_returncode() is not None:
            self._process.close()
