"""Ending a closed session's processes, except those that were meant to outlive it."""

from collections.abc import Collection, Sequence

from shellquay.sessions.process_listing import Signals
from shellquay.sessions.process_tree import Listing, ProcessTree
from shellquay.sessions.processes import Process


async def end_attached_processes(tree: ProcessTree, detaching: Collection[int], spared: Collection[int]) -> bool:
    """Return whether any process stays.

    `detaching` are the commands that mention nohup or its kin, and `spared` those to leave alone in any case.
    """
    listing = await tree.list()
    spared = {*spared, *(number for number in detaching if not _any_detached(tree, listing.commands.get(number, [])))}
    hung_up: set[int] = set()
    remaining = False

    def choose(listing: Listing) -> tuple[Sequence[Process], Signals]:
        nonlocal remaining
        remaining = bool(listing.commands)
        groups = (group for number, group in listing.commands.items() if number not in spared)
        attached = [process for group in groups for process in group if not _is_detached(tree, process)]
        # `ps` doesn't tell who ignores HUP, so there the signal itself decides, as it would on a terminal.
        unknown = {process.pid for process in attached if process.ignored is None} - hung_up
        hung_up.update(unknown)
        return [each for each in attached if each.ignored is not None], [("HUP", pid) for pid in sorted(unknown)]

    await tree.end(choose, listing)
    return remaining


def _is_detached(tree: ProcessTree, process: Process) -> bool:
    return process.ignores_hangup or process.session not in tree.leaders


def _any_detached(tree: ProcessTree, processes: Sequence[Process]) -> bool:
    """If not, nohup has left no sign: servers such as node and gunicorn handle HUP themselves, and disown is unseen."""
    return any(_is_detached(tree, process) for process in processes)
