"""Listing and ending a session's processes, through further channels to its host."""

import asyncio
import secrets
import time
from collections.abc import Callable, Sequence

from shellquay.contracts.hosts import Host
from shellquay.programs import run_script
from shellquay.sessions.processes import LIST_PROCESSES, Identity, Process, ProcessTable

GRACE_SEC = 1.0
_ANSWER_WITHIN_SEC = 15

Signals = list[tuple[str, int]]
Choice = Callable[[ProcessTable, dict[int, list[Process]]], tuple[Sequence[Process], Signals]]
"""Picks the processes to end, and any signals that must go out before theirs."""


class Family:
    """The processes on a host that were started with one of this object's markers in `COMMAND_MARKER`."""

    def __init__(self, host: Host) -> None:
        self.token = secrets.token_hex(8)
        self.newest = 0
        """The number of the latest command."""
        self.leaders: set[int] = set()
        self.shell_pid = 0
        self._host = host
        self._seen: dict[Identity, int] = {}

    def marker(self, number: int) -> str:
        return f"{self.token}.{number}"

    async def survey(self, first: Signals | None = None) -> tuple[ProcessTable, dict[int, list[Process]]]:
        """Send any signals, and then find each command's processes."""
        kills = "".join(f"kill -{name} {pid} 2>/dev/null\n" for name, pid in first or ())
        arguments = [self.token, str(self.shell_pid)]
        newest = self.newest
        listing = await run_script(self._host, kills + LIST_PROCESSES, arguments, timeout_sec=_ANSWER_WITHIN_SEC)
        table = ProcessTable.parse(listing.stdout)
        groups = table.by_command(self.leaders, {*self.leaders, self.shell_pid}, self._seen, self.newest)
        if newest == self.newest:
            self._seen = {process.identity: number for number, group in groups.items() for process in group}
        return table, groups

    async def end_command(self, number: int) -> Sequence[Process]:
        """End the processes that carry `marker(number)`, and their children."""
        return await self.end(lambda table, groups: (groups.get(number, []), []))

    async def end(self, choose: Choice) -> Sequence[Process]:
        """Send INT, then TERM, then KILL, a grace period apart. Return the processes that outlived that."""
        started = time.monotonic()
        sent: set[tuple[Identity, str]] = set()
        signals: Signals = []
        pause = 0.005
        while True:
            victims, signals = choose(*await self.survey(signals))
            stage = int((time.monotonic() - started) / GRACE_SEC)
            # However slow the link, nothing is given up on before it was sent KILL.
            if not signals and (
                not victims or (stage > 3 and all((each.identity, "KILL") in sent for each in victims))
            ):
                return victims
            # A shell must go before its child, or it would run its next command. A pipe's reader goes before
            # its writer, or it would take the end of the input for a success.
            for process in sorted(
                victims, key=lambda each: (not each.is_shell, each.pid if each.is_shell else -each.pid)
            ):
                name = _signal_for(process, stage)
                if (process.identity, name) not in sent:
                    sent.add((process.identity, name))
                    signals.append((name, process.pid))
            if not signals:
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.2)


def _signal_for(process: Process, stage: int) -> str:
    if stage >= 2:
        return "KILL"
    # A shell that gets INT carries on if its child exits in good order.
    return "TERM" if stage == 1 or process.is_shell or process.ignores_interrupt else "INT"
