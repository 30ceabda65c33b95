"""Asking the confiner for the limits of new shells and of commands."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from shellquay.contracts.actions import Action, CommandAction
from shellquay.contracts.confinement import Confinement, ConfinementPlan, Confiner
from shellquay.contracts.grading import Verdict
from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import Workspace
from shellquay.inspection.places import UserFolders, WorkTree, is_within

_FOLDERS_REMEMBERED = 1000
ActionT = TypeVar("ActionT", bound=Action)


class Confinements:
    def __init__(self, confiner: Confiner | None) -> None:
        self.active = confiner is not None
        self._confiner = confiner
        self._seen: dict[str, Workspace] = {}

    def initial(self, host: Host, cwd: str | None) -> Confinement | None:
        """A shell starts before its first command is inspected, so this guesses. A miss costs a second shell."""
        if self._confiner is None or not host.transport.can_confine:
            return None
        workspace = self._likely_workspace(host, cwd)
        return self._confiner.initial(host, [workspace] if workspace else [])

    def plan(self, action: ActionT) -> tuple[ActionT, ConfinementPlan | None]:
        """Return the graded action with what it needs beyond the usual limits."""
        if action.equivalent and not action.verdict.refusal:
            # The tool's own work writes only what it names, so it needs the person's yes but no wider limits.
            _, needs = self.plan(action.equivalent)
            return replace(
                action, verdict=Verdict.of(*action.verdict.findings, *(needs.findings if needs else ()))
            ), None
        plan = None
        if self._confiner and action.host.transport.can_confine and isinstance(action, CommandAction):
            plan = None if action.verdict.refusal else self._confiner.plan(action)
        if plan is None:
            return action, None
        if action.cwd and action.script.inspection:
            self._remember(action.cwd, action.script.inspection.workspaces)
        if not (plan.findings or plan.widening):
            return action, plan
        return replace(
            action, verdict=Verdict.of(*action.verdict.findings, *plan.findings), widening=plan.widening
        ), plan

    def _remember(self, cwd: str, workspaces: Sequence[Workspace]) -> None:
        if len(self._seen) >= _FOLDERS_REMEMBERED:
            self._seen.clear()
        folder = os.path.realpath(cwd)
        if around := [each for each in workspaces if is_within(folder, each.root)]:
            self._seen[folder] = around[0]

    def _likely_workspace(self, host: Host, cwd: str | None) -> Workspace | None:
        """The one that the folder had last time, or else the nearest work tree."""
        with suppress(OSError, ValueError):
            folder = Path(os.path.realpath(os.path.expanduser(cwd or ".")))
            if seen := self._seen.get(str(folder)):
                return seen
            trees = [WorkTree(str(each)) for each in (folder, *folder.parents) if os.path.exists(each / ".git")]
            user = UserFolders(os.path.realpath(os.path.expanduser("~")))
            return user.workspace(str(folder), trees, any_folder=False) if host.settings.auto_workspace else None
        return None
