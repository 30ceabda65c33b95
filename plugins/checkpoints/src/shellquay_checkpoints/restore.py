"""Restores a checkpoint, for `session_restore` and `shellquay undo`."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import anyio

from shellquay import QuayError
from shellquay_checkpoints.history import now
from shellquay_checkpoints.paths import ROOT
from shellquay_checkpoints.preview import Planner, Preview, Selection
from shellquay_checkpoints.restore_steps import restore_steps
from shellquay_checkpoints.script import command, split_list
from shellquay_checkpoints.snapshots import Request, read_history, read_timeline, take_snapshot
from shellquay_checkpoints.timeline import new_command_id
from shellquay_checkpoints.workspace import Workspace

# A restore gets a longer timeout than a snapshot, because stopping it leaves the workspace half restored.
TIMEOUT_FACTOR = 10
_LIBRARIES = "restore repositories repair"


@dataclass(frozen=True)
class Outcome:
    undo_checkpoint_id: str
    failed: list[str]
    owner_not_restored: list[str]
    """Paths that were restored, but whose original owner could not be set."""
    first_error: str


@dataclass(frozen=True)
class Restore:
    workspace: Workspace
    selection: Selection
    session: str = ""

    @property
    def _paths(self) -> tuple[str, ...]:
        return self.workspace.scope.paths if self.selection.paths == (ROOT,) else self.selection.paths

    async def preview(self, checkpoint_id: str | None) -> Preview | None:
        """Plan the restore of a checkpoint, or of the default one. Return None if there is nothing to undo."""
        history = await read_history(self.workspace)
        named = history.find(checkpoint_id) if checkpoint_id is not None else None
        if not (named or history.restorable):
            raise QuayError("checkpoint_not_found", "This workspace has no checkpoint yet.")
        snapshot = await take_snapshot(self.workspace, Request(for_restore=True))
        planner = Planner(self.workspace, snapshot.state, await read_timeline(self.workspace), self.selection)
        checkpoint = named or await planner.choose(history)
        preview = await planner.preview(checkpoint) if checkpoint else None
        if preview and preview.jobs and not named and self.selection.paths == (ROOT,):
            return replace(preview, alternative=await planner.alternative(history, preview))
        return preview

    async def unreported_change(self) -> tuple[str, str] | None:
        """Return a command that may have been approved and cut short, and its checkpoint, if its targets changed."""
        timeline = await read_timeline(self.workspace)
        if (index := timeline.last_question()) is None or not (current := timeline.scans[-1].state):
            return None
        note, history = timeline.scans[index].note, await read_history(self.workspace)
        planner = Planner(self.workspace, current, timeline, Selection(paths=tuple(note["targets"])))
        checkpoint = next((each for each in history.checkpoints if timeline.position(each) <= index), None)
        return (note["command"], checkpoint.id) if checkpoint and await planner.differs(checkpoint) else None

    async def present_checkpoint(self) -> str:
        """Where there is nothing to undo, return the checkpoint that the workspace is at."""
        restored = (await read_timeline(self.workspace)).restored_checkpoint(self._paths)
        return restored or (await read_history(self.workspace)).checkpoints[0].id

    async def apply(self, approved: Preview, check_authority: Callable[[], None]) -> Outcome:
        """Save the current files, and carry out the plan. In the timeline it is a command, so it can be undone."""
        command_id, outcome = new_command_id(), None
        try:
            outcome = await self._apply(approved, command_id, check_authority)
            return outcome
        finally:
            note = {"restored": approved.checkpoint.id, "paths": self._paths} if outcome and not outcome.failed else {}
            request = Request(first=[command("mark_ended", command_id)], note=note, for_restore=True)
            with anyio.CancelScope(shield=True), suppress(QuayError):
                await take_snapshot(self.workspace, request)

    async def _apply(self, approved: Preview, command_id: str, check_authority: Callable[[], None]) -> Outcome:
        workspace, target = self.workspace, approved.checkpoint
        first = [command("mark_running", command_id, workspace.key, workspace.root), "end_external"]
        note: dict[str, object] = {
            "command": f"restore {target.id}",
            "session_id": self.session or None,
            "started": now(),
        }
        note |= {"paths": self._paths, "paths_from": None if self.selection.paths == (ROOT,) else target.scan}
        request = Request("undo", f"before restoring {target.id}", self.session, first, note, for_restore=True)
        undo = await take_snapshot(workspace, request)
        plan = approved.plan
        if undo.state != approved.current:
            planner = Planner(workspace, undo.state, await read_timeline(workspace), self.selection)
            plan = (await planner.preview(target)).plan
        if plan.digest != approved.plan.digest:
            raise QuayError(
                "operation_conflict",
                "Nothing was restored: the workspace changed after the preview, so the restore would no longer do "
                f"what was approved. Try again, with checkpoint {target.id}.",
            )
        check_authority()
        steps = await asyncio.to_thread(restore_steps, plan)
        timeout_sec = workspace.settings.checkpoint_timeout_sec * TIMEOUT_FACTOR
        try:
            failed, unowned, first_error = await workspace.run(_LIBRARIES, *steps, timeout_sec=timeout_sec)
        except QuayError as error:
            if error.code == "operation_conflict":
                raise
            message = f"{error.message} The restore may be unfinished; repeat it, or restore {undo.checkpoint_id}."
            raise QuayError(error.code, message, undo_checkpoint_id=undo.checkpoint_id) from error
        return Outcome(undo.checkpoint_id, _paths(failed), _paths(unowned), first_error.strip())


def _paths(section: str) -> list[str]:
    return sorted({path.removeprefix("./") for path in split_list(section)})
