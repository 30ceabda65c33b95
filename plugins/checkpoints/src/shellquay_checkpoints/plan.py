"""Computes what a restore will change. This module does no I/O.

A restore compares two snapshots: "current" is the workspace now, and "target" is the checkpoint to restore. Two rules
prevent data loss. A path is deleted or overwritten only if the current snapshot has saved it. And a path is deleted
only if the target would have included it, had it existed at the time.
"""

import copy
import hashlib
import json
import stat
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from shellquay_checkpoints.manifest import FILE, FOLDER, UNREADABLE, Manifest, Permissions
from shellquay_checkpoints.paths import (
    ROOT,
    ancestors,
    folder_of_placeholder,
    normalize_case,
    parent,
    placeholder_of,
    within,
)
from shellquay_checkpoints.script import as_bytes, split_list

NOT_IN_TARGET_SCOPE = "the checkpoint didn't cover it"
NOT_IN_CURRENT_SNAPSHOT = "it is ignored now, or is not a regular file, so it could not be saved first"
HAS_UNSAVED_FILES = "a folder now has this name, and contains something that can't be saved"


class Entry(NamedTuple):
    kind: str
    blob: str
    permissions: Permissions
    clone: str = ""
    """The name of the reflink that has the contents, if git doesn't have them."""

    @classmethod
    def of_clone(cls, name: str) -> "Entry":
        mode, uid, gid, *_ = name.split("_")
        return cls(FILE, "", Permissions(stat.S_IMODE(int(mode, 16)), int(uid), int(gid)), name)

    @property
    def is_folder(self) -> bool:
        return self.kind == FOLDER


class Tree:
    """The entries and manifest of one snapshot."""

    def __init__(self, manifest: str, listing: str) -> None:
        self.manifest = Manifest.parse(manifest)
        self.entries: dict[str, Entry] = {}
        self._any_blob = ""
        for line in split_list(listing):
            metadata, _, path = line.partition("\t")
            kind, _, blob = metadata.split(" ")
            if folder := folder_of_placeholder(path):
                self._any_blob = blob
                path, kind, blob = folder, FOLDER, ""
            self.entries[path] = Entry(kind, blob, self.manifest.permissions(path, kind))
        self.entries |= {path: Entry.of_clone(name) for path, name in self.manifest.clones.items()}

    def overlaid(self, changes: Mapping[str, Entry | None], current: "Tree") -> "Tree":
        """Return a copy with these entries replaced, or removed if None. Missing parent folders are filled in."""
        if not changes:
            return self
        files = {path for path, entry in changes.items() if entry and not entry.is_folder}
        entries = {
            path: entry
            for path, entry in {**self.entries, **changes}.items()
            if entry and (path in changes or files.isdisjoint(ancestors(path)))
        }
        for folder in {folder for each in set(map(parent, entries)) for folder in (each, *ancestors(each))}:
            options = (entries.get(folder), current.entries.get(folder), self.entries.get(folder), self.entries[ROOT])
            entries[folder] = next(each for each in options if each and each.is_folder)
        result = copy.copy(self)
        result.entries = entries
        return result

    def index_entry(self, path: str) -> str:
        """Format a path's entry as a line for `git update-index --index-info`."""
        entry = self.entries[path]
        if entry.is_folder:
            return f"100644 {self._any_blob}\t{placeholder_of(path)}"
        return f"{entry.kind} {entry.blob or self._any_blob}\t{path}"


@dataclass(frozen=True)
class HostFacts:
    """The results of checking a `Difference`'s paths on the host, which the two snapshots alone can't give."""

    ignored_by_target: Collection[str]
    existing: Collection[str]
    with_unsaved_files: Collection[str]


@dataclass
class Plan:
    current: Tree
    target: Tree
    created: list[str] = field(default_factory=list)
    overwritten: list[str] = field(default_factory=list)
    deleted: list[str] = field(default_factory=list)
    new_folders: list[str] = field(default_factory=list)
    changed_folders: list[str] = field(default_factory=list)
    emptied_folders: set[str] = field(default_factory=set)
    """Folders to remove, provided that they are empty after the deletions."""
    left_alone: dict[str, str] = field(default_factory=dict)
    """Paths that may differ from the checkpoint but won't be changed, with reasons."""
    repositories: dict[str, str] = field(default_factory=dict)
    """The absolute paths of git folders to bring back or repair, with their status from `check_repositories`."""
    repositories_state: str = ""

    @property
    def is_empty(self) -> bool:
        return not (self.created or self.overwritten or self.deleted or self.folders or self.repositories)

    @property
    def written(self) -> list[str]:
        return sorted([*self.created, *self.overwritten])

    @property
    def folders(self) -> list[str]:
        return sorted([*self.new_folders, *self.changed_folders])

    @cached_property
    def digest(self) -> str:
        """A hash that is equal for two plans only if they make the same changes to the same paths."""
        results = [self.target.entries[path] for path in (*self.written, *self.folders)]
        steps = [self.created, self.overwritten, self.deleted, self.folders, sorted(self.emptied_folders)]
        return hashlib.sha256(json.dumps([steps, results, self.repositories]).encode()).hexdigest()[:16]


