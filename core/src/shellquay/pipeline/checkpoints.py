"""The pipeline's steps around a checkpoint: saving it, asking about a problem with it, and ending the command."""

import logging
import time
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from shellquay.contracts.actions import Action
from shellquay.contracts.calls import Call
from shellquay.contracts.commands import Checkpoint, Checkpointer
from shellquay.contracts.grading import Finding, Verdict
from shellquay.errors import QuayError
from shellquay.pipeline import policy
from shellquay.pipeline.execution import Execution

_REMEMBER_SEC = 900
_MAX_PROBLEMS = 256

logger = logging.getLogger(__name__)


class CheckpointSteps:
    def __init__(self, checkpointer: Checkpointer | None) -> None:
        self._checkpointer = checkpointer
        self._problems: dict[tuple[object, ...], tuple[Checkpoint, float]] = {}
        """Those that await an answer. Asking may end the call, and its repetition must not save all over again."""

    def is_narrowed(self, action: Action) -> bool:
        return bool(self._checkpointer and action.session_id and self._checkpointer.is_narrowed(action.session_id))

    async def save(self, call: Call, execution: Execution) -> str:
        """Save the command's workspaces. Return the problem that a person must be asked about, if there is one."""
        action = execution.action
        checkpointer = None if action.host.role == "disposable" else self._checkpointer
        if checkpointer:
            required = execution.waiver.required if execution.waiver else frozenset()
            checkpoint = execution.accepted or await checkpointer.save(action, required)
            mode = action.host.settings.approval_mode
            if checkpoint.problem and not execution.accepted and mode != "auto":
                if mode == "deny":
                    execution.report("refused")
                    raise policy.unprotected_refusal(action, checkpoint.problem)
                if len(self._problems) >= _MAX_PROBLEMS:
                    del self._problems[next(iter(self._problems))]
                self._problems[_key(call, action)] = checkpoint, time.monotonic() + _REMEMBER_SEC
                return checkpoint.problem
            if checkpoint.problem:
                await checkpointer.accept(action, checkpoint)
            execution.fields |= checkpoint.fields
        execution.when_command_ends(partial(_command_ended, checkpointer, execution))
        return ""

    @contextmanager
    def question(self, call: Call, execution: Execution) -> Iterator[Action | None]:
        """Yield the action to ask about, if its checkpoint had a problem. Leaving without an exception is a yes."""
        action = execution.action
        key = _key(call, action)
        checkpoint, deadline = self._problems.get(key, (None, 0.0))
        if checkpoint is None or time.monotonic() > deadline:
            yield None
            return
        # The problem comes first, so that it is in the prompt's first three lines.
        findings = (Finding(action.verdict.grade, checkpoint.problem), *action.verdict.findings)
        detail = f"Not protected: {checkpoint.problem}\n{action.detail}".removesuffix("\n")
        try:
            yield replace(action, verdict=Verdict(findings), detail=detail)
        except QuayError as error:
            if error.code in ("command_denied", "approval_unavailable"):
                self._problems.pop(key, None)
            raise
        self._problems.pop(key, None)
        execution.accepted = checkpoint


def _key(call: Call, action: Action) -> tuple[object, ...]:
    return call.principal.id, call.tool, action.host.name, action.session_id, action.cwd, action.text


async def _command_ended(checkpointer: Checkpointer | None, execution: Execution, output: str) -> None:
    if execution.note_created:
        await _logging_failure(execution.note_created(output))
    if checkpointer:
        await _logging_failure(checkpointer.command_ended(execution.action))


async def _logging_failure(step: Awaitable[None]) -> None:
    """The command has run, so its result must be delivered whatever happens now."""
    try:
        await step
    except Exception as error:
        logger.warning("A step after a command failed: %r", error)
