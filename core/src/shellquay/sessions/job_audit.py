"""What the audit log is told about a job that has ended."""

from typing import Any

from shellquay.contracts.audit import Outcome
from shellquay.contracts.redaction import mark_masked
from shellquay.output.excerpt import Excerpt
from shellquay.output.masking import Masker
from shellquay.sessions.jobs import Job

EXCERPT_CHARS = 2000
"""At four bytes each, these must fit in the `READABLE_BYTES` of `StreamEnds`."""


async def audit_fields(job: Job, masker: Masker) -> dict[str, Any]:
    fields: dict[str, Any] = {"outcome": _outcome(job)}
    for name, capture in zip(("stdout", "stderr"), job.captures, strict=True):
        if (spool := capture.earlier.finish(capture.part.spool)).total:
            fields[name] = mark_masked((await Excerpt.of(spool, masker, EXCERPT_CHARS)).text(EXCERPT_CHARS))
    if job.exit_code is not None:
        fields["exit_code"] = job.exit_code
    if job.error:
        fields |= {"error": mark_masked(job.error.code), "message": job.error.message}
    return fields


def _outcome(job: Job) -> Outcome:
    if job.error:
        return "error"
    if job.stopping:
        return "timed_out" if job.timed_out else "interrupted"
    return "failed" if job.exit_code else "ok"
