"""Deciding what a restore changes. No I/O.

Two rules keep work safe. Only what the present snapshot holds is deleted or overwritten. And only
what the checkpoint would have held, had it existed then, is deleted.
"""

import hashlib
import json
from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from shellquay_checkpoints.manifest import FOLDER, Access, Manifest
from shellquay_checkpoints.paths import ROOT, ancestors, folded, folder_marked_by, parent, placeholder_of, within
from shellquay_checkpoints.script import as_bytes, split_list

NOT_COVERED_THEN = "the checkpoint didn't cover it"
IGNORED_NOW = "it is ignored now, or is not a regular file, so it could not be saved first"
CROWDED = "a folder with something that can't be saved is in its place"


class Entry(NamedTuple):
    kind: str
    blob: str
    access: Access

    @property
    def is_folder(self) -> bool:
        return self.kind == FOLDER


class Tree:
    """All that one snapshot holds."""

    def __init__(self, manifest: str, listing: str) -> None:
        self.manifest = Manifest.parse(manifest)
        self.entries: dict[str, Entry] = {}
        self._any_blob = ""
        for line in split_list(listing):
            head, _, path = line.partition("\t")
            kind, _, blob = head.split(" ")
            if folder := folder_marked_by(path):
                self._any_blob = blob
                path, kind, blob = folder, FOLDER, ""
            self.entries[path] = Entry(kind, blob, self.manifest.access(path, kind))

    def index_entry(self, path: str) -> str:
        """A line for `git update-index --index-info`."""
        entry = self.entries[path]
        if entry.is_folder:
            return f"100644 {self._any_blob}\t{placeholder_of(path)}"
        return f"{entry.kind} {entry.blob}\t{path}"


@dataclass(frozen=True)
class Probe:
    """What the host says about the paths that a `Difference` names."""

    ignored_then: Collection[str]
    occupied: Collection[str]
    crowded: Collection[str]


@dataclass
class Plan:
    now: Tree
    then: Tree
    created: list[str] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    new_folders: list[str] = field(default_factory=list)
    changed_folders: list[str] = field(default_factory=list)
    emptied_folders: set[str] = field(default_factory=set)
    """Each is removed if nothing is left in it."""
    left: dict[str, str] = field(default_factory=dict)
    """What differs, or may differ, and stays as it is, with the reason."""

    @property
    def written(self) -> list[str]:
        return sorted([*self.created, *self.overwritten])

    @property
    def folders(self) -> list[str]:
        return sorted([*self.new_folders, *self.changed_folders])

    @cached_property
    def digest(self) -> str:
        """Equal only for plans that do the same to the same paths."""
        results = [self.then.entries[path] for path in (*self.written, *self.folders)]
        steps = [self.created, self.overwritten, self.deleted, self.folders, sorted(self.emptied_folders)]
        return hashlib.sha256(json.dumps([steps, results]).encode()).hexdigest()[:16]


class Difference:
    def __init__(self, now: Tree, then: Tree) -> None:
        self.now, self.then = now, then
        self._scope = now.manifest.scope
        self.surplus = sorted(
            path
            for path, have in now.entries.items()
            if ((want := then.entries.get(path)) is None or want.is_folder != have.is_folder)
            and self._scope.contains(path)
        )
        """What is here now, and wasn't in the checkpoint."""
        self._wanted = sorted(
            path for path, want in then.entries.items() if now.entries.get(path) != want and self._concerns(path, want)
        )

    def vacancies(self) -> list[str]:
        """The paths to create, where something that the snapshot doesn't hold may be in the way."""
        return [path for path in self._wanted if path not in self.now.entries and self._is_folder(parent(path))]

    def folders_in_the_way(self) -> dict[str, int]:
        """Folders where a file belongs, each with the length of `find ./FOLDER -print0` for what is held."""
        lengths = {path: 0 for path in self._wanted if self._is_folder(path) and not self.then.entries[path].is_folder}
        for path in self.surplus if lengths else ():
            for folder in lengths.keys() & {path, *ancestors(path)}:
                lengths[folder] += len(as_bytes(f"./{path}\0"))
        return lengths

    def plan(self, probe: Probe) -> Plan:
        plan = Plan(self.now, self.then)
        kept = self._plan_deletions(plan, probe)
        self._plan_writes(plan, probe, kept)
        for path, reason in self.then.manifest.skipped.items():
            plan.left.setdefault(path, f"the checkpoint doesn't hold it: it {reason}")
        for path, reason in self.now.manifest.skipped.items():
            plan.left[path] = f"it {reason}, so it could not be saved first"
        return plan

    def _plan_deletions(self, plan: Plan, probe: Probe) -> set[str]:
        """Returns the surplus that stays, with the folders that lead to it."""
        then = self.then.manifest
        ignored = {folder_marked_by(path) or path for path in probe.ignored_then}
        kept: set[str] = set()
        for path in self.surplus:
            # A folder that can't be read may be full.
            if path in self.now.manifest.skipped:
                kept.add(path)
            elif path in ignored or not then.scope.contains(path) or (then.skipped and within(path, then.skipped)):
                kept.add(path)
                if parent(path) not in kept:
                    plan.left[path] = NOT_COVERED_THEN
            elif not self._is_folder(path):
                plan.deleted.append(path)
        kept.update(folder for path in list(kept) for folder in ancestors(path))
        emptied = {folder for above in set(map(parent, plan.deleted)) for folder in (above, *ancestors(above))}
        plan.emptied_folders = emptied.intersection(self.surplus) - kept
        return kept

    def _plan_writes(self, plan: Plan, probe: Probe, kept: set[str]) -> None:
        # Where case doesn't count, a name is taken by its other spelling until that is deleted.
        leaving = set(map(folded, (*plan.deleted, *plan.emptied_folders))) if probe.occupied else set()
        closed = {path for path in self.now.manifest.skipped if self._is_folder(path)}
        blocked, replaced = set(closed), set()
        for path in self._wanted:
            want, have = self.then.entries[path], self.now.entries.get(path)
            if blocked and path != ROOT and within(parent(path), blocked):
                continue
            if have and have.is_folder == want.is_folder:
                (plan.changed_folders if want.is_folder else plan.overwritten).append(path)
            elif have and (path in kept or path in probe.crowded):
                blocked.add(path)
                plan.left[path] = CROWDED if have.is_folder else NOT_COVERED_THEN
            elif not have and path in probe.occupied and folded(path) not in leaving:
                blocked.add(path)
                plan.left[path] = IGNORED_NOW
            else:
                (plan.new_folders if want.is_folder else plan.created).append(path)
                if have and have.is_folder:
                    replaced.add(path)
        if replaced:
            plan.emptied_folders.update(
                path for path in self.surplus if self._is_folder(path) and within(path, replaced)
            )

    def _concerns(self, path: str, want: Entry) -> bool:
        """Outside either side's `paths`, only a missing folder on the way to them is restored."""
        scopes = (self._scope, self.then.manifest.scope)
        if all(scope.contains(path) for scope in scopes):
            return True
        on_the_way = all(scope.contains(path) or scope.leads_to(path) for scope in scopes)
        return want.is_folder and on_the_way and not self._is_folder(path)

    def _is_folder(self, path: str) -> bool:
        return path in self.now.entries and self.now.entries[path].is_folder
