"""Sends records to a syslog receiver.

The standard library's `SysLogHandler` has no TLS and hides failures, so the messages go through anyio's streams.
"""

import asyncio
import errno
import json
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from logging.handlers import SysLogHandler

import anyio
from anyio.abc import ByteStream
from anyio.streams.tls import TLSStream

from shellquay import audit_time
from shellquay_export.sender import Record, Sender, SendError

APP_NAME = "shellquay"
REJECTION_WAIT_SEC = 0.2
_PART_FIELDS_BYTES = 130
_DATAGRAMS_PER_MS = 4


class SyslogSender(Sender):
    async def send(self, lines: list[bytes]) -> int:
        messages = await asyncio.to_thread(lambda: [each for line in lines for each in self._messages(line)])
        url = self._url
        host, port = url.hostname or "", url.port or (6514 if url.scheme == "tls" else 514)
        if url.scheme == "udp":
            family, *_, address = (await anyio.getaddrinfo(host, port, type=socket.SOCK_DGRAM))[0]
            await _send_datagrams(family, address, messages)
        elif url.scheme == "unix":
            await _send_locally(url.path, messages)
        elif url.scheme == "tcp":
            await _send_stream(await anyio.connect_tcp(host, port), b"\n".join([*messages, b""]))
        else:
            context = await asyncio.to_thread(self._tls_context)
            stream = await anyio.connect_tcp(host, port, ssl_context=context, tls_standard_compatible=False)
            await _send_stream(stream, b"".join(b"%d %b" % (len(each), each) for each in messages))
        return 0

    def _messages(self, line: bytes) -> Iterator[bytes]:
        """Receivers cut long messages, which would break the hash. So a long record is sent in numbered parts."""
        header = self._header(Record(line))
        room = self._settings.export_syslog_max_bytes - len(header)
        if len(line) <= room:
            yield header + line
            return
        # A record is printable ASCII, so escaping it at most doubles its length.
        size = (room - _PART_FIELDS_BYTES) // 2
        starts, record_hash = range(0, len(line), size), line[-66:-2].decode()
        for number, start in enumerate(starts, 1):
            data = line[start : start + size].decode(errors="replace")
            part = {"part": number, "parts": len(starts), "of": record_hash, "data": data}
            yield header + json.dumps(part, separators=(",", ":")).encode()

    def _header(self, record: Record) -> bytes:
        severity = SysLogHandler.LOG_WARNING if record.is_warning else SysLogHandler.LOG_INFO
        priority = SysLogHandler.facility_names[self._settings.export_syslog_facility] * 8 + severity
        if self._url.scheme == "unix":
            # On a local socket, rsyslog and journald understand only the traditional header.
            return f"<{priority}>{APP_NAME}: ".encode()
        machine = _header_field(record.fields.get("machine") or socket.gethostname(), 255)
        pid, event = (_header_field(record.fields.get(name, "-"), 32) for name in ("pid", "event"))
        return f"<{priority}>1 {audit_time(record.time)} {machine} {APP_NAME} {pid} {event} - ".encode()


def _header_field(value: object, limit: int) -> str:
    return re.sub(r"[^!-~]", "_", str(value))[:limit] or "-"


async def _send_stream(stream: ByteStream, data: bytes) -> None:
    """Syslog has no acknowledgements. But a receiver that closes after we do, without a reset, has read everything."""
    async with stream:
        await stream.send(data)
        # A receiver that rejects us, or a proxy with nothing behind it, closes first.
        with anyio.move_on_after(REJECTION_WAIT_SEC):
            with suppress(anyio.EndOfStream):
                await stream.receive()
                raise SendError("it answered, which a syslog receiver doesn't. Check the port and the scheme")
            raise SendError("it closed the connection early. It may want TLS, or a client certificate")
        with suppress(anyio.EndOfStream):
            if isinstance(stream, TLSStream):
                await stream.unwrap()
            else:
                await stream.send_eof()
                await stream.receive()


async def _send_locally(path: str, messages: list[bytes]) -> None:
    try:
        await _send_datagrams(socket.AF_UNIX, path, messages)
    except OSError as error:
        if error.errno != errno.EPROTOTYPE:
            raise
        await _send_stream(await anyio.connect_unix(path), b"\n".join([*messages, b""]))


async def _send_datagrams(family: socket.AddressFamily, address: str | tuple[str, int], messages: list[bytes]) -> None:
    """This uses a plain socket, because anyio's doesn't report that nothing listens on a UDP port."""
    loop = asyncio.get_running_loop()
    with socket.socket(family, socket.SOCK_DGRAM) as connection:
        connection.setblocking(False)
        connection.connect(address)
        for count, message in enumerate(messages, 1):
            await loop.sock_sendall(connection, message)
            if count % _DATAGRAMS_PER_MS == 0:
                # A Unix socket makes us wait for its reader. UDP drops what doesn't fit in the reader's buffer.
                await asyncio.sleep(0 if isinstance(address, str) else 0.001)
        if not isinstance(address, str):
            with anyio.move_on_after(REJECTION_WAIT_SEC):
                await loop.sock_recv(connection, 1)
