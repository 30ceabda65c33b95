"""The metadata that git doesn't store for a snapshot: owners, permission bits and skipped paths."""

import json
import stat
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shellquay import QuayError
from shellquay_checkpoints.scope import Scope

VERSION = 2
FILE, EXECUTABLE, LINK, FOLDER = "100644", "100755", "120000", "040000"

# The reasons why a path is skipped. They are stored in manifests.
UNREADABLE, TOO_LARGE, UNSTORABLE = "can't be read", "is too large", "can't be stored by git"
LARGE_IGNORED, CROWDED = "is ignored by git and over 1 MB", "has too many ignored files"
OVER_LIMIT, NO_ROOM = "is beyond checkpoint_max_snapshot_mb", "doesn't fit in the storage"


class Permissions(NamedTuple):
    mode: int
    uid: int
    gid: int


def kind_of(mode: int) -> str | None:
    """Convert an `st_mode` to git's file mode. Return None for pipes, sockets and devices."""
    if stat.S_ISREG(mode):
        return EXECUTABLE if mode & stat.S_IXUSR else FILE
    return {stat.S_IFLNK: LINK, stat.S_IFDIR: FOLDER}.get(stat.S_IFMT(mode))


def load_versioned(text: str) -> dict[str, Any]:
    """Parse stored JSON, refusing a format version that this release doesn't know."""
    data: dict[str, Any] = json.loads(text)
    if data["version"] > VERSION:
        message = "This workspace's checkpoints were written by a newer version of shellquay. Upgrade to use them."
        raise QuayError("checkpoint_unavailable", message)
    return data


@dataclass
class Manifest:
    scope: Scope
    defaults: dict[str, Permissions] = field(default_factory=dict)
    """The default permissions for each git file mode. Paths that differ from them are listed in `overrides`."""
    overrides: dict[str, Permissions] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """The paths in scope that could not be stored, with reasons. For a folder, its contents were skipped."""
    clones: dict[str, str] = field(default_factory=dict)
    """The files that are saved as reflinks, outside git, each with the reflink's name."""

    @classmethod
    def parse(cls, text: str) -> "Manifest":
        data = load_versioned(text)
        defaults, overrides = (
            {name: Permissions(*permissions) for name, permissions in data[key].items()} for key in ("usual", "unusual")
        )
        for_ignored = data.get("patterns_for_ignored")
        scope = Scope(tuple(data["paths"]), tuple(data["patterns"]), for_ignored and tuple(for_ignored))
        return cls(scope, defaults, overrides, data["skipped"], data.get("clones", {}))

    def dump(self) -> str:
        scope = {key: getattr(self.scope, key) for key in ("paths", "patterns", "patterns_for_ignored")}
        tables = {"usual": self.defaults, "unusual": self.overrides, "skipped": self.skipped, "clones": self.clones}
        return json.dumps({"version": VERSION, **scope, **tables}, sort_keys=True, separators=(",", ":"))

    def permissions(self, path: str, kind: str) -> Permissions:
        permissions = self.overrides.get(path) or self.defaults.get(kind)
        # A file whose type changed during the snapshot may have no record. Restrict it to its owner.
        return permissions or self.defaults[FOLDER]._replace(mode=0o700 if kind == EXECUTABLE else 0o600)
