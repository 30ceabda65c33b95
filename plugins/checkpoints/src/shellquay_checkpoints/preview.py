"""Chooses the checkpoint to restore, and plans the restore with facts gathered on the host."""

import asyncio
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from shellquay_checkpoints.databases import live_databases
from shellquay_checkpoints.history import Checkpoint, History, State
from shellquay_checkpoints.manifest import FOLDER, Manifest
from shellquay_checkpoints.paths import ROOT, folder_of_placeholder, within
from shellquay_checkpoints.plan import Difference, Entry, HostFacts, Plan, Tree
from shellquay_checkpoints.scope import relative_to
from shellquay_checkpoints.script import command, define_with_patterns, split_list, write_list
from shellquay_checkpoints.timeline import Timeline
from shellquay_checkpoints.workspace import Workspace

CHANGED_BY_OTHERS = "someone else changed it"
CLONE_REMOVED = "its large copy was deleted to make room"
LIVE_DATABASE = "it belongs to a database that is in use"


@dataclass(frozen=True)
class Selection:
    """Which differences from the checkpoint to reverse."""

    only_agents: bool = False
    paths: tuple[str, ...] = (ROOT,)


@dataclass(frozen=True)
class Preview:
    checkpoint: Checkpoint
    current: State
    plan: Plan
    ignored: list[str]
    """Paths in the workspace that the current snapshot ignores. A long list is truncated."""
    moved_heads: list[str]
    """A sentence for each repository whose HEAD has moved since the checkpoint."""
    jobs: list[str]
    """The commands that ran so long that someone else's changes may have counted as theirs."""
    alternative: "Preview | None" = None
    """An earlier checkpoint that may be the one that is meant, because this one may reverse no agent's change."""


