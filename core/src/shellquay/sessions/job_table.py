"""The jobs whose ids callers have been given."""

from shellquay.errors import QuayError
from shellquay.sessions.jobs import Job
from shellquay.text import shorten

MAX_FINISHED = 256
MAX_FINISHED_BYTES = 32 * 1024 * 1024
_SHRUNK_BYTES = 64 * 1024


class JobTable:
    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def add(self, job: Job) -> None:
        self._jobs[job.id] = job

    def remove(self, job: Job) -> None:
        self._jobs.pop(job.id, None)

    def find(self, job_id: str, owner: str) -> Job | None:
        job = self._jobs.get(job_id)
        return job if job and job.owner == owner else None

    def get(self, job_id: str, owner: str) -> Job:
        if (job := self.find(job_id, owner)) is None:
            message = f"There is no job {shorten(job_id, 40)!r}. The last {MAX_FINISHED} finished jobs are kept."
            raise QuayError("job_not_found", message)
        return job

    def running(self, owner: str | None) -> list[Job]:
        return [job for job in self._jobs.values() if owner in (None, job.owner) and not job.done]

    def of(self, owner: str) -> list[Job]:
        return [job for job in self._jobs.values() if job.owner == owner]

    def of_session(self, session_id: str) -> list[Job]:
        return [job for job in self._jobs.values() if job.action.session_id == session_id]

    def trim(self, finished: Job) -> None:
        """Keep finished jobs within their limits: the oldest lose the middle of their output, and then go."""
        if self._jobs.pop(finished.id, None) is None:
            return
        self._jobs[finished.id] = finished
        done = [job for job in self._jobs.values() if job.done]
        for job in done[:-MAX_FINISHED]:
            del self._jobs[job.id]
        memory = 0
        for job in reversed(done):
            spools = [capture.part.spool for capture in job.captures]
            spools += [capture.part.grep.matches for capture in job.captures if capture.part.grep]
            memory += sum(spool.memory for spool in spools)
            if memory > MAX_FINISHED_BYTES and job is not finished:
                for spool in spools:
                    spool.shrink(_SHRUNK_BYTES)

    def release(self, owner: str | None) -> None:
        self._jobs = {name: job for name, job in self._jobs.items() if owner not in (None, job.owner)}
