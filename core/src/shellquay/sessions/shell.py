"""One shell process on a host, from its start to its end."""

import asyncio
import secrets
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath

from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.output.capture import Capture
from shellquay.output.masking import Masker
from shellquay.programs import run_script
from shellquay.sessions import scripts
from shellquay.sessions.framing import new_nonce
from shellquay.sessions.outlet import Outlet
from shellquay.sessions.state import State

ANSWER_WITHIN_SEC = 30
_DRAIN_WITHIN_SEC = 2
_BULK_FROM_CHARS = 2000


@dataclass(frozen=True)
class Reply:
    """What the shell says after a command."""

    status: int
    strays: bool
    """Whether the command may have left a process behind."""
    state: State | None
    cwd: bytes

    @classmethod
    def parse(cls, body: bytes) -> "Reply":
        status, strays, length, rest = body.split(b":", 3)
        state = State.parse(rest[: int(length)]) if length != b"0" else None
        # A state that isn't whole had something else printing into it.
        garbled = length != b"0" and state is None
        return cls(int(status), bool(strays) or garbled, state, b"" if garbled else rest[int(length) :])


class Shell:
    name: str
    pid: int
    leader: int
    dialect: scripts.Dialect

    def __init__(self, host: Host, masker: Masker) -> None:
        self.outlet = self._main = Outlet(masker)
        self._host = host
        self._masker = masker
        self._end_nonce = new_nonce()
        self._last_state = f".shellquay-{secrets.token_hex(12)}"
        self._reply: asyncio.Future[bytes | None] | None = None
        self._command_nonce = b""
        self._relays: list[Outlet] = []
        self.ended = self._main.expect(self._end_nonce)
        self.ended.add_done_callback(self._give_up_on_reply)

    @property
    def lost_link(self) -> QuayError | None:
        return self._main.error

    @property
    def exit_code(self) -> int:
        """Of a shell that has ended."""
        reported = self.ended.result() if self.ended.done() else None
        return int(reported) if reported else self._main.exit_code or 137

    @property
    def late_reply(self) -> Reply | None:
        """To a command that ended by itself just as it was being interrupted."""
        body = self.outlet.unclaimed.get(self._command_nonce)
        return Reply.parse(body) if body else None

    async def start(self, marker: str) -> State:
        """Return the state that it starts with."""
        argv = scripts.supervisor_argv(marker, self._host.settings.shell)
        self._main.channel = await self._host.transport.open(self._host, argv, self._main)
        try:
            nonce = new_nonce()
            for_supervisor = b"%b %b\n" % (self._end_nonce, self._last_state.encode())
            self._introduce(await self._ask(for_supervisor + scripts.introduction(nonce), nonce))
            self._main.take_leftover()  # Whatever the login printed.
            setup = self.dialect.setup(self._last_state)
            if self._has_bulk_read:
                setup = scripts.read_in_bulk(setup, b'eval "__sq_text=;$__sq_text"\n')
            return await self.evaluate((), setup)
        except BaseException as error:
            self._main.channel.close()
            if isinstance(error, QuayError) and not self.lost_link:
                shell = self._host.settings.shell or "bash or sh"
                message = f"No POSIX shell ({shell}) would start on host {self._host.name}. {error.message}"
                raise QuayError("unsupported_shell", message) from error
            raise

    def _introduce(self, body: bytes) -> None:
        pid, leader, release, path = body.decode(errors="replace").split(" ", 3)
        kind, _, bash_version = release.partition(":")
        self.pid, self.leader, self.dialect = int(pid), int(leader), scripts.dialect_named(kind)
        self.name = kind or PurePosixPath(path).name
        self._has_bulk_read = int(bash_version or 0) >= 5

    async def run(self, command: str, marker: str, captures: Sequence[Capture], save: bool) -> Reply | None:
        """None if the shell ended first."""
        nonce = self._command_nonce = new_nonce()
        self.outlet.direct(captures)
        in_bulk = self._has_bulk_read and len(command) > _BULK_FROM_CHARS
        script = self.dialect.command(command.encode(), marker, nonce, save=save, in_bulk=in_bulk)
        body = await self._exchange(script, nonce)
        return None if body is None else Reply.parse(body)

    async def evaluate(self, texts: Sequence[bytes], prefix: bytes = b"") -> State:
        """Run texts of our own, and return the state after them."""
        nonce = new_nonce()
        script = prefix + b"".join(map(self.dialect.quietly, texts)) + self.dialect.report(nonce)
        if (state := Reply.parse(await self._ask(script, nonce)).state) is None:
            raise QuayError("session_terminated", "The shell could not report its state.")
        return state

    async def switch_outlet(self) -> bool:
        """Leave the present pipes to the processes that hold them; False if the host can't make new ones."""
        relay = Outlet(self._masker)
        nonce = new_nonce()
        ready = relay.expect(nonce)
        relay.channel = await self._host.transport.open(self._host, ["sh", "-c", scripts.RELAY], relay)
        self._relays.append(relay)
        await relay.channel.write(b"%b .shellquay-%b\n" % (nonce, new_nonce()))
        await asyncio.wait([ready], timeout=ANSWER_WITHIN_SEC)
        if not (ready.done() and (folder := ready.result())):
            self.close_outlet(relay)
            return False
        relay.take_leftover()
        self.outlet = relay
        await self.evaluate((), self.dialect.switch_outlet(folder))
        await relay.channel.write(b"opened\n")
        return True

    async def drain(self, outlet: Outlet) -> None:
        """Wait for what is still on its way through an outlet that the shell no longer prints into."""
        nonce = new_nonce()
        if outlet is not self._main:
            await self._tell(outlet, nonce, outlet.expect(nonce))
        elif self._supervisor_listens:
            await self._tell(outlet, b"%b %b" % (self._end_nonce, nonce), outlet.expect(nonce))

    def close_outlet(self, outlet: Outlet) -> None:
        if outlet in self._relays and outlet is not self.outlet:
            self._relays.remove(outlet)
            outlet.channel.close()

    async def last_state(self) -> State | None:
        """What the shell saved as it ended in the middle of a command."""
        saved = await run_script(self._host, scripts.READ_LAST_STATE, [self._last_state])
        return State.parse(saved.stdout)

    def abandon(self, error: QuayError | None = None) -> None:
        """Count the shell as ended, although it has not said so."""
        self._main.ended(None, error)
        self.hang_up()

    def hang_up(self) -> None:
        """End an idle shell. Its supervisor then sends HUP to whatever is left in its process group."""
        self._main.channel.close()
        while self._relays:
            self._relays.pop().channel.close()

    async def retire(self) -> None:
        """Free the channels of a shell that has ended, and leave its processes alone."""
        if self._supervisor_listens:
            await self._tell(self._main, self._end_nonce)
        self.hang_up()

    @property
    def _supervisor_listens(self) -> bool:
        return self.ended.done() and bool(self.ended.result())

    async def _tell(self, outlet: Outlet, line: bytes, answer: Awaitable[object] | None = None) -> None:
        # The supervisor may first have to skip part of a line that the shell never read.
        start = b"\n" if outlet is self._main else b""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_WITHIN_SEC):
                await outlet.channel.write(start + line + b"\n")
                if answer:
                    await answer

    async def _exchange(self, script: bytes, nonce: bytes) -> bytes | None:
        if self.ended.done():
            return None
        self._reply = self.outlet.expect(nonce)
        await self._main.channel.write(script)
        return await self._reply

    async def _ask(self, script: bytes, nonce: bytes) -> bytes:
        try:
            async with asyncio.timeout(ANSWER_WITHIN_SEC):
                body = await self._exchange(script, nonce)
        except TimeoutError:
            raise QuayError("session_terminated", f"The shell did not answer in {ANSWER_WITHIN_SEC} s.") from None
        if body is None:
            raise self.lost_link or QuayError("session_terminated", f"The shell exited with {self.exit_code}.")
        return body

    def _give_up_on_reply(self, ended: object) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(None)
