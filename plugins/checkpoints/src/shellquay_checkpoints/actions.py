"""Takes manual checkpoints, restores and the freeing of storage through the pipeline."""

from collections.abc import Awaitable, Callable, Sequence

from shellquay import (
    Action,
    Call,
    Execution,
    FileWriteAction,
    Finding,
    Grade,
    RestoreAction,
    Result,
    Runtime,
    mark_masked,
)
from shellquay_checkpoints import storage
from shellquay_checkpoints.listings import megabytes
from shellquay_checkpoints.notices import Notices
from shellquay_checkpoints.preview import Preview
from shellquay_checkpoints.restore import Restore
from shellquay_checkpoints.snapshots import Request, take_snapshot
from shellquay_checkpoints.workspace import Workspace
from shellquay_checkpoints.workspaces import Workspaces

Confirm = Callable[[str], Awaitable[None]]
"""Takes a description once the pipeline has allowed the action, and raises to stop it."""


class _FreeAction(Action):
    """Deletes checkpoints. A file write would be refused, as they are in shellquay's own folder."""

    def inherent_findings(self) -> Sequence[Finding]:
        return [Finding(Grade.DESTRUCTIVE, "deleted checkpoints can't be restored")]


class Actions:
    def __init__(self, runtime: Runtime, workspaces: Workspaces) -> None:
        self._runtime = runtime
        self._workspaces = workspaces
        self._reports = workspaces.reports

    async def save(self, call: Call, workspace: Workspace, session_id: str, label: str) -> Result:
        async def work(execution: Execution) -> Result:
            async with self._workspaces.lock(workspace):
                snapshot = await take_snapshot(workspace, Request("manual", self._reports.name(label), session_id))
            Notices(self._workspaces.server_home, workspace.host, workspace.root).forget_failure()
            not_saved = self._reports.listing("not_saved", snapshot.unprotected)
            return {"checkpoint_id": mark_masked(snapshot.checkpoint_id), **not_saved}

        text = f"Save a checkpoint of {self._reports.name(workspace.root)}"
        action = FileWriteAction(workspace.host, text, session_id=session_id, path=workspace.store, overwrites=False)
        return await self._runtime.pipeline.run(call, action, work)

    async def restore(self, call: Call, restore: Restore, preview: Preview, confirm: Confirm | None = None) -> Result:
        workspace = restore.workspace
        text, detail = self._reports.approval_prompt(workspace.root, preview)

        async def work(execution: Execution) -> Result:
            if confirm:
                await confirm(f"{text}\n{detail}")
            async with self._workspaces.lock(workspace):
                outcome = await restore.apply(preview, call.principal.check)
            result = self._reports.restored(preview, outcome)
            if outcome.failed:
                cause = self._reports.name(outcome.first_error) or "they changed while the restore ran"
                result["hint"] = f"The restore is incomplete. The paths in `failed` were left as they were: {cause}"
                execution.report("failed", message=result["hint"])
            return result

        action = RestoreAction(
            workspace.host,
            text,
            session_id=restore.session or None,
            detail=detail,
            workspace=workspace.root,
            checkpoint_id=preview.checkpoint.id,
        )
        return await self._runtime.pipeline.run(call, action, work)

    async def free(self, call: Call, workspace: Workspace, everywhere: bool, confirm: Confirm) -> int:
        """Delete the checkpoints of this workspace, or of all on its host. Return the bytes freed."""
        stores = [each for each in (await storage.measure(workspace))[0] if everywhere or each.key == workspace.key]
        if not stores:
            return 0
        size, kept = sum(each.most_bytes for each in stores), sum(len(each.kept) for each in stores)
        count = sum(len(each.history.checkpoints) for each in stores)
        where = f"{len(stores)} workspaces" if len(stores) > 1 else self._reports.name(stores[0].root)
        text = f"Delete the checkpoints of {where} ({count} in all, {megabytes(size)})"
        detail = f"{kept} of them may have the only copy of files that were deleted this week." if kept else ""

        async def work(execution: Execution) -> Result:
            await confirm(f"{text}\n{detail}".strip())
            await storage.free(workspace, stores)
            for each in stores:
                Notices(self._workspaces.server_home, workspace.host, each.root).forget_failure()
            return {}

        await self._runtime.pipeline.run(call, _FreeAction(workspace.host, text, detail=detail), work)
        return size
