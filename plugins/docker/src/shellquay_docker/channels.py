"""Executions as the channels and terminals that core drives."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from shellquay import QuayError
from shellquay.transports import STDERR, STDOUT, Channel, Pty, Receiver
from shellquay_docker.execution import STDERR_STREAM, Container, Execution
from shellquay_docker.shell import Shell

LINGER_SEC = 2.0

# The engine can size a terminal only once its program runs, and it knows only the pid outside the container.
_ON_TERMINAL = 'stty rows "$1" cols "$2" 2>/dev/null; shift 2; printf "$$;"; exec "$@"'


class ExecChannel(Channel):
    def __init__(self, execution: Execution, receiver: Receiver) -> None:
        self._execution = execution
        self._linger: asyncio.TimerHandle | None = None
        self._flowing = asyncio.Event()
        self._flowing.set()
        self._relay = execution.container.engine.spawn(self._pass_on(receiver))

    async def write(self, data: bytes) -> None:
        await self._execution.write(data)

    def close(self) -> None:
        if self._linger is None and not self._relay.done():
            self._execution.end_input()
            self._linger = asyncio.get_running_loop().call_later(LINGER_SEC, self._execution.close)

    def pause_output(self, paused: bool) -> None:
        if paused:
            self._flowing.clear()
        else:
            self._flowing.set()

    async def _pass_on(self, receiver: Receiver) -> None:
        try:
            while message := await self._execution.read():
                receiver.received(STDERR if message.stream == STDERR_STREAM else STDOUT, message.data)
                await self._flowing.wait()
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
        self._relay.add_done_callback(lambda _: self._shell.close())

    @classmethod
    async def open(
        cls, container: Container, argv: Sequence[str], rows: int, cols: int, receiver: Receiver
    ) -> "ExecPty":
        words = ["sh", "-c", _ON_TERMINAL, "sh", str(rows), str(cols), *argv]
        execution = await container.start(words, terminal=True)
        try:
            seen = b""
            async with container.engine.asking():
                while b";" not in seen and (message := await execution.read()):
                    seen += message.data
            pid, _, output = seen.partition(b";")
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
        if not self._relay.done():
            await self._execution.resize(rows, cols)

    async def echoes(self) -> bool | None:
        if self._closed or self._relay.done():
            return None
        try:
            async with self._execution.container.engine.asking():
                modes = (await self._shell.run(f"stty -a </proc/{self._pid}/fd/0")).split()
        except QuayError:
            return None
        if b"echo" in modes:
            return True
        # A line editor turns off both, and shows the input itself.
        return False if b"icanon" in modes else None

    def close(self) -> None:
        if not (self._closed or self._relay.done()):
            self._closed = True
            self._execution.container.engine.spawn(self._hang_up())

    async def _hang_up(self) -> None:
        """The engine keeps a terminal open when its client leaves, so this sends the signals itself."""
        for signals in (["HUP", "CONT"], ["KILL"]):
            with suppress(QuayError):
                async with self._execution.container.engine.asking():
                    await self._shell.run("; ".join(f"kill -{name} -{self._pid}" for name in signals))
            if (await asyncio.wait([self._relay], timeout=LINGER_SEC))[0]:
                break
        self._execution.close()
        self._shell.close()
