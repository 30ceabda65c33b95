"""Chooses what to leave out of a snapshot that can't store everything. This module does no I/O."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping

from shellquay_checkpoints.paths import ROOT, ancestors, depth, parent, within

MAX_NEW_FILES = 200_000
MAX_NEW_IGNORED_FILES = 20_000


def crowded_folders(ignored: Collection[str]) -> set[str]:
    """Return the folders, such as data sets, to leave out so that the ignored files are few enough to scan quickly."""
    crowded: set[str] = set()
    # An exclude file can't name a path that has a line break.
    by_folder = Counter(folder for folder in map(parent, ignored) if folder != ROOT and folder.isprintable())
    while by_folder.total() > MAX_NEW_IGNORED_FILES:
        totals: Counter[str] = Counter()
        for folder, count in by_folder.items():
            totals.update(dict.fromkeys({folder, *ancestors(folder)} - {ROOT}, count))
        largest = max(totals.values())
        crowded.add(max((folder for folder in totals if totals[folder] >= 0.9 * largest), key=depth))
        by_folder = Counter({folder: count for folder, count in by_folder.items() if not within(folder, crowded)})
    return crowded


def beyond(sizes: Mapping[str, int], limit: float, rank: Callable[[str], int]) -> set[str]:
    """Take files by rank and then by size, and return those that don't fit within `limit` bytes."""
    left_out, taken = set(), 0
    for path in sorted(sizes, key=lambda path: (rank(path), sizes[path], path)):
        if sizes[path] <= limit and taken < MAX_NEW_FILES:
            limit -= sizes[path]
            taken += 1
        else:
            left_out.add(path)
    return left_out