@dataclass
class _Repositories:
    state: str
    lost: dict[str, str] = field(default_factory=dict)
    moved_heads: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Planner:
    workspace: Workspace
    current: State
    timeline: Timeline
    selection: Selection
    _checked: dict[str, _Repositories] = field(default_factory=dict)

    async def choose(self, history: History) -> Checkpoint | None:
        """Return the newest checkpoint that differs from the present, unless nothing changed since the last restore."""
        timeline, only_agents, whole = self.timeline, self.selection.only_agents, self.selection.paths == (ROOT,)
        restore = timeline.last_restore(self.workspace.scope.paths if whole else ())
        if restore is not None and timeline.files_changed(restore, only_agents):
            restore = None
        restored: set[str] = set()
        for each in history.checkpoints:
            position = timeline.position(each)
            settled = restore is not None and position < restore
            if each.kind == "undo":
                # Only a restore of the same paths counts, so that `undo -- a` doesn't stop `undo -- a b`.
                restored.update(timeline.restored_paths(position) if settled and not whole else ())
                if all(within(path, restored) for path in self.selection.paths) and await self.differs(each):
                    return None
            elif (await self._repositories_to_restore(each)).lost:
                return each
            elif settled and whole:
                return None
            elif (not only_agents or timeline.files_changed(position, by_agents=True)) and await self.differs(each):
                # It may differ only in what was restored already.
                is_done = bool(restored) and (await self.preview(each)).plan.is_empty
                if not is_done:
                    return each
        return None

    async def preview(self, checkpoint: Checkpoint) -> Preview:
        intervals = self._changes_by_others(checkpoint)
        pairs = [state.tree for pair in intervals if pair[0].tree != pair[1].tree for state in pair]
        *sections, clones, opened, _ = await self.workspace.run(
            "compare",
            command("show_tree", self.current.tree),
            command("show_tree", checkpoint.tree),
            command("show_changes", *pairs),
            "list_clones",
            "open_files",
        )
        current, saved = await asyncio.to_thread(lambda: (Tree(*sections[0:2]), Tree(*sections[2:4])))
        target, left_alone = await asyncio.to_thread(self._target, current, saved, sections[4:], clones, opened)
        difference = await asyncio.to_thread(Difference, current, target)
        checks = await asyncio.to_thread(_host_checks, difference, saved)
        results = await self.workspace.run("compare", *checks, command("ignored_by_current", self.current.tree))
        excluded, excluded_if_ignored, existing, with_unsaved_files, ignored, _ = map(split_list, results)
        if saved.manifest.scope.patterns_for_ignored is not None:
            excluded = list(set(excluded).intersection(excluded_if_ignored))
        plan = await asyncio.to_thread(difference.plan, HostFacts(excluded, set(existing), set(with_unsaved_files)))
        changed = {*plan.written, *plan.deleted, *plan.folders}
        left_alone = {path: why for path, why in left_alone.items() if path not in changed} | plan.left_alone
        plan.left_alone = {path: why for path, why in left_alone.items() if within(path, self.selection.paths)}

        repositories = await self._repositories_to_restore(checkpoint)
        plan.repositories, plan.repositories_state = repositories.lost, repositories.state
        repositories = await self._repositories(checkpoint.repositories)
        for path in repositories.lost.keys() - plan.repositories.keys():
            plan.left_alone[relative_to(self.workspace.root, path) or path] = CHANGED_BY_OTHERS
        ignored = [path for path in ignored if self.workspace.scope.contains(path.rstrip("/"))]
        jobs = self.timeline.jobs(self.timeline.position(checkpoint)) if self.selection.only_agents and changed else []
        return Preview(checkpoint, self.current, plan, ignored, repositories.moved_heads, jobs)

    async def alternative(self, history: History, chosen: Preview) -> Preview | None:
        """If the chosen plan may reverse only someone else's changes, plan the restore of the change before it."""
        timeline, position = self.timeline, self.timeline.position(chosen.checkpoint)
        if not timeline.is_doubtful(position, [*chosen.plan.written, *chosen.plan.deleted]):
            return None
        if (change := timeline.change_before(position)) is None:
            return None
        earlier = (each for each in history.checkpoints if each.kind != "undo" and timeline.position(each) <= change)
        return await self.preview(checkpoint) if (checkpoint := next(earlier, None)) else None

    async def differs(self, checkpoint: Checkpoint) -> bool:
        if checkpoint.tree == self.current.tree:
            return False
        if self.selection.paths == (ROOT,):
            return True
        sections = await self.workspace.run("compare", command("show_changes", checkpoint.tree, self.current.tree))
        before, after = (Manifest.parse(text).overrides.items() for text in sections[:2])
        changed = {*_changes(sections[:3], {}), *(path for path, _ in before ^ after)}
        return any(within(path, self.selection.paths) for path in changed)

    def _changes_by_others(self, checkpoint: Checkpoint) -> list[tuple[State, State]]:
        position = self.timeline.position(checkpoint)
        return self.timeline.changes_by_others(position) if self.selection.only_agents else []

    def _target(
        self, current: Tree, saved: Tree, changes: Sequence[str], clones: str, opened: str
    ) -> tuple[Tree, dict[str, str]]:
        """Return the tree to restore, and the paths in which it differs from the checkpoint, with reasons.

        A path that someone else changed is restored to what they left, so only later changes by agents are reversed.
        """
        overlay: dict[str, Entry | None] = {}
        entries: dict[str, Entry | None] = dict(saved.entries)
        for start in range(0, len(changes), 3):
            overlay |= _changes(changes[start : start + 3], ChainMap(overlay, entries))
        reasons = {path: CHANGED_BY_OTHERS for path, entry in overlay.items() if entry != saved.entries.get(path)}
        stored = {"", *clones.split()}
        for path, entry in (entries | overlay).items():
            if entry and entry.clone not in stored:
                overlay[path], reasons[path] = current.entries.get(path), CLONE_REMOVED

        paths = self.selection.paths
        open_files = [inner for line in opened.split("\n") if (inner := relative_to(self.workspace.root, line))]
        live = live_databases({*current.entries, *current.manifest.skipped}, open_files)
        live = {path: name for path, name in live.items() if name not in paths and path not in paths}
        for path in {*current.entries, *saved.entries, *overlay} if live or paths != (ROOT,) else ():
            entry = current.entries.get(path)
            if entry != overlay.get(path, saved.entries.get(path)) and (within(path, live) or not within(path, paths)):
                overlay[path], reasons[path] = entry, LIVE_DATABASE
        return saved.overlaid(overlay, current), reasons

    async def _repositories_to_restore(self, checkpoint: Checkpoint) -> _Repositories:
        """Return the history as the checkpoint saved it, or as someone else left it later."""
        states = [checkpoint.repositories]
        for before, after in self._changes_by_others(checkpoint):
            if after.repositories not in (before.repositories, "unsaved"):
                # A new pool means that they removed objects themselves.
                if before.pool and before.pool != after.pool:
                    states.clear()
                states.append(after.repositories)
        newest = await self._repositories(states.pop())
        # They may have worked on in a new clone, which still lacks what an agent deleted.
        for state in () if newest.lost else reversed(states):
            found = await self._repositories(state)
            if lost := {path: status for path, status in found.lost.items() if status == "lacks-objects"}:
                return _Repositories(state, lost)
        return newest

    async def _repositories(self, state: str) -> _Repositories:
        if state in self._checked:
            return self._checked[state]
        found = self._checked[state] = _Repositories(state)
        if state in ("none", "unsaved"):
            return found
        listing, _ = await self.workspace.run("repositories repair", command("check_repositories", state))
        for line in split_list(listing):
            status, saved_head, head, path = line.split(" ", 3)
            inner = relative_to(self.workspace.root, path)
            selected = within(inner or ".git", self.selection.paths) and self.workspace.scope.contains(inner or ".git")
            if status != "present" and selected:
                found.lost[path] = status
            if status != "lost" and inner and head != saved_head:
                where = "" if inner == ".git" else f" in {inner.removesuffix('/.git')}"
                found.moved_heads.append(f"HEAD{where} has moved from {saved_head[:12]} to {head[:12]}.")
        return found


