"""Which of a host's processes belong to which of a session's commands.

A process belongs to the command whose marker it inherited, or that it was seen to belong to before, or that its
parent belongs to. Any other in one of the session's process sessions is a forked copy of the shell or has
cleared its environment, and belongs to the newest command.
"""

import re
import signal
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from shellquay.sessions.marker import COMMAND_MARKER

# Without /proc, `ps` shows no environments, so a process that has left its group is out of sight.
LIST_PROCESSES = f"""\
if [ -r /proc/self/stat ]; then
  cat /proc/[0-9]*/stat
  grep -aos "{COMMAND_MARKER}=$1\\.[0-9]*" /proc/[0-9]*/environ /dev/null
  printf 'waits:'; cat "/proc/$2/wchan"
else
  ps -A -o pid= -o ppid= -o pgid= -o stat= -o comm=
fi 2>/dev/null
"""
_STAT = re.compile(rb"^(\d+) \((.*)\) (\S) (\d+) -?\d+ (-?\d+)(?: \S+){15} (\d+)(?: \S+){10} (\d+) ", re.MULTILINE)
_MARKED = re.compile(rb"^/proc/(\d+)/environ:\w+=\w+\.(\d+)", re.MULTILINE)
_PS = re.compile(rb"^ *(\d+) +(\d+) +(\d+) +(\S)\S* +(.*)$", re.MULTILINE)
_SHELLS = frozenset([b"ash", b"bash", b"busybox", b"dash", b"ksh", b"sh", b"zsh"])
_SIGHUP = 1

Identity = tuple[int, int]
"""A process id and a start time, which together are never used again."""


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    session: int
    name: bytes
    started: int = 0
    ignored: int | None = None
    """A bit for each signal that it ignores; None if unknown."""
    command: int | None = None
    """The number in its marker: 0 for the shell itself and its forks."""

    @property
    def identity(self) -> Identity:
        return self.pid, self.started

    @property
    def is_shell(self) -> bool:
        return self.name in _SHELLS or self.name.endswith(b".sh")

    @property
    def ignores_interrupt(self) -> bool:
        return self._ignores(signal.SIGINT)

    @property
    def ignores_hangup(self) -> bool:
        return self._ignores(_SIGHUP)

    def _ignores(self, number: int) -> bool:
        return bool((self.ignored or 0) >> (number - 1) & 1)


@dataclass(frozen=True)
class ProcessTable:
    processes: Mapping[int, Process]
    shell_waits: bool
    """Whether the shell waits for a child to end, and not for the output of a substitution."""

    @classmethod
    def parse(cls, listing: bytes) -> "ProcessTable":
        listing, has_proc, waits = listing.rpartition(b"waits:")
        if not has_proc:
            rows = _PS.findall(waits)
            found = [
                Process(int(pid), int(parent), int(group), name.rpartition(b"/")[2])
                for pid, parent, group, state, name in rows
                if state != b"Z"
            ]
            return cls({process.pid: process for process in found}, False)
        marks = {pid: int(number) for pid, number in _MARKED.findall(listing)}
        found = [
            Process(int(pid), int(parent), int(session), name, int(started), int(ignored), marks.get(pid))
            for pid, name, state, parent, session, started, ignored in _STAT.findall(listing)
            if state not in b"ZX"
        ]
        return cls({process.pid: process for process in found}, b"do_wait" in waits or b"sigsuspend" in waits)

    def by_command(
        self, leaders: Collection[int], own: Collection[int], seen: Mapping[Identity, int], newest: int
    ) -> dict[int, list[Process]]:
        """Group a session's processes. `leaders` are its supervisors, and `own` those and its shells."""
        # A leader's id may have been reused, so its process session counts only while it holds one of ours.
        sessions = {
            process.session
            for process in self.processes.values()
            if process.session in leaders
            and (process.command is not None or process.identity in seen or process.ignored is None)
        }
        groups: dict[int, list[Process]] = {}
        for process in self.processes.values():
            if process.pid in own and not process.command:
                continue
            if (number := self._command_of(process, sessions, seen, newest)) is not None:
                groups.setdefault(number, []).append(process)
        return groups

    def _command_of(
        self, process: Process, sessions: Collection[int], seen: Mapping[Identity, int], newest: int
    ) -> int | None:
        ours = False
        ancestor: Process | None = process
        for _ in self.processes:
            if ancestor is None:
                break
            if number := seen.get(ancestor.identity) or ancestor.command:
                return number
            ours = ours or ancestor.session in sessions or ancestor.command == 0
            ancestor = self.processes.get(ancestor.parent)
        return newest if ours else None
