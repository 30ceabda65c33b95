"""Jobs for processes that outlive their command, as with `command &`."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from shellquay.errors import QuayError
from shellquay.sessions.family import Family
from shellquay.sessions.jobs import INTERRUPTED, Job
from shellquay.sessions.outlet import Outlet
from shellquay.sessions.shell import Shell
from shellquay.sessions.table import JobTable

# They are not our children, so their end can only be polled for.
_FIRST_PAUSE_SEC = 0.05
_AWAITED_PAUSE_SEC = 0.4
_UNAWAITED_PAUSE_SEC = 10.0


@dataclass
class _Watched:
    job: Job
    shell: Shell
    task: asyncio.Task[None]


class Leftovers:
    def __init__(self, family: Family, jobs: JobTable) -> None:
        self._family = family
        self._jobs = jobs
        self._watched: list[_Watched] = []
        self._retired: set[Shell] = set()

    def adopt(self, job: Job, number: int, shell: Shell, outlet: Outlet | None) -> None:
        """Follow the processes of one command. With no outlet they have already ended, and only left output."""
        self._jobs.add(job)
        if outlet is None:
            self._finish(job)
        else:
            self._watched.append(_Watched(job, shell, asyncio.create_task(self._watch(job, number, shell, outlet))))

    async def retire(self, shell: Shell) -> bool:
        """Free an ended shell's channels, or if jobs still print into them, return True and do it later."""
        if any(each.shell is shell for each in self._watched):
            self._retired.add(shell)
            return True
        self._retired.discard(shell)
        await shell.retire()
        return False

    async def close(self) -> None:
        for each in self._watched:
            each.task.cancel()
            each.job.hints.append("Its session was closed. A process that was detached still runs, unwatched.")
            self._finish(each.job)
        self._watched.clear()
        while self._retired:
            self._retired.pop().hang_up()

    async def _watch(self, job: Job, number: int, shell: Shell, outlet: Outlet) -> None:
        poked = asyncio.Event()
        job.on_stop = job.on_wait = poked.set
        pause = _FIRST_PAUSE_SEC
        try:
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(poked.wait(), pause)
                poked.clear()
                if job.stopping:
                    await self._family.end_command(number)
                    job.exit_code = INTERRUPTED
                    break
                if number not in (await self._family.survey())[1]:
                    break
                pause = min(2 * pause, _AWAITED_PAUSE_SEC if job.awaited else _UNAWAITED_PAUSE_SEC)
            await shell.drain(outlet)
        except QuayError as error:
            job.error = error
        shell.close_outlet(outlet)
        self._watched = [each for each in self._watched if each.job is not job]
        self._finish(job)
        if shell in self._retired:
            await self.retire(shell)

    def _finish(self, job: Job) -> None:
        if job.exit_code is None:
            job.hints.append(
                "Only the shell knows this job's exit code: `wait PID` gives it, as background: true would."
            )
        job.close_output()
        job.finish()
        self._jobs.trim(job)
