"""Planning a restore with the host's help, and carrying it out."""

import asyncio
from dataclasses import dataclass

from shellquay_checkpoints.plan import Difference, Plan, Probe, Tree
from shellquay_checkpoints.script import command, split_list, write_list
from shellquay_checkpoints.steps import restore_steps
from shellquay_checkpoints.workspace import Workspace

# A restore that has begun is better finished than given up on.
TIMEOUT_FACTOR = 10


@dataclass(frozen=True)
class Preview:
    present_tree: str
    plan: Plan
    ignored: list[str]
    """The first of the paths that are in the workspace, and that the present snapshot leaves out."""


@dataclass(frozen=True)
class Outcome:
    failed: list[str]
    disowned: list[str]
    """Restored, but not to the owner that they had."""
    first_error: str


async def preview(workspace: Workspace, present_tree: str, target_tree: str) -> Preview:
    trees = await workspace.run("compare", command("show_tree", present_tree), command("show_tree", target_tree))
    difference = await asyncio.to_thread(lambda: Difference(Tree(*trees[0:2]), Tree(*trees[2:4])))
    questions = await asyncio.to_thread(_questions, difference)
    answers = await workspace.run("compare", *questions, command("ignored_now", present_tree, *workspace.scope.options))
    ignored_then, occupied, crowded, ignored_now, _ = map(split_list, answers)
    plan = await asyncio.to_thread(difference.plan, Probe(ignored_then, set(occupied), set(crowded)))
    covered = workspace.scope.contains
    return Preview(present_tree, plan, [path for path in ignored_now if covered(path.rstrip("/"))])


async def carry_out(workspace: Workspace, plan: Plan) -> Outcome:
    steps = await asyncio.to_thread(restore_steps, plan)
    timeout_sec = workspace.settings.checkpoint_timeout_sec * TIMEOUT_FACTOR
    failed, disowned, first_error = await workspace.run("restore", *steps, timeout_sec=timeout_sec)
    return Outcome(_paths(failed), _paths(disowned), first_error.strip())


def _questions(difference: Difference) -> list[str]:
    now, then = difference.now, difference.then
    ignore_files = [path for path in then.entries if path.rpartition("/")[2] == ".gitignore"]
    return [
        "start_probe",
        write_list("ignore-files", map(then.index_entry, ignore_files if difference.surplus else ())),
        write_list("surplus", map(now.index_entry, difference.surplus)),
        command("ignored_then", *then.manifest.scope.options),
        command("occupied", *difference.vacancies()),
        command("crowded", *(part for pair in difference.folders_in_the_way().items() for part in pair)),
    ]


def _paths(section: str) -> list[str]:
    return sorted({path.removeprefix("./") for path in split_list(section)})
