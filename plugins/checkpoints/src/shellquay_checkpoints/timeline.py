"""Tells the changes that agents' commands made from those that someone else made between commands.

Each store has a log, to which every server appends. A snapshot adds `scan ID NOTE` before it looks at the workspace,
and `state ID TREE REPOSITORIES SCOPE ACTIVITY` afterwards. A command has a file in the folder `running` from before
its first snapshot until it has ended, and ACTIVITY is `idle` if that folder was empty when the scan began.
Otherwise it lists their ids. NOTE has the `time`, and the id of the command that the scan `starts`.

So no command ran between an idle snapshot and the next one, provided that no other line comes between theirs. Every
other change counts as an agent's.

An external command, which a client's own shell runs, counts as running until its end is reported or presumed. One
that a person is asked about doesn't count at first. When the client reports it, a NOTE says that it `ran`, and it then
counts from its own scan to that one. That NOTE has `certain` if it really ran for all that time. Its first NOTE has
`targets`, the paths that it visibly changes.
"""

import hashlib
import json
import math
import os
import socket
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise
from typing import Any

import psutil

from shellquay_checkpoints.history import Checkpoint, State
from shellquay_checkpoints.paths import ROOT, within
from shellquay_checkpoints.workspace import new_id

_UNKNOWN_OWNER_SEC = 7 * 24 * 3600
# A person is likely to go on working while a command runs for longer than this.
JOB_SEC = 10
_EXTERNAL = ".external"
# Well after its presumed end, which a server that is stuck never records.
_EXTERNAL_SEC = 3600


@dataclass
class _Scan:
    id: str
    note: dict[str, Any]
    state: State | None = None
    scope: str = ""
    idle: bool = False
    running: frozenset[str] = frozenset()
    undisturbed: bool = False
    """Whether its two lines are next to each other."""


