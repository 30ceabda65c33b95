"""Takes manual checkpoints, restores and the freeing of storage through the pipeline."""

from collections.abc import Awaitable, Callable

from shellquay import Action, Call, Finding, Grade, Result, Runtime, Verdict
from shellquay_checkpoints import storage
from shellquay_checkpoints.listings import megabytes
from shellquay_checkpoints.notices import Notices
from shellquay_checkpoints.preview import Preview
from shellquay_checkpoints.restore import Restore
from shellquay_checkpoints.snapshots import Request, take_snapshot
from shellquay_checkpoints.workspace import Workspace
from shellquay_checkpoints.workspaces import Workspaces

_SAVE_VERDICT = Verdict.of(Finding(Grade.ORDINARY, "stores a copy of the workspace on the host"))
_RESTORE_VERDICT = Verdict.of(Finding(Grade.DESTRUCTIVE, "a restore deletes and overwrites files"))
_FREE_VERDICT = Verdict.of(Finding(Grade.DESTRUCTIVE, "what these checkpoints saved can't be restored afterwards"))

Confirm = Callable[[str], Awaitable[None]]
"""Takes a description once the pipeline has allowed the action, and raises to stop it."""


class Actions:
    def __init__(self, runtime: Runtime, workspaces: Workspaces) -> None:
        self._runtime = runtime
        self._workspaces = workspaces
        self._reports = workspaces.reports

    async def save(self, call: Call, workspace: Workspace, session_id: str, label: str) -> Result:
        text = f"Save a checkpoint of {self._reports.name(workspace.root)}"
        ticket = await self._runtime.pipeline.admit(call, Action(workspace.host, text, _SAVE_VERDICT, session_id))
        async with ticket, self._workspaces.lock(workspace):
            snapshot = await take_snapshot(workspace, Request("manual", self._reports.name(label), session_id))
        Notices(self._workspaces.server_home, workspace.host, workspace.root).forget_failure()
        result = {"checkpoint_id": snapshot.checkpoint_id} | self._reports.listing("not_saved", snapshot.unprotected)
        return result | _approval_field(ticket.approval_note)

    async def restore(self, call: Call, restore: Restore, preview: Preview, confirm: Confirm | None = None) -> Result:
        workspace = restore.workspace
        text, detail = self._reports.approval_prompt(workspace.root, preview)
        action = Action(workspace.host, text, _RESTORE_VERDICT, restore.session or None, detail=detail)
        ticket = await self._runtime.pipeline.admit(call, action)
        async with ticket:
            if confirm:
                await confirm(f"{text}\n{detail}")
            async with self._workspaces.lock(workspace):
                outcome = await restore.apply(preview, call.principal.check)
            result: Result = {"restored_to": preview.checkpoint.id, "undo_checkpoint_id": outcome.undo_checkpoint_id}
            result |= self._reports.restored(preview, outcome)
            if outcome.failed:
                cause = self._reports.name(outcome.first_error) or "they changed while the restore ran"
                result["hint"] = f"The restore is incomplete. The paths in `failed` were left as they were: {cause}"
                await ticket.finish("failed", message=result["hint"])
        return result | _approval_field(ticket.approval_note)

    async def free(self, call: Call, workspace: Workspace, everywhere: bool, confirm: Confirm) -> int:
        """Delete the checkpoints of this workspace, or of all on its host. Return the bytes freed."""
        stores = [each for each in (await storage.measure(workspace))[0] if everywhere or each.key == workspace.key]
        if not stores:
            return 0
        size, kept = sum(each.size for each in stores), sum(len(each.kept) for each in stores)
        count = sum(len(each.history.checkpoints) for each in stores)
        where = f"{len(stores)} workspaces" if len(stores) > 1 else self._reports.name(stores[0].root)
        text = f"Delete the checkpoints of {where} ({count} in all, {megabytes(size)})"
        detail = f"{kept} of them may have the only copy of files that were deleted this week." if kept else ""
        async with await self._runtime.pipeline.admit(call, Action(workspace.host, text, _FREE_VERDICT, detail=detail)):
            await confirm(f"{text}\n{detail}".strip())
            await storage.free(workspace, stores)
        for each in stores:
            Notices(self._workspaces.server_home, workspace.host, each.root).forget_failure()
        return size


def _approval_field(approval_note: str) -> Result:
    return {"approval": approval_note} if approval_note else {}
