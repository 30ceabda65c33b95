"""Jobs for processes that outlive their command, as with `command &`, or that outlive their link."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from shellquay.errors import QuayError
from shellquay.sessions.job_table import JobTable
from shellquay.sessions.jobs import INTERRUPTED, TIMED_OUT, Job
from shellquay.sessions.links import Retries
from shellquay.sessions.pipes import OutputPipes
from shellquay.sessions.process_listing import Signals
from shellquay.sessions.process_tree import Listing, ProcessTree
from shellquay.sessions.shell import Shell

# They are not our children, so their end can only be polled for.
_FIRST_PAUSE_SEC = 0.05
_AWAITED_PAUSE_SEC = 0.4
_UNAWAITED_PAUSE_SEC = 10.0
_LOST = (
    "The work goes on there, but its further output is discarded. "
    "job_wait with the new job_id waits for its end, and job_kill ends it."
)


@dataclass(eq=False)
class _Watched:
    job: Job
    number: int
    shell: Shell
    pipes: OutputPipes | None
    """None once the link is lost."""
    deadline: float | None = None
    """When the command times out, if its shell is still running it."""
    lost_leaders: set[int] = field(default_factory=set)
    """The process sessions of the forwarders whose link is lost."""


class BackgroundProcesses:
    def __init__(self, tree: ProcessTree, jobs: JobTable, retries: Retries) -> None:
        self._tree = tree
        self._jobs = jobs
        self._retries = retries
        self._watched: dict[_Watched, asyncio.Task[None]] = {}
        self._ended_shells: set[Shell] = set()

    @property
    def unsupervised(self) -> set[int]:
        """The commands that run on after a lost link, and that nobody has asked to end."""
        return {each.number for each in self._watched if each.pipes is None and not each.job.stopping}

    def adopt(self, job: Job, number: int, shell: Shell, pipes: OutputPipes | None) -> None:
        """Follow the processes of one command. With no pipes they have already ended, and only left output."""
        self._jobs.add(job)
        if pipes is None:
            self._finish(job, shell)
        else:
            self._start(_Watched(job, number, shell, pipes))

    def adopt_lost(self, job: Job, number: int, shell: Shell, deadline: float | None) -> None:
        """Give `job` a successor that follows its processes after the link was lost."""
        job.successor = job.for_processes(shell.new_captures())
        job.successor.stopping, job.successor.timed_out = job.stopping, job.timed_out
        job.hints.append("It will be ended as soon as the host can be reached." if job.stopping else _LOST)
        self._jobs.add(job.successor)
        leaders = {pipes.leader for pipes in shell.all_pipes if pipes.error}
        self._start(_Watched(job.successor, number, shell, None, deadline, leaders))

    def uses(self, shell: Shell) -> bool:
        """Whether jobs still print into this shell's channels."""
        return any(each.shell is shell and each.pipes for each in self._watched)

    async def release(self, shell: Shell) -> bool:
        """Free an ended shell's channels, or if jobs still print into them, return True and do it later."""
        if self.uses(shell):
            self._ended_shells.add(shell)
            return True
        self._ended_shells.discard(shell)
        await shell.close("leave")
        return False

    def stop_watching(self) -> list[Shell]:
        """Finish all jobs, and return the ended shells whose channels are still open."""
        for each, task in self._watched.items():
            task.cancel()
            each.job.hints.append("Its session was closed. A process that was detached still runs, unwatched.")
            self._finish(each.job, each.shell)
        self._watched.clear()
        shells, self._ended_shells = list(self._ended_shells), set()
        return shells

    def _start(self, watched: _Watched) -> None:
        self._watched[watched] = asyncio.create_task(self._watch(watched))

    async def _watch(self, watched: _Watched) -> None:
        job, shell, pipes = watched.job, watched.shell, watched.pipes
        try:
            if pipes is None:
                await self._retries.until_done(job.action.host, partial(self._unblock, watched.lost_leaders))
            await self._wait_for_end(watched)
            if pipes and pipes.error:
                job.error = pipes.error
                self.adopt_lost(job, watched.number, shell, None)
            elif pipes:
                await shell.drain(pipes)
        except QuayError as error:
            job.error = error
        if pipes:
            shell.close_pipes(pipes)
        del self._watched[watched]
        self._finish(job, shell)
        if shell in self._ended_shells:
            await self.release(shell)

    async def _wait_for_end(self, watched: _Watched) -> None:
        """Also returns when the link is lost."""
        job, pipes, loop = watched.job, watched.pipes, asyncio.get_running_loop()
        woken = asyncio.Event()
        job.on_stop = job.on_wait = woken.set
        if pipes:
            pipes.on_end.append(woken.set)
        pause = _FIRST_PAUSE_SEC
        while not (pipes and pipes.error):
            if job.stopping:
                await self._retries.until_done(job.action.host, partial(self._tree.end_command, watched.number))
                job.exit_code = TIMED_OUT if job.timed_out else INTERRUPTED
                return
            if watched.deadline is not None and watched.deadline <= loop.time():
                await self._retries.until_done(job.action.host, partial(self._time_out, watched))
                continue
            with suppress(TimeoutError):
                async with asyncio.timeout_at(min(loop.time() + pause, watched.deadline or float("inf"))):
                    await woken.wait()
            woken.clear()
            with suppress(QuayError):  # The host may answer next time, and a lost link shows in the pipes.
                if not job.stopping and watched.number not in (await self._list(watched.shell)).commands:
                    return
            pause = min(2 * pause, _AWAITED_PAUSE_SEC if job.awaited else _UNAWAITED_PAUSE_SEC)

    async def _list(self, shell: Shell) -> Listing:
        """A shell that waits for its next command on a dead link would wait for hours, so it is ended first."""
        listing = await self._tree.list()
        while shell.lost_link and listing.table.is_idle(shell.pid):
            listing = await self._tree.list([("KILL", shell.pid)])
        return listing

    async def _time_out(self, watched: _Watched) -> None:
        """A command that ended in time keeps what it left in the background."""
        listing = await self._list(watched.shell)
        if any(each.pid == watched.shell.pid for each in listing.commands.get(watched.number, [])):
            await self._tree.end_command(watched.number)
            watched.job.stopping = watched.job.timed_out = True
        watched.deadline = None

    async def _unblock(self, leaders: set[int]) -> None:
        """A host may not have noticed that the link is gone, and then the work waits for its output to be read."""
        listing = await self._tree.list()
        of_commands = {process.pid for group in listing.commands.values() for process in group}
        signals: Signals = [
            ("PIPE", process.pid)
            for process in listing.table.processes.values()
            if process.name == b"cat" and process.session in leaders and process.pid not in of_commands
        ]
        if signals:
            await self._tree.list(signals)

    def _finish(self, job: Job, shell: Shell) -> None:
        if job.exit_code is None and not job.error:
            advice = "It ended with an unknown exit code." if shell.ended.done() else "`wait PID` gives its exit code."
            job.hints.append(advice)
        job.close_output()
        job.finish()
        self._jobs.trim(job)
