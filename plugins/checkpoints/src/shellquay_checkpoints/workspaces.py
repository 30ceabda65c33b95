"""Keeps track of which workspace each session means."""

import asyncio
from pathlib import Path
from weakref import WeakValueDictionary

from shellquay import Arguments, Host, Observer, QuayError, Result, SessionInfo
from shellquay_checkpoints.reports import Reports
from shellquay_checkpoints.scope import relative_to, validate_ignores
from shellquay_checkpoints.script import git_missing_error
from shellquay_checkpoints.settings import CheckpointSettings, WorkspaceArguments
from shellquay_checkpoints.workspace import Storage, Workspace, enclosing_root, resolve


class Workspaces(Observer):
    arguments = WorkspaceArguments

    def __init__(self, server_home: Path, reports: Reports) -> None:
        self.reports = reports
        self.server_home = server_home
        self._options: dict[str, WorkspaceArguments] = {}
        self._last_used: dict[str, str] = {}
        self._storages: dict[tuple[str, str, str | None], Storage] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    async def session_opened(self, session: SessionInfo, arguments: Arguments) -> Result:
        given = arguments.section(WorkspaceArguments)
        options = WorkspaceArguments(**{key: getattr(given, key) for key in WorkspaceArguments.model_fields})
        validate_ignores(options.checkpoint_ignores)
        if options.workspace is None:
            if options.paths:
                raise QuayError("invalid_arguments", "paths need a workspace, because they are relative to it.")
            self._options[session.id] = options
            return {}
        (root,) = await resolve(session.host, session.cwd, [options.workspace])
        self._options[session.id] = options.model_copy(update={"workspace": root})
        has_git = await (await self.get(session.host, root, session.id)).check()
        fields = {"workspace": self.reports.name(root)}
        if has_git or session.host.role == "disposable":
            return fields
        return fields | self.reports.failure(git_missing_error(session.host).message)

    def session_closed(self, session: SessionInfo) -> None:
        self._options.pop(session.id, None)
        self._last_used.pop(session.id, None)

    def options(self, session_id: str | None) -> WorkspaceArguments:
        """Return a session's arguments, with `workspace` resolved."""
        return self._options.get(session_id or "") or WorkspaceArguments()

    def note_use(self, session_id: str | None, root: str) -> None:
        if session_id in self._options:
            self._last_used[session_id] = root

    async def storage(self, host: Host) -> Storage:
        key = (host.name, host.address, host.settings.section(CheckpointSettings).checkpoint_dir)
        if key not in self._storages:
            self._storages[key] = await Storage.locate(host, self.server_home)
        return self._storages[key]

    async def get(self, host: Host, root: str, session_id: str | None = None) -> Workspace:
        options = self.options(session_id)
        if options.workspace not in (None, root):
            options = options.model_copy(update={"paths": []})
        return (await self.storage(host)).workspace(host, root, options)

    async def root_with_checkpoints(self, session: SessionInfo, found: str | None) -> str | None:
        """Return the workspace whose checkpoints a session means. `found` is the one that a command would get.

        After an accident that may be the wrong one or none, because the folder or its .git can be gone.
        """
        last = self._last_used.get(session.id)
        if self.options(session.id).workspace:
            return last or found  # They differ if the named folder is too wide for commands, like a home folder.
        if last and (relative_to(last, session.cwd) or not found):
            return last
        if not session.host.settings.auto_workspace:
            return None
        (folder,) = await resolve(session.host, "/", [session.cwd])
        return await enclosing_root(session.host, await self.storage(session.host), folder) or found

    def lock(self, workspace: Workspace) -> asyncio.Lock:
        """Return the lock that makes this server's snapshots and restores of a workspace take turns."""
        return self._locks.setdefault(workspace.key, asyncio.Lock())
