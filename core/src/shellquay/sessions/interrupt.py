"""Ending a running command. The shell ends too, because none can be made to abandon a command list and stay."""

import asyncio
from collections.abc import Sequence

from shellquay.sessions.process_listing import Signals
from shellquay.sessions.process_tree import Choice, Listing, ProcessTree
from shellquay.sessions.processes import Process
from shellquay.sessions.shell import Shell

EXIT_TRAP_SEC = 10
_SAVE_WITHIN_SEC = 1


async def interrupt(
    shell: Shell, tree: ProcessTree, listing: Listing, *, gently: bool, substitutes: bool, single_use: bool
) -> Sequence[Process]:
    """Return the processes that could not be ended. Afterwards the shell counts as ended.

    `gently` lets the shell save its state first, and a single-use one run its EXIT trap.
    """
    shell.pipes.keep_directing()
    number = tree.newest
    survivors = await tree.end(_command_and_shell(shell, number, gently, substitutes), listing)
    if gently and single_use:
        await _run_exit_trap(shell, tree)
    await asyncio.wait([shell.ended], timeout=_SAVE_WITHIN_SEC)
    if not shell.ended.done():
        survivors = await tree.end(_command_and_shell(shell, tree.newest, False, substitutes))
        await asyncio.wait([shell.ended], timeout=5)
    if not shell.ended.done():
        shell.abandon()
    return survivors


async def _run_exit_trap(shell: Shell, tree: ProcessTree) -> None:
    """The shell has stopped itself, so that what its trap starts isn't ended with the command."""
    deadline = asyncio.get_running_loop().time() + _SAVE_WITHIN_SEC
    while process := (await tree.list()).table.processes.get(shell.pid):
        if process.state in b"Tt":
            tree.newest += 1
            await tree.list([("CONT", shell.pid)])
            await asyncio.wait([shell.ended], timeout=EXIT_TRAP_SEC)
            return
        if shell.ended.done() or asyncio.get_running_loop().time() > deadline:
            return
        await asyncio.sleep(0.01)


def _command_and_shell(shell: Shell, number: int, gently: bool, substitutes: bool) -> Choice:
    sent: set[str] = set()

    def choose(listing: Listing) -> tuple[Sequence[Process], Signals]:
        victims = listing.commands.get(number, [])
        itself = listing.table.processes.get(shell.pid)
        if itself is None or itself in victims or shell.ended.done() or sent:
            return victims, []
        # Asked to save its state, a shell first finishes the command that it is expanding. With the
        # substitution killed, `rm -r "$(slow)"/` would run with an empty word.
        has_child = any(process.parent == shell.pid for process in victims)
        expanding = has_child and substitutes and not listing.table.waits_for_child(shell.pid)
        name = "USR2" if gently and not (expanding or shell.late_reply) else "KILL"
        sent.add(name)
        return victims, [(name, shell.pid)]

    return choose
