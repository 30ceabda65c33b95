"""The connection from a console to a server.

Each server creates one file in a private folder, named after its pid. Consoles list that folder to find servers.
"""

import asyncio
import os
import secrets
import sys
from collections.abc import Awaitable, Callable

from shellquay import LocalEndpoint, UnixEndpoint, write_atomically

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Awaitable[None]]


class LoopbackEndpoint(LocalEndpoint):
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


NativeEndpoint: type[LocalEndpoint] = UnixEndpoint if sys.platform in ("linux", "darwin") else LoopbackEndpoint
