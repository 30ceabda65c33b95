"""The connection from a console to a server.

Each server creates one file in a private folder, named after its pid. Consoles list that folder to find servers.
"""

import asyncio
import os
import secrets
import socket
import struct
import sys
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from shellquay import write_atomically

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]

MAX_SOCKET_PATH_BYTES = 100


class Endpoint(ABC):
    def __init__(self, path: Path) -> None:
        self.path = path

    @abstractmethod
    async def listen(self, handler: Handler) -> asyncio.Server: ...

    @abstractmethod
    async def connect(self) -> Streams: ...

    @abstractmethod
    async def peer_pid(self, streams: Streams) -> int:
        """Return the pid of the process at the other end of an accepted connection."""


class UnixEndpoint(Endpoint):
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


class LoopbackEndpoint(Endpoint):
    """A loopback TCP port, for systems that can't report a peer's pid. The file holds the port and a password."""

    async def listen(self, handler: Handler) -> asyncio.Server:
        self._password = secrets.token_hex(32).encode()
        server = await asyncio.start_server(handler, "127.0.0.1", 0)
        write_atomically(self.path, b"%d %b" % (server.sockets[0].getsockname()[1], self._password))
        return server

    async def connect(self) -> Streams:
        port, password = self.path.read_bytes().split()
        reader, writer = await asyncio.open_connection("127.0.0.1", int(port))
        writer.write(b"%b %d\n" % (password, os.getpid()))
        return reader, writer

    async def peer_pid(self, streams: Streams) -> int:
        password, pid = (await streams[0].readline()).split()
        if not secrets.compare_digest(password, self._password):
            raise ConnectionError("wrong password")
        return int(pid)


NativeEndpoint: type[Endpoint] = UnixEndpoint if sys.platform in ("linux", "darwin") else LoopbackEndpoint
