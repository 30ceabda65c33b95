"""One shell process on a host, from its start to its end."""

from __future__ import annotations

import asyncio
import os
import secrets
import time
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import PurePosixPath
from typing import Literal

from shellquay.contracts.confinement import Confinement
from shellquay.contracts.hosts import Host
from shellquay.descriptors import require_descriptors
from shellquay.errors import QuayError
from shellquay.output.capture import Capture
from shellquay.output.masking import Masker
from shellquay.programs import login_path_prefix, run_script
from shellquay.sessions import frames, supervisor
from shellquay.sessions.dialects import SECTION, Dialect, dialect_for, identity_query
from shellquay.sessions.environment import exporting
from shellquay.sessions.framing import new_nonce
from shellquay.sessions.pipes import Bodies, OutputPipes
from shellquay.sessions.sources.watch import WatchedFiles
from shellquay.sessions.state import State

ANSWER_WITHIN_SEC = 30
_ORDER_WITHIN_SEC = 2

Ending = Literal["hangup", "detach", "leave"]
"""What the supervisor does last: HUP its process group, free the channel from processes that stay, or nothing."""


@dataclass(frozen=True)
class Reply:
    """What the shell reports after a command."""

    status: int
    strays: bool
    """Whether the command may have left a process behind."""
    used_ampersand: bool
    state: State | None
    cwd: bytes
    traps: bytes
    """Their listing, if the request asked for it."""

    @classmethod
    def parse(cls, bodies: Bodies) -> Reply:
        status, strays, length, rest = bodies[0].split(b":", 3)
        state = State.parse(rest[: int(length)]) if length != b"0" else None
        # A state that isn't whole had another process printing into it.
        garbled = length != b"0" and state is None
        cwd = b"" if garbled else rest[int(length) :]
        return cls(int(status), bool(strays) or garbled, strays == b"1", state, cwd, bodies[1])


@dataclass(frozen=True)
class LastState:
    """What a shell saved as it ended in the middle of a command."""

    ran_exit_trap: bool
    traps: bytes
    state: State | None


