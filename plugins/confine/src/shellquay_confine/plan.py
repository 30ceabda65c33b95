"""The limits for one command: the usual ones, wider ones, or none."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from shellquay import CommandAction, Confinement, ConfinementPlan, Finding, Grade, Result, Script
from shellquay_confine import daemons, data
from shellquay_confine.hints import hint_for
from shellquay_confine.landlock import CREATE, REMOVE_FILE, REMOVE_FOLDER
from shellquay_confine.limits import Limits
from shellquay_confine.needs import Need, Needs
from shellquay_confine.new_places import CreatedPlaces, shell_functions
from shellquay_confine.rules import rules_for, simplified
from shellquay_confine.writable import WritablePlaces

_PLACES_SHOWN = 2
_UNCONFINED = "runs unconfined, so it can write anywhere"


class TerminalPlan(ConfinementPlan):
    """Opening a terminal always asks, and what is typed into it can't be foreseen."""

    widening = _UNCONFINED

    def __init__(self, setup: str) -> None:
        self._setup = setup

    async def prepare(self, current: Confinement | None, *, approved: bool) -> Limits:
        return Limits(None, self._setup, "")


class ReadingPlan(ConfinementPlan):
    """For a command that writes nothing. Any confined shell will do, unless it needs to be unconfined to read."""

    def __init__(self, usual: Callable[[], Limits], *, unconfined: bool) -> None:
        self._usual = usual
        self._unconfined = unconfined

    async def prepare(self, current: Confinement | None, *, approved: bool) -> Limits:
        usual = (current.widens or current) if isinstance(current, Limits) else self._usual()
        return replace(usual, rules=None, widens=usual) if self._unconfined else usual


class WritingPlan(ConfinementPlan):
    def __init__(
        self, action: CommandAction, places: WritablePlaces, usual: Limits, needs: Needs, created: CreatedPlaces
    ) -> None:
        self._action = action
        self._places = places
        self._usual = usual
        self._needs = needs
        self._created = created
        self._confined = True
        findings = [*_known_needs(action.script)]
        if action.unconfined:
            findings.append(Finding(Grade.PRIVILEGED, "the agent asks to run it without confinement"))
        self._lifts = any(map(_needs_no_limits, [*action.verdict.findings, *findings]))
        if not self._lifts:
            findings += filter(None, map(_finding_for, needs.access))
        self.findings = tuple(findings)
        self.widening = _UNCONFINED if self._lifts else _describe(needs.access)

    async def prepare(self, current: Confinement | None, *, approved: bool) -> Limits:
        usual, needs = self._usual, self._needs
        assert usual.rules is not None
        if approved and self._lifts:
            self._confined = False
            # `tmux kill-server` must still reach the agent's own server, and not the person's.
            setup = daemons.shell_setup(self._places, usual.workspace, multiplexers=not self._action.unconfined)
            return Limits(None, setup, usual.workspace, usual)
        await daemons.start_gpg_agent(self._action.host, self._places, self._action.script)
        created = [place for place in needs.new_places if place.create()]
        self.functions = shell_functions(created)
        self._created.add(place.path for place in created)
        added = rules_for(place.path for place in created)
        for need in needs.access:
            added += rules_for([need.path], need.access) if approved or not need.asks else []
        return replace(usual, rules=simplified([*usual.rules, *added]), widens=usual) if added else usual

    def hint(self, result: Result) -> str | None:
        return hint_for(result, self._action.script) if self._confined else None

    def clean_up(self, *, ran: bool) -> None:
        for place in reversed(self._needs.new_places):
            place.remove_if_unused(ran=ran)


def _needs_no_limits(finding: Finding) -> bool:
    if finding.grade == Grade.DESTRUCTIVE:
        return finding.places is None and not finding.files_only
    return finding.grade in (Grade.PRIVILEGED, Grade.OPAQUE)


def _known_needs(script: Script) -> Iterator[Finding]:
    for entry in data.load("programs")["needs_more"]:
        programs = entry["programs"].split()
        for command in script.commands:
            if command.program in programs and re.search(entry["arguments"], " ".join(command.args)[:2000]):
                yield Finding(Grade.PRIVILEGED, entry["reason"], command.text, "confine.program")


def _finding_for(need: Need) -> Finding | None:
    if not (need.asks and need.change):
        return None
    reason = f"it changes {need.change.path}, outside its workspace"
    return Finding(Grade.PRIVILEGED, reason, need.change.excerpt, "confine.outside")


def _describe(needs: Sequence[Need]) -> str:
    """The widest first, since only a few fit. Adding names and removing empty folders lose nothing."""
    shown = sorted(
        {(need.path, need.access) for need in needs if need.access not in (CREATE, REMOVE_FOLDER)},
        key=lambda each: (len(each[0]), each),
    )
    parts = [
        f"{'delete files in' if access == REMOVE_FILE else 'write in' if os.path.isdir(path) else 'write to'} {path}"
        for path, access in shown[:_PLACES_SHOWN]
    ]
    more = f" and {len(shown) - len(parts)} more places" if len(shown) > len(parts) else ""
    return f"may also {', '.join(parts)}{more}" if parts else ""
