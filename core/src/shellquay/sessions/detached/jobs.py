"""Starting detached jobs, and finding those of earlier servers."""

import asyncio
import secrets
import time
from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from shellquay.audit import AuditRecorder
from shellquay.contracts.actions import CommandAction
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.output.capture import Capture
from shellquay.output.masking import Masker
from shellquay.sessions import frames
from shellquay.sessions.detached.folder import JobFolder
from shellquay.sessions.detached.follower import Follower
from shellquay.sessions.detached.records import JobRecord, JobRecords
from shellquay.sessions.environment import exporting
from shellquay.sessions.job_audit import audit_fields
from shellquay.sessions.job_table import JobTable
from shellquay.sessions.jobs import Job
from shellquay.sessions.session import Session
from shellquay.sessions.sources.job import JobSources


class DetachedJobs:
    def __init__(self, home: Path, masker: Masker, jobs: JobTable, audit: AuditRecorder) -> None:
        self.records = JobRecords(home)
        self._masker = masker
        self._jobs = jobs
        self._audit = audit
        self._following: dict[str, tuple[Follower, asyncio.Task[None]]] = {}

    async def start(
        self,
        job: Job,
        session: Session,
        timeout_sec: float | None,
        intent: Mapping[str, Any],
        taken: Callable[[], None],
    ) -> None:
        """Start a job with the state of `session`. `taken` is called once the job's result is ours to audit."""
        action, token = job.action, secrets.token_hex(8)
        folder = await JobFolder.create(action.host, job.id)
        if sources := JobSources.of(action, self._masker, job.hints):
            job.sources, job.captures = sources, sources.filtering(job.captures)
            await sources.refresh(job.cwd)
        script = _script(job, session, folder, f"{token}.1")
        record = JobRecord(
            id=job.id,
            owner=job.owner,
            host=action.host.name,
            session_id=action.session_id,
            command=self._masker.command(action.text, action.script)[:1000],
            cwd=self._masker.text(job.cwd),
            started=time.time(),
            folder=folder.path,
            token=token,
            audit=dict(intent),
        )
        self.records.save(record)
        try:
            record.leader = await folder.start(script, token, timeout_sec, session.shell.confinement)
            self.records.save(record)
        except QuayError as error:
            if error.code == "unsupported_shell":
                self.records.remove(job.id)
                raise
            job.hints.append(f"{error.message} The job may not have started; job_wait tells.")
        finally:
            # Also when the call was cancelled, since the job may be running.
            if self.records.get(job.id):
                taken()
                self._follow(job, record, folder)

    def attach(self, record: JobRecord, host: Host) -> Job:
        """Follow a job that this server doesn't know, or no longer knows."""
        if record.id not in self._following:
            action = CommandAction(host, record.command, session_id=record.session_id, cwd=record.cwd)
            captures = [Capture(self._masker, encoding=host.settings.encoding) for _ in range(2)]
            job = Job(action, record.owner, captures, id=record.id, cwd=record.cwd, detached=True)
            job.started -= time.time() - record.started
            self._follow(job, record, JobFolder(host, record.folder))
        return self._following[record.id][0].job

    async def refresh(self, job: Job) -> None:
        """Bring a job up to date, or raise if its host can't be reached."""
        if job.id in self._following and (await self._following[job.id][0].refresh()).status:
            await job.wait(10)

    def checks(self, owner: str, hosts: Mapping[str, Host]) -> Iterator[Coroutine[Any, Any, None]]:
        """Work that brings the owner's records up to date, and clears those of jobs that ended over a week ago."""
        for record in self.records.all():
            host = hosts.get(record.host)
            if self.records.has_expired(record.id):
                self.records.remove(record.id)
                yield from [self._remove_folder(JobFolder(host, record.folder))] if host else ()
            elif host and record.owner == owner and not self.records.has_ended(record.id):
                yield self._check(record, host)

    async def _check(self, record: JobRecord, host: Host) -> None:
        with suppress(QuayError):
            await self.refresh(self.attach(record, host))

    async def _remove_folder(self, folder: JobFolder) -> None:
        """If the host is out of reach, the next detached job there deletes the folder."""
        with suppress(QuayError):
            await folder.remove()

    def stop_following(self) -> None:
        for _, task in self._following.values():
            task.cancel()

    def _follow(self, job: Job, record: JobRecord, folder: JobFolder) -> None:
        follower = Follower(job, folder, record, self._masker)
        self._jobs.add(job)
        self._following[job.id] = follower, asyncio.create_task(self._run(follower, record))

    async def _run(self, follower: Follower, record: JobRecord) -> None:
        job = follower.job
        await job.complete(follower.follow, "Following the job")
        # Any other error, such as a refused login, says nothing about the job. The next call looks for it again.
        has_ended = job.error is None or job.error.code in ("job_not_found", "session_terminated")
        try:
            if has_ended and self.records.mark_ended(job.id):
                fields = await audit_fields(job, self._masker)
                await self._audit.resume(record.audit, job.action.host, job.started).finish(**fields)
        finally:
            del self._following[job.id]
            job.finish()
            self._jobs.trim(job) if has_ended else self._jobs.remove(job)


def _script(job: Job, session: Session, folder: JobFolder, marker: str) -> bytes:
    """All that the job's shell reads: our functions, the session's state, and the command."""
    shell, tracker, host = session.shell, session.tracker, job.action.host
    dialect = shell.dialect
    texts = [*exporting(host, shell.confinement), *tracker.restoring(shell.fresh_state, dialect)]
    request = frames.Request(
        text=host.encode(job.action.text, "command"),
        marker=marker,
        traced=tracker.traced,
        functions=job.shell_functions(tracker.callable_names),
    )
    return b"".join(
        [
            dialect.setup("unused", 0, has_proc=shell.has_proc, single_use=True),
            *(frames.quiet_frame(dialect, text) for text in texts),
            frames.detached_frame(dialect, request, f"{folder.path}/state".encode(errors="surrogateescape")),
        ]
    )
