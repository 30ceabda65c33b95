"""Tools that open, list and close sessions."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from shellquay.contracts.calls import Arguments, Call, Result, Tool
from shellquay.contracts.commands import Observer
from shellquay.contracts.redaction import mark_masked
from shellquay.contracts.settings import FenceEntry
from shellquay.errors import QuayError
from shellquay.hosts import Hosts
from shellquay.output.budget import Budget
from shellquay.output.masking import Masker
from shellquay.pipeline.pipeline import Pipeline
from shellquay.sessions.jobs import Job
from shellquay.sessions.registry import Sessions
from shellquay.text import shorten

FINISHED_JOBS_LISTED = 20
_ASK_HOSTS_SEC = 2


class _Create(Arguments):
    host: str | None = Field(default=None, description="From list_hosts (local)")
    transport: str | None = Field(default=None, description="Only for an unlisted host")
    cwd: str | None = None
    allow: list[FenceEntry] | None = Field(default=None, description="Only these programs or command prefixes")
    deny: list[FenceEntry] = Field(default_factory=list)
    output_budget: Budget | None = Field(default=None, description="Default budget")


class _Session(Arguments):
    session_id: str


class SessionTools:
    def __init__(
        self, hosts: Hosts, pipeline: Pipeline, sessions: Sessions, masker: Masker, observers: Sequence[Observer]
    ) -> None:
        self._hosts = hosts
        self._pipeline = pipeline
        self._sessions = sessions
        self._masker = masker
        self._observers = observers

    def tools(self) -> list[Tool[Any]]:
        transports = self._hosts.transports.values()
        return [
            Tool(
                "session_create",
                "Open a shell that keeps its state, for work of several steps. Use its session_id with session_exec.",
                _Create,
                self._create,
                destructive=False,
                asks=True,
                extensions=tuple(each.arguments for each in self._observers if each.arguments),
                alternatives=tuple(each.arguments for each in transports if each.arguments),
            ),
            Tool("session_list", "List the open sessions, and all jobs.", Arguments, self._list, read_only=True),
            Tool("session_destroy", "Close a session and end its processes.", _Session, self._destroy),
        ]

    async def _create(self, call: Call, arguments: _Create) -> Result:
        for secret in arguments.secret_values():
            self._masker.remember(secret)
        host = await self._pipeline.reach(call, arguments.host, arguments.transport, arguments)
        if not host.transport.has_posix_shell(host):
            raise QuayError("unsupported_shell", f"Host {host.name} has no POSIX shell for a session. Use exec.")
        session = await self._sessions.create(call, host, arguments.cwd)
        session.allow, session.deny, session.budget = arguments.allow, arguments.deny, arguments.output_budget
        result: Result = {"session_id": mark_masked(session.id), "shell": session.shell.name, "cwd": session.cwd}
        async with self._sessions.closing_on_failure(session):
            await self._sessions.retries.catch_up(host)
            for observer in self._observers:
                result |= await observer.session_opened(session, arguments)
        return result

    async def _list(self, call: Call, arguments: Arguments) -> Result:
        owner = call.principal.id
        sessions = [
            {
                "session_id": mark_masked(session.id),
                "host": session.host.name,
                "cwd": session.cwd,
                "idle_sec": 0 if session.foreground else round(time.monotonic() - session.last_used),
                "jobs": _recent([self._describe(job) for job in self._sessions.jobs.of_session(session.id)]),
            }
            for session in self._sessions.of(owner)
        ]
        return {"sessions": sessions, "jobs": await self._all_jobs(owner)}

    async def _all_jobs(self, owner: str) -> list[Result]:
        """A detached job that a host doesn't report on in time counts as running."""
        detached = self._sessions.detached
        if checks := [self._sessions.spawn(check) for check in detached.checks(owner, self._hosts.registered())]:
            await asyncio.wait(checks, timeout=_ASK_HOSTS_SEC)
        jobs = {
            record.id: _entry(record.id, record.host, record.command, not detached.records.has_ended(record.id), True)
            for record in detached.records.all()
            if record.owner == owner
        }
        jobs |= {job.id: self._describe(job) for job in self._sessions.jobs.of(owner) if not job.detached}
        return _recent(list(jobs.values()))

    def _describe(self, job: Job) -> Result:
        command = self._masker.command(job.action.text, job.action.script)
        return _entry(job.id, job.action.host.name, command, not job.done, job.detached)

    async def _destroy(self, call: Call, arguments: _Session) -> Result:
        try:
            session = self._sessions.find(call, arguments.session_id)
        except QuayError:
            return {"destroyed": False}
        if await self._sessions.destroy(session):
            return {"destroyed": True}
        return {"destroyed": True, "hint": "Its host is not answering. Its processes are ended as soon as it does."}


def _entry(job_id: str, host: str, masked_command: str, running: bool, detached: bool) -> Result:
    command = mark_masked(shorten(masked_command, 80))
    return {"job_id": mark_masked(job_id), "host": host, "command": command, "running": running, "detached": detached}


def _recent(jobs: list[Result]) -> list[Result]:
    """All that run, and the last that finished. Detached ones are counted apart, so that others can't displace them."""
    old = set()
    for detached in (False, True):
        finished = [job["job_id"] for job in jobs if not job["running"] and job["detached"] == detached]
        old.update(finished[:-FINISHED_JOBS_LISTED])
    return [job for job in jobs if job["job_id"] not in old]
