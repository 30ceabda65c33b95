"""How `terminal attach`, `list` and `kill` reach a terminal that an agent opened.

Each terminal has a Unix socket in shellquay's home folder. A client sends one line of JSON with its `request`, and
gets one back: the terminal's description, or an error. After `watch` or `type` the server goes on with a line for
each frame, and after `type` the client sends its keys as plain bytes. A frame can have a `notice` for the status line.
"""

import asyncio
import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from shellquay import QuayError, UnixEndpoint
from shellquay_terminal.password import folder

SUFFIX = ".v1"
"""The protocol version, which ends each socket's name. Different releases can then run side by side."""
REPLY_TIMEOUT_SEC = 10

Request = Literal["describe", "watch", "type", "kill"]


def own_socket(home: Path, terminal_id: str) -> Path:
    return folder(home) / f"{terminal_id}-{os.getpid()}{SUFFIX}"


def sockets(home: Path) -> dict[str, Path]:
    return {path.name.partition("-")[0]: path for path in folder(home).glob(f"term_*-[0-9]*{SUFFIX}")}


def encode(message: dict[str, Any]) -> bytes:
    return json.dumps(message, separators=(",", ":")).encode() + b"\n"


@dataclass
class Connection:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def receive(self) -> dict[str, Any]:
        """Return the next message. Raise the server's error, or one that says that it has gone."""
        line = bytearray()
        try:
            while not line.endswith(b"\n"):
                try:
                    line += await self.reader.readuntil()
                except asyncio.LimitOverrunError as long_line:
                    line += await self.reader.readexactly(long_line.consumed)
        except (OSError, EOFError):
            raise _server_gone() from None
        message: dict[str, Any] = json.loads(line)
        if "error" in message:
            raise QuayError(message["error"], message["message"])
        return message


@asynccontextmanager
async def connect(path: Path, request: Request) -> AsyncIterator[tuple[Connection, dict[str, Any]]]:
    """Yield the connection and the terminal's description."""
    pid = int(path.stem.partition("-")[2])
    try:
        connection = Connection(*await UnixEndpoint(path).connect())
    except (ConnectionRefusedError, FileNotFoundError):
        _remove_if_orphaned(path, pid)
        raise _server_gone() from None
    except OSError as error:
        raise QuayError("connection_failed", f"Can't reach the terminal's server (process {pid}): {error}") from None
    with closing(connection.writer):
        connection.writer.write(encode({"request": request}))
        try:
            description = await asyncio.wait_for(connection.receive(), REPLY_TIMEOUT_SEC)
        except TimeoutError:
            message = f"The terminal's server (process {pid}) did not answer. It may be suspended."
            raise QuayError("connection_failed", message) from None
        yield connection, description


def _server_gone() -> QuayError:
    return QuayError("terminal_not_found", "The terminal is gone: its server has stopped, or has closed it.")


def _remove_if_orphaned(path: Path, pid: int) -> None:
    import psutil

    with suppress(OSError):
        if not psutil.pid_exists(pid):
            path.unlink()
