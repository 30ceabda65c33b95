"""Programs as child processes, on pseudo-terminals. POSIX only, so import this on first use."""

import asyncio
import os
import signal
import termios
from collections.abc import Mapping, Sequence
from contextlib import suppress

import anyio

from shellquay import QuayError
from shellquay.transports import STDOUT, Pty, Receiver

HANG_UP_GRACE_SEC = 0.5
# One turn of the event loop reads at most this much, so that a flood delays nothing else for long.
_TURN_BYTES = 8 * 1024
_LAST_BYTES = 1024 * 1024
_LOCAL_FLAGS = 3
_RESET_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTSTP)


async def open_pty(
    argv: Sequence[str], environment: Mapping[str, str], rows: int, cols: int, receiver: Receiver
) -> Pty:
    try:
        master, slave = os.openpty()
    except OSError as error:
        raise QuayError("connection_failed", f"Can't open a terminal: {error.strerror}.") from error

    def take_terminal() -> None:
        os.login_tty(slave)
        # Under nohup or `&` these are ignored, and the program would inherit that.
        for number in _RESET_SIGNALS:
            signal.signal(number, signal.SIG_DFL)

    try:
        termios.tcsetwinsize(master, (rows, cols))
        process = await asyncio.create_subprocess_exec(*argv, env=environment, preexec_fn=take_terminal)
    except BaseException as error:
        os.close(master)
        os.close(slave)
        if isinstance(error, OSError):
            raise QuayError("connection_failed", f"Can't start {argv[0]}: {error.strerror}.") from error
        raise
    return _LocalPty(process, master, slave, receiver)


class _LocalPty(Pty):
    """Keeps the program's end open too, so that only the program's exit ends the output."""

    def __init__(self, process: asyncio.subprocess.Process, master: int, slave: int, receiver: Receiver) -> None:
        self._process = process
        self._master, self._slave = master, slave
        self._receiver = receiver
        self._loop = asyncio.get_running_loop()
        self._open = True
        self._writing = asyncio.Lock()
        os.set_blocking(master, False)
        self.pause_output(False)
        self._watcher = asyncio.create_task(self._watch())

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        async with self._writing:
            with suppress(OSError, anyio.ClosedResourceError):
                while rest and self._open:
                    try:
                        rest = rest[os.write(self._master, rest) :]
                    except BlockingIOError:
                        await anyio.wait_writable(self._master)
        if rest:
            raise QuayError("session_terminated", "The terminal closed before it took all of the input.")

    async def resize(self, rows: int, cols: int) -> None:
        if self._open:
            termios.tcsetwinsize(self._master, (rows, cols))

    async def echoes(self) -> bool | None:
        if not self._open:
            return None
        flags = termios.tcgetattr(self._master)[_LOCAL_FLAGS]
        if flags & termios.ECHO:
            return True
        # Line editors turn off both flags and show the input themselves; so do some password prompts.
        return False if flags & termios.ICANON else None

    def pause_output(self, paused: bool) -> None:
        if self._open and paused:
            self._loop.remove_reader(self._master)
        elif self._open:
            self._loop.add_reader(self._master, self._read, _TURN_BYTES)

    def close(self) -> None:
        if self._open:
            self._hang_up()
            self._signal(signal.SIGHUP)
            self._loop.call_later(HANG_UP_GRACE_SEC, self._signal, signal.SIGKILL)

    def _read(self, limit: int) -> None:
        data = bytearray()
        with suppress(OSError):
            while len(data) < limit and (more := os.read(self._master, limit - len(data))):
                data += more
        if data:
            self._receiver.received(STDOUT, bytes(data))

    async def _watch(self) -> None:
        code = await self._process.wait()
        if self._open:
            self._read(_LAST_BYTES)
            self._hang_up()
        self._receiver.ended(128 - code if code < 0 else code)

    def _hang_up(self) -> None:
        self.pause_output(True)
        self._open = False
        anyio.notify_closing(self._master)
        os.close(self._master)
        os.close(self._slave)

    def _signal(self, number: int) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, number)
