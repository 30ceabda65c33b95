"""Moving a finished transfer from its temporary name to its place, on either machine."""

import errno
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TypeVar

from shellquay.transports.files import Disk, Entry, Kind
from shellquay_transfers.progress import Progress
from shellquay_transfers.trees import below

_BATCH = 1000

T = TypeVar("T")


class Occupied(Exception):
    """Something is at the destination, and replacing it was not approved."""


def check_replaceable(path: str, there: Kind, coming: Kind) -> None:
    """A transfer never deletes a folder or a device to make room, nor goes through a link."""
    if there == "other" or (there == "folder") != (coming == "folder"):
        what = "special file" if there == "other" else there
        raise OSError(errno.EEXIST, f"A {coming} can't replace a {what}. Move that away first", path)


async def land(
    disk: Disk, entries: Sequence[Entry], staged: str, destination: str, replace: bool, progress: Progress
) -> None:
    """Where both sides have a folder, they are merged. All is checked before anything is moved."""
    children = defaultdict(list)
    for entry in entries[1:]:
        children[entry.path.rpartition("/")[0]].append(entry)
    moves, merged, level = [], set(), list(entries[:1])
    while level:
        batches, level = _batches(level, progress), []
        for batch in batches:
            places = [below(destination, entry.path) for entry in batch]
            for entry, place, there in zip(batch, places, await disk.kinds(places), strict=True):
                if there and not replace:
                    raise Occupied(place)
                if there:
                    check_replaceable(place, there, entry.kind)
                if there == "folder":
                    merged.add(entry.path)
                    level += children[entry.path]
                else:
                    moves.append((below(staged, entry.path), place))
    for some_moves in _batches(moves, progress):
        await disk.rename(dict(some_moves))
    # Folders get their modes last, because a read-only one can be neither filled nor moved.
    new_folders = [entry for entry in entries if entry.kind == "folder" and entry.path not in merged]
    for batch in _batches(new_folders, progress):
        await disk.chmod({below(destination, entry.path): entry.mode | 0o100 for entry in batch})
    if merged:
        await disk.remove(staged)


def _batches(items: Sequence[T], progress: Progress) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), _BATCH):
        yield items[start : start + _BATCH]
        progress.steps += 1
