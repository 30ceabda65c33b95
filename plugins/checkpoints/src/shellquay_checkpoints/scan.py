"""Deciding, from what a scan found on the host, what the snapshot holds. No I/O."""

import re
import stat
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from shellquay import QuayError, printable
from shellquay_checkpoints.manifest import FOLDER, LINK, Access, Manifest, kind_of
from shellquay_checkpoints.paths import ROOT, folded, folder_marked_by, parent, placeholder_of, within
from shellquay_checkpoints.scope import Scope
from shellquay_checkpoints.script import ScriptFailed, as_bytes, assign, command, split_list, write_list
from shellquay_checkpoints.settings import CheckpointSettings

MB = 1024 * 1024
UNREADABLE, TOO_LARGE, UNSTORABLE = "can't be read", "is too large", "can't be stored by git"


class Status(NamedTuple):
    kind: str | None
    access: Access
    size: int
    inode: str
    changed: int
    fields: str
    """As the host printed them."""


class Scan:
    def __init__(self, sections: Sequence[str], scope: Scope, settings: CheckpointSettings) -> None:
        now, self._old_manifest, dropped, found, folders, discovered, described = sections
        self._started = int(now)
        self._settings = settings
        self._status, unreadable = _parse_descriptions(described)
        if ROOT not in self._status or ROOT in unreadable:
            raise QuayError("checkpoint_unavailable", "The workspace can't be read, or the host has no stat.")
        self._dropped = set(split_list(dropped))
        self._discovered = set(split_list(discovered))
        self._known = {*split_list(folders), *self._discovered}
        self._folders = self._standing_folders(unreadable)
        self._closed = unreadable & self._folders
        self._added, self._skipped = self._pick_files(split_list(found), unreadable)
        self._refuse_excess()

        before = Manifest.parse(self._old_manifest) if self._old_manifest else Manifest(scope)
        self.manifest = self._updated(before)
        self.newly_skipped = {
            path: reason for path, reason in self.manifest.skipped.items() if path not in before.skipped
        }

    def commands(self) -> list[str]:
        """What finishes the snapshot on the host."""
        folders = sorted(self._folders)
        watched = [*folders, *self._skipped]
        seen = (f"{self._status[path].fields}./{path}//\n" for path in watched if path in self._status)
        # Times count in whole seconds, so a file that changed this lately could change again unseen.
        recent = (path for path in self._added if self._status[path].changed >= self._started - 1)
        manifest = self.manifest.dump()
        return [
            write_list("added", self._added),
            write_list("recent", recent),
            write_list("skipped", sorted(self._skipped, key=as_bytes)),
            write_list("folders", folders),
            write_list("watched", (f"./{path}" for path in watched)),
            write_list("gone", map(placeholder_of, self._known - self._folders)),
            write_list("marked", map(placeholder_of, (self._discovered & self._folders) | self._closed)),
            assign("seen", "".join(seen)),
            assign("manifest", "" if manifest == self._old_manifest else manifest),
            command("keep", *self._closed),
        ]

    def _standing_folders(self, unreadable: set[str]) -> set[str]:
        """The known folders that are still folders, not ignored, and not behind a symlink."""
        ignored = set(map(folder_marked_by, self._dropped))
        standing = {ROOT}
        spellings: dict[tuple[str, str], str] = {}
        for path in sorted(self._known - ignored - {ROOT}):
            status, above = self._status.get(path), parent(path)
            if status and status.kind == FOLDER and above in standing and above not in unreadable:
                standing.add(path)
                other = spellings.setdefault((folded(path), status.inode), path)
                if other != path and not {other, path} <= self._discovered:
                    raise ScriptFailed("checkpoint_unavailable", "A folder's name has changed its case.")
        return standing

    def _pick_files(self, found: list[str], unreadable: set[str]) -> tuple[list[str], dict[str, str]]:
        added, skipped = [], {}
        largest = self._settings.checkpoint_max_file_mb * MB
        open_folders = self._folders - self._closed
        for path in found:
            status = self._status.get(path)
            if parent(path) not in open_folders:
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

    def _refuse_excess(self) -> None:
        sizes: Counter[str] = Counter()
        for path in self._added:
            sizes[path.partition("/")[0]] += self._status[path].size
        if sizes.total() > self._settings.checkpoint_max_snapshot_mb * MB:
            raise QuayError(
                "checkpoint_unavailable",
                f"The snapshot would add {sizes.total() / MB:.0f} MB, which is over checkpoint_max_snapshot_mb. "
                f"The largest part is {printable(sizes.most_common(1)[0][0])}. "
                "Narrow the workspace with paths or checkpoint_ignores.",
            )

    def _updated(self, before: Manifest) -> Manifest:
        examined = {path: self._status[path] for path in (*sorted(self._folders), *self._added)}
        usual = dict(before.usual)
        for (kind, access), _ in Counter((each.kind, each.access) for each in examined.values()).most_common():
            usual.setdefault(str(kind), access)
        unusual = {
            path: access
            for path, access in before.unusual.items()
            if path not in self._dropped
            and path not in self._known
            and path not in examined
            and not (self._closed and within(path, self._closed))
        }
        unusual |= {path: each.access for path, each in examined.items() if each.access != usual[str(each.kind)]}
        return Manifest(before.scope, usual, unusual, self._skipped | dict.fromkeys(self._closed, UNREADABLE))


def _parse_descriptions(text: str) -> tuple[dict[str, Status], set[str]]:
    """Read the output of `examine`. No path has two slashes in a row, so they end a record."""
    statuses, unreadable = {}, set()
    record = re.compile(r"(! |([0-9a-fA-F]+) (\d+) (\d+) (\d+) (\d+) (-?\d+) )(.*?)//\n", re.DOTALL)
    for match in record.finditer(text):
        fields, hexadecimal, uid, gid, size, inode, changed, name = match.groups()
        path = name.removeprefix("./")
        if hexadecimal is None:
            unreadable.add(path)
        elif name != "-":
            mode = int(hexadecimal, 16)
            access = Access(0 if stat.S_ISLNK(mode) else stat.S_IMODE(mode), int(uid), int(gid))
            statuses[path] = Status(kind_of(mode), access, int(size), inode, int(changed), fields)
    return statuses, unreadable
