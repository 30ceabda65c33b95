"""Turning paths into Landlock rules, and asking what a set of rules allows."""

import os
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import PurePosixPath

from shellquay_confine.landlock import EVERYTHING, Rule


def rules_for(paths: Iterable[str], access: int = EVERYTHING) -> list[Rule]:
    """A rule for each path that exists. It names the inode, since a folder that is made anew needs a new rule."""
    rules = []
    for path in paths:
        try:
            found = os.stat(path)
        except (OSError, ValueError):
            continue
        rules.append((access, found.st_ino, _real_path(path, found.st_dev, found.st_ino, found.st_ctime_ns)))
    return rules


def simplified(rules: Iterable[Rule]) -> frozenset[Rule]:
    """Without the rules that others imply, so that sets which allow the same are equal."""
    rules = set(rules)
    whole = {path for access, _, path in rules if access == EVERYTHING}
    return frozenset(
        (access, inode, path)
        for access, inode, path in rules
        if whole.isdisjoint(parents(path)) and (access == EVERYTHING or path not in whole)
    )


def allows(rules: Iterable[Rule], path: str, access: int = EVERYTHING) -> bool:
    """Whether one of the rules gives this access to a real path."""
    enclosing = {path, *parents(path)}
    return any(place in enclosing and given & access == access for given, _, place in rules)


def is_within(path: str, places: Collection[str]) -> bool:
    """Whether a real path is one of the places, or lies under one."""
    return path in places or any(parent in places for parent in parents(path))


@lru_cache(maxsize=8192)
def parents(path: str) -> tuple[str, ...]:
    """The nearest first."""
    return tuple(map(str, PurePosixPath(path).parents))


@lru_cache(maxsize=8192)
def _real_path(path: str, *identity: int) -> str:
    return os.path.realpath(path)