@dataclass
class Timeline:
    scans: list[_Scan] = field(default_factory=list)

    @classmethod
    def parse(cls, log: str) -> "Timeline":
        scans: list[_Scan] = []
        by_id: dict[str, _Scan] = {}
        for line in log.split("\n"):
            kind, _, rest = line.partition(" ")
            scan_id, _, rest = rest.partition(" ")
            if kind == "state" and scan_id in by_id and len(words := rest.split()) == 4:
                scan = by_id[scan_id]
                scan.state, scan.scope, scan.idle = State(*words[:2]), words[2], words[3] == "idle"
                scan.running = frozenset(words[3].split(",")) - {"idle", "busy"}
                scan.undisturbed = scan is scans[-1]
            elif line:
                scans.append(_Scan(scan_id, _note(rest)))
                by_id[scan_id] = scans[-1]
        starts: dict[str, int] = {}
        for index, scan in enumerate(scans):
            starts.setdefault(scan.note.get("starts", ""), index)
            if (ran := scan.note.get("ran")) and ran in starts:
                for each in scans[starts[ran] : index]:
                    each.idle, each.running = False, each.running | {ran}
        return cls(scans)

    def position(self, checkpoint: Checkpoint) -> int:
        """Return the index of the checkpoint's scan, or -1 if it is older than the log."""
        return next((index for index, scan in enumerate(self.scans) if scan.id == checkpoint.scan), -1)

    def restored_paths(self, position: int) -> list[str]:
        """Return the paths of the restore that began or ended with that scan."""
        return list(self.scans[position].note.get("paths", [ROOT])) if position >= 0 else [ROOT]

    def last_restore(self, covering: Collection[str] = ()) -> int | None:
        """Return the index of the scan that followed the last successful restore of at least these paths."""
        ends = (index for index in reversed(range(len(self.scans))) if "restored" in self.scans[index].note)
        return next((end for end in ends if all(within(path, self.restored_paths(end)) for path in covering)), None)

    def restored_checkpoint(self, paths: Collection[str]) -> str | None:
        """Return the checkpoint of the last successful restore of the paths, if no file has changed since."""
        index = self.last_restore(paths)
        unchanged = index is not None and not self.files_changed(index, by_agents=False)
        return self.scans[index].note["restored"] if index is not None and unchanged else None

    def changes_by_others(self, position: int) -> list[tuple[State, State]]:
        """Return the states before and after each time without commands in which something changed."""
        found: list[tuple[State, State]] = []
        continues = False
        for before, after, by_others in self._steps(position):
            if by_others and before and after:
                found.append((found.pop()[0] if continues else before, after))
            continues = by_others
        return [(before, after) for before, after in found if before != after]

    def files_changed(self, position: int, by_agents: bool) -> bool:
        """Return whether any file may have changed since that scan."""
        return position < 0 or any(
            not (before and after and before.tree == after.tree) and not (by_agents and by_others)
            for before, after, by_others in self._steps(position)
        )

    def jobs(self, position: int) -> list[str]:
        """Return the jobs, long and external commands during which files changed since that scan.

        An unknown one is "".
        """
        starts = {scan.note.get("starts"): scan.note for scan in self.scans}
        ids: set[str] = set()
        unreported = self._unreported()
        for first, second in self._changes_by_agents(position):
            is_long = second.note.get("time", 0) - first.note.get("time", math.inf) > JOB_SEC
            # A short command runs only from its own scan to the next one.
            short = set() if is_long else {first.note.get("starts")} - second.running
            ids |= {each for each in first.running if each not in short or each in unreported}
        notes = (starts.get(each, {}) for each in ids)
        return sorted({note.get("command", "") for note in notes if "paths" not in note})

    def last_change(self) -> float:
        """Return when the last command that changed files started, or 0 if there is none since the last restore."""
        changes = self._changes_by_agents(self.last_restore([ROOT]) or 0)
        notes = [first.note for first, _ in changes if "command" in first.note and "paths" not in first.note]
        # No snapshot has followed this one yet.
        notes += [scan.note for scan in self.scans[-1:] if scan.note.get("targets") and not scan.idle]
        return float(notes[-1].get("time", 0)) if notes else 0

    def is_doubtful(self, position: int, changed: Collection[str]) -> bool:
        """Return whether all that counts as an agent's since that scan may as well be someone else's."""
        unreported = self._unreported()
        steps = [first.running for first, _ in self._changes_by_agents(position)]
        if not (steps and all(ids and ids <= unreported for ids in steps)):
            return False
        ids = frozenset().union(*steps)
        targets = {
            path for scan in self.scans if scan.note.get("starts") in ids for path in scan.note.get("targets", ())
        }
        return not any(within(path, targets) for path in changed)

    def change_before(self, position: int) -> int | None:
        """Return the scan before the last change by an agent that came before that scan, and after the last restore."""
        indexes = {id(scan): index for index, scan in enumerate(self.scans)}
        changes = (indexes[id(first)] for first, _ in self._changes_by_agents(self.last_restore([ROOT]) or 0))
        return max((each for each in changes if each < position and "paths" not in self.scans[each].note), default=None)

    def last_question(self) -> int | None:
        """Return the scan of the last command with targets that was asked about and is not known to have run."""
        for index in reversed(range(self.last_restore([ROOT]) or 0, len(self.scans))):
            scan = self.scans[index]
            if scan.note.get("targets") and scan.state and scan.note.get("starts") not in scan.running:
                return index
        return None

    def _unreported(self) -> set[str]:
        """Return the external commands that may not have run for all the time that they count for."""
        external = {each for scan in self.scans for each in scan.running if each.endswith(_EXTERNAL)}
        return external - {scan.note.get("ran") for scan in self.scans if scan.note.get("certain")}

    def _changes_by_agents(self, position: int) -> Iterator[tuple[_Scan, _Scan]]:
        """Yield the neighbouring scans between which files changed that count as an agent's."""
        pairs = pairwise(self.scans[max(position, 0) :])
        for pair, (before, after, by_others) in zip(pairs, self._steps(position), strict=True):
            if before and after and before.tree != after.tree and not by_others:
                yield pair

    def commands_after(self, checkpoints: list[Checkpoint]) -> dict[str, list[dict[str, Any]]]:
        """Return the commands that started after each checkpoint and before the next one."""
        ids = {each.scan: each.id for each in checkpoints}
        trees = {each.id: each.tree for each in checkpoints}
        found: dict[str, list[dict[str, Any]]] = {each.id: [] for each in checkpoints}
        current = None
        for scan in self.scans:
            current = ids.get(scan.id, current)
            if current and "command" in scan.note and scan.state and scan.state.tree == trees[current]:
                found[current].append(scan.note)
        return found

    def _steps(self, position: int) -> Iterator[tuple[State | None, State | None, bool]]:
        state = self.scans[position].state if position >= 0 else None
        earlier = {scan.id for scan in self.scans[: max(position, 0)]}
        for first, second in pairwise(self.scans[max(position, 0) :]):
            # Paths that the person took further back must stay there, unless that very restore is being reversed.
            further_back = first.note.get("paths_from") in earlier and first is not self.scans[position]
            no_agent = first.idle or (further_back and "restored" in second.note)
            by_others = no_agent and first.undisturbed and second.undisturbed and first.scope == second.scope
            state = first.state or state
            yield state, second.state or state, by_others


def _note(text: str) -> dict[str, Any]:
    try:
        return dict(json.loads(text))
    except (ValueError, TypeError):
        return {}  # A line that a crash or a full disk cut short still separates its neighbours.


def new_command_id(outlives_server: bool = False, external: bool = False) -> str:
    """Return a name for a running command that also says which server runs it."""
    owner = "detached" if outlives_server else _machine()
    return f"{owner}-{os.getpid()}-{int(time.time())}-{new_id()}{_EXTERNAL if external else ''}"


def is_abandoned(command_id: str) -> bool:
    """Return whether the command has ended with its server, which therefore never recorded the end."""
    owner, pid, started, _ = command_id.split("-")
    if command_id.endswith(_EXTERNAL) and time.time() - int(started) > _EXTERNAL_SEC:
        return True
    if owner != _machine():
        return time.time() - int(started) > _UNKNOWN_OWNER_SEC
    try:
        return psutil.Process(int(pid)).create_time() > int(started) + 60
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


@cache
def _machine() -> str:
    return hashlib.sha256(socket.gethostname().encode()).hexdigest()[:8]
