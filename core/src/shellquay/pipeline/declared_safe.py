"""`treat_as_safe`: a team's own read-only tools."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shellquay.contracts.actions import Action, CommandAction
from shellquay.contracts.grading import Finding, Grade, Verdict
from shellquay.contracts.syntax import Script
from shellquay.pipeline.coverage import ListCoverage
from shellquay.pipeline.fence import Fence
from shellquay.pipeline.grader import ActionT, Grader

_RULE = "treat_as_safe"


def is_declared_safe(action: Action) -> bool:
    """Whether it is `safe` on the operator's word. It is still inspected, since it may be a script that was edited."""
    return action.verdict.grade == Grade.SAFE and any(finding.rule == _RULE for finding in action.verdict.findings)


class DeclaredSafeGrader(Grader):
    """Lowers the findings that the host's `treat_as_safe` accounts for."""

    def grade(self, action: ActionT, tool: str, fences: Sequence[Fence] = (), script: Script | None = None) -> ActionT:
        action = super().grade(action, tool, fences, script)
        if not (action.host.settings.treat_as_safe and isinstance(action, CommandAction)) or action.verdict.refusal:
            return action
        script = action.script
        coverage = ListCoverage(_RULE, action, partial(super().grade, tool="exec"), users_up_to=Grade.ORDINARY)
        changes = script.inspection.changes if script.inspection else ()
        writing = {change.excerpt for change in changes}
        findings = [
            _lowered(finding, coverage) if writing.isdisjoint([finding.excerpt, *finding.other_excerpts]) else finding
            for finding in action.verdict.findings
        ]
        verdict = Verdict.of(*findings)
        if verdict.grade == Grade.SAFE and not changes and not any(command.file for command in script.commands):
            script = replace(script, inspection=None)  # As for any `safe` command, there is nothing to save.
        return replace(action, verdict=verdict, script=script)


def _lowered(finding: Finding, coverage: ListCoverage) -> Finding:
    if finding.grade == Grade.SAFE or not (entries := coverage.entries_for(finding)):
        return finding
    return Finding(Grade.SAFE, f"{_RULE} lists {', '.join(map(repr, entries))}", finding.excerpt, _RULE)
