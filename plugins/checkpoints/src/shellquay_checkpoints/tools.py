"""The `session_checkpoint`, `session_checkpoints` and `session_restore` tools."""

from dataclasses import replace
from typing import Any

from pydantic import Field

from shellquay import (
    Arguments,
    Call,
    CommandAction,
    Principal,
    QuayError,
    Result,
    Runtime,
    SessionInfo,
    Tool,
    mark_masked,
)
from shellquay_checkpoints.actions import Actions
from shellquay_checkpoints.preview import Selection
from shellquay_checkpoints.restore import Restore
from shellquay_checkpoints.settings import PathText
from shellquay_checkpoints.snapshots import read_history
from shellquay_checkpoints.workspace import Workspace
from shellquay_checkpoints.workspaces import Workspaces


class SessionArguments(Arguments):
    session_id: str


class CheckpointArguments(SessionArguments):
    label: PathText | None = None


class RestoreArguments(SessionArguments):
    checkpoint_id: str | None = Field(default=None, description="Default: the last change")
    dry_run: bool = Field(default=False, description="Only preview")


class CheckpointTools:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._workspaces = runtime.observer(Workspaces)
        self._reports = self._workspaces.reports
        self._actions = Actions(runtime, self._workspaces)

    def all(self) -> list[Tool[Any]]:
        return [
            Tool(
                "session_checkpoint",
                "Save the files of a session's workspace, for session_restore.",
                CheckpointArguments,
                self._save,
                destructive=False,
                asks=True,
                offered_to=_can_write,
            ),
            Tool(
                "session_checkpoints",
                "List a workspace's checkpoints, newest first.",
                SessionArguments,
                self._list,
                read_only=True,
            ),
            Tool(
                "session_restore",
                "Undo: put a workspace's files back to a checkpoint. Restoring undo_checkpoint_id reverses it.",
                RestoreArguments,
                self._restore,
                asks=True,
                offered_to=_can_write,
            ),
        ]

    async def _save(self, call: Call, arguments: CheckpointArguments) -> Result:
        async with self._runtime.sessions.hold(call, arguments.session_id) as session:
            if session.host.role == "disposable":
                message = f'Nothing is saved on host {session.host.name}, because its host_role is "disposable".'
                raise QuayError("checkpoint_unavailable", message)
            workspace = await self._workspace(session, to_save=True)
            self._workspaces.note_use(session.id, workspace.root)
            return await self._actions.save(call, workspace, session.id, arguments.label or "")

    async def _list(self, call: Call, arguments: SessionArguments) -> Result:
        async with self._runtime.sessions.hold(call, arguments.session_id) as session:
            history = await read_history(await self._workspace(session))
        return {
            "checkpoints": [
                {"id": mark_masked(each.id), "label": self._reports.name(each.label), "created": each.created}
                for each in history.checkpoints
            ]
        }

    async def _restore(self, call: Call, arguments: RestoreArguments) -> Result:
        async with self._runtime.sessions.hold(call, arguments.session_id) as session:
            restore = Restore(await self._workspace(session), Selection(), session.id)
            async with self._workspaces.lock(restore.workspace):
                preview = await restore.preview(arguments.checkpoint_id)
            dry_run = {"dry_run": True} if arguments.dry_run else {}
            if preview is None:
                hint = (
                    "Nothing has changed since the last restore or checkpoint. To go further back, give checkpoint_id."
                )
                present = mark_masked(await restore.present_checkpoint())
                return dry_run | {"restored_to": present, "files_changed": 0, "deleted": [], "hint": hint}
            if dry_run:
                return dry_run | self._reports.restored(preview)
            return await self._actions.restore(call, restore, preview)

    async def _workspace(self, session: SessionInfo, to_save: bool = False) -> Workspace:
        named = self._workspaces.options(session.id).workspace
        root = named or await self._found_root(session)
        if not to_save:
            root = await self._workspaces.root_with_checkpoints(session, root)
        if root is None or (await self._workspaces.storage(session.host)).is_private(root):
            message = (
                "This session's folder is in no workspace. Change to a project, or give session_create a workspace."
            )
            raise QuayError("checkpoint_unavailable", message)
        return await self._workspaces.get(session.host, root, session.id)

    async def _found_root(self, session: SessionInfo) -> str | None:
        """Return the workspace that a command would get in the session's folder."""
        pipeline = self._runtime.pipeline
        action = CommandAction(session.host, "some-program", session_id=session.id, cwd=session.cwd)
        # The verdict is left out, because a safe or refused command would not be inspected.
        action = replace(action, script=pipeline.grade(action).script)
        inspection = (await pipeline.inspect(Call("session_checkpoint"), action)).script.inspection
        return inspection.workspaces[0].root if inspection and inspection.workspaces else None


def _can_write(principal: Principal) -> bool:
    return not principal.read_only
