"""Parsing an action once, gathering every classifier's findings, and holding it against the fences."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from shellquay.contracts.actions import Action, CommandAction, ConnectionAction, FileWriteAction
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
        for each in classifiers:
            if all(getattr(type(each), name) is getattr(Classifier, name) for name in ("classify", "classify_action")):
                problem = f"{type(each).__name__} defines neither classify nor classify_action, so it guards nothing."
                raise QuayError("config_invalid", problem)
        self._parser = parser
        self._classifiers = classifiers

    def grade(self, action: ActionT, tool: str, fences: Sequence[Fence] = (), script: Script | None = None) -> ActionT:
        """Return the action with its `script` and `verdict`. If a plugin fails, the verdict is a refusal.

        An inspected `script` is graded in place of the text of the command, or of the action's `equivalent`.
        """
        if action.equivalent:
            action, script = replace(action, equivalent=self.grade(action.equivalent, tool, (), script)), None
        if isinstance(action, CommandAction):
            check_command(action.text)
        plugin: object = self._parser
        try:
            action = replace(action, script=script or self._parse(action, tool))
            findings = list(action.script.unreadable)
            for plugin in self._classifiers:
                findings += [*plugin.classify(action.script, action.host), *plugin.classify_action(action)]
                if not all(isinstance(each, Finding) and isinstance(each.grade, Grade) for each in findings):
                    raise TypeError("a classifier must yield Findings with a Grade")
            # Classifiers find unreadable parts too, such as the program in `sed 'e…'`.
            unreadable = [each for each in findings if each.grade == Grade.OPAQUE]
        except Exception as error:
            return refused_for_failure(action, plugin, error)
        findings += [*action.inherent_findings(), *_equivalent_findings(action)]
        if not findings:
            findings = unreadable = [Finding(Grade.OPAQUE, "no classifier has graded it")]
        verdict = Verdict.of(*findings, *action.findings)
        if refusals := _fence_findings(action, verdict.grade, unreadable, fences):
            verdict = Verdict.of(*verdict.findings, *refusals)
        return replace(action, verdict=verdict)

    def _parse(self, action: Action, tool: str) -> Script:
        if not isinstance(action, CommandAction):
            return _named_after_tool(action, tool)
        source = Source(action.text, action.cwd, action.terminal)
        if self._parser is None:
            return Script(source, unreadable=(Finding(Grade.OPAQUE, "no classifier is installed to read it"),))
        script = self._parser.parse(source)
        if action.host.transport.has_posix_shell(action.host):
            return script
        foreign = Finding(Grade.OPAQUE, "the host has no POSIX shell, so its commands can't be read")
        return Script(source, script.commands, (*script.unreadable, foreign))


def _named_after_tool(action: Action, tool: str) -> Script:
    """What fences see of an action that is not a command. An equivalent's wrappers stay, as in `sudo edit_file`."""
    source = Source(action.text, action.cwd)
    if isinstance(action, ConnectionAction):
        return Script(source)
    like = action.equivalent.script if action.equivalent else Script(source)
    wrappers = tuple(dict.fromkeys(name for command in like.commands for name in command.wrappers))
    commands = [Command(name, (tool,), f"{name} {tool}", wraps=True) for name in wrappers]
    return Script(source, (*commands, Command(tool, text=tool, wrappers=wrappers)), inspection=like.inspection)


def _equivalent_findings(action: Action) -> list[Finding]:
    """Without those that add nothing, which would name a program that doesn't run."""
    if not action.equivalent:
        return []
    known = min(Grade.ORDINARY, max((each.grade for each in action.inherent_findings()), default=Grade.SAFE))
    return [
        each for each in action.equivalent.verdict.findings if each.grade > known or each.refusal or each.always_asks
    ]


def refused_for_failure(action: ActionT, plugin: object, error: Exception) -> ActionT:
    logger.error("%s failed", type(plugin).__name__, exc_info=error)
    reason = f"It could not be graded, because {type(plugin).__name__} failed ({type(error).__name__})."
    return replace(action, verdict=Verdict.of(Finding(Grade.OPAQUE, reason, refusal="command_denied")))


def _fence_findings(
    action: Action, grade: Grade, unreadable: Sequence[Finding], fences: Sequence[Fence]
) -> list[Finding]:
    refusals = []
    is_command = isinstance(action, CommandAction)
    writes = grade > Grade.SAFE if is_command else isinstance(action, FileWriteAction) and action.overwrites
    if writes and MASK_PREFIX in action.text:
        reason = (
            "The command holds a redaction mask, which would replace a real secret if it were written. "
            "Edit only the parts that you can see, or refer to the secret by its variable or file."
        )
        refusals.append(Finding(grade, reason, refusal="redacted_text_refused"))
    for fence in filter(None, fences):
        script = replace(action.script, unreadable=Verdict.of(*unreadable).findings if is_command else ())
        if objection := fence.objection(script):
            refusals.append(
                Finding(grade, f"Refused, because {objection}.", refusal="command_denied", source=fence.source)
            )
        elif script.unreadable:
            excerpt = script.unreadable[0].excerpt
            refusals.append(
                Finding(Grade.OPAQUE, "it can't be checked against the deny list", excerpt, always_asks=True)
            )
    return refusals
