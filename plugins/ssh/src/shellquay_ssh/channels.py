"""Programs on SSH channels, with and without a terminal."""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from asyncssh import SSHClientChannel, SSHClientSession

from shellquay import Host, QuayError, run_script
from shellquay.transports import STDERR, STDOUT, Channel, Pty, Receiver
from shellquay_ssh.dialer import describe

# sshd reports an exit before the last output, so that gets a moment to arrive.
LINGER_SEC = 0.5
NAME_THE_TERMINAL = r'''printf '\036%s\036' "$(tty)"; exec "$@"'''
MAX_GREETING_BYTES = 1 << 16
GREETING_SEC = 10


class Program(SSHClientSession[bytes], Channel):
    def __init__(self, receiver: Receiver, lost: Callable[[str], QuayError]) -> None:
        self._receiver = receiver
        self._lost = lost
        self._writable = asyncio.Event()
        self._writable.set()
        self._started = self._closed = self._ended = False
        self._packets = 0

    async def write(self, data: bytes) -> None:
        if not self._channel.is_closing():
            self._channel.write(data)
            await self._writable.wait()

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._channel.write_eof()
            self._free_if_done()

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
        self._receiver.received(STDERR if datatype else STDOUT, data)

    def eof_received(self) -> bool:
        """A program that has closed its output can still read."""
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
        if not self._started:
            return
        code = self._channel.get_returncode()
        if exc or (code is None and self._cut_off()):
            self._receiver.ended(None, self._lost(describe(exc)))
        else:
            self._receiver.ended(128 - code if code is not None and code < 0 else code)

    def _cut_off(self) -> bool:
        """An orderly disconnect brings no exception, and asyncssh shows it in no public way."""
        return self._channel._conn_closed

    def _free_if_done(self, packets_before: int = -1, checks_left: int = 4) -> None:
        """A detached child may hold the pipes for ever, and sshd keeps the channel as long."""
        if self._ended or not self._closed or self._channel.get_returncode() is None:
            return
        if self._packets == packets_before or not checks_left:
            self._channel.abort()
        else:
            loop = asyncio.get_running_loop()
            loop.call_later(LINGER_SEC, self._free_if_done, self._packets, checks_left - 1)


class NativeCommand(Program):
    """A command with no shell of ours around it, to give it an empty stdin or to end it."""

    def session_started(self) -> None:
        super().session_started()
        self._channel.write_eof()

    def close(self) -> None:
        self._channel.close()


class Terminal(Program, Pty):
    def __init__(self, receiver: Receiver, lost: Callable[[str], QuayError], host: Host, named: bool) -> None:
        """With `named`, the program runs under `NAME_THE_TERMINAL`, and what comes before is dropped."""
        super().__init__(receiver, lost)
        self._host = host
        self._device: str | None = None
        self._greeting = b""
        self._running = asyncio.Event()
        if not named:
            self._running.set()

    async def wait_until_running(self) -> None:
        try:
            await asyncio.wait_for(self._running.wait(), GREETING_SEC)
        except TimeoutError:
            # A start-up file may be asking something.
            self._begin(self._greeting)

    async def write(self, data: bytes) -> None:
        closed = self._channel.is_closing()
        await super().write(data)
        if closed or self._ended:
            raise QuayError("connection_failed", "The terminal has closed, so the input may be lost.")

    def close(self) -> None:
        self._channel.close()

    async def resize(self, rows: int, cols: int) -> None:
        if not self._channel.is_closing():
            self._channel.change_terminal_size(cols, rows)

    async def echoes(self) -> bool | None:
        if self._device is None or self._ended:
            return None
        try:
            result = await run_script(self._host, 'stty -a <"$1"', [self._device], timeout_sec=5)
        except QuayError:
            return None
        flags = result.stdout.replace(b";", b" ").split()
        if b"echo" in flags:
            return True
        # Without `icanon` a line editor may be showing the input by itself.
        return False if b"icanon" in flags else None

    def data_received(self, data: bytes, datatype: int | None) -> None:
        if self._running.is_set():
            self._receiver.received(STDOUT, data)
            return
        self._greeting += data
        if named := re.search(rb"\x1e([^\x1e]*)\x1e", self._greeting):
            self._device = named[1].decode(errors="replace") if named[1].startswith(b"/") else None
            self._begin(self._greeting[named.end() :])
        elif len(self._greeting) > MAX_GREETING_BYTES:
            self._begin(self._greeting)

    def connection_lost(self, exc: Exception | None) -> None:
        self._begin(self._greeting)
        super().connection_lost(exc)

    def _begin(self, output: bytes) -> None:
        self._greeting = b""
        self._running.set()
        if output:
            self._receiver.received(STDOUT, output)
