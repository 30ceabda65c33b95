"""Parsing an action once, gathering every classifier's findings, and holding it against the fences."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from shellquay.contracts.actions import Action, CommandAction, ConnectionAction
from shellquay.contracts.classifiers import Classifier
from shellquay.contracts.grading import Finding, Grade, Verdict
from shellquay.contracts.redaction import MASK_PREFIX
from shellquay.contracts.syntax import Command, Parser, Script, Source
from shellquay.errors import QuayError
from shellquay.pipeline.fence import Fence

MAX_COMMAND_BYTES = 1024 * 1024
ActionT = TypeVar("ActionT", bound=Action)

logger = logging.getLogger(__name__)


def check_command(text: str) -> None:
    """Refuse text that no shell could be given."""
    if len(text) > MAX_COMMAND_BYTES or len(text.encode(errors="surrogatepass")) > MAX_COMMAND_BYTES:
        raise QuayError("command_too_long", "The command is over 1 MiB. Split it, or write it to a file in parts.")
    if "\0" in text:
        raise QuayError("invalid_arguments", r"command: a shell can't take a NUL character. Use printf '\0'.")
    try:
        text.encode()
    except UnicodeEncodeError:
        raise QuayError("invalid_arguments", "command: it is not valid Unicode text.") from None


class Grader:
    def __init__(self, parser: Parser | None, classifiers: Sequence[Classifier]) -> None:
        self._parser = parser
        self._classifiers = classifiers

    def grade(self, action: ActionT, tool: str, fences: Sequence[Fence] = (), script: Script | None = None) -> ActionT:
        """Return the action with its `script` and `verdict`. If a plugin fails, the verdict is a refusal.

        An inspected `script` is graded in place of the text.
        """
        if isinstance(action, CommandAction):
            check_command(action.text)
        at_work: object = self._parser
        try:
            action = replace(action, script=script or self._parse(action, tool))
            findings = list(action.script.unreadable)
            for at_work in self._classifiers:
                findings += at_work.classify_action(action)
            # Classifiers find unreadable parts too, such as the program in `sed 'e…'`.
            unreadable = [each for each in findings if each.grade == Grade.OPAQUE]
        except Exception as error:
            return refused_for_failure(action, at_work, error)
        findings += action.inherent_findings()
        if not findings:
            findings = unreadable = [Finding(Grade.OPAQUE, "no classifier has graded it")]
        verdict = Verdict.of(*findings, *action.findings)
        if refusals := _fence_findings(action, verdict.grade, unreadable, fences):
            verdict = Verdict.of(*verdict.findings, *refusals)
        return replace(action, verdict=verdict)

    def _parse(self, action: Action, tool: str) -> Script:
        if not isinstance(action, CommandAction):
            commands = () if isinstance(action, ConnectionAction) else (Command(tool, text=tool),)
            return Script(Source(action.text, action.cwd), commands)
        source = Source(action.text, action.cwd, action.terminal)
        if self._parser is None:
            return Script(source, unreadable=(Finding(Grade.OPAQUE, "no classifier is installed to read it"),))
        script = self._parser.parse(source)
        if action.host.transport.has_posix_shell(action.host):
            return script
        foreign = Finding(Grade.OPAQUE, "the host has no POSIX shell, so its commands can't be read")
        return Script(source, script.commands, (*script.unreadable, foreign))


def refused_for_failure(action: ActionT, at_work: object, error: Exception) -> ActionT:
    logger.error("%s failed", type(at_work).__name__, exc_info=error)
    reason = f"It could not be graded, because {type(at_work).__name__} failed ({type(error).__name__})."
    return replace(action, verdict=Verdict.of(Finding(Grade.OPAQUE, reason, refusal="command_denied")))


def _fence_findings(
    action: Action, grade: Grade, unreadable: Sequence[Finding], fences: Sequence[Fence]
) -> list[Finding]:
    refusals = []
    is_command = isinstance(action, CommandAction)
    if is_command and grade > Grade.SAFE and MASK_PREFIX in action.text:
        reason = (
            "The command holds a redaction mask, which would replace a real secret if it were written. "
            "Edit only the parts that you can see, or refer to the secret by its variable or file."
        )
        refusals.append(Finding(grade, reason, refusal="redacted_text_refused"))
    for fence in filter(None, fences):
        script = replace(action.script, unreadable=Verdict.of(*unreadable).findings if is_command else ())
        if objection := fence.objection(script):
            refusals.append(Finding(grade, f"Refused, because {objection}.", refusal="command_denied"))
        elif script.unreadable:
            excerpt = script.unreadable[0].excerpt
            refusals.append(
                Finding(Grade.OPAQUE, "it can't be checked against the deny list", excerpt, always_asks=True)
            )
    return refusals
