"""What a snapshot records beside git's tree: owners, permission bits and what it left out."""

import json
import stat
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from shellquay import QuayError
from shellquay_checkpoints.scope import Scope

VERSION = 1
FILE, PROGRAM, LINK, FOLDER = "100644", "100755", "120000", "040000"


class Access(NamedTuple):
    mode: int
    uid: int
    gid: int


def kind_of(mode: int) -> str | None:
    """Git's mode for a file with this one; None for pipes, sockets and devices."""
    if stat.S_ISREG(mode):
        return PROGRAM if mode & stat.S_IXUSR else FILE
    return {stat.S_IFLNK: LINK, stat.S_IFDIR: FOLDER}.get(stat.S_IFMT(mode))


def versioned(text: str) -> dict[str, Any]:
    data: dict[str, Any] = json.loads(text)
    if data["version"] != VERSION:
        message = "This workspace's checkpoints were written by a later shellquay. Upgrade to use them."
        raise QuayError("checkpoint_unavailable", message)
    return data


@dataclass
class Manifest:
    scope: Scope
    usual: dict[str, Access] = field(default_factory=dict)
    """For each kind of entry, the access of all those that are not in `unusual`."""
    unusual: dict[str, Access] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """What was in scope and could not be stored, with the reason. For a folder, that is its contents."""

    @classmethod
    def parse(cls, text: str) -> "Manifest":
        data = versioned(text)
        usual, unusual = ({name: Access(*access) for name, access in data[key].items()} for key in ("usual", "unusual"))
        return cls(Scope(tuple(data["paths"]), tuple(data["patterns"])), usual, unusual, data["skipped"])

    def dump(self) -> str:
        scope = {"paths": self.scope.paths, "patterns": self.scope.patterns}
        tables = {"usual": self.usual, "unusual": self.unusual, "skipped": self.skipped}
        return json.dumps({"version": VERSION, **scope, **tables}, sort_keys=True, separators=(",", ":"))

    def access(self, path: str, kind: str) -> Access:
        access = self.unusual.get(path) or self.usual.get(kind)
        # A file that changed its kind in mid-snapshot may have no record. Then it is private.
        return access or self.usual[FOLDER]._replace(mode=0o700 if kind == PROGRAM else 0o600)
