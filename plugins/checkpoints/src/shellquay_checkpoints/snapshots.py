"""Takes snapshots of a workspace. A checkpoint is a snapshot that has been given an id and is kept."""

import asyncio
from dataclasses import dataclass, field, replace

from shellquay import QuayError
from shellquay_checkpoints.history import GC_EVERY, History, Kind
from shellquay_checkpoints.manifest import Manifest
from shellquay_checkpoints.scan import Scan
from shellquay_checkpoints.script import ScriptFailed, assign, command
from shellquay_checkpoints.workspace import Workspace, new_work_id

MAX_NEW_FILES = 500_000


@dataclass(frozen=True)
class Snapshot:
    tree: str
    manifest: str
    checkpoint_id: str = ""
    newly_skipped: dict[str, str] = field(default_factory=dict)

    @property
    def skipped(self) -> dict[str, str]:
        return Manifest.parse(self.manifest).skipped


async def read_history(workspace: Workspace) -> History:
    (listing,) = await workspace.run("snapshot", "list_checkpoints")
    return History(listing)


async def take_snapshot(workspace: Workspace, kind: Kind | None = None, label: str = "") -> Snapshot:
    """Store the workspace's current state. With a `kind`, also record it as a checkpoint, or reuse an equal one."""
    try:
        return await _take(workspace, kind, label, from_scratch=False)
    except ScriptFailed:
        # A file changed while git was reading it, or the previous scan's cached index is corrupt.
        return await _take(workspace, kind, label, from_scratch=True)


async def _take(workspace: Workspace, kind: Kind | None, label: str, from_scratch: bool) -> Snapshot:
    work = new_work_id()
    listing, unchanged, *changes = await workspace.run(
        "snapshot",
        assign("from_scratch", int(from_scratch)),
        assign("max_files", MAX_NEW_FILES),
        command("scan", *workspace.scope.options),
        work=work,
    )
    if changes:
        try:
            scan = await asyncio.to_thread(Scan, changes, workspace.scope, workspace.settings)
        except QuayError:
            await workspace.run("snapshot", "remove_work_dir", work=work)
            raise
        snapshot = Snapshot("", scan.manifest.dump(), newly_skipped=scan.newly_skipped)
        lines = await asyncio.to_thread(scan.commands)
    else:
        tree, _, manifest = unchanged.partition("\n")
        snapshot = Snapshot(tree, manifest)
        lines = [assign("tree", tree)]

    history = History(listing)
    draft = history.draft(kind, label) if kind else None
    reusable = history.reusable(draft) if draft else None
    same_tree = reusable.tree if reusable else ""
    if draft:
        expired = history.expired(draft, workspace.settings.checkpoint_keep)
        run_gc = int(draft.number % GC_EVERY == 0)
        lines.append(command("record_checkpoint", draft.id, draft.message, same_tree, run_gc, *expired))
    if changes or (draft and snapshot.tree != same_tree):
        (tree,) = await workspace.run("snapshot", *lines, 'printf %s "$tree"', work=work)
        snapshot = replace(snapshot, tree=tree)
    if draft is None:
        return snapshot
    return replace(snapshot, checkpoint_id=reusable.id if reusable and snapshot.tree == same_tree else draft.id)
