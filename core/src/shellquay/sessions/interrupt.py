"""Ending a running command, and with it the shell, because none can be made to abandon a command list and stay."""

import asyncio
from collections.abc import Sequence

from shellquay.errors import QuayError
from shellquay.sessions.family import Choice, Family, Signals
from shellquay.sessions.processes import Process, ProcessTable
from shellquay.sessions.shell import Shell


async def interrupt(shell: Shell, family: Family, *, save_state: bool) -> Sequence[Process]:
    """Return the processes that could not be ended. Afterwards the shell counts as ended."""
    shell.outlet.keep_directed = True
    try:
        for gently, patience_sec in ((save_state, 1), (False, 5)):
            survivors = await family.end(_command_and_shell(shell, family.newest, gently))
            await asyncio.wait([shell.ended], timeout=patience_sec)
            if shell.ended.done():
                return survivors
    except QuayError as error:
        shell.abandon(error)
        return ()
    shell.abandon()
    return survivors


def _command_and_shell(shell: Shell, number: int, gently: bool) -> Choice:
    told: set[str] = set()

    def choose(table: ProcessTable, groups: dict[int, list[Process]]) -> tuple[Sequence[Process], Signals]:
        victims = groups.get(number, [])
        itself = table.processes.get(shell.pid)
        if itself is None or itself in victims or shell.ended.done():
            return victims, []
        # Asked to save its state, a shell first finishes the command that it is expanding. With the
        # substitution killed, `rm -r "$(slow)"/` would run with an empty word.
        expanding = not table.shell_waits and any(process.parent == shell.pid for process in victims)
        name = "USR2" if gently and not (expanding or shell.late_reply) else "KILL"
        if name in told or "KILL" in told:
            return victims, []
        told.add(name)
        return victims, [(name, shell.pid)]

    return choose
