"""Adapts executions to core's `Channel` and `Pty`."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from shellquay import QuayError
from shellquay.transports import STDERR, STDOUT, Channel, Pty, Receiver
from shellquay_docker.execution import Container, Execution
from shellquay_docker.frames import STDERR_STREAM
from shellquay_docker.shell import Shell

LINGER_SEC = 2.0

# Sets the terminal's size and prints the pid. The engine can resize a terminal only after its program has started,
# and it reports only the pid as received from outside the container.
_TERMINAL_WRAPPER = 'stty rows "$1" cols "$2" 2>/dev/null; shift 2; printf "$$;"; exec "$@"'


class ExecChannel(Channel):
    def __init__(self, execution: Execution, receiver: Receiver) -> None:
        self._execution = execution
        self._linger: asyncio.TimerHandle | None = None
        self._unpaused = asyncio.Event()
        self._unpaused.set()
        self._forwarder = execution.container.engine.spawn(self._forward_output(receiver))

    async def write(self, data: bytes) -> None:
        await self._execution.write(data)

    def close(self) -> None:
        if self._linger is None and not self._forwarder.done():
            self._execution.close_input()
            self._linger = asyncio.get_running_loop().call_later(LINGER_SEC, self._execution.close)

    def pause_output(self, paused: bool) -> None:
        if paused:
            self._unpaused.clear()
        else:
            self._unpaused.set()

    async def _forward_output(self, receiver: Receiver) -> None:
        try:
            while message := await self._execution.read():
                receiver.received(STDERR if message.stream == STDERR_STREAM else STDOUT, message.data)
                await self._unpaused.wait()
            self._execution.close()
            outcome = await self._execution.exit_code(), None
        except QuayError as error:
            receiver.ended(None, error)
        else:
            receiver.ended(*outcome)
        finally:
            self._execution.close()
            if self._linger:
                self._linger.cancel()


class ExecPty(ExecChannel, Pty):
    def __init__(self, execution: Execution, receiver: Receiver, pid: int) -> None:
        super().__init__(execution, receiver)
        self._pid = pid
        self._shell = Shell(execution.container)
        self._closed = False
        self._forwarder.add_done_callback(lambda _: self._shell.close())

    @classmethod
    async def open(
        cls, container: Container, argv: Sequence[str], rows: int, cols: int, receiver: Receiver
    ) -> "ExecPty":
        words = ["sh", "-c", _TERMINAL_WRAPPER, "sh", str(rows), str(cols), *argv]
        execution = await container.start(words, terminal=True)
        try:
            received = b""
            async with container.engine.request():
                while b";" not in received and (message := await execution.read()):
                    received += message.data
            pid, _, output = received.partition(b";")
            if not pid.isdigit():
                await execution.exit_code()
                raise QuayError("connection_failed", f"No terminal opened in {container.reference}.")
        except BaseException:
            execution.close()
            raise
        if output:
            receiver.received(STDOUT, output)
        return cls(execution, receiver, int(pid))

    async def write(self, data: bytes) -> None:
        if self._closed or not await self._execution.write(data):
            raise QuayError("connection_failed", "The terminal has closed.")

    async def resize(self, rows: int, cols: int) -> None:
        if not self._forwarder.done():
            await self._execution.resize(rows, cols)

    async def echoes(self) -> bool | None:
        if self._closed or self._forwarder.done():
            return None
        try:
            async with self._execution.container.engine.request():
                modes = (await self._shell.run(f"stty -a </proc/{self._pid}/fd/0")).split()
        except QuayError:
            return None
        if b"echo" in modes:
            return True
        # With `icanon` off too, a line editor may be showing the input itself.
        return False if b"icanon" in modes else None

    def close(self) -> None:
        if not (self._closed or self._forwarder.done()):
            self._closed = True
            self._execution.container.engine.spawn(self._hang_up())

    async def _hang_up(self) -> None:
        """The engine keeps a terminal open after its client disconnects, so send the signals ourselves."""
        for signals in (["HUP", "CONT"], ["KILL"]):
            with suppress(QuayError):
                async with self._execution.container.engine.request():
                    await self._shell.run("; ".join(f"kill -{name} -{self._pid}" for name in signals))
            if (await asyncio.wait([self._forwarder], timeout=LINGER_SEC))[0]:
                break
        self._execution.close()
        self._shell.close()
