"""Deciding whether a host's commands are confined, and to which places."""

import os
import re
import shutil
from collections.abc import Mapping, Sequence
from functools import cache, partial

from shellquay import CommandAction, ConfinementPlan, Confiner, Grade, Host, Inspection, Script, ShellState, Workspace
from shellquay_confine import daemons, data, landlock
from shellquay_confine.environments import environments
from shellquay_confine.limits import Limits
from shellquay_confine.needs import Needs
from shellquay_confine.new_places import CreatedPlaces
from shellquay_confine.plan import ReadingPlan, TerminalPlan, WritingPlan
from shellquay_confine.rules import rules_for, simplified
from shellquay_confine.settings import ConfineSettings
from shellquay_confine.writable import WritablePlaces, create_private

_SYSTEM_FOLDERS = ("/bin/", "/sbin/", "/usr/", "/nix/store/", "/run/wrappers/")
# `$!` and job numbers, which another shell would lack.
_OF_THIS_SHELL = re.compile(r"\$\{?!|\s%")


@cache
def why_unavailable() -> str | None:
    if (version := landlock.version()) == 0:
        return "this system has no Landlock"
    return "this kernel's Landlock refuses every rename between folders" if version == 1 else None


def why_off(host: Host) -> str | None:
    """The setting that turns confinement off on a local host."""
    if not host.settings.section(ConfineSettings).confine:
        return "confine is false"
    if host.settings.approval_mode == "auto":
        return 'approval_mode is "auto"'
    return 'host_role is "disposable"' if host.role == "disposable" else None


class LandlockConfiner(Confiner):
    def __init__(self) -> None:
        self._places: dict[str, tuple[object, WritablePlaces]] = {}
        self._created = CreatedPlaces()

    def initial(self, host: Host, workspaces: Sequence[Workspace]) -> Limits | None:
        places = self._places_of(host)
        return usual_limits(places, workspaces) if places else None

    def plan(self, action: CommandAction) -> ConfinementPlan | None:
        if (places := self._places_of(action.host)) is None:
            return None
        if action.terminal:
            return TerminalPlan(daemons.shell_setup(places, "", multiplexers=False))
        script = action.script
        inspection = script.inspection or Inspection()
        usual = cache(partial(usual_limits, places, inspection.workspaces, script, inspection.variables))
        if _only_inspects(action):
            return ReadingPlan(usual, unconfined=True)
        if action.verdict.grade == Grade.SAFE or _writes_nothing(action, "shell_state"):
            return ReadingPlan(usual, unconfined=False)
        needs = Needs(action, usual().rules or (), _shell(action), self._created)
        return WritingPlan(action, places, usual(), needs, self._created)

    def _places_of(self, host: Host) -> WritablePlaces | None:
        if why_off(host) or why_unavailable():
            return None
        made_for = host.settings, host.login
        if self._places.get(host.name, (None,))[0] != made_for:
            self._places[host.name] = made_for, WritablePlaces(host)
        return self._places[host.name][1]


def usual_limits(
    places: WritablePlaces,
    workspaces: Sequence[Workspace],
    script: Script | None = None,
    variables: Mapping[str, str] | None = None,
) -> Limits:
    """This creates the caches that are missing. `variables` are the shell's."""
    variables = variables or places.variables
    workspace = workspaces[-1].root if workspaces else ""
    programs = {command.program for command in script.commands} if script else set()
    for path, is_folder in (
        *places.missing(programs, variables.get("PATH")),
        (daemons.private_folder(places, workspace), True),
    ):
        create_private(path, is_folder)
    folders = [folder for each in workspaces for folder in (each.root, *each.git_folders)]
    rules = simplified([*places.rules(), *rules_for([*folders, *environments(places, variables, script)])])
    return Limits(rules, daemons.shell_setup(places, workspace, multiplexers=True, build_servers=True), workspace)


def _only_inspects(action: CommandAction) -> bool:
    """Whether it can write nothing, and can't read what it wants while confined."""
    inspectors = "inspectors" if action.verdict.grade == Grade.SAFE else "process_viewers"
    return (
        any(data.is_listed(command, inspectors) for command in action.script.commands)
        and _writes_nothing(action, inspectors)
        and not _OF_THIS_SHELL.search(action.text)
        and _runs_system_programs(action)
    )


def _runs_system_programs(action: CommandAction) -> bool:
    """A program of the same name elsewhere on PATH could do anything."""
    path = _shell(action).variables.get("PATH", "")
    if not all(folder.startswith("/") for folder in path.split(":")):
        return False
    files = (shutil.which(name, path=path) for name in {command.program for command in action.script.commands})
    return all(file is None or os.path.realpath(file).startswith(_SYSTEM_FOLDERS) for file in files)


def _writes_nothing(action: CommandAction, further_programs: str) -> bool:
    script = action.script
    return (
        action.verdict.grade <= (Grade.SAFE if action.unconfined else Grade.ORDINARY)
        and all(each.path == os.devnull for each in script.redirects if each.writes)
        and data.consists_of(script, (further_programs, "readers", "signalling"), _shell(action).functions)
    )


def _shell(action: CommandAction) -> ShellState:
    return action.shell_state() if action.shell_state else ShellState()
