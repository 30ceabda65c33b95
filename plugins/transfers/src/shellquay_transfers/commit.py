"""The last step of a transfer: renaming the staged copy to its destination, on either machine."""

import errno
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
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
) -> list[str]:
    """Move the copy at `staged` to `destination`, merging folders that exist in both.

    Every conflict is detected before the first rename, so a conflict leaves the destination unchanged.
    Return the replaced files that had other hard links.
    """
    children = defaultdict(list)
    for entry in entries[1:]:
        children[entry.path.rpartition("/")[0]].append(entry)
    renames, replaced, merged, level = {}, {}, set(), list(entries[:1])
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
                    renames[join_path(staged, entry.path)] = target
                if existing == entry.kind == "file":
                    replaced[join_path(staged, entry.path)] = target
    in_place, split = await _keep_attributes(filesystem, replaced, progress)
    for copy in in_place:
        await filesystem.overwrite(copy, renames.pop(copy))
        progress.steps += 1
    for rename_batch in _batches(list(renames.items()), progress):
        await filesystem.rename(dict(rename_batch))
    # Set folder modes last: a read-only folder can't be written to or moved.
    new_folders = [entry for entry in entries if entry.kind == "folder" and entry.path not in merged]
    for batch in _batches(new_folders, progress):
        await filesystem.chmod({join_path(destination, entry.path): entry.mode | 0o100 for entry in batch})
    if merged or in_place:
        await filesystem.remove(staged)
    return split


async def _keep_attributes(
    filesystem: FileSystem, replaced: Mapping[str, str], progress: Progress
) -> tuple[list[str], list[str]]:
    """Give each copy the owner and mode of the file that it replaces.

    Return the copies that can't have that owner, and must be written in place as scp does, and the files whose hard
    links a rename will split.
    """
    in_place, split = [], []
    for batch in _batches(list(replaced), progress):
        found = await filesystem.attributes([replaced[copy] for copy in batch])
        wanted = {copy: found[replaced[copy]] for copy in batch if replaced[copy] in found}
        for copy in await filesystem.chown({copy: old.owner for copy, old in wanted.items()}):
            in_place.append(copy)
            del wanted[copy]
        # A change of owner clears the setuid bit, so the mode comes second.
        await filesystem.chmod({copy: old.mode for copy, old in wanted.items()})
        split += [replaced[copy] for copy, old in wanted.items() if old.links > 1]
    return in_place, split


def _batches(items: Sequence[T], progress: Progress) -> Iterator[Sequence[T]]:
    for start in range(0, len(items), _BATCH_SIZE):
        yield items[start : start + _BATCH_SIZE]
        progress.steps += 1
