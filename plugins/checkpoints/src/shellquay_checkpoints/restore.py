"""Plans a restore, using facts gathered on the host, and applies the plan."""

import asyncio
from dataclasses import dataclass

from shellquay_checkpoints.plan import Difference, HostFacts, Plan, Tree
from shellquay_checkpoints.restore_steps import restore_steps
from shellquay_checkpoints.script import command, split_list, write_list
from shellquay_checkpoints.workspace import Workspace

# A restore gets a longer timeout than a snapshot, because stopping it leaves the workspace half restored.
TIMEOUT_FACTOR = 10


@dataclass(frozen=True)
class Preview:
    current_tree: str
    plan: Plan
    ignored: list[str]
    """Paths in the workspace that the current snapshot ignores. A long list is truncated."""


@dataclass(frozen=True)
class Outcome:
    failed: list[str]
    owner_not_restored: list[str]
    """Paths that were restored, but whose original owner could not be set."""
    first_error: str


async def preview(workspace: Workspace, current_tree: str, target_tree: str) -> Preview:
    trees = await workspace.run("compare", command("show_tree", current_tree), command("show_tree", target_tree))
    difference = await asyncio.to_thread(lambda: Difference(Tree(*trees[0:2]), Tree(*trees[2:4])))
    checks = await asyncio.to_thread(_host_checks, difference)
    sections = await workspace.run(
        "compare", *checks, command("ignored_by_current", current_tree, *workspace.scope.options)
    )
    ignored_by_target, existing, with_unsaved_files, ignored_by_current, _ = map(split_list, sections)
    plan = await asyncio.to_thread(
        difference.plan, HostFacts(ignored_by_target, set(existing), set(with_unsaved_files))
    )
    covered = workspace.scope.contains
    return Preview(current_tree, plan, [path for path in ignored_by_current if covered(path.rstrip("/"))])


async def apply_plan(workspace: Workspace, plan: Plan) -> Outcome:
    steps = await asyncio.to_thread(restore_steps, plan)
    timeout_sec = workspace.settings.checkpoint_timeout_sec * TIMEOUT_FACTOR
    failed, owner_not_restored, first_error = await workspace.run("restore", *steps, timeout_sec=timeout_sec)
    return Outcome(_paths(failed), _paths(owner_not_restored), first_error.strip())


def _host_checks(difference: Difference) -> list[str]:
    current, target = difference.current, difference.target
    ignore_files = [path for path in target.entries if path.rpartition("/")[2] == ".gitignore"]
    return [
        "start_comparison",
        write_list("ignore-files", map(target.index_entry, ignore_files if difference.extra_paths else ())),
        write_list("extra-paths", map(current.index_entry, difference.extra_paths)),
        command("ignored_by_target", *target.manifest.scope.options),
        command("existing_paths", *difference.missing_paths()),
        command(
            "folders_with_unsaved_files", *(part for pair in difference.conflicting_folders().items() for part in pair)
        ),
    ]


def _paths(section: str) -> list[str]:
    return sorted({path.removeprefix("./") for path in split_list(section)})
