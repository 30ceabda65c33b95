"""Keeps a host's checkpoint storage within its cap, and leaves free space on the disk."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from shellquay import QuayError
from shellquay_checkpoints.history import Checkpoint, History
from shellquay_checkpoints.script import command
from shellquay_checkpoints.settings import MB
from shellquay_checkpoints.workspace import Workspace

# Freeing space is slow, so it goes a little further than it must.
_FILL_TO = 0.9
# Measuring is slow too, so estimates are used until they add up to this share of the cap.
_ESTIMATE_UP_TO = 0.05


@dataclass(frozen=True)
class Space:
    """In bytes."""

    used: int
    spare: int
    """The disk's free space, less the reserve: 10% of the disk or 1 GB, whichever is smaller."""

    @classmethod
    def of(cls, used: int, df_line: str) -> "Space":
        numbers = [int(word) * 1024 for word in df_line.partition("%")[0].split()[-4:-1] if word.isdigit()]
        if len(numbers) < 3 or not numbers[0]:
            return cls(used, 1 << 60)  # The file system doesn't report a size.
        size, _, available = numbers
        return cls(used, available - min(size // 10, 1024 * MB))

    def room(self, cap: float) -> float:
        return min(cap - self.used, self.spare)


@dataclass(frozen=True)
class Store:
    key: str
    root: str
    size: int
    has_garbage: bool
    is_in_use: bool
    """Whether a command is running in its workspace."""
    history: History
    kept: frozenset[str]
    """The checkpoints that allowed a deletion in the last seven days."""
    old_clones: Mapping[str, bool]
    """The reflinks of files that have changed since, and whether each may be deleted. They are not in `size`."""

    @property
    def most_bytes(self) -> int:
        """Its size if the old reflinks no longer share anything, which can't be measured."""
        return self.size + sum(map(_clone_size, self.old_clones))


async def measure(workspace: Workspace) -> tuple[list[Store], Space]:
    """Measure all the stores on the workspace's host."""
    *sections, df_line = await workspace.run("storage", "list_stores")
    stores = []
    for start in range(0, len(sections), 6):
        key, root, facts, listing, kept, clones = sections[start : start + 6]
        size, *flags = facts.split()
        try:
            history = History(listing)
        except QuayError:
            history, flags, clones = History(""), [], ""  # A newer release wrote it, so it counts but is never changed.
        stores.append(
            Store(
                key,
                root.removesuffix("\n"),
                int(size) * 1024,
                has_garbage="garbage" in flags,
                is_in_use="running" in flags,
                history=history,
                kept=frozenset(kept.split()),
                old_clones={name: use == "expendable" for name, use in map(str.split, clones.splitlines())},
            )
        )
    return stores, Space.of(sum(store.size for store in stores), df_line)


async def make_room(workspace: Workspace, report: str, needed: float, may_prune: bool) -> Space:
    """Return the space, after freeing some if `needed` bytes don't fit. `report` is from `report_space`."""
    cap = workspace.settings.checkpoint_max_total_mb * MB
    df_line, *lines = report.splitlines() or [""]
    sizes = [(line, 1024 * int(line)) for line in lines if line.removeprefix("+").isdigit()]
    space = Space.of(sum(size for _, size in sizes), df_line)
    estimated = needed + sum(size for line, size in sizes if line.startswith("+"))
    is_known = len(sizes) == len(lines) and estimated < cap * _ESTIMATE_UP_TO
    if not may_prune or (is_known and needed <= space.room(cap)):
        return space
    stores, space = await measure(workspace)
    over_cap = sum(store.most_bytes for store in stores) + needed - cap
    if lines := list(_remove_old_clones(stores, math.inf if needed > space.spare else over_cap)):
        await workspace.run("storage", *lines)
        stores, space = await measure(workspace)
    # Deleting checkpoints can't make up for a disk that something else has filled.
    if needed <= space.room(cap) or space.spare + space.used <= 0:
        return space
    dropped: Sequence[tuple[str, str]] = ()
    tried: set[tuple[str, str]] = set()
    while True:
        lines = [
            command("in_store", store.key, "collect_now", *ids)
            for store in stores
            if (ids := [checkpoint_id for key, checkpoint_id in dropped if key == store.key])
            or (store.has_garbage and not tried)
        ]
        if lines:
            await workspace.run("storage", *lines)
            stores, space = await measure(workspace)
        oldest = [each for each in _expendable(stores, workspace.key) if each not in tried]
        if needed <= space.room(cap * _FILL_TO) or not oldest:
            return space
        dropped = oldest[: max(1, len(oldest) // 10, len(tried))]
        tried.update(dropped)


async def free(workspace: Workspace, stores: Sequence[Store]) -> None:
    await workspace.run("storage", *(command("in_store", store.key, "free_store") for store in stores))


def _remove_old_clones(stores: Sequence[Store], excess: float) -> Iterator[str]:
    """Old reflinks go before any checkpoint, so that one huge file that keeps changing can't displace the others."""
    found = [(name, store.key) for store in stores for name, expendable in store.old_clones.items() if expendable]
    for name, key in sorted(found, key=lambda pair: float(pair[0].rpartition("_")[2])):
        if excess > 0:
            excess -= _clone_size(name)
            yield command("in_store", key, "remove_clones", name)


def _clone_size(name: str) -> int:
    return int(name.split("_")[3])


def _expendable(stores: Sequence[Store], own_key: str) -> list[tuple[str, str]]:
    """Return the store keys and ids of the checkpoints that may be deleted, oldest first."""
    found: list[tuple[Checkpoint, str]] = []
    for store in stores:
        # The newest checkpoint of a workspace in use is the way back from the command that has just run.
        newest = store.history.restorable[:1] if store.key == own_key or store.is_in_use else []
        found += [
            (each, store.key)
            for each in store.history.checkpoints
            if each.kind != "manual" and each.id not in store.kept and each not in newest
        ]
    return [(key, each.id) for each, key in sorted(found, key=lambda pair: (pair[0].created, pair[0].number))]
