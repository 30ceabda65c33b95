"""Each session's workspace, and the checkpoint before each of its commands."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import Path
from weakref import WeakValueDictionary

from shellquay import Action, Arguments, Grade, Observer, QuayError, Result, SessionInfo
from shellquay_checkpoints.reports import Reports
from shellquay_checkpoints.script import no_git
from shellquay_checkpoints.settings import WorkspaceArguments
from shellquay_checkpoints.snapshots import take_snapshot
from shellquay_checkpoints.workspace import Workspace, locate


@dataclass(frozen=True)
class _Watched:
    workspace: Workspace
    automatic: bool


class Workspaces(Observer):
    arguments = WorkspaceArguments

    def __init__(self, server_home: Path, reports: Reports) -> None:
        self.reports = reports
        self._home = server_home
        self._sessions: dict[str, _Watched] = {}
        self._turns: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    def of(self, session: SessionInfo) -> Workspace:
        if session.id not in self._sessions:
            message = "This session has no workspace. Create one with session_create's workspace argument."
            raise QuayError("checkpoint_unavailable", message)
        return replace(self._sessions[session.id].workspace, host=session.host)

    def turn(self, workspace: Workspace) -> asyncio.Lock:
        """Keeps this server's snapshots of a workspace out of the middle of its restores."""
        return self._turns.setdefault((workspace.host.name, workspace.store), asyncio.Lock())

    async def session_opened(self, session: SessionInfo, arguments: Arguments) -> Result:
        given = arguments.section(WorkspaceArguments)
        if given.workspace is None:
            if given.paths or given.checkpoint_ignores:
                message = "paths and checkpoint_ignores need a workspace; there is no default one."
                raise QuayError("invalid_arguments", message)
            return {}
        workspace, has_git = await locate(session.host, session.cwd, given.workspace, given, self._home)
        self._sessions[session.id] = _Watched(workspace, given.auto_snapshot)
        fields = {"workspace": self.reports.name(workspace.root)}
        return fields if has_git else fields | self._failure(no_git(session.host))

    def session_closed(self, session: SessionInfo) -> None:
        self._sessions.pop(session.id, None)

    async def before_command(self, action: Action) -> Result:
        watched = self._sessions.get(action.session_id or "")
        if watched is None or not watched.automatic or action.verdict.grade == Grade.SAFE:
            return {}
        workspace = replace(watched.workspace, host=action.host)
        try:
            async with self.turn(workspace):
                snapshot = await take_snapshot(workspace, "auto", self.reports.name(f"before: {action.text}"))
        except QuayError as error:
            return self._failure(error)
        return {"checkpoint_id": snapshot.checkpoint_id} | self.reports.listing("not_saved", snapshot.newly_skipped)

    def _failure(self, error: QuayError) -> Result:
        return {"checkpoint_error": self.reports.text(f"checkpoint_unavailable: {error.message}")}
