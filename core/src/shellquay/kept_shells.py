"""Idle shells for helper scripts. A fork on the host costs far less than a new SSH channel or Docker exec."""

import asyncio
import os
import shlex
from collections.abc import Collection, Sequence

from shellquay.contracts.hosts import Host, HostCache
from shellquay.errors import QuayError
from shellquay.transports import STDERR, STDOUT, Channel, Transport

IDLE_SEC = 120
_MAX_IDLE_ON_HOST = 2

_idle: dict[HostCache, list["KeptShell"]] = {}


class KeptShell:
    """A `sh` that runs one script at a time, each in a subshell."""

    _channel: Channel

    def __init__(self, host: Host) -> None:
        self._host = host
        self._loop = asyncio.get_running_loop()
        self._streams = (bytearray(), bytearray())
        self._mark = b""
        self._answered: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._error: QuayError | None = None

    @classmethod
    async def start(cls, host: Host) -> "KeptShell":
        shell = cls(host)
        shell._channel = await host.transport.open(host, ["sh", "-c", "cd / && exec sh -s"], shell)
        return shell

    @classmethod
    def take_idle(cls, host: Host) -> "KeptShell | None":
        for shell in _idle.get(host.cache, ()):
            if shell._loop is asyncio.get_running_loop() and not shell._channel.congested:
                shell._leave_idle()
                return shell
        return None

    @property
    def started(self) -> bool:
        """Whether the latest script is known to have started."""
        return any(self._mark in stream for stream in self._streams)

    async def run(self, script: str, args: Sequence[str], stdin: bytes) -> tuple[int, bytes, bytes]:
        """Return the exit code, stdout and stderr. The shell then waits for the next script, or is closed."""
        nonce = os.urandom(12).hex()
        self._mark, self._answered = f"\036{nonce}".encode(), self._loop.create_future()
        mark = f"printf '\\036%s' {nonce}; printf '\\036%s' {nonce} >&2"
        source = f"printf %s {shlex.quote(os.fsdecode(stdin))} |" if stdin else "exec </dev/null;"
        subshell = f"(set -- {shlex.join(args)}; eval {shlex.quote(script)})"
        # With the braces, a request that is cut short in transit is a syntax error.
        request = os.fsencode(f"{{ {mark}; ({source} {subshell}); printf ' %s' $?; {mark}; }}\n")
        try:
            await self._channel.write(request)
            if not self._error:
                await self._answered
            if self._error:
                raise self._error
        except BaseException:
            self.close()
            raise
        # Whatever a login printed comes before the first mark.
        stdout, stderr = (bytes(stream).split(self._mark)[1] for stream in self._streams)
        self._become_idle()
        stdout, _, status = stdout.rpartition(b" ")
        return int(status), stdout, stderr

    def received(self, stream: int, data: bytes) -> None:
        if self._answered and not self._answered.done():
            self._streams[stream].extend(data)
            if self._has_ended(STDOUT) and self._has_ended(STDERR):
                self._answered.set_result(None)

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        message = f"A helper shell on host {self._host.name} ended with status {exit_code}."
        self._error = error or QuayError("connection_failed", message)
        if self._timer:
            self.close()
        elif self._answered and not self._answered.done():
            self._answered.set_result(None)

    def close(self) -> None:
        self._leave_idle()
        self._channel.close()

    def _has_ended(self, stream: int) -> bool:
        data = self._streams[stream]
        return data.endswith(self._mark) and data.find(self._mark) < len(data) - len(self._mark)

    def _become_idle(self) -> None:
        self._streams = (bytearray(), bytearray())
        idle = _idle.setdefault(self._host.cache, [])
        idle.append(self)
        self._timer = self._loop.call_later(IDLE_SEC, self.close)
        if len(idle) > _MAX_IDLE_ON_HOST:
            self.close()

    def _leave_idle(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None
            _idle[self._host.cache].remove(self)
            if not _idle[self._host.cache]:
                del _idle[self._host.cache]


def close_idle(transports: Collection[Transport]) -> None:
    """The server is stopping."""
    for shell in [shell for shells in _idle.values() for shell in shells if shell._host.transport in transports]:
        shell.close()
