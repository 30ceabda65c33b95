"""Turning a plan into calls of the functions in scripts/restore.sh. No I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from shellquay_checkpoints.manifest import LINK, Access
from shellquay_checkpoints.paths import depth, parent
from shellquay_checkpoints.plan import Plan
from shellquay_checkpoints.script import command

KeyT = TypeVar("KeyT", bound=Any)

PATHS_PER_CALL = 100
# Few enough that little time passes between checking a file and replacing it.
CALLS_PER_CHECK = 16


def restore_steps(plan: Plan) -> list[str]:
    displaced = {plan.now.entries[path].blob for path in (*plan.deleted, *plan.overwritten)}
    during, after = _folder_access(plan)
    return [
        "begin",
        command("require_saved", *displaced),
        *_staging(plan),
        *(
            command("folder_access", f"{mode:05o}", "", "", *paths)
            for (_, mode), paths in _grouped(during, lambda path: (depth(path), during[path]))
        ),
        *_checked(plan, "delete", plan.deleted),
        *(command("remove_folders", *paths) for _, paths in _grouped(plan.emptied_folders, lambda p: -depth(p))),
        *(command("make_folders", *paths) for _, paths in _grouped(plan.new_folders, depth)),
        *_checked(plan, "overwrite", plan.overwritten),
        *(command("create", *paths) for _, paths in _grouped(plan.created, parent)),
        "remove_stage",
        *(
            command("folder_access", f"0{access.mode:o}", access.uid, access.gid, *paths)
            for (_, access), paths in _grouped(after, lambda path: (-depth(path), after[path]))
        ),
        "finish",
    ]


def _staging(plan: Plan) -> Iterator[str]:
    entries, written = plan.then.entries, plan.written
    yield command("write_stage", *map(plan.then.index_entry, written))
    for (is_link, access), paths in _grouped(written, lambda p: (entries[p].kind == LINK, entries[p].access)):
        mode = "-" if is_link else f"0{access.mode:o}"
        yield command("set_access", mode, access.uid, access.gid, *(f"./{path}" for path in paths))


def _folder_access(plan: Plan) -> tuple[dict[str, int], dict[str, Access]]:
    """Folders' modes while files move, and their access afterwards.

    Meanwhile the owner can write, and others get no more than both the old and the new mode give.
    """
    after = {path: plan.then.entries[path].access for path in plan.folders}
    touched = (*plan.created, *plan.overwritten, *plan.deleted, *plan.new_folders, *plan.emptied_folders)
    during = {}
    for path in {*map(parent, touched), *plan.changed_folders}.difference(plan.new_folders):
        now = plan.now.entries[path].access
        mode = now.mode & after.get(path, now).mode | 0o700
        if mode != now.mode:
            during[path] = mode
            after.setdefault(path, now)
    return during, after


def _checked(plan: Plan, function: str, paths: list[str]) -> Iterator[str]:
    groups = [group for _, group in _grouped(paths, parent)]
    for start in range(0, len(groups), CALLS_PER_CHECK):
        batch = groups[start : start + CALLS_PER_CHECK]
        yield command("verify", *(plan.now.index_entry(path) for group in batch for path in group))
        yield from (command(function, *group) for group in batch)


def _grouped(paths: Iterable[str], key: Callable[[str], KeyT]) -> Iterator[tuple[KeyT, list[str]]]:
    """Paths with equal keys, a few at a time, in the order of the keys."""
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    for value, group in sorted(groups.items()):
        for start in range(0, len(group), PATHS_PER_CALL):
            yield value, group[start : start + PATHS_PER_CALL]
