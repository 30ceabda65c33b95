"""Decides what a snapshot stores, from the output of `scan` in scripts/snapshot.sh. This module does no I/O."""

import re
import stat
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from shellquay import QuayError, printable
from shellquay_checkpoints.manifest import FOLDER, LINK, Manifest, Permissions, kind_of
from shellquay_checkpoints.paths import ROOT, folder_of_placeholder, normalize_case, parent, placeholder_of, within
from shellquay_checkpoints.scope import Scope
from shellquay_checkpoints.script import ScriptFailed, as_bytes, assign, command, split_list, write_list
from shellquay_checkpoints.settings import CheckpointSettings

MB = 1024 * 1024
# These reasons are stored in manifests.
UNREADABLE, TOO_LARGE, UNSTORABLE = "can't be read", "is too large", "can't be stored by git"


class FileStat(NamedTuple):
    kind: str | None
    permissions: Permissions
    size: int
    inode: str
    ctime: int
    raw_fields: str
    """The fields exactly as the host's `stat` printed them."""


class Scan:
    """The result of one scan: which files to store, which to skip, and the updated manifest."""

    def __init__(self, sections: Sequence[str], scope: Scope, settings: CheckpointSettings) -> None:
        now, self._old_manifest, unindexed, found, folders, new_folders, stat_output = sections
        self._started = int(now)
        self._settings = settings
        self._stats, unreadable = _parse_stat_output(stat_output)
        if ROOT not in self._stats or ROOT in unreadable:
            raise QuayError("checkpoint_unavailable", "The workspace can't be read, or the host has no stat.")
        self._unindexed = set(split_list(unindexed))
        self._new_folders = set(split_list(new_folders))
        self._known_folders = {*split_list(folders), *self._new_folders}
        self._folders = self._current_folders(unreadable)
        self._unreadable_folders = unreadable & self._folders
        self._added, self._skipped = self._select_files(split_list(found), unreadable)
        self._check_total_size()

        before = Manifest.parse(self._old_manifest) if self._old_manifest else Manifest(scope)
        self.manifest = self._updated_manifest(before)
        self.newly_skipped = {
            path: reason for path, reason in self.manifest.skipped.items() if path not in before.skipped
        }

    def commands(self) -> list[str]:
        """Return the shell commands that store the snapshot on the host."""
        folders = sorted(self._folders)
        watched = [*folders, *self._skipped]
        stat_lines = (f"{self._stats[path].raw_fields}./{path}//\n" for path in watched if path in self._stats)
        # Timestamps have one-second resolution, so a file changed this recently could change again without its
        # timestamp changing. The next scan reads these files again.
        recent = (path for path in self._added if self._stats[path].ctime >= self._started - 1)
        manifest = self.manifest.dump()
        return [
            write_list("added", self._added),
            write_list("recent", recent),
            write_list("skipped", sorted(self._skipped, key=as_bytes)),
            write_list("folders", folders),
            write_list("watched", (f"./{path}" for path in watched)),
            write_list("removed-placeholders", map(placeholder_of, self._known_folders - self._folders)),
            write_list(
                "new-placeholders", map(placeholder_of, (self._new_folders & self._folders) | self._unreadable_folders)
            ),
            assign("seen", "".join(stat_lines)),
            assign("manifest", "" if manifest == self._old_manifest else manifest),
            command("store_snapshot", *self._unreadable_folders),
        ]

    def _current_folders(self, unreadable: set[str]) -> set[str]:
        """Return the known folders that still exist as folders, are not ignored and are not reached via a symlink."""
        ignored = set(map(folder_of_placeholder, self._unindexed))
        current = {ROOT}
        spellings: dict[tuple[str, str], str] = {}
        for path in sorted(self._known_folders - ignored - {ROOT}):
            status, parent_path = self._stats.get(path), parent(path)
            if status and status.kind == FOLDER and parent_path in current and parent_path not in unreadable:
                current.add(path)
                other = spellings.setdefault((normalize_case(path), status.inode), path)
                if other != path and not {other, path} <= self._new_folders:
                    raise ScriptFailed("checkpoint_unavailable", "A folder's name has changed its case.")
        return current

    def _select_files(self, found: list[str], unreadable: set[str]) -> tuple[list[str], dict[str, str]]:
        added, skipped = [], {}
        largest = self._settings.checkpoint_max_file_mb * MB
        readable_folders = self._folders - self._unreadable_folders
        for path in found:
            status = self._stats.get(path)
            if parent(path) not in readable_folders:
                continue
            if status is None or path in unreadable:
                skipped[path] = UNREADABLE
            elif status.kind in (None, FOLDER) or (status.kind == LINK and ".gitmodules" in path.lower().split("/")):
                skipped[path] = UNSTORABLE
            elif status.size > largest:
                skipped[path] = TOO_LARGE
            else:
                added.append(path)
        return added, skipped

    def _check_total_size(self) -> None:
        sizes: Counter[str] = Counter()
        for path in self._added:
            sizes[path.partition("/")[0]] += self._stats[path].size
        if sizes.total() > self._settings.checkpoint_max_snapshot_mb * MB:
            raise QuayError(
                "checkpoint_unavailable",
                f"The snapshot would add {sizes.total() / MB:.0f} MB, which is over checkpoint_max_snapshot_mb. "
                f"The largest part is {printable(sizes.most_common(1)[0][0])}. "
                "Narrow the workspace with paths or checkpoint_ignores.",
            )

    def _updated_manifest(self, before: Manifest) -> Manifest:
        examined = {path: self._stats[path] for path in (*sorted(self._folders), *self._added)}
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
        return Manifest(
            before.scope, defaults, overrides, self._skipped | dict.fromkeys(self._unreadable_folders, UNREADABLE)
        )


def _parse_stat_output(text: str) -> tuple[dict[str, FileStat], set[str]]:
    """Parse the output of `stat_and_check_readable`. Records end with `//`, which no path contains."""
    statuses, unreadable = {}, set()
    record = re.compile(r"(! |([0-9a-fA-F]+) (\d+) (\d+) (\d+) (\d+) (-?\d+) )(.*?)//\n", re.DOTALL)
    for match in record.finditer(text):
        raw_fields, hexadecimal, uid, gid, size, inode, ctime, name = match.groups()
        path = name.removeprefix("./")
        if hexadecimal is None:
            unreadable.add(path)
        elif name != "-":
            mode = int(hexadecimal, 16)
            permissions = Permissions(0 if stat.S_ISLNK(mode) else stat.S_IMODE(mode), int(uid), int(gid))
            statuses[path] = FileStat(kind_of(mode), permissions, int(size), inode, int(ctime), raw_fields)
    return statuses, unreadable
