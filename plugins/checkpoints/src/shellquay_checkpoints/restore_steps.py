"""Converts a plan into calls to the functions in scripts/restore.sh. This module does no I/O."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from shellquay_checkpoints.manifest import LINK, Permissions
from shellquay_checkpoints.paths import depth, parent
from shellquay_checkpoints.plan import Plan, Tree
from shellquay_checkpoints.script import command

KeyT = TypeVar("KeyT", bound=Any)

PATHS_PER_CALL = 100
# Kept small, so that little time passes between verifying a file and replacing it.
CALLS_PER_CHECK = 16


def restore_steps(plan: Plan) -> list[str]:
    """Return the shell lines that apply the plan, in the order in which they must run."""
    blobs_to_replace = {plan.current.entries[path].blob for path in (*plan.deleted, *plan.overwritten)} - {""}
    temporary, final = _folder_permissions(plan)
    repositories = [f"{status} {path}" for path, status in plan.repositories.items()]
    return [
        "begin",
        command("require_saved", *blobs_to_replace),
        *_staging_calls(plan),
        *(
            command("set_folder_permissions", f"{mode:05o}", "", "", *paths)
            for (_, mode), paths in _grouped(temporary, lambda path: (depth(path), temporary[path]))
        ),
        *_verified_calls(plan, "delete", plan.deleted),
        *(command("remove_folders", *paths) for _, paths in _grouped(plan.emptied_folders, lambda p: -depth(p))),
        *(command("make_folders", *paths) for _, paths in _grouped(plan.new_folders, depth)),
        *_verified_calls(plan, "overwrite", plan.overwritten),
        *(command("create", *paths) for _, paths in _grouped(plan.created, parent)),
        command("restore_repositories", plan.repositories_state, *repositories) if repositories else "",
        "remove_staging_dir",
        *(
            command("set_folder_permissions", f"0{permissions.mode:o}", permissions.uid, permissions.gid, *paths)
            for (_, permissions), paths in _grouped(final, lambda path: (-depth(path), final[path]))
        ),
        "finish",
    ]


def _staging_calls(plan: Plan) -> Iterator[str]:
    entries, written = plan.target.entries, plan.written
    yield command("stage_files", *(plan.target.index_entry(path) for path in written if not entries[path].clone))
    yield command("stage_clones", *_clones(plan.target, written))
    for (is_link, permissions), paths in _grouped(written, lambda p: (entries[p].kind == LINK, entries[p].permissions)):
        mode = "-" if is_link else f"0{permissions.mode:o}"
        yield command("set_permissions", mode, permissions.uid, permissions.gid, *(f"./{path}" for path in paths))


def _folder_permissions(plan: Plan) -> tuple[dict[str, int], dict[str, Permissions]]:
    """Return the folders' temporary modes for the duration of the restore, and their final permissions.

    A temporary mode lets the owner write. Other users get only the bits that are in both the old and the new mode.
    """
    final = {path: plan.target.entries[path].permissions for path in plan.folders}
    touched = (*plan.created, *plan.overwritten, *plan.deleted, *plan.new_folders, *plan.emptied_folders)
    temporary = {}
    for path in {*map(parent, touched), *plan.changed_folders}.difference(plan.new_folders):
        current = plan.current.entries[path].permissions
        mode = current.mode & final.get(path, current).mode | 0o700
        if mode != current.mode:
            temporary[path] = mode
            final.setdefault(path, current)
    return temporary, final


def _verified_calls(plan: Plan, function: str, paths: list[str]) -> Iterator[str]:
    """Call `function` on batches of paths, each preceded by a check that the files still match the snapshot."""
    groups = [group for _, group in _grouped(paths, parent)]
    for start in range(0, len(groups), CALLS_PER_CHECK):
        batch = groups[start : start + CALLS_PER_CHECK]
        files = [path for group in batch for path in group]
        yield command("verify", *(plan.current.index_entry(path) for path in files if plan.current.entries[path].blob))
        yield command("verify_clones", *_clones(plan.current, files))
        yield from (command(function, *group) for group in batch)


def _clones(tree: Tree, paths: list[str]) -> list[str]:
    return [word for path in paths if (name := tree.entries[path].clone) for word in (name, path)]


def _grouped(paths: Iterable[str], key: Callable[[str], KeyT]) -> Iterator[tuple[KeyT, list[str]]]:
    """Group paths by key, in key order, splitting each group into batches of `PATHS_PER_CALL`."""
    groups = defaultdict(list)
    for path in paths:
        groups[key(path)].append(path)
    for value, group in sorted(groups.items()):
        for start in range(0, len(group), PATHS_PER_CALL):
            yield value, group[start : start + PATHS_PER_CALL]
