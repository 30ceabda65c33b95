"""Following one detached job: copying its output into a `Job`, ending it on request, and noticing its end."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.inspection import ShellState
from shellquay.errors import QuayError
from shellquay.output.masking import Masker
from shellquay.sessions.detached.folder import JobFolder, Progress
from shellquay.sessions.detached.records import JobRecord
from shellquay.sessions.jobs import INTERRUPTED, TIMED_OUT, Job
from shellquay.sessions.process_listing import Signals
from shellquay.sessions.process_tree import Listing, ProcessTree
from shellquay.sessions.processes import Process
from shellquay.sessions.sources.job import JobSources
from shellquay.sessions.state import State

_FIRST_PAUSE_SEC = 0.02
_AWAITED_PAUSE_SEC = 0.5
_UNAWAITED_PAUSE_SEC = 15.0
_EXIT_TRAP_SEC = 3.0
# A process that could not be ended can hold the output open for ever.
_OUTPUT_AFTER_END_SEC = 0.5
_COMMAND = 1


class Follower:
    def __init__(self, job: Job, folder: JobFolder, record: JobRecord, masker: Masker) -> None:
        self.job = job
        self._folder = folder
        self._leader = record.leader
        self._command = record.audit.get("command", record.command)
        self._masker = masker
        self._tree = ProcessTree(folder.host, record.token)
        self._variables: dict[str, str] = {}
        self._secrets = masker.holder()
        self._offsets = [0, 0]
        self._reading = asyncio.Lock()
        self._progress: Progress | None = None

    async def refresh(self) -> Progress:
        """Fetch what is new. Raises if the host can't be reached."""
        async with self._reading:
            progress = await self._folder.read(self._offsets, with_state=not (self._progress and self._progress.pid))
            if state := State.parse(progress.state):
                self._variables = state.values_not_in(None, self._folder.host.settings.encoding)
                self._masker.learn(self._variables, self._secrets)
                self.job.cwd = self._folder.host.decode(state.cwd)
            if not (self.job.sources or self._progress):
                self._find_sources()
            if progress.code and self.job.sources:
                self.job.sources.take_variables(self._variables, self._secrets)
            for stream, offset, data in progress.pieces:
                await self._feed(stream, offset, data)
            if progress.pid and self._leader:
                self._tree.add_shell(progress.pid, self._leader)
                self._tree.give_up_shell(progress.pid, _COMMAND)
            ended = f"The command ended with exit code {progress.code}, but what it left in the background still runs."
            self.job.hints[:] = [hint for hint in self.job.hints if hint != ended]
            self.job.hints += [ended] if progress.code and not progress.status else []
            self._progress = progress
            return progress

    def _find_sources(self) -> None:
        """For a job of an earlier server, of which only the masked command is left."""
        job = self.job
        state = ShellState(self._variables)
        action = CommandAction(job.action.host, self._command, cwd=job.action.cwd, shell_state=lambda: state)
        if sources := JobSources.of(action, self._masker, job.hints):
            job.sources, job.captures = sources, sources.filtering(job.captures)

    async def follow(self) -> None:
        """Return when the job has ended, with its exit code or error filled in."""
        job, woken, pause = self.job, asyncio.Event(), _FIRST_PAUSE_SEC
        job.on_stop = job.on_wait = woken.set
        while True:
            try:
                if await self._step(quiet_for_long=pause >= _AWAITED_PAUSE_SEC):
                    return
            except QuayError as error:
                if error.code != "connection_failed":
                    raise
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), pause)
            woken.clear()
            pause = min(2 * pause, _AWAITED_PAUSE_SEC if job.awaited or job.stopping else _UNAWAITED_PAUSE_SEC)

    async def _step(self, *, quiet_for_long: bool) -> bool:
        progress = await self.refresh()
        if not progress.status:
            if self.job.stopping:
                await self._folder.set_status("interrupted")
            elif quiet_for_long and not progress.pieces and not (await self._tree.list()).commands:
                await self._folder.set_status("lost")
            else:
                return False
            progress = await self.refresh()
        if progress.status in ("interrupted", "timed_out") and not progress.closed:
            await self._end_processes(progress.pid)
        deadline = asyncio.get_running_loop().time() + _OUTPUT_AFTER_END_SEC
        while not progress.closed and asyncio.get_running_loop().time() < deadline:
            await asyncio.sleep(_FIRST_PAUSE_SEC)
            progress = await self.refresh()
        if self.job.sources and any(self._offsets):
            await self.job.sources.refresh(self.job.cwd)
        self._take_status(progress.status)
        return True

    def _take_status(self, status: str) -> None:
        job = self.job
        job.stopping, job.timed_out = status in ("interrupted", "timed_out"), status == "timed_out"
        if job.stopping:
            job.exit_code = TIMED_OUT if job.timed_out else INTERRUPTED
        elif status.isdigit():
            job.exit_code = int(status)
        else:
            message = "The job's processes are gone and left no exit code. They were killed, or the host restarted."
            raise QuayError("session_terminated", message)

    async def _end_processes(self, shell_pid: int | None) -> None:
        """What the shell's EXIT trap starts is spared for a moment."""
        listing = await self._tree.list()
        first = {process.identity for process in listing.commands.get(_COMMAND, [])}
        signals: Signals = [("TERM", pid) for pid, _ in first if pid == shell_pid]

        def earlier_ones(listing: Listing) -> tuple[Sequence[Process], Signals]:
            unsent, signals[:] = signals[:], []
            processes = listing.commands.get(_COMMAND, [])
            return [each for each in processes if each.identity in first and each.pid != shell_pid], unsent

        await self._tree.end(earlier_ones, listing)
        deadline = asyncio.get_running_loop().time() + _EXIT_TRAP_SEC
        while asyncio.get_running_loop().time() < deadline and shell_pid in (await self._tree.list()).table.processes:
            await asyncio.sleep(0.05)
        await self._tree.end_command(_COMMAND)

    async def _feed(self, stream: int, offset: int, data: bytes) -> None:
        capture, missing = self.job.captures[stream], offset - self._offsets[stream]
        self._offsets[stream] = offset + len(data)
        if missing > 0:
            # The first line may be the end of a secret, which could not be recognised alone.
            cut = data.find(b"\n", 0, 65_536) + 1
            capture.feed(b"\n[... %d bytes were not kept ...]\n" % (missing + cut))
            data = data[cut:]
        for start in range(0, len(data), 1 << 20):
            capture.feed(data[start : start + (1 << 20)])
            await asyncio.sleep(0)
