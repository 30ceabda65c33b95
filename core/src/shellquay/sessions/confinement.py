"""Asking the confiner for the limits of new shells and of commands."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.confinement import Confinement, ConfinementPlan, Confiner
from shellquay.contracts.grading import Verdict
from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import Workspace


class Confinements:
    def __init__(self, confiner: Confiner | None) -> None:
        self.active = confiner is not None
        self._confiner = confiner

    def initial(self, host: Host, cwd: str | None) -> Confinement | None:
        """A shell starts before its first command is inspected, so this guesses. A miss costs a second shell."""
        if self._confiner is None or not host.transport.can_confine or "\0" in (cwd or ""):
            return None
        return self._confiner.initial(host, _likely_workspaces(host, cwd))

    def plan(self, action: CommandAction, functions: Collection[str]) -> tuple[CommandAction, ConfinementPlan | None]:
        """Return the graded action with what it needs beyond the usual limits."""
        if self._confiner is None or not action.host.transport.can_confine or action.verdict.refusal:
            return action, None
        if (plan := self._confiner.plan(action, functions)) is None:
            return action, None
        return replace(
            action, verdict=Verdict.of(*action.verdict.findings, *plan.findings), widening=plan.widening
        ), plan


def _likely_workspaces(host: Host, cwd: str | None) -> Sequence[Workspace]:
    return []