class Shell:
    name: str
    pid: int
    leader: int
    dialect: Dialect
    has_proc: bool
    fresh_state: State
    """The state that it started with."""

    def __init__(self, host: Host, masker: Masker, confinement: Confinement | None, *, single_use: bool) -> None:
        self.confinement = confinement
        self._new_capture = partial(Capture, masker, encoding=host.settings.encoding)
        self.pipes = self._main = OutputPipes(self._new_capture)
        self._host = host
        self._path = os.fsencode(login_path_prefix(host))
        self._single_use = single_use
        self._end_nonce = new_nonce()
        self._state_file = f".shellquay-{secrets.token_hex(12)}"
        # Other users can see the stamp, so its name must not give away the state file's. The supervisor removes both.
        self.watched = WatchedFiles(self._state_file[:-12], masker.holder(), single_use=single_use)
        self._reply: asyncio.Future[Bodies | None] | None = None
        self._command_nonce = b""
        self._relays: list[OutputPipes] = []
        self.ended = self._main.expect(self._end_nonce)
        self.ended.add_done_callback(self._give_up_on_reply)

    @property
    def lost_link(self) -> QuayError | None:
        """Set if the link failed before the shell had reported its end."""
        return None if self._supervisor_listens else self._main.error

    @property
    def exit_code(self) -> int:
        """The exit code of a shell that has ended. It is 0 only if the supervisor reported that."""
        reported = self.ended.result() if self.ended.done() else None
        return int(reported[0]) if reported else self._main.exit_code or 137

    @property
    def late_reply(self) -> Reply | None:
        """The reply to a command that ended by itself after the wait for it had been cancelled."""
        bodies = self.pipes.unclaimed.get(self._command_nonce)
        return Reply.parse(bodies) if bodies else None

    @property
    def all_pipes(self) -> list[OutputPipes]:
        return [self._main, *self._relays]

    def new_captures(self) -> tuple[Capture, Capture]:
        return self._new_capture(), self._new_capture()

    async def start(self, marker: str) -> None:
        host = self._host
        started = time.monotonic()
        await self._open(self._main, supervisor.supervisor_argv(host.settings.shell), self.confinement)
        try:
            nonce = new_nonce()
            script = supervisor.supervisor_script(
                marker, self._end_nonce, self._state_file, hang_up_at_eof=host.transport.is_local
            )
            self._read_identity((await self._ask(self._path + script + identity_query(nonce), nonce))[0])
            host.cache.start_sec = time.monotonic() - started
            self._main.take_late_output()  # Whatever the login printed.
            setup = self.dialect.setup(
                self._state_file, self.leader, has_proc=self.has_proc, single_use=self._single_use
            )
            setup += b"".join(frames.quiet_frame(self.dialect, text) for text in exporting(host, self.confinement))
            if self.dialect.has_bulk_read:
                setup = frames.read_in_bulk(setup, b'eval "__sq_text=;$__sq_text"\n')
            self.fresh_state = await self.evaluate((), setup)
        except BaseException as error:
            self._main.channel.close()
            if isinstance(error, QuayError) and not self.lost_link:
                shell = host.settings.shell or "bash or sh"
                message = f"No POSIX shell ({shell}) would start on host {host.name}. {error.message}"
                raise QuayError("unsupported_shell", message) from error
            raise

    async def run(self, request: frames.Request, captures: Sequence[Capture], next_marker: str) -> Reply | None:
        """None if the shell ended first."""
        nonce = self._command_nonce = new_nonce()
        if self._single_use:
            # What an EXIT trap prints is part of the command's output.
            self.pipes.direct(captures, self._end_nonce if request.list_traps else None)
            frame = frames.last_frame(self.dialect, request, nonce, next_marker)
        else:
            self.pipes.direct(captures)
            frame = frames.command_frame(self.dialect, request, nonce)
        bodies = await self._exchange(frame, nonce)
        return None if bodies is None else Reply.parse(bodies)

    async def evaluate(self, texts: Sequence[bytes], prefix: bytes = b"") -> State:
        """Run texts of our own, and return the state after them."""
        nonce = new_nonce()
        quiet = b"".join(frames.quiet_frame(self.dialect, text) for text in texts)
        reply = Reply.parse(await self._ask(prefix + quiet + frames.state_frame(self.dialect, nonce), nonce))
        if reply.state is None:
            raise QuayError("session_terminated", "The shell could not report its state.")
        return reply.state

    async def exit(self, trap: bytes | None, marker: str, within_sec: float) -> None:
        """Ask an idle shell to end, and wait for that."""
        if not (self.ended.done() or (self._command_nonce and self._single_use)):
            await self._main.channel.write(frames.exit_frame(trap, marker))
        await asyncio.wait([self.ended], timeout=within_sec)

    async def set_status(self, status: int) -> None:
        """Have the next command find this in `$?`."""
        await self._main.channel.write(b"__sq_status=%d\n" % status)

    async def discard(self) -> None:
        """End an idle shell that another has replaced. No trap runs."""
        if not self.ended.done():
            await self._main.channel.write(frames.discard_frame(self.dialect))
            await asyncio.wait([self.ended], timeout=_ORDER_WITHIN_SEC)

    async def switch_pipes(self) -> bool:
        """Leave the present pipes to the processes that hold them; False if the host can't make new ones."""
        relay = OutputPipes(self._new_capture)
        nonce = new_nonce()
        ready = relay.expect(nonce)
        await self._open(relay, supervisor.LOADER)
        self._relays.append(relay)
        await relay.channel.write(self._path + supervisor.relay_script(nonce))
        await asyncio.wait([ready], timeout=ANSWER_WITHIN_SEC)
        if not (ready.done() and (bodies := ready.result())):
            self.close_pipes(relay)
            if relay.error:
                raise relay.error
            return False
        leader, _, folder = bodies[0].partition(b" ")
        relay.take_late_output()
        relay.leader, self.pipes = int(leader), relay
        # A relay may be on another connection. Without it the shell's reports can't arrive.
        relay.on_end.append(lambda: self.abandon(relay.error) if self.pipes is relay else None)
        await self.evaluate((), frames.switch_pipes_frame(self.dialect, folder))
        await relay.channel.write(b"opened\n")
        return True

    async def drain(self, pipes: OutputPipes) -> None:
        """Wait for what is still on its way through pipes that the shell no longer prints into."""
        nonce = new_nonce()
        if pipes is not self._main:
            await self._tell(pipes, nonce, pipes.expect(nonce))
        elif self._supervisor_listens:
            await self._tell(pipes, b"\n%b echo %b" % (self._end_nonce, nonce), pipes.expect(nonce))

    def close_pipes(self, pipes: OutputPipes) -> None:
        if pipes in self._relays and pipes is not self.pipes:
            self._relays.remove(pipes)
            pipes.channel.close()

    async def last_state(self) -> LastState | None:
        saved = (await run_script(self._host, supervisor.READ_LAST_STATE, [self._state_file], kept_shell=True)).stdout
        if saved.count(SECTION) < 2:
            return None
        fired, traps, dump = saved.split(SECTION, 2)
        return LastState(fired == b"1", traps, State.parse(dump))

    def abandon(self, error: QuayError | None = None) -> None:
        """Count the shell as ended, although it has not said so."""
        self._main.ended(None, error)
        self._main.channel.close()

    async def close(self, ending: Ending) -> None:
        """Tell the supervisor of a shell that has ended to exit, and close the channels."""
        if self._supervisor_listens:
            # The line break ends any part of a line that the shell left unread.
            await self._tell(self._main, b"\n%b close %b" % (self._end_nonce, ending.encode()))
        self.disconnect()

    def disconnect(self) -> None:
        """Close the channels. An idle shell then ends, and a busy one does after its command."""
        self._main.channel.close()
        while self._relays:
            self._relays.pop().channel.close()

    @property
    def _supervisor_listens(self) -> bool:
        return self.ended.done() and self.ended.result() is not None

    async def _open(self, pipes: OutputPipes, argv: Sequence[str], confinement: Confinement | None = None) -> None:
        require_descriptors()
        host = self._host
        if confinement:
            pipes.channel = await host.transport.open_confined(host, argv, pipes, confinement)
        else:
            pipes.channel = await host.transport.open(host, argv, pipes)

    def _read_identity(self, body: bytes) -> None:
        lacks_proc, pid, leader, release, path = body.decode(errors="replace").split(" ", 4)
        kind, _, version = release.partition(":")
        self.pid, self.leader, self.has_proc = int(pid), int(leader), lacks_proc == "0"
        self._main.leader = self.leader
        self.dialect = dialect_for(kind, tuple(int(part) for part in version.split(".") if part))
        self.name = kind or PurePosixPath(path).name

    async def _tell(self, pipes: OutputPipes, line: bytes, answer: Awaitable[object] | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_ORDER_WITHIN_SEC):
                await pipes.channel.write(line + b"\n")
                if answer:
                    await answer

    async def _exchange(self, script: bytes, nonce: bytes) -> Bodies | None:
        if self.ended.done():
            return None
        self._reply = self.pipes.expect(nonce)
        await self._main.channel.write(script)
        return await self._reply

    async def _ask(self, script: bytes, nonce: bytes) -> Bodies:
        try:
            async with asyncio.timeout(ANSWER_WITHIN_SEC):
                bodies = await self._exchange(script, nonce)
        except TimeoutError:
            raise QuayError("session_terminated", f"The shell did not answer in {ANSWER_WITHIN_SEC} s.") from None
        if bodies is None:
            error = self.pipes.error or self.lost_link
            raise error or QuayError("session_terminated", f"The shell exited with {self.exit_code}.")
        return bodies

    def _give_up_on_reply(self, ended: object) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(None)