class Difference:
    """The paths that differ between the current snapshot and the target."""

    def __init__(self, current: Tree, target: Tree) -> None:
        self.current, self.target = current, target
        self._scope = current.manifest.scope
        self.extra_paths = sorted(
            path
            for path, current_entry in current.entries.items()
            if ((target_entry := target.entries.get(path)) is None or target_entry.is_folder != current_entry.is_folder)
            and self._scope.contains(path)
        )
        """Paths that exist now but are not in the target, or that changed between file and folder."""
        self._differing = sorted(
            path
            for path, target_entry in target.entries.items()
            if current.entries.get(path) != target_entry and self._should_restore(path, target_entry)
        )

    def missing_paths(self) -> list[str]:
        """Return the paths to create that must be checked on the host: an ignored file may already be there."""
        return [path for path in self._differing if path not in self.current.entries and self._is_folder(parent(path))]

    def conflicting_folders(self) -> dict[str, int]:
        """Return the folders that a file must replace, each with the expected length of `find ./FOLDER -print0`.

        The length counts only saved paths, so longer output means that the folder contains something unsaved.
        """
        lengths = {
            path: 0 for path in self._differing if self._is_folder(path) and not self.target.entries[path].is_folder
        }
        for path in self.extra_paths if lengths else ():
            for folder in lengths.keys() & {path, *ancestors(path)}:
                lengths[folder] += len(as_bytes(f"./{path}\0"))
        return lengths

    def plan(self, facts: HostFacts) -> Plan:
        plan = Plan(self.current, self.target)
        kept = self._plan_deletions(plan, facts)
        self._plan_writes(plan, facts, kept)
        for path, reason in self.target.manifest.skipped.items():
            plan.left_alone.setdefault(path, f"it is not in the checkpoint: it {reason}")
        for path, reason in self.current.manifest.skipped.items():
            plan.left_alone[path] = f"it {reason}, so it could not be saved first"
        return plan

    def _plan_deletions(self, plan: Plan, facts: HostFacts) -> set[str]:
        """Add the deletions to the plan. Return the extra paths that must be kept, and their parent folders."""
        target = self.target.manifest
        ignored = {folder_of_placeholder(path) or path for path in facts.ignored_by_target}
        kept: set[str] = set()
        for path in self.extra_paths:
            # An unreadable folder may contain files that were not saved.
            if path in self.current.manifest.skipped:
                kept.add(path)
            elif (
                path in ignored or not target.scope.contains(path) or (target.skipped and within(path, target.skipped))
            ):
                kept.add(path)
                if parent(path) not in kept:
                    plan.left_alone[path] = NOT_IN_TARGET_SCOPE
            elif not self._is_folder(path):
                plan.deleted.append(path)
        kept.update(folder for path in list(kept) for folder in ancestors(path))
        parents = set(map(parent, plan.deleted))
        emptied = {folder for each in parents for folder in (each, *ancestors(each))}
        plan.emptied_folders = emptied.intersection(self.extra_paths) - kept
        return kept

    def _plan_writes(self, plan: Plan, facts: HostFacts, kept: set[str]) -> None:
        # On a case-insensitive file system, a path appears to exist until its other spelling is deleted.
        being_removed = set(map(normalize_case, (*plan.deleted, *plan.emptied_folders))) if facts.existing else set()
        unreadable = {
            path for path, why in self.current.manifest.skipped.items() if why == UNREADABLE and self._is_folder(path)
        }
        blocked, replaced = set(unreadable), set()
        for path in self._differing:
            target_entry, current_entry = self.target.entries[path], self.current.entries.get(path)
            if blocked and path != ROOT and within(parent(path), blocked):
                continue
            if current_entry and current_entry.is_folder == target_entry.is_folder:
                (plan.changed_folders if target_entry.is_folder else plan.overwritten).append(path)
            elif current_entry and (path in kept or path in facts.with_unsaved_files):
                blocked.add(path)
                plan.left_alone[path] = HAS_UNSAVED_FILES if current_entry.is_folder else NOT_IN_TARGET_SCOPE
            elif not current_entry and path in facts.existing and normalize_case(path) not in being_removed:
                blocked.add(path)
                plan.left_alone[path] = NOT_IN_CURRENT_SNAPSHOT
            else:
                (plan.new_folders if target_entry.is_folder else plan.created).append(path)
                if current_entry and current_entry.is_folder:
                    replaced.add(path)
        if replaced:
            plan.emptied_folders.update(
                path for path in self.extra_paths if self._is_folder(path) and within(path, replaced)
            )

    def _should_restore(self, path: str, target_entry: Entry) -> bool:
        """Return whether both snapshots cover the path, or it is a missing parent folder of the paths they cover."""
        scopes = (self._scope, self.target.manifest.scope)
        if all(scope.contains(path) for scope in scopes):
            return True
        in_or_above_scope = all(scope.contains(path) or scope.is_parent_of_scope(path) for scope in scopes)
        return target_entry.is_folder and in_or_above_scope and not self._is_folder(path)

    def _is_folder(self, path: str) -> bool:
        return path in self.current.entries and self.current.entries[path].is_folder