async def patch(workspace: Workspace, plan: Plan, max_bytes: int) -> str:
    """Return the plan's changes to files as a unified diff. Reflinked files are too large for one."""
    paths = [*plan.written, *plan.deleted]
    lists = [
        write_list(name, (tree.index_entry(path) for path in paths if path in tree.entries and tree.entries[path].blob))
        for name, tree in (("before", plan.current), ("after", plan.target))
    ]
    return "".join(await workspace.run("compare", "start_comparison", *lists, command("show_patch", max_bytes)))


def _changes(sections: Sequence[str], entries: Mapping[str, Entry | None]) -> dict[str, Entry | None]:
    """Return the new entry of each path that changed, from one pair's output of `show_changes`.

    Where only the permissions changed, they are applied to the path's entry in `entries`.
    """
    old_manifest, new_manifest, diff = sections
    if not (old_manifest and new_manifest):
        return {}
    before, after = Manifest.parse(old_manifest), Manifest.parse(new_manifest)
    changes: dict[str, Entry | None] = {
        path: entry._replace(permissions=after.permissions(path, entry.kind))
        for path, _ in before.overrides.items() ^ after.overrides.items()
        if (entry := entries.get(path))
    }
    changes |= dict.fromkeys(before.clones.keys() - after.clones.keys())
    words = split_list(diff)
    # Deletions come first, because a file and a folder's placeholder can stand for the same path.
    for metadata, path in sorted(zip(words[::2], words[1::2], strict=True), key=lambda pair: pair[0][-1] != "D"):
        _, kind, _, blob, status = metadata.split(" ")
        if folder := folder_of_placeholder(path):
            path, kind, blob = folder, FOLDER, ""
        if path != ROOT and path not in before.skipped:
            changes[path] = None if status == "D" else Entry(kind, blob, after.permissions(path, kind))
    return changes | {path: Entry.of_clone(name) for path, name in after.clones.items() - before.clones.items()}


def _host_checks(difference: Difference, saved: Tree) -> list[str]:
    scope = saved.manifest.scope
    ignore_files = [path for path in saved.entries if path.rpartition("/")[2] == ".gitignore"]
    return [
        define_with_patterns("with_target_patterns", scope.patterns),
        define_with_patterns("with_target_patterns_for_ignored", scope.patterns_for_ignored or scope.patterns),
        "start_comparison",
        write_list("ignore-files", map(saved.index_entry, ignore_files if difference.extra_paths else ())),
        write_list("extra-paths", map(difference.current.index_entry, difference.extra_paths)),
        "ignored_by_target",
        command("existing_paths", *difference.missing_paths()),
        command(
            "folders_with_unsaved_files", *(part for pair in difference.conflicting_folders().items() for part in pair)
        ),
    ]
