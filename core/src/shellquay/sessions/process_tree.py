"""Finding and ending the processes that one session's commands started.

A process belongs to the command whose marker it inherited, or that it was seen to belong to before, or that its
parent belongs to. Any other process in one of the session's process sessions is a fork of the shell or has cleared
its environment, and belongs to the newest command.
"""

import asyncio
import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from shellquay.contracts.hosts import Host
from shellquay.sessions.process_listing import Signals, signal_and_list
from shellquay.sessions.processes import Identity, Process, ProcessTable

GRACE_SEC = 1.0


@dataclass(frozen=True)
class Listing:
    table: ProcessTable
    commands: dict[int, list[Process]]
    """The live processes of each command, by its number."""


Choice = Callable[[Listing], tuple[Sequence[Process], Signals]]
"""Picks the processes to end, and any signals that must be sent before theirs."""


class ProcessTree:
    """The processes on a host that were started with one of this object's markers in `COMMAND_MARKER`."""

    def __init__(self, host: Host, token: str | None = None) -> None:
        self.token = token or secrets.token_hex(8)
        self.newest = 0
        """The number of the latest command."""
        self.leaders: set[int] = set()
        """The process sessions of all its shells, past and present."""
        self._host = host
        self._shells: dict[int, int] = {}
        self._busy_shells: dict[int, int] = {}
        self._seen: dict[Identity, int] = {}
        self._starting = 0

    def marker(self, number: int) -> str:
        return f"{self.token}.{number}"

    @contextmanager
    def starting_shell(self) -> Iterator[None]:
        """Until `add_shell`, a new shell and its supervisor look like forks that a command has left behind."""
        self._starting += 1
        try:
            yield
        finally:
            self._starting -= 1

    def add_shell(self, pid: int, leader: int) -> None:
        """A shell and its supervisor are not part of any command."""
        self.leaders.add(leader)
        self._shells[pid] = leader

    def give_up_shell(self, pid: int, number: int) -> None:
        """The link to this shell is lost, so it now counts as a process of the command that it was running."""
        self._busy_shells[pid] = number

    async def list(self, signals: Signals | None = None) -> Listing:
        """Send any signals, and then find each command's processes."""
        newest, shells = self.newest, dict(self._shells)
        table = await signal_and_list(self._host, signals or [], shells)
        # A leader's id may have been reused, so its process session counts only while it holds one of ours.
        sessions = {
            process.session
            for process in table.processes.values()
            if process.session in self.leaders
            and (self._number_of(process) is not None or process.identity in self._seen or process.ignored is None)
        }
        commands: dict[int, list[Process]] = {}
        for process in table.processes.values():
            if (number := self._command_of(process, table, sessions)) is not None:
                commands.setdefault(number, []).append(process)
        if newest == self.newest:
            self._seen = {process.identity: number for number, group in commands.items() for process in group}
        for pid in shells.keys() - table.processes.keys():
            self._shells.pop(pid, None)
            self._busy_shells.pop(pid, None)
        return Listing(table, commands)

    async def end_command(self, number: int) -> Sequence[Process]:
        """End the processes that carry `marker(number)`, and their children."""
        return await self.end(lambda listing: (listing.commands.get(number, []), []))

    async def end(self, choose: Choice, listing: Listing | None = None) -> Sequence[Process]:
        """Send INT, then TERM, then KILL, a grace period apart. Return the processes that outlived that."""
        listing = listing or await self.list()
        started = time.monotonic()
        sent: set[tuple[Identity, str]] = set()
        pause = 0.005
        while True:
            victims, signals = choose(listing)
            stage = int((time.monotonic() - started) / GRACE_SEC)
            # However slow the link, nothing is given up on before it was sent KILL.
            given_up = stage > 3 and all((each.identity, "KILL") in sent for each in victims)
            if not signals and (given_up or not victims):
                return victims
            for process in sorted(victims, key=_signalling_order):
                name = _signal_for(process, stage)
                if (process.identity, name) not in sent:
                    sent.add((process.identity, name))
                    signals.append((name, process.pid))
            if not signals:
                await asyncio.sleep(pause)
                pause = min(2 * pause, 0.2)
            listing = await self.list(signals)

    def _number_of(self, process: Process) -> int | None:
        return process.marker[1] if process.marker and process.marker[0] == self.token else None

    def _command_of(self, process: Process, table: ProcessTable, sessions: set[int]) -> int | None:
        ours = False
        ancestor: Process | None = process
        for _ in table.processes:
            if ancestor is None:
                break
            if number := self._seen.get(ancestor.identity) or self._number_of(ancestor):
                return number
            if ancestor.session in sessions:
                if self._shells.get(ancestor.pid) == ancestor.session:
                    return self._busy_shells.get(ancestor.pid) or (None if ancestor is process else self.newest)
                if ancestor.pid == ancestor.session:
                    return None  # The supervisor and its forwarders descend from the leader, but not from a shell.
            ours = ours or ancestor.session in sessions or (self._number_of(ancestor) == 0 and not self._starting)
            ancestor = table.processes.get(ancestor.parent)
        return self.newest if ours else None


def _signalling_order(process: Process) -> tuple[bool, int]:
    """A shell goes before its child, or it would run its next command.

    A pipe's reader goes before its writer, or it would take the end of its input for a success.
    """
    return not process.is_shell, process.pid if process.is_shell else -process.pid


def _signal_for(process: Process, stage: int) -> str:
    if stage >= 2:
        return "KILL"
    # A shell that gets INT carries on if its child exits normally.
    return "TERM" if stage == 1 or process.is_shell or process.ignores_interrupt else "INT"
