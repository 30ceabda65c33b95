"""Tools that follow jobs and page through cut output."""

from typing import Any

from pydantic import Field

from shellquay.audit import AuditRecorder
from shellquay.contracts.calls import Arguments, Call, Result, Tool
from shellquay.contracts.redaction import mark_masked
from shellquay.contracts.settings import Config
from shellquay.output.budget import Budget, GrepLines
from shellquay.output.capture import Part
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.output.shaping import Shaper
from shellquay.output.store import OutputStore, page
from shellquay.pipeline.pipeline import Pipeline
from shellquay.sessions.jobs import Job
from shellquay.sessions.links import while_reachable
from shellquay.sessions.registry import Sessions
from shellquay.tools.commands import DEFAULT_WAIT_SEC
from shellquay.tools.results import Results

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
    def __init__(self, pipeline: Pipeline, sessions: Sessions, audit: AuditRecorder, results: Results) -> None:
        self._pipeline = pipeline
        self._sessions = sessions
        self._audit = audit
        self._results = results

    def tools(self) -> list[Tool[Any]]:
        wait = "Wait until a job ends, prints pattern, or wait_sec (45) passes. Returns its new output."
        return [
            Tool("job_wait", wait, _Wait, self._wait, read_only=True),
            Tool("job_kill", "End a job and all its processes, and return its last output.", _Kill, self._kill),
        ]

    async def _wait(self, call: Call, arguments: _Wait) -> Result:
        pattern = Pattern(arguments.pattern) if arguments.pattern else None
        job = await self._find(call, arguments.job_id)
        if job.detached:
            async with while_reachable(job.action.host):
                await self._sessions.detached.refresh(job)
        matched = await job.wait(arguments.wait_sec, pattern)
        call.principal.check()
        return await self._results.deliver(job, arguments.budget) | {"matched": matched}

    async def _kill(self, call: Call, arguments: _Kill) -> Result:
        job = (await self._find(call, arguments.job_id)).current
        # Any other job has an open audit record, which gets the outcome.
        unrecorded = job.is_successor and not (job.done or job.stopping)
        job.stop()
        if unrecorded:
            await self._audit.record_stop(call, job.action)
        return await self._results.deliver(job)

    async def _find(self, call: Call, job_id: str) -> Job:
        """A detached job may be one that an earlier server started."""
        jobs, detached, owner = self._sessions.jobs, self._sessions.detached, call.principal.id
        if not jobs.find(job_id, owner) and (record := detached.records.get(job_id)) and record.owner == owner:
            return detached.attach(record, await self._pipeline.reach(call, record.host))
        return jobs.get(job_id, owner)


def fetch_output_tool(outputs: OutputStore, shaper: Shaper, masker: Masker, config: Config) -> Tool[Any]:
    async def fetch(call: Call, arguments: _Fetch) -> Result:
        spool = outputs.get(arguments.output_ref, call.principal.id)
        grep = await shaper.grep(Part(spool, masker), arguments.grep) if arguments.grep else None
        size = min(arguments.max_bytes or config.settings.max_output_chars, MAX_PAGE_BYTES)
        result = await page(grep.matches if grep else spool, masker, arguments.cursor, size)
        if grep and grep.blocks.missed:
            result["hint"] = "The middle of the stream was not kept. To search it, run the command with a grep budget."
        return {name: mark_masked(value) for name, value in result.items()}

    description = "Page through or search output that was cut, by the output_ref in stdout_meta or stderr_meta."
    return Tool("fetch_output", description, _Fetch, fetch, read_only=True)
