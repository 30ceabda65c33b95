"""A child process on pipes. asyncio's own would cost a thread for each child, and a loop turn for each read."""

import asyncio
import fcntl
import os
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO

from shellquay.transports import STDERR, STDOUT, Channel, Receiver, Spawner

_DEFAULT_PIPE_BYTES = 64 * 1024
_WIDE_PIPE_BYTES = 256 * 1024


class Process(Channel):
    def __init__(
        self, argv: Sequence[str], environment: Mapping[str, str], receiver: Receiver, confinement: Spawner | None
    ) -> None:
        def start() -> subprocess.Popen[bytes]:
            pipe = subprocess.PIPE
            return subprocess.Popen(
                argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=environment, start_new_session=True
            )

        self._child = confinement.spawn(start) if confinement else start()
        assert self._child.stdin
        assert self._child.stdout
        assert self._child.stderr
        self._loop = asyncio.get_running_loop()
        self._receiver = receiver
        self._stdin = self._child.stdin
        self._outputs = {STDOUT: self._child.stdout, STDERR: self._child.stderr}
        self._unsent = bytearray()
        self._sent = asyncio.Event()
        self._closing = self._reaping = False
        os.set_blocking(self._stdin.fileno(), False)
        self.pause_output(False)

    async def write(self, data: bytes) -> None:
        if self._stdin.closed:
            return
        self._unsent += data
        if not self._send():
            self._sent.clear()
            self._loop.add_writer(self._stdin, self._send_rest)
            await self._sent.wait()

    def close(self) -> None:
        self._closing = True
        if not self._unsent:
            self._stdin.close()
        self._start_reaping()

    def pause_output(self, paused: bool) -> None:
        for stream, output in self._outputs.items():
            if paused:
                self._loop.remove_reader(output)
            else:
                self._loop.add_reader(output, self._read, stream, output)

    def _send(self) -> bool:
        try:
            while self._unsent:
                del self._unsent[: os.write(self._stdin.fileno(), self._unsent)]
        except BlockingIOError:
            return False
        except BrokenPipeError:
            self._unsent.clear()
        return True

    def _send_rest(self) -> None:
        if self._send():
            self._loop.remove_writer(self._stdin)
            self._sent.set()
            if self._closing:
                self._stdin.close()

    def _read(self, stream: int, output: IO[bytes]) -> None:
        data = os.read(output.fileno(), _WIDE_PIPE_BYTES)
        if len(data) == _DEFAULT_PIPE_BYTES:
            # Wide pipes are rationed for each user, so only a flood gets one.
            with suppress(AttributeError, OSError):
                fcntl.fcntl(output, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)
        if data:
            self._receiver.received(stream, data)
            return
        self._close_output(stream)
        if not self._outputs:
            self._start_reaping()

    def _close_output(self, stream: int) -> None:
        output = self._outputs.pop(stream)
        self._loop.remove_reader(output)
        output.close()

    def _start_reaping(self) -> None:
        if not self._reaping:
            self._reaping = True
            self._reap(0.001)

    def _reap(self, pause: float) -> None:
        if (code := self._child.poll()) is None:
            self._loop.call_later(pause, self._reap, min(2 * pause, 1))
            return
        # A detached child may hold the pipes for ever.
        for stream in list(self._outputs):
            self._close_output(stream)
        if not self._stdin.closed:
            self._loop.remove_writer(self._stdin)
            self._stdin.close()
        self._sent.set()
        self._receiver.ended(128 - code if code < 0 else code)
