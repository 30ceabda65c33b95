"""A job's run result."""

from collections.abc import Sequence

import anyio

from shellquay.contracts.calls import Result
from shellquay.contracts.commands import Observer
from shellquay.contracts.redaction import mark_masked
from shellquay.errors import QuayError
from shellquay.output.budget import Budget
from shellquay.output.capture import Part
from shellquay.output.masking import Masker
from shellquay.output.shaping import Shaper
from shellquay.output.spool import Spool
from shellquay.sessions import buffering
from shellquay.sessions.jobs import Job
from shellquay.sessions.links import Unreachable, while_reachable

_STOP_WITHIN_SEC = 20
_SILENT_FOR_MS = 1000


class Results:
    def __init__(self, shaper: Shaper, masker: Masker, observers: Sequence[Observer]) -> None:
        self._shaper = shaper
        self._masker = masker
        self._observers = observers

    async def deliver(self, job: Job, budget: Budget | None = None) -> Result:
        """The job's state, with the output that was not yet delivered. Raises where it ended in an error."""
        unreachable = await self._wait_for_stop(job)
        await job.wait_for_audit()
        budget, done = budget or job.budget, job.done
        most = job.action.host.settings.max_output_chars
        limit = min(budget.max_chars or most, most)
        # Output that is to be parsed must be whole.
        hold = job.rewrite is not None and not done
        parts = [Part(Spool(), self._masker) if hold else job.captures[0].take(), job.captures[1].take()]
        if job.sources and (job.is_successor or not done) and any(part.spool.total for part in parts):
            # Output is masked as it is shaped, and the job may have printed a file that it wrote a moment ago.
            await job.sources.refresh(job.cwd)
        parsed: Result = {}
        if job.rewrite and done and job.exit_code is not None:
            parsed, used = self._shaper.parse(parts[0].spool, job.rewrite, job.exit_code, limit, job.owner)
            if "parsed" in parsed:
                parts[0], limit = Part(Spool(), self._masker), max(limit - used, min(limit, 500))
        result = await self._shaper.shape(parts, budget, limit, job.owner)
        hints = [result.pop("hint")] if "hint" in result else []
        if masks := parsed.pop("redactions", 0):
            result["redactions"] = result.get("redactions", 0) + masks
        result = {name: mark_masked(value) for name, value in (result | parsed | self._status(job, done)).items()}
        result |= job.fields
        hints += filter(None, [job.confinement and job.confinement.hint(result)])
        if hints := hints + job.hints + _advice(job, done):
            result["hint"] = self._masker.text(" ".join(hints))
        job.collected = done
        if error := job.error if done else unreachable:
            raise QuayError(error.code, error.message, **result)
        for observer in self._observers if done else ():
            observer.after_command(job.action, result)
        return result

    async def _wait_for_stop(self, job: Job) -> QuayError | None:
        """A job that is being ended gets the time for that. If its host has gone silent, return that error."""
        if job.done or not job.stopping:
            return None
        try:
            async with while_reachable(job.action.host):
                with anyio.move_on_after(_STOP_WITHIN_SEC):
                    await job.ended()
        except Unreachable as error:
            fate = "The command may have started. It is ended as soon as the host answers."
            return QuayError(error.code, f"{error.message} {fate}")
        return None

    def _status(self, job: Job, done: bool) -> Result:
        status: Result = {"exit_code": job.exit_code} if done and job.exit_code is not None else {}
        status |= {"duration_ms": job.duration_ms, "cwd": self._masker.text(job.cwd)}
        if job.timed_out:
            status["timed_out"] = True
        if not done:
            return status | {"running": True, "job_id": job.id}
        if job.successor:
            status["job_id"] = job.successor.id
        return status


def _advice(job: Job, done: bool) -> list[str]:
    if not done:
        silent = job.duration_ms >= _SILENT_FOR_MS and not job.captures[0].received
        buffered = [buffering.HINT] if silent and buffering.may_be_buffered(job.action.script) else []
        return ["Still running. Follow it with job_wait, or end it with job_kill.", *buffered]
    if job.successor and not job.error:
        return ["The command has ended. job_id is for what it left in the background."]
    return []
