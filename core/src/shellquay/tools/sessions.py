"""Tools that list hosts and open, list and close sessions."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from pydantic import Field

from shellquay.contracts.calls import Arguments, Call, Result, Tool
from shellquay.contracts.settings import FenceEntry
from shellquay.errors import QuayError
from shellquay.output.budget import Budget
from shellquay.pipeline.fence import Fence
from shellquay.sessions.jobs import Job
from shellquay.text import shorten

if TYPE_CHECKING:
    from shellquay.runtime import Runtime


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
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._sessions = runtime.sessions

    def tools(self) -> list[Tool[Any]]:
        transports = self._runtime.hosts.transports.values()
        return [
            Tool(
                "session_create",
                "Open a shell that keeps its state, for work of several steps. Use its session_id with session_exec.",
                _Create,
                self._create,
                destructive=False,
                asks=True,
                extensions=tuple(each.arguments for each in self._runtime.observers if each.arguments),
                alternatives=tuple(each.arguments for each in transports if each.arguments),
            ),
            Tool("session_list", "List the open sessions and their jobs.", Arguments, self._list, read_only=True),
            Tool("session_destroy", "Close a session and end its processes.", _Session, self._destroy),
            Tool("list_hosts", "List the hosts where commands can run.", Arguments, self._hosts, read_only=True),
        ]

    async def _create(self, call: Call, arguments: _Create) -> Result:
        masker = self._runtime.masker
        for secret in arguments.secret_values():
            masker.remember(secret)
        host = await self._runtime.pipeline.reach(call, arguments.host, arguments.transport, arguments)
        if not host.transport.has_posix_shell(host):
            raise QuayError("unsupported_shell", f"Host {host.name} has no POSIX shell for a session. Use exec.")
        session = await self._sessions.create(call, host, arguments.cwd)
        session.fence = Fence(arguments.allow, arguments.deny)
        session.budget = arguments.output_budget
        result = {"session_id": session.id, "shell": session.shell.name, "cwd": masker.text(session.cwd)}
        async with self._sessions.closing_on_failure(session):
            for observer in self._runtime.observers:
                result |= await observer.session_opened(session, arguments)
        return result

    async def _list(self, call: Call, arguments: Arguments) -> Result:
        return {
            "sessions": [
                {
                    "session_id": session.id,
                    "host": session.host.name,
                    "cwd": self._runtime.masker.text(session.cwd),
                    "idle_sec": 0 if session.foreground else round(time.monotonic() - session.last_used),
                    "jobs": [self._job(job) for job in self._sessions.jobs.of_session(session.id)[-20:]],
                }
                for session in self._sessions.of(call.principal.id)
            ]
        }

    def _job(self, job: Job) -> Result:
        command = shorten(self._runtime.masker.command(job.action.text), 80)
        return {"job_id": job.id, "command": command, "running": not job.done}

    async def _destroy(self, call: Call, arguments: _Session) -> Result:
        try:
            session = self._sessions.find(call, arguments.session_id)
        except QuayError:
            return {"destroyed": False}
        await self._sessions.destroy(session)
        return {"destroyed": True}

    async def _hosts(self, call: Call, arguments: Arguments) -> Result:
        hosts, principal = self._runtime.hosts, call.principal
        usable = [
            {
                "host": name,
                "transport": host.transport.name,
                "address": host.address,
                "approval_mode": "read-only" if principal.read_only else host.settings.approval_mode,
                "label": host.settings.label,
            }
            for name, host in hosts.registered().items()
        ]
        absent = [
            {"host": name, "transport": transport, "unavailable": "transport_not_installed"}
            for name, transport in hosts.unusable().items()
        ]
        return {
            "hosts": [each for each in usable + absent if principal.hosts is None or each["host"] in principal.hosts]
        }
