"""`auto_approve`: the operator's yes, given in advance."""

import os
import shutil

from shellquay.contracts.actions import Action, CommandAction
from shellquay.contracts.approval import Answer
from shellquay.contracts.grading import Grade, Verdict
from shellquay.pipeline import policy
from shellquay.pipeline.coverage import GradeCommand, ListCoverage

_CHANGE_LATER_COMMANDS = frozenset(["export", "declare", "typeset", "let", "function", "alias", "hash", "source", "."])


def answer(action: Action, grade: GradeCommand) -> Answer | None:
    """The approval for an action that would ask, if the host's list covers all that it would ask about."""
    host, verdict = action.host, action.verdict
    if not (host.settings.auto_approve and isinstance(action, CommandAction)) or verdict.refusal:
        return None
    coverage = ListCoverage("auto_approve", action, grade, users_up_to=Grade.DESTRUCTIVE)
    modes = [mode for mode, _ in policy.modes(host)]
    for finding in verdict.findings:
        asks = any(policy.decide(mode, Verdict((finding,))) != "run" for mode in modes)
        # A yes widens confinement for the whole line, so nothing that writes may come along unlisted.
        if (asks or (action.widening and finding.grade > Grade.SAFE)) and not coverage.entries_for(finding):
            return None
    for command in action.script.commands:
        if command.program in _CHANGE_LATER_COMMANDS and not command.file and not coverage.entry_for(command):
            return None
    if action.widening and _runs_other_programs(action):
        return None
    return Answer(True, "auto_approve")


def _runs_other_programs(action: CommandAction) -> bool:
    """Whether an earlier command's change to PATH has given a name another meaning. Only local hosts are confined."""
    host = action.host
    usual = {**os.environ, **(host.login.variables if host.login else {}), **host.settings.env}.get("PATH", "")
    path = action.shell_state().variables.get("PATH", usual) if action.shell_state else usual
    if path == usual:
        return False
    if not all(map(os.path.isabs, set(path.split(":")) - set(usual.split(":")))):
        return True
    names = {command.program for command in action.script.commands if not command.path}
    return any(shutil.which(name, path=path) != shutil.which(name, path=usual) for name in names)
