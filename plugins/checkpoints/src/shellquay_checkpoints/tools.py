"""The `session_checkpoint`, `session_checkpoints` and `session_restore` tools."""

from typing import Any

from pydantic import Field

from shellquay import (
    Arguments,
    Call,
    Execution,
    FileWriteAction,
    Principal,
    QuayError,
    RestoreAction,
    Result,
    Runtime,
    Tool,
)
from shellquay_checkpoints.history import Checkpoint
from shellquay_checkpoints.observer import WorkspaceObserver
from shellquay_checkpoints.restore import Preview, apply_plan, preview
from shellquay_checkpoints.settings import PathText
from shellquay_checkpoints.snapshots import read_history, take_snapshot
from shellquay_checkpoints.workspace import Workspace


class SessionArguments(Arguments):
    session_id: str


class CheckpointArguments(SessionArguments):
    label: PathText | None = None


class RestoreArguments(SessionArguments):
    checkpoint_id: str | None = Field(default=None, description="Default: the latest")
    dry_run: bool = Field(default=False, description="Only preview")


class CheckpointTools:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._observer = runtime.observer(WorkspaceObserver)
        self._reports = self._observer.reports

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
            workspace = self._observer.workspace_of(session)
            text = f"Save a checkpoint of {self._reports.name(workspace.root)}"

            async def work(execution: Execution) -> Result:
                async with self._observer.lock(workspace):
                    snapshot = await take_snapshot(workspace, "manual", self._reports.name(arguments.label or ""))
                return {"checkpoint_id": snapshot.checkpoint_id} | self._reports.listing("not_saved", snapshot.skipped)

            action = FileWriteAction(session.host, text, session_id=session.id, path=workspace.store, overwrites=False)
            return await self._runtime.pipeline.run(call, action, work)

    async def _list(self, call: Call, arguments: SessionArguments) -> Result:
        async with self._runtime.sessions.hold(call, arguments.session_id) as session:
            history = await read_history(self._observer.workspace_of(session))
        return {
            "checkpoints": [
                {"id": each.id, "label": self._reports.name(each.label), "created": each.created}
                for each in history.checkpoints
            ]
        }

    async def _restore(self, call: Call, arguments: RestoreArguments) -> Result:
        async with self._runtime.sessions.hold(call, arguments.session_id) as session:
            workspace = self._observer.workspace_of(session)
            async with self._observer.lock(workspace):
                target = (await read_history(workspace)).find(arguments.checkpoint_id)
                proposed = await preview(workspace, (await take_snapshot(workspace)).tree, target.tree)
            if arguments.dry_run:
                return {"dry_run": True, "restored_to": target.id} | self._reports.restored(proposed)
            text, detail = self._reports.approval_prompt(workspace.root, target.id, target.label, proposed.plan)

            async def work(execution: Execution) -> Result:
                async with self._observer.lock(workspace):
                    result = await self._apply_approved(call, workspace, target, proposed)
                if "failed" in result:
                    execution.report("failed", message=result["hint"])
                return result

            action = RestoreAction(
                session.host,
                text,
                session_id=session.id,
                detail=detail,
                workspace=workspace.root,
                checkpoint_id=target.id,
            )
            return await self._runtime.pipeline.run(call, action, work)

    async def _apply_approved(self, call: Call, workspace: Workspace, target: Checkpoint, proposed: Preview) -> Result:
        undo_snapshot = await take_snapshot(workspace, "undo", f"before restoring {target.id}")
        current = (
            proposed
            if undo_snapshot.tree == proposed.current_tree
            else await preview(workspace, undo_snapshot.tree, target.tree)
        )
        if current.plan.digest != proposed.plan.digest:
            raise QuayError(
                "operation_conflict",
                "Nothing was restored: the workspace changed after the preview, so the restore would no longer do "
                f"what was approved. Call session_restore again, with checkpoint_id {target.id}.",
            )
        call.principal.check()
        undo = {"undo_checkpoint_id": undo_snapshot.checkpoint_id}
        try:
            outcome = await apply_plan(workspace, current.plan)
        except QuayError as error:
            if error.code == "operation_conflict":
                raise
            message = f"{error.message} The restore may be unfinished; repeat it, or restore undo_checkpoint_id."
            raise QuayError(error.code, message, **undo) from error
        result: Result = {"restored_to": target.id, **undo, **self._reports.restored(current, outcome)}
        if outcome.failed:
            cause = self._reports.name(outcome.first_error) or "they changed while the restore ran"
            result["hint"] = f"The restore is incomplete. The paths in `failed` were left as they were: {cause}"
        return result


def _can_write(principal: Principal) -> bool:
    return not principal.read_only
