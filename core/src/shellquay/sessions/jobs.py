"""A command from its start until its result has been collected."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from shellquay.contracts.actions import Action
from shellquay.contracts.calls import Result
from shellquay.contracts.commands import Rewrite
from shellquay.contracts.confinement import ConfinementPlan
from shellquay.contracts.sudo import SudoAccess
from shellquay.errors import QuayError
from shellquay.output.budget import EVERYTHING, Budget
from shellquay.output.capture import Capture
from shellquay.output.patterns import Pattern
from shellquay.sessions.buffering import line_buffering_wrappers
from shellquay.sessions.sources.job import JobSources

TIMED_OUT = 124
INTERRUPTED = 130
_LATE_SEC = 0.25
_CATCH_UP_SEC = 1.0


def may_have_run(error: QuayError) -> QuayError:
    """Add to a lost link's error that the command may already have been sent."""
    return QuayError(error.code, f"{error.message} The command may have run, and is not repeated.")


@dataclass(eq=False)
class Job:
    action: Action
    owner: str
    captures: Sequence[Capture]
    budget: Budget = field(default_factory=lambda: EVERYTHING)
    rewrite: Rewrite | None = None
    confinement: ConfinementPlan | None = None
    sudo: SudoAccess | None = None
    id: str = field(default_factory=lambda: f"job_{secrets.token_hex(6)}")
    cwd: str = ""
    exit_code: int | None = None
    error: QuayError | None = None
    fields: Result = field(default_factory=dict)
    """Further fields for the next result."""
    hints: list[str] = field(default_factory=list)
    successor: "Job | None" = None
    """The job for the processes that it left behind, or that run on after its link was lost."""
    sources: JobSources | None = None
    is_successor: bool = False
    background: bool = False
    detached: bool = False
    stopping: bool = False
    timed_out: bool = False
    collected: bool = False
    """Whether a caller has been given its final result."""
    on_stop: Callable[[], None] | None = None
    on_wait: Callable[[], None] | None = None
    on_finish: Callable[[], None] | None = None
    started: float = field(default_factory=time.monotonic)
    _ended: float | None = None
    _finished: asyncio.Event = field(default_factory=asyncio.Event)
    _waiters: list[tuple[asyncio.Future[None], bool]] = field(default_factory=list)

    @property
    def done(self) -> bool:
        return self._finished.is_set()

    @property
    def duration_ms(self) -> int:
        return round((self.idle_since - self.started) * 1000)

    @property
    def idle_since(self) -> float:
        return self._ended or time.monotonic()

    @property
    def awaited(self) -> bool:
        return bool(self._waiters)

    @property
    def current(self) -> "Job":
        """The job that now follows this one's work: itself, unless its link was lost."""
        return self.successor.current if self.error and self.successor else self

    def for_processes(self, captures: Sequence[Capture]) -> "Job":
        """A job for those of its processes that outlive it."""
        job = Job(self.action, self.owner, captures, confinement=self.confinement, cwd=self.cwd, is_successor=True)
        job.sources = self.sources
        return job

    def shell_functions(self, known: Collection[str] | None) -> dict[str, str]:
        """The bodies of our functions that last for this command. `known` are the shell's own, if all are known."""
        script = self.action.script
        buffering = {} if known is None else line_buffering_wrappers(script, known, background=self.background)
        sudo = {"sudo": self.sudo.function} if self.sudo else {}
        return {**buffering, **sudo, **(self.confinement.functions if self.confinement else {})}

    def stop(self) -> None:
        """Ask for its processes to be ended."""
        if not (self.done or self.stopping):
            self.stopping = True
            if self.on_stop:
                self.on_stop()
            self._wake()

    @asynccontextmanager
    async def limited_to(self, timeout_sec: float | None) -> AsyncIterator[None]:
        """Leave the block quietly when the time is up or `stop` is called, with `stopping` set."""
        loop = asyncio.get_running_loop()
        timer: asyncio.TimerHandle | None

        def time_out(due: float | None) -> None:
            nonlocal timer
            if due and loop.time() - due > _LATE_SEC:
                # The server was suspended or busy. The command may have ended in time, with its report unread.
                timer = loop.call_later(_CATCH_UP_SEC, time_out, None)
            else:
                self.timed_out = not self.stopping
                self.stop()

        timer = loop.call_later(timeout_sec, time_out, loop.time() + timeout_sec) if timeout_sec else None
        try:
            async with asyncio.timeout(None) as limit:
                self.on_stop = lambda: limit.reschedule(0)
                if self.stopping:
                    self.on_stop()
                yield
        except TimeoutError:
            self.exit_code = TIMED_OUT if self.timed_out else INTERRUPTED
        else:
            self.stopping = self.timed_out = False  # It ended before the request took effect.
        finally:
            self.on_stop = None
            if timer:
                timer.cancel()

    async def complete(self, work: Callable[[], Awaitable[object]], description: str) -> None:
        """Do the work that fills this job in, keep any error as the job's, and close the output."""
        try:
            await work()
        except QuayError as error:
            self.error = error
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", description)
            self.error = QuayError("internal_error", f"{description} failed ({type(error).__name__}).")
        self.close_output()

    def close_output(self) -> None:
        self._ended = time.monotonic()
        for capture in self.captures:
            capture.finish()

    def finish(self) -> None:
        self._finished.set()
        if self.on_finish:
            self.on_finish()
        self.on_stop = self.on_wait = self.on_finish = None
        self._wake()

    async def wait_for_audit(self) -> None:
        """If the command has ended, wait for its audit record, so that it isn't reported as still running."""
        if self._ended is not None:
            await self.ended()

    async def ended(self) -> None:
        """Wait for its end without counting as a caller who is waiting."""
        await self._finished.wait()

    async def wait(self, seconds: float | None = None, pattern: Pattern | None = None) -> bool:
        """Wait until it ends, is told to stop, or prints a pattern. True if the pattern was found."""
        if self.on_wait:
            self.on_wait()
        searches = [capture.searches(pattern) for capture in self.captures] if pattern else []
        for capture in self.captures if pattern else ():
            capture.on_data = self._wake
        deadline = None if seconds is None else asyncio.get_running_loop().time() + seconds
        while True:
            done, received = self.done, self._received()
            for search in searches:
                while (found := await anext(search)) is None:
                    await asyncio.sleep(0)
                    if deadline is not None and asyncio.get_running_loop().time() > deadline + 1:
                        return False
                if found:
                    return True
            if done or self.stopping or (deadline is not None and asyncio.get_running_loop().time() >= deadline):
                return False
            if not self.done and received == self._received():
                await self._change(deadline, on_output=bool(pattern))

    def _received(self) -> int:
        return self.captures[0].received + self.captures[1].received

    async def _change(self, deadline: float | None, *, on_output: bool) -> None:
        waiter = asyncio.get_running_loop().create_future(), on_output
        self._waiters.append(waiter)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(deadline):
                    await waiter[0]
        finally:
            self._waiters.remove(waiter)

    def _wake(self) -> None:
        for future, on_output in self._waiters:
            if (self.done or self.stopping or on_output) and not future.done():
                future.set_result(None)
