"""Decides what a snapshot stores, from the output of `scan` in scripts/snapshot.sh. This module does no I/O."""

import re
import stat
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from shellquay import QuayError
from shellquay_checkpoints.manifest import (
    CROWDED,
    FOLDER,
    LARGE_IGNORED,
    LINK,
    NO_ROOM,
    OVER_LIMIT,
    TOO_LARGE,
    UNREADABLE,
    UNSTORABLE,
    Manifest,
    Permissions,
    kind_of,
)
from shellquay_checkpoints.paths import (
    ROOT,
    ancestors,
    folder_of_placeholder,
    normalize_case,
    parent,
    placeholder_of,
    within,
)
from shellquay_checkpoints.scope import Scope, literal_pattern
from shellquay_checkpoints.script import ScriptFailed, assign, command, split_list, write_list
from shellquay_checkpoints.selection import crowded_folders
from shellquay_checkpoints.settings import MAX_IGNORED_FILE, MB, CheckpointSettings


class FileStat(NamedTuple):
    kind: str | None
    permissions: Permissions
    size: int
    inode: str
    ctime: float
    raw_fields: str
    """The fields exactly as the host's `stat` printed them."""


class Scan:
    """The result of one scan. Adjust it with `skip` and `clones`, then store it with `commands`."""

    def __init__(self, sections: Sequence[str], scope: Scope, settings: CheckpointSettings) -> None:
        now, self.space, self._old_manifest, seen, *lists, stat_output = sections
        unindexed, self._found, self._found_ignored, tracked, narrowed, forced, folders, new_folders = map(
            split_list, lists
        )
        self._started = int(now)
        self._scope = scope
        self._before = Manifest.parse(self._old_manifest) if self._old_manifest else Manifest(scope)
        self._seen = set(seen.split("//\n"))
        self._stats, unreadable = _parse_stat_output(stat_output)
        if ROOT not in self._stats or ROOT in unreadable:
            raise QuayError("checkpoint_unavailable", "The workspace can't be read, or the host has no stat.")
        self._unindexed = set(unindexed)
        # Files that the patterns exclude, but that git tracks or did track. They stay covered if .git is lost.
        self._forced = set(tracked).difference(narrowed).union(forced)
        self.ignored = set(self._found_ignored).difference(self._found, self._forced)

        self._new_folders = set(new_folders)
        self._known_folders = {*folders, *new_folders}
        self._indexed_folders = set(folders).difference(map(folder_of_placeholder, unindexed)) | self._new_folders
        forced_folders = {folder for each in set(map(parent, self._forced)) for folder in (each, *ancestors(each))}
        self._folders = self._current_folders(self._indexed_folders | forced_folders, unreadable)
        self._unreadable_folders = unreadable & self._folders

        unstored = {path for path in self._forced.difference(set(forced) - self._unindexed) if self._is_file(path)}
        candidates = {*self._found, *self._found_ignored, *unstored}
        self._crowded = self._leave_out_crowded_folders(candidates)
        self.clones: dict[str, str] = {}
        self._added: set[str] = set()
        self._skipped: dict[str, str] = {}
        self._select_files(candidates, unreadable, settings.checkpoint_max_file_mb * MB)
        self._stored_forced = set(forced) - self._unindexed

    def new_sizes(self) -> dict[str, int]:
        """Return the sizes of the files to store, apart from those that are only read again to be sure."""
        return {
            path: self._stats[path].size
            for path in self._added
            if path in self._before.skipped or not self._is_as_seen(path)
        }

    def clone_names(self) -> dict[str, str]:
        """Return the files that are too large to store, each with the name that its reflink would have."""
        return {
            path: "_".join(self._stats[path].raw_fields.split())
            for path, reason in self._skipped.items()
            if reason in (TOO_LARGE, LARGE_IGNORED)
        }

    def skip(self, paths: Collection[str], reason: str) -> None:
        self._added.difference_update(paths)
        self._skipped |= dict.fromkeys(paths, reason)

    def skip_as_before(self, reason: str, except_for: Collection[str]) -> None:
        """Leave out the unchanged files that didn't fit last time, so that not every snapshot is a large one."""
        before = {path for path, why in self._before.skipped.items() if why == reason}
        self.skip([path for path in (before & self._added).difference(except_for) if self._is_as_seen(path)], reason)

    def commands(self, manifest: str) -> list[str]:
        """Return the shell commands that store the snapshot on the host."""
        folders, added = sorted(self._folders), sorted(self._added)
        # Git compares timestamps in whole seconds, so it could miss another change to a file that changed this
        # recently. The next scan reads these files again, unless nothing changed and the host's stat can prove it.
        recent = [path for path in added if self._stats[path].ctime >= self._started - 1]
        unsettled = any(self._stats[path].ctime % 1 == 0 for path in recent)
        forced = self._stored_forced | (self._forced & self._added)
        watched = [*folders, *sorted({*self._skipped, *recent, *(self._forced - forced)} - self._folders)]
        stat_lines = (f"{self._stats[path].raw_fields}./{path}//\n" for path in watched if path in self._stats)
        missing = (self._folders - self._indexed_folders | self._unreadable_folders) - {ROOT}
        return [
            write_list("added", added),
            write_list("recent", recent),
            write_list("unsettled", ()) if unsettled else "",
            write_list("partial", ()) if {NO_ROOM, OVER_LIMIT}.intersection(self._skipped.values()) else "",
            write_list("forced", sorted(forced)),
            write_list("skipped", (path for path in self._found if path in self._skipped)),
            write_list("skipped-ignored", self._skipped_outside_crowded_folders()),
            write_list("folders", folders),
            write_list("watched", (f"./{path}" for path in watched)),
            write_list("removed-placeholders", map(placeholder_of, self._known_folders - self._folders)),
            write_list("missing-placeholders", missing),
            write_list("new-placeholders", map(placeholder_of, (self._new_folders & self._folders) | missing)),
            assign("seen", "".join(stat_lines)),
            assign("crowded", "".join(f"{literal_pattern(folder)}/\n" for folder in sorted(self._crowded))),
            assign("manifest", "" if manifest == self._old_manifest else manifest),
            command("store_snapshot", *self._unreadable_folders),
        ]

    def manifest(self) -> Manifest:
        before = self._before
        examined = {path: self._stats[path] for path in (*sorted(self._folders), *sorted(self._added))}
        defaults = dict(before.defaults)
        for (kind, permissions), _ in Counter(
            (each.kind, each.permissions) for each in examined.values()
        ).most_common():
            defaults.setdefault(str(kind), permissions)
        overrides = {
            path: permissions
            for path, permissions in before.overrides.items()
            if path not in self._unindexed
            and path not in self._known_folders
            and path not in examined
            and not (self._unreadable_folders and within(path, self._unreadable_folders))
        }
        overrides |= {
            path: each.permissions for path, each in examined.items() if each.permissions != defaults[str(each.kind)]
        }
        skipped = {path: reason for path, reason in self._skipped.items() if path not in self.clones}
        skipped |= dict.fromkeys(self._crowded, CROWDED) | dict.fromkeys(self._unreadable_folders, UNREADABLE)
        return Manifest(self._scope, defaults, overrides, skipped, self.clones)

    @property
    def old_clones(self) -> Mapping[str, str]:
        return self._before.clones

    def _is_file(self, path: str) -> bool:
        return path in self._stats and self._stats[path].kind != FOLDER

    def _is_as_seen(self, path: str) -> bool:
        return f"{self._stats[path].raw_fields}./{path}" in self._seen

    def _skipped_outside_crowded_folders(self) -> list[str]:
        skipped = (path for path in self._found_ignored if path in self._skipped)
        return [path for path in skipped if not (self._crowded and within(path, self._crowded))]

    def _current_folders(self, candidates: set[str], unreadable: set[str]) -> set[str]:
        """Return the candidates that still exist as folders and are not reached via a symlink."""
        current = {ROOT}
        spellings: dict[tuple[str, str], str] = {}
        for path in sorted(candidates - {ROOT}):
            status, parent_path = self._stats.get(path), parent(path)
            if status and status.kind == FOLDER and parent_path in current and parent_path not in unreadable:
                current.add(path)
                other = spellings.setdefault((normalize_case(path), status.inode), path)
                if other != path and {other, path} <= self._indexed_folders and {other, path} - self._new_folders:
                    raise ScriptFailed("checkpoint_unavailable", "A folder's name has changed its case.")
        return current

    def _leave_out_crowded_folders(self, candidates: set[str]) -> set[str]:
        """Remove the ignored files of crowded folders from the candidates, and return all such folders."""
        if crowded := crowded_folders(self.ignored):
            candidates -= {path for path in self.ignored if within(path, crowded)}
            needed = {folder for each in set(map(parent, candidates)) for folder in (each, *ancestors(each))}
            self._folders -= {path for path in self._new_folders - needed if within(parent(path), crowded)}
        return self._folders & (crowded | {path for path, why in self._before.skipped.items() if why == CROWDED})

    def _select_files(self, candidates: set[str], unreadable: set[str], largest: float) -> None:
        readable_folders = self._folders - self._unreadable_folders
        for path in candidates:
            status = self._stats.get(path)
            if parent(path) not in readable_folders:
                continue
            if status is None or path in unreadable:
                self._skipped[path] = UNREADABLE
            elif status.kind in (None, FOLDER) or (status.kind == LINK and ".gitmodules" in path.lower().split("/")):
                self._skipped[path] = UNSTORABLE
            elif status.size > MAX_IGNORED_FILE and path in self.ignored:
                self._skipped[path] = LARGE_IGNORED
            elif status.size > largest:
                self._skipped[path] = TOO_LARGE
            else:
                self._added.add(path)


def _parse_stat_output(text: str) -> tuple[dict[str, FileStat], set[str]]:
    """Parse the output of `stat_and_check_readable`. Records end with `//`, which no path contains."""
    statuses, unreadable = {}, set()
    record = re.compile(r"(! |([0-9a-fA-F]+) (\d+) (\d+) (\d+) (\d+) (-?[\d.]+) )(.*?)//\n", re.DOTALL)
    for match in record.finditer(text):
        raw_fields, hexadecimal, uid, gid, size, inode, ctime, name = match.groups()
        path = name.removeprefix("./")
        if hexadecimal is None:
            unreadable.add(path)
        elif name != "-":
            mode = int(hexadecimal, 16)
            permissions = Permissions(0 if stat.S_ISLNK(mode) else stat.S_IMODE(mode), int(uid), int(gid))
            statuses[path] = FileStat(kind_of(mode), permissions, int(size), inode, float(ctime), raw_fields)
    return statuses, unreadable
