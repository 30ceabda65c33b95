"""Connects asyncssh's SFTP client to an SFTP server on a channel that we opened ourselves.

asyncssh's public API starts SFTP only as a subsystem of a connection, and fails if a start-up file prints anything
first. For such hosts the client talks to an SSH server inside this process, which relays the cleaned stream.
The two ends share a socket pair, so nothing listens for connections.
"""

import asyncio
import re
import socket
from typing import Any

import asyncssh
from asyncssh import SSHClientConnection, SSHServerChannel

from shellquay import QuayError
from shellquay.transports import STDOUT
from shellquay_ssh.channels import Program
from shellquay_ssh.connector import FASTEST_CIPHERS_FIRST, MAX_PACKET_BYTES

_VERSION_PACKET = re.compile(rb"(?s)\0\0..\x02\0\0\0\x03")


class SftpRelay(asyncssh.SSHServerSession[bytes]):
    """The session of the in-process server, and the `Receiver` of the channel to the real SFTP server."""

    def __init__(self) -> None:
        self._startup_output: bytes | None = b""
        self._local: SSHServerChannel[bytes] | None = None
        self._remote: Program | None = None
        self._client: SSHClientConnection | None = None

    async def connect(self, remote: Program) -> SSHClientConnection:
        """Return a connection whose SFTP subsystem is `remote`."""
        self._remote = remote
        key = asyncssh.generate_private_key("ssh-ed25519")
        client_socket, server_socket = socket.socketpair()
        common: dict[str, Any] = {"config": None, "gss_host": None, "encoding": None, "max_pktsize": MAX_PACKET_BYTES}
        _, self._client = await asyncio.gather(
            asyncssh.run_server(server_socket, server_factory=lambda: _Server(self), server_host_keys=[key], **common),
            asyncssh.connect(
                "sftp-relay",  # Only a label: with `sock`, it is not looked up.
                sock=client_socket,
                known_hosts=([key.convert_to_public()], [], []),
                client_keys=None,
                encryption_algs=FASTEST_CIPHERS_FIRST,
                compression_algs=None,
                **common,
            ),
        )
        return self._client

    def close(self) -> None:
        if self._client:
            self._client.abort()
        if self._remote:
            self._remote.abort()

    def connection_made(self, chan: SSHServerChannel[bytes]) -> None:
        self._local = chan

    def subsystem_requested(self, subsystem: str) -> bool:
        return self._remote is not None and not self._remote.closing

    def data_received(self, data: bytes, datatype: int | None) -> None:
        # No flow control is needed: the client limits how many requests it has in flight.
        if self._remote:
            self._remote.send(data)

    def eof_received(self) -> bool:
        if self._remote:
            self._remote.close()
        return True

    def received(self, stream: int, data: bytes) -> None:
        if stream != STDOUT:
            return
        if self._startup_output is not None:
            data = self._startup_output + data
            if not (version := _VERSION_PACKET.search(data)):
                self._startup_output = data[-8:]
                return
            self._startup_output, data = None, data[version.start() :]
        if self._local and not self._local.is_closing():
            self._local.write(data)

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        if self._local:
            self._local.close()


class _Server(asyncssh.SSHServer):
    def __init__(self, session: SftpRelay) -> None:
        self._session = session

    def begin_auth(self, username: str) -> bool:
        return False

    def session_requested(self) -> SftpRelay:
        return self._session
