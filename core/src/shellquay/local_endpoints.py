"""Connections from a person's command to a running server, which can tell what process is at the other end."""

import asyncio
import os
import socket
import struct
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

MAX_SOCKET_PATH_BYTES = 100


class LocalEndpoint(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    async def listen(self, handler: Handler) -> asyncio.Server: ...

    @abstractmethod
    async def connect(self) -> Streams: ...

    @abstractmethod
    async def peer_pid(self, streams: Streams) -> int:
        """Return the pid of the process at the other end of an accepted connection."""


class UnixEndpoint(LocalEndpoint):
    """A Unix socket. The kernel reports the pid of each peer."""

    async def listen(self, handler: Handler) -> asyncio.Server:
        listener = socket.socket(socket.AF_UNIX)
        try:
            with self._short_path() as path:
                listener.bind(path)
            self.path.chmod(0o600)
            return await asyncio.start_unix_server(handler, sock=listener)
        except BaseException:
            listener.close()
            raise

    async def connect(self) -> Streams:
        with self._short_path() as path:
            return await asyncio.open_unix_connection(path)

    async def peer_pid(self, streams: Streams) -> int:
        connection = streams[1].get_extra_info("socket")
        if sys.platform == "linux":
            credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
            return int(struct.unpack("3i", credentials)[0])
        sol_local, local_peerpid = 0, 2
        return int(connection.getsockopt(sol_local, local_peerpid))

    @contextmanager
    def _short_path(self) -> Iterator[str]:
        """Yield a path to the socket that fits the system's length limit, through a symlink if necessary."""
        if len(bytes(self.path)) <= MAX_SOCKET_PATH_BYTES:
            yield str(self.path)
            return
        # Use /tmp, because TMPDIR may be too long as well.
        with tempfile.TemporaryDirectory(dir="/tmp") as link_folder:
            os.symlink(self.path.parent, f"{link_folder}/to")
            yield f"{link_folder}/to/{self.path.name}"
