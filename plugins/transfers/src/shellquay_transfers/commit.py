"""The last step of a transfer: renaming the staged copy to its destination, on either machine."""

import errno
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from shellquay.transports.files import Entry, FileSystem, Kind
from shellquay_transfers.progress import Progress
from shellquay_transfers.trees import join_path

_BATCH_SIZE = 1000

T = TypeVar("T")


class DestinationExists(Exception):
    """The destination already exists, and replacing it was not approved."""


def check_replaceable(path: str, existing: Kind, incoming: Kind) -> None:
    """Raise `OSError` if the replacement would delete a folder or special file, or put a folder over a file or link."""
    if existing == "other" or (existing == "folder") != (incoming == "folder"):
        what = "special file" if existing == "other" else existing
        raise OSError(errno.EEXIST, f"A {incoming} can't replace a {what}. Move or delete it first", path)


async def commit_staged(
    filesystem: FileSystem, entries: Sequence[Entry], staged: str, destination: str, replace: bool, progress: Progress
) -> None:
    """Move the copy at `staged` to `destination`, merging folders that exist in both.

    Every conflict is detected before the first rename, so a conflict leaves the destination unchanged.
    """
    children = defaultdict(list)
    for entry in entries[1:]:
        children[entry.path.rpartition("/")[0]].append(entry)
    renames, merged, level = [], set(), list(entries[:1])
    while level:
        batches, level = _batches(level, progress), []
        for batch in batches:
            targets = [join_path(destination, entry.path) for entry in batch]
            for entry, target, existing in zip(batch, targets, await filesystem.kinds(targets), strict=True):
                if existing and not replace:
                    raise DestinationExists(target)
                if existing:
                    check_replaceable(target, existing, entry.kind)
                if existing == "folder":
                    merged.add(entry.path)
                    level += children[entry.path]
                else:
                    renames.append((join_path(staged, entry.path), target))
    for rename_batch in _batches(renames, progress):
        await filesystem.rename(dict(rename_batch))
    # Set folder modes last: a read-only folder can't be written to or moved.
    new_folders = [entry for entry in entries if entry.kind == "folder" and entry.path not in merged]
    for batch in _batches(new_folders, progress):
        await filesystem.chmod({join_path(destination, entry.path): entry.mode | 0o100 for entry in batch})
    if merged:
        await filesystem.remove(staged)


def _batches(items: Sequence[T], progress: Progress) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), _BATCH_SIZE):
        yield items[start : start + _BATCH_SIZE]
        progress.steps += 1
