"""Programs on SSH channels, with and without a terminal."""

import asyncio
import re
import secrets
from typing import Any

from asyncssh import SSHClientChannel, SSHClientSession

from shellquay import Host, QuayError, run_script
from shellquay.transports import STDERR, STDOUT, Channel, Pty, Receiver
from shellquay_ssh.connector import Connection, describe
from shellquay_ssh.pool import connection_lost_error

# sshd reports an exit before it sends the last output, so we wait this long for more.
LINGER_SEC = 0.5
MAX_STARTUP_OUTPUT_BYTES = 1 << 16
# A program is flooding when it has printed this much since its last input, and is still sending large packets.
FLOOD_BYTES = 1 << 17
FLOOD_PACKET_BYTES = 4096


class Handshake:
    """A receiver that holds output back until our script prints a marker, which proves that it is running.

    A login can exit with status 0 without having run the requested command, so the status proves nothing.
    """

    def __init__(self, receiver: Receiver | None = None) -> None:
        self._receiver = receiver
        self._nonce = secrets.token_hex(8)
        self._marker = re.compile(rb"\x1e%b([^\x1e]*)\x1e" % self._nonce.encode())
        self._output = [b"", b""]
        self.payload: str | None = None
        """The text that came with the marker. None until the marker has arrived."""
        self.settled = asyncio.Event()
        """Set when the marker arrives or the channel ends."""
        self.finished = asyncio.Event()
        """Set when the channel ends."""
        self.exit_code: int | None = None
        self.error: QuayError | None = None

    def script(self, payload: str = "") -> str:
        """Return sh code that prints the marker. `payload` is expanded as in double quotes."""
        return rf'''printf '\036{self._nonce}%s\036' "{payload}"'''

    @property
    def output(self) -> str:
        """The end of the output that has not been passed on, from both streams."""
        return b"\n".join(self._output).decode(errors="replace").strip()

    def received(self, stream: int, data: bytes) -> None:
        if self.payload is not None and self._receiver:
            self._receiver.received(stream, data)
            return
        data = self._output[stream] + data
        self._output[stream] = data[-MAX_STARTUP_OUTPUT_BYTES:]
        if stream == STDOUT and self.payload is None and (marker := self._marker.search(data)):
            self.payload = marker[1].decode(errors="replace")
            self.settled.set()
            # The program's first errors can overtake the marker, so stderr is passed on in full.
            held, self._output = (data[marker.end() :], self._output[STDERR]), [b"", b""]
            for each in (STDOUT, STDERR):
                if held[each]:
                    self.received(each, held[each])

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        self.exit_code, self.error = exit_code, error
        self.settled.set()
        self.finished.set()
        if self.payload is not None and self._receiver:
            self._receiver.ended(exit_code, error)


class Program(SSHClientSession[bytes], Channel):
    """Adapts an asyncssh session to core's `Channel` and `Receiver`."""

    def __init__(self, connection: Connection, receiver: Receiver, host: Host) -> None:
        self._connection = connection
        self._receiver = receiver
        self._host = host
        self._writable = asyncio.Event()
        self._writable.set()
        self._started = self._closed = self._ended = False
        self._packets = self._bytes_since_input = 0

    @property
    def closing(self) -> bool:
        """Whether the program can no longer be sent input."""
        return self._channel.is_closing()

    @property
    def congested(self) -> bool:
        return self._connection.congested

    def send(self, data: bytes) -> None:
        """Queue input without waiting. It is dropped if the channel is closing."""
        if not self.closing:
            self._channel.write(data)
            self._bytes_since_input = 0

    async def write(self, data: bytes) -> None:
        if not self.closing:
            self.send(data)
            await self._writable.wait()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._channel.write_eof()
            self._free_if_done()

    def abort(self) -> None:
        """Close the channel now, and discard any further output."""
        self._channel.abort()

    def pause_output(self, paused: bool) -> None:
        if paused:
            self._channel.pause_reading()
        else:
            self._channel.resume_reading()

    def connection_made(self, chan: SSHClientChannel[bytes]) -> None:
        self._channel = chan

    def session_started(self) -> None:
        self._started = True

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._packets += 1
        self._bytes_since_input += len(data)
        if self._bytes_since_input > FLOOD_BYTES and len(data) >= FLOOD_PACKET_BYTES:
            self._connection.mark_congested()
        self._receiver.received(STDERR if datatype else STDOUT, data)

    def eof_received(self) -> bool:
        """Keep stdin open: a program that has closed its output can still read."""
        return True

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()

    def exit_status_received(self, status: int) -> None:
        self._free_if_done()

    def exit_signal_received(self, *signal: Any, **named: Any) -> None:
        self._free_if_done()

    def connection_lost(self, exc: Exception | None) -> None:
        self._ended = True
        self._writable.set()
        if self._started:
            # An orderly disconnect has no exception, and asyncssh tells the channels before it tells the connection.
            asyncio.get_running_loop().call_soon(self._report_end, exc)

    def _report_end(self, error: Exception | None) -> None:
        code = self._channel.get_returncode()
        if error or (code is None and self._connection.lost):
            self._receiver.ended(None, connection_lost_error(self._host.address, describe(error)))
        else:
            self._receiver.ended(128 - code if code is not None and code < 0 else code)

    def _free_if_done(self, packets_before: int = -1, checks_left: int = 4) -> None:
        """Close the channel once output stops. sshd would keep it for as long as a detached child holds the pipes."""
        if self._ended or not self._closed or self._channel.get_returncode() is None:
            return
        if self._packets == packets_before or not checks_left:
            self.abort()
        else:
            loop = asyncio.get_running_loop()
            loop.call_later(LINGER_SEC, self._free_if_done, self._packets, checks_left - 1)


class NativeCommand(Program):
    """A command on a host with no POSIX shell. It gets an empty stdin, and closing its channel is all that stops it."""

    def session_started(self) -> None:
        super().session_started()
        self._channel.write_eof()

    def close(self) -> None:
        self._channel.close()


class Terminal(Program, Pty):
    device: str | None = None
    """The terminal's path on the host, if it is known."""

    async def write(self, data: bytes) -> None:
        closed = self.closing
        await super().write(data)
        if closed or self._ended:
            raise QuayError("connection_failed", "The terminal has closed, so the input may be lost.")

    def close(self) -> None:
        self._channel.close()

    async def resize(self, rows: int, cols: int) -> None:
        if not self.closing:
            self._channel.change_terminal_size(cols, rows)

    async def echoes(self) -> bool | None:
        if self.device is None or self._ended:
            return None
        try:
            result = await run_script(self._host, 'stty -a <"$1"', [self.device], timeout_sec=5)
        except QuayError:
            return None
        flags = result.stdout.replace(b";", b" ").split()
        if b"echo" in flags:
            return True
        # With `icanon` off too, a line editor may be showing the input itself.
        return False if b"icanon" in flags else None

    def data_received(self, data: bytes, datatype: int | None) -> None:
        super().data_received(data, None)
