"""Tracks each session's workspace, and takes a checkpoint before each command that may change it."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from shellquay import Action, Arguments, Grade, Observer, QuayError, Result, SessionInfo
from shellquay_checkpoints.reports import Reports
from shellquay_checkpoints.script import git_missing_error
from shellquay_checkpoints.settings import WorkspaceArguments
from shellquay_checkpoints.snapshots import take_snapshot
from shellquay_checkpoints.workspace import Workspace, locate


@dataclass(frozen=True)
class _SessionWorkspace:
    workspace: Workspace
    automatic: bool


class WorkspaceObserver(Observer):
    arguments = WorkspaceArguments

    def __init__(self, server_home: Path, reports: Reports) -> None:
        self.reports = reports
        self._home = server_home
        self._sessions: dict[str, _SessionWorkspace] = {}
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def workspace_of(self, session: SessionInfo) -> Workspace:
        if session.id not in self._sessions:
            message = "This session has no workspace. Create one with session_create's workspace argument."
            raise QuayError("checkpoint_unavailable", message)
        return replace(self._sessions[session.id].workspace, host=session.host)

    def lock(self, workspace: Workspace) -> asyncio.Lock:
        """Return the lock that prevents this server from taking a snapshot of a workspace while restoring it."""
        return self._locks.setdefault((workspace.host.name, workspace.store), asyncio.Lock())

    async def session_opened(self, session: SessionInfo, arguments: Arguments) -> Result:
        options = arguments.section(WorkspaceArguments)
        if options.workspace is None:
            if options.paths or options.checkpoint_ignores:
                message = "paths and checkpoint_ignores need a workspace; there is no default one."
                raise QuayError("invalid_arguments", message)
            return {}
        workspace, has_git = await locate(session.host, session.cwd, options.workspace, options, self._home)
        self._sessions[session.id] = _SessionWorkspace(workspace, options.auto_snapshot)
        fields = {"workspace": self.reports.name(workspace.root)}
        return fields if has_git else fields | self._failure(git_missing_error(session.host))

    def session_closed(self, session: SessionInfo) -> None:
        self._sessions.pop(session.id, None)

    async def before_command(self, action: Action) -> Result:
        tracked = self._sessions.get(action.session_id or "")
        if tracked is None or not tracked.automatic or action.verdict.grade == Grade.SAFE:
            return {}
        workspace = replace(tracked.workspace, host=action.host)
        try:
            async with self.lock(workspace):
                snapshot = await take_snapshot(workspace, "auto", self.reports.name(f"before: {action.text}"))
        except QuayError as error:
            return self._failure(error)
        return {"checkpoint_id": snapshot.checkpoint_id} | self.reports.listing("not_saved", snapshot.newly_skipped)

    def _failure(self, error: QuayError) -> Result:
        return {"checkpoint_error": self.reports.text(f"checkpoint_unavailable: {error.message}")}
