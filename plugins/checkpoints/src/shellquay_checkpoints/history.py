"""The list of a workspace's checkpoints, and the rules for reusing and pruning them."""

import json
import os
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from shellquay import QuayError, shorten
from shellquay_checkpoints.manifest import VERSION, load_versioned

Kind = Literal["auto", "manual", "undo"]
KINDS: tuple[Kind, ...] = ("auto", "manual", "undo")
GC_EVERY = 50


@dataclass(frozen=True)
class Checkpoint:
    id: str
    tree: str
    kind: Kind
    label: str
    created: str

    @property
    def number(self) -> int:
        return int(self.id.partition("-")[0])

    @property
    def message(self) -> str:
        return json.dumps({"version": VERSION, "kind": self.kind, "label": self.label, "created": self.created})


class History:
    def __init__(self, listing: str) -> None:
        self.checkpoints = sorted(
            map(_parse, listing.splitlines()), key=lambda each: (each.number, each.id), reverse=True
        )
        """Newest first."""

    def find(self, checkpoint_id: str | None) -> Checkpoint:
        """Return the checkpoint with this id, or by default the newest that is not an undo checkpoint.

        The default skips undo checkpoints so that repeating a restore doesn't reverse it.
        """
        for each in self.checkpoints:
            if each.id == checkpoint_id or (checkpoint_id is None and each.kind != "undo"):
                return each
        if checkpoint_id is None:
            raise QuayError("checkpoint_not_found", "This workspace has no checkpoint yet.")
        raise QuayError(
            "checkpoint_not_found",
            f"This workspace has no checkpoint {shorten(checkpoint_id, 40)!r}. It may have been pruned; "
            "session_checkpoints lists the remaining ones.",
        )

    def draft(self, kind: Kind, label: str) -> Checkpoint:
        """Return the next checkpoint, without a tree yet. The random suffix keeps ids unique between servers."""
        number = self.checkpoints[0].number + 1 if self.checkpoints else 1
        created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return Checkpoint(f"{number}-{os.urandom(3).hex()}", "", kind, label, created)

    def reusable(self, draft: Checkpoint) -> Checkpoint | None:
        """Return the existing checkpoint that can be used instead of `draft`, if their trees turn out to be equal."""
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
    return Checkpoint(checkpoint_id, tree, data["kind"], data["label"], data["created"])
