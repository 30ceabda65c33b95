"""Reading a host's process list, from /proc or else from `ps`."""

from __future__ import annotations

import re
import signal
from collections.abc import Mapping
from dataclasses import dataclass

from shellquay.sessions.marker import COMMAND_MARKER

# The arguments are `SHELL:SUPERVISOR` pairs of process ids. A shell is idle when its stdin is the supervisor's.
LIST_PROCESSES = f"""\
export LC_ALL=C
if [ -r /proc/self/stat ]; then
  cat /proc/[0-9]*/stat
  grep -aos "{COMMAND_MARKER}=[0-9a-f]*\\.[0-9]*" /proc/[0-9]*/environ /dev/null
  for pair do
    shell=${{pair%:*}} waits=
    read -r waits <"/proc/$shell/wchan"
    [ "/proc/$shell/fd/0" -ef "/proc/${{pair#*:}}/fd/0" ] && waits=idle
    echo "shell $shell $waits"
  done
else
  echo without-proc
  ps -A -o pid= -o ppid= -o pgid= -o stat= -o lstart= -o comm=
  ps axeww -o pid= -o command= |
    sed -n 's|^ *\\([0-9]*\\) .* \\({COMMAND_MARKER}=[0-9a-f]*\\.[0-9]*\\).*|/proc/\\1/environ:\\2|p'
fi 2>/dev/null
"""
_STAT = re.compile(rb"^(\d+) \((.*)\) (\S) (\d+) -?\d+ (-?\d+)(?: \S+){15} (\d+)(?: \S+){10} (\d+) ", re.MULTILINE)
_PS = re.compile(rb"^ *(\d+) +(\d+) +(\d+) +(\S)\S* +((?:\S+ +){5})(.*)$", re.MULTILINE)
_MARKED = re.compile(rb"^/proc/(\d+)/environ:\w+=(\w+)\.(\d+)", re.MULTILINE)
_SHELL = re.compile(rb"^shell (\d+) (.*)$", re.MULTILINE)
_SHELLS = frozenset([b"ash", b"bash", b"busybox", b"dash", b"ksh", b"sh", b"zsh"])
_SIGHUP = 1

Identity = tuple[int, bytes]
"""A process id and a start time, which together are never used again."""


@dataclass(frozen=True, slots=True)
class Process:
    pid: int
    parent: int
    session: int
    """Its process session, or where `ps` doesn't show that, its process group."""
    name: bytes
    state: bytes
    started: bytes
    ignored: int | None
    """A bit for each signal that it ignores; None if unknown."""
    marker: tuple[str, int] | None
    """The token and the command number in its `COMMAND_MARKER`. The shell itself and its forks have number 0."""

    @property
    def identity(self) -> Identity:
        return self.pid, self.started

    @property
    def is_shell(self) -> bool:
        return self.name in _SHELLS or self.name.endswith(b".sh")

    @property
    def runnable(self) -> bool:
        return self.state in b"RDU"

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
    shells: Mapping[int, bytes]
    """What each shell is waiting in. Without /proc that is unknown."""

    @classmethod
    def parse(cls, listing: bytes) -> ProcessTable:
        marks = {pid: (token.decode(), int(number)) for pid, token, number in _MARKED.findall(listing)}
        if listing.startswith(b"without-proc"):
            found = [
                Process(int(pid), int(up), int(group), name.rpartition(b"/")[2], state, started, None, marks.get(pid))
                for pid, up, group, state, started, name in _PS.findall(listing)
            ]
        else:
            found = [
                Process(int(pid), int(up), int(session), name, state, started, int(ignored), marks.get(pid))
                for pid, name, state, up, session, started, ignored in _STAT.findall(listing)
            ]
        alive = {process.pid: process for process in found if process.state not in b"ZX"}
        return cls(alive, {int(pid): waits for pid, waits in _SHELL.findall(listing)})

    def is_idle(self, shell_pid: int) -> bool:
        """Whether the shell is known to be waiting for its next command."""
        return self.shells.get(shell_pid) == b"idle"

    def waits_for_child(self, shell_pid: int) -> bool:
        """Whether the shell is known to wait for a child to end, and not for the output of a substitution."""
        waits = self.shells.get(shell_pid, b"")
        return b"do_wait" in waits or b"sigsuspend" in waits
