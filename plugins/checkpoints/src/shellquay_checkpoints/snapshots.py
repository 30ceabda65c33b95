"""Taking snapshots of a workspace, and keeping some of them as checkpoints."""

import asyncio
from dataclasses import dataclass, field, replace

from shellquay import QuayError
from shellquay_checkpoints.history import TIDY_EVERY, History, Kind
from shellquay_checkpoints.manifest import Manifest
from shellquay_checkpoints.scan import Scan
from shellquay_checkpoints.script import ScriptFailed, assign, command
from shellquay_checkpoints.workspace import Workspace, new_work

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
    """Store the workspace as it is, and with a `kind`, make sure that a checkpoint holds that."""
    try:
        return await _take(workspace, kind, label, from_scratch=False)
    except ScriptFailed:
        # A file changed under git's hands, or what the last scan left is damaged.
        return await _take(workspace, kind, label, from_scratch=True)


async def _take(workspace: Workspace, kind: Kind | None, label: str, from_scratch: bool) -> Snapshot:
    work = new_work()
    listing, unchanged, *findings = await workspace.run(
        "snapshot",
        assign("from_scratch", int(from_scratch)),
        assign("max_files", MAX_NEW_FILES),
        command("scan", *workspace.scope.options),
        work=work,
    )
    if findings:
        try:
            scan = await asyncio.to_thread(Scan, findings, workspace.scope, workspace.settings)
        except QuayError:
            await workspace.run("snapshot", "discard_work", work=work)
            raise
        snapshot = Snapshot("", scan.manifest.dump(), newly_skipped=scan.newly_skipped)
        lines = await asyncio.to_thread(scan.commands)
    else:
        tree, _, manifest = unchanged.partition("\n")
        snapshot = Snapshot(tree, manifest)
        lines = [assign("tree", tree)]

    history = History(listing)
    draft = history.draft(kind, label) if kind else None
    stand_in = history.stand_in(draft) if draft else None
    same_tree = stand_in.tree if stand_in else ""
    if draft:
        expired = history.expired(draft, workspace.settings.checkpoint_keep)
        tidy = int(draft.number % TIDY_EVERY == 0)
        lines.append(command("record", draft.id, draft.message, same_tree, tidy, *expired))
    if findings or (draft and snapshot.tree != same_tree):
        (tree,) = await workspace.run("snapshot", *lines, 'printf %s "$tree"', work=work)
        snapshot = replace(snapshot, tree=tree)
    if draft is None:
        return snapshot
    return replace(snapshot, checkpoint_id=stand_in.id if stand_in and snapshot.tree == same_tree else draft.id)
