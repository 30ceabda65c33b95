"""Tools that follow jobs and page through cut output."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from pydantic import Field

from shellquay.contracts.calls import Arguments, Call, Result, Tool
from shellquay.output.budget import Budget, GrepLines
from shellquay.output.capture import Part
from shellquay.output.patterns import Pattern
from shellquay.output.store import page
from shellquay.sessions.jobs import Job
from shellquay.sessions.links import while_reachable
from shellquay.tools.commands import DEFAULT_WAIT_SEC
from shellquay.tools.results import Results

if TYPE_CHECKING:
    from shellquay.runtime import Runtime

MAX_PAGE_BYTES = 1024 * 1024


class _Kill(Arguments):
    job_id: str


class _Wait(_Kill):
    pattern: str | None = Field(default=None, description="RE2, on each line of either stream")
    wait_sec: float = Field(default=DEFAULT_WAIT_SEC, ge=0)
    budget: Budget | None = None


class _Fetch(Arguments):
    output_ref: str
    cursor: int = Field(default=0, ge=0, description="The last next_cursor")
    max_bytes: int | None = Field(default=None, ge=4)
    grep: GrepLines | None = None


class JobTools:
    def __init__(self, runtime: Runtime, results: Results) -> None:
        self._runtime = runtime
        self._sessions = runtime.sessions
        self._results = results

    def tools(self) -> list[Tool[Any]]:
        wait = "Wait until a job ends, prints pattern, or wait_sec (45) passes. Returns its new output."
        fetch = "Page through or search output that was cut, by the output_ref in stdout_meta or stderr_meta."
        return [
            Tool("job_wait", wait, _Wait, self._wait, read_only=True),
            Tool("job_kill", "End a job and all its processes, and return its last output.", _Kill, self._kill),
            Tool("fetch_output", fetch, _Fetch, self._fetch, read_only=True),
        ]

    async def _wait(self, call: Call, arguments: _Wait) -> Result:
        job = await self._find(call, arguments.job_id)
        matched = await job.wait(arguments.wait_sec, Pattern(arguments.pattern) if arguments.pattern else None)
        call.principal.check()
        return await self._results.deliver(job, arguments.budget) | {"matched": matched}

    async def _kill(self, call: Call, arguments: _Kill) -> Result:
        job = self._sessions.jobs.find(arguments.job_id, call.principal.id) or await self._find(call, arguments.job_id)
        job.current.stop()
        return await self._results.deliver(job.current)

    async def _find(self, call: Call, job_id: str) -> Job:
        """A detached job is first brought up to date, and may be one that an earlier server started."""
        jobs, detached = self._sessions.jobs, self._results.detached
        job = jobs.find(job_id, call.principal.id)
        if job is None and (record := detached.records.get(job_id)) and record.owner == call.principal.id:
            job = await detached.attach(record, await self._runtime.pipeline.reach(call, record.host))
        job = job or jobs.get(job_id, call.principal.id)
        if job.detached:
            async with while_reachable(job.action.host):
                await detached.refresh(job)
        return job

    async def _fetch(self, call: Call, arguments: _Fetch) -> Result:
        masker = self._runtime.masker
        spool = self._sessions.outputs.get(arguments.output_ref, call.principal.id)
        size = min(arguments.max_bytes or self._runtime.config.settings.max_output_chars, MAX_PAGE_BYTES)
        if arguments.grep is None:
            return await page(spool, masker, arguments.cursor, size)
        grep = await self._results.shaper.grep(Part(spool, masker), arguments.grep)
        result = await page(grep.matches, masker, arguments.cursor, size)
        hint = "The middle of the stream was not kept. To search all of it, run the command with a grep budget."
        return result | {"hint": hint} if grep.blocks.missed else result
