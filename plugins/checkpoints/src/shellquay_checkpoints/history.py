"""The list of a workspace's checkpoints, and the rules for reusing and pruning them."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal, NamedTuple

from shellquay import QuayError, shorten
from shellquay_checkpoints.manifest import VERSION, load_versioned

Kind = Literal["auto", "manual", "undo"]
KINDS: tuple[Kind, ...] = ("auto", "manual", "undo")
GC_EVERY = 50


class State(NamedTuple):
    """What a snapshot stored."""

    tree: str
    repositories: str
    """Names the saved history of the workspace's git repositories; or "none", or "unsaved"."""

    @property
    def pool(self) -> str:
        """The folder that has the saved history's objects, if there is one."""
        return self.repositories.rpartition("/")[0]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True)
class Checkpoint:
    id: str
    tree: str
    kind: Kind
    label: str
    created: str
    session: str = ""
    scan: str = ""
    """The id of the scan that made it, which places it in the timeline."""
    repositories: str = "none"

    @property
    def number(self) -> int:
        return int(self.id.partition("-")[0])

    @property
    def state(self) -> State:
        return State(self.tree, self.repositories)

    @property
    def message(self) -> str:
        """The commit message, to which the host adds `repositories`."""
        fields = {key: getattr(self, key) for key in ("kind", "label", "created", "session", "scan")}
        return json.dumps({"version": VERSION, **fields})


class History:
    def __init__(self, listing: str) -> None:
        self.checkpoints = sorted(
            map(_parse, listing.splitlines()), key=lambda each: (each.number, each.id), reverse=True
        )
        """Newest first."""

    @property
    def restorable(self) -> list[Checkpoint]:
        """The checkpoints that a restore can take by default: all but the restores' own."""
        return [each for each in self.checkpoints if each.kind != "undo"]

    def find(self, checkpoint_id: str) -> Checkpoint:
        for each in self.checkpoints:
            if each.id == checkpoint_id:
                return each
        raise QuayError(
            "checkpoint_not_found",
            f"This workspace has no checkpoint {shorten(checkpoint_id, 40)!r}. It may have been pruned; "
            "session_checkpoints and `shellquay undo --list` show the remaining ones.",
        )

    def draft(self, kind: Kind, label: str, session: str, scan: str) -> Checkpoint:
        """Return the next checkpoint, without a tree yet. The random suffix keeps ids unique between servers."""
        number = self.checkpoints[0].number + 1 if self.checkpoints else 1
        return Checkpoint(f"{number}-{os.urandom(3).hex()}", "", kind, label, now(), session, scan)

    def reusable(self, draft: Checkpoint) -> Checkpoint | None:
        """Return the existing checkpoint that can be used instead of `draft`, if their states turn out to be equal."""
        if not self.checkpoints:
            return None
        newest = self.checkpoints[0]
        if draft.kind == "manual" and draft.label not in ("", newest.label):
            return None
        # Only a manual checkpoint can replace one of another kind: an automatic one may be pruned sooner, and an
        # undo checkpoint is never restored by default.
        return newest if newest.kind in (draft.kind, "manual") else None

    def expired(self, draft: Checkpoint, keep: int) -> list[str]:
        """Return the ids to prune when `draft` is added.

        An undo checkpoint prunes nothing, because its restore may be about to use the oldest checkpoint.
        """
        if draft.kind == "undo":
            return []
        by_kind = ([each.id for each in (draft, *self.checkpoints) if each.kind == kind] for kind in KINDS)
        return [checkpoint_id for ids in by_kind for checkpoint_id in ids[keep:]]


def _parse(line: str) -> Checkpoint:
    checkpoint_id, tree, message = line.split(" ", 2)
    data = load_versioned(message)
    return Checkpoint(checkpoint_id, tree, **{key: value for key, value in data.items() if key != "version"})
