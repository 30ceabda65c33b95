"""A job's run result, and its entry in the audit log."""

from __future__ import annotations

from typing import TYPE_CHECKING

from shellquay.contracts.audit import Outcome
from shellquay.contracts.calls import Result
from shellquay.errors import QuayError
from shellquay.output.budget import Budget
from shellquay.output.capture import Part
from shellquay.output.excerpt import Excerpt
from shellquay.output.shaping import Shaper
from shellquay.output.spool import Spool
from shellquay.policy.journal import Ticket
from shellquay.sessions.jobs import Job

if TYPE_CHECKING:
    from shellquay.runtime import Runtime

AUDIT_EXCERPT_CHARS = 2000


class Results:
    def __init__(self, runtime: Runtime) -> None:
        self.shaper = Shaper(runtime.masker, runtime.sessions.outputs)
        self._masker = runtime.masker
        self._observers = runtime.observers

    async def deliver(self, job: Job, budget: Budget | None = None) -> Result:
        """The job's state, with the output that was not yet delivered. Raises where it ended in an error."""
        await job.settle()
        budget, done = budget or job.budget, job.done
        most = job.action.host.settings.max_output_chars
        limit = min(budget.max_chars or most, most)
        # Output that is to be parsed must be whole.
        hold = job.rewrite is not None and not done
        parts = [Part(Spool(), self._masker) if hold else job.captures[0].take(), job.captures[1].take()]
        parsed: Result = {}
        if job.rewrite and done and job.exit_code is not None:
            parsed, used = self.shaper.parse(parts[0].spool, job.rewrite, job.exit_code, limit, job.owner)
            if "parsed" in parsed:
                parts[0], limit = Part(Spool(), self._masker), max(limit - used, min(limit, 500))
        result = await self.shaper.shape(parts, budget, limit, job.owner)
        hints = [result.pop("hint")] if "hint" in result else []
        if masks := parsed.pop("redactions", 0):
            result["redactions"] = result.get("redactions", 0) + masks
        result |= parsed | self._status(job, done) | job.fields
        if hints := hints + job.hints + _advice(job, done):
            result["hint"] = self._masker.text(" ".join(hints))
        job.collected = done
        if done and job.error:
            raise QuayError(job.error.code, job.error.message, **result)
        for observer in self._observers if done else ():
            observer.after_command(job.action, result)
        return result

    def _status(self, job: Job, done: bool) -> Result:
        status: Result = {"exit_code": job.exit_code} if done and job.exit_code is not None else {}
        status |= {"duration_ms": job.duration_ms, "cwd": self._masker.text(job.cwd)}
        if not done:
            return status | {"running": True, "job_id": job.id}
        if job.timed_out:
            status["timed_out"] = True
        if job.successor:
            status["job_id"] = job.successor.id
        return status

    async def audit(self, job: Job, ticket: Ticket) -> None:
        fields: Result = {}
        for name, capture in zip(("stdout", "stderr"), job.captures, strict=True):
            if (spool := capture.part.spool).total:
                excerpt = await Excerpt.of(spool, self._masker, AUDIT_EXCERPT_CHARS)
                fields[name] = excerpt.text(AUDIT_EXCERPT_CHARS)
        if job.exit_code is not None:
            fields["exit_code"] = job.exit_code
        if job.error:
            fields |= {"error": job.error.code, "message": self._masker.text(job.error.message)}
        if not await ticket.finish(_outcome(job), **fields):
            job.hints.append("The command ran, but its result could not be written to the audit log.")


def _outcome(job: Job) -> Outcome:
    if job.error:
        return "error"
    if job.stopping:
        return "timed_out" if job.timed_out else "interrupted"
    return "failed" if job.exit_code else "ok"


def _advice(job: Job, done: bool) -> list[str]:
    if not done:
        return ["Still running. Follow it with job_wait, or end it with job_kill."]
    return ["The command has ended. job_id is for what it left in the background."] if job.successor else []
