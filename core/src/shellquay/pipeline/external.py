"""The pipeline's steps for a command that another program will run: all but asking, confining and running."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from shellquay.audit import AuditRecorder
from shellquay.contracts.actions import Action, CommandAction
from shellquay.contracts.calls import Call
from shellquay.contracts.commands import Checkpoint, Checkpointer
from shellquay.contracts.external import ExternalCommandAction, Review
from shellquay.contracts.grading import Grade
from shellquay.errors import QuayError, Refusal
from shellquay.inspection.inspector import NoteCreated
from shellquay.inspection.waiver import Waiver
from shellquay.output.masking import Masker
from shellquay.pipeline import auto_approval, policy
from shellquay.pipeline.coverage import GradeCommand
from shellquay.pipeline.execution import Execution

ORDINARY_WAIT_SEC = 2.0
RISKY_WAIT_SEC = 6.0
PRESUMED_END_SEC = 600.0
"""After this long, a command counts as ended, and later changes to its workspace as someone else's."""
_MESSAGES = {
    "run": "It was left to the client, which doesn't report whether or how it ran.",
    "ask": "The client was told to ask first. It doesn't report the answer or the result.",
}

logger = logging.getLogger(__name__)


class ExternalCommands:
    def __init__(
        self,
        grade: Callable[[Call, CommandAction], Awaitable[CommandAction]],
        grade_now: GradeCommand,
        inspect: Callable[[Call, CommandAction], Awaitable[tuple[CommandAction, NoteCreated | None]]],
        waiver: Callable[[Action], Waiver | None],
        checkpointer: Checkpointer | None,
        audit: AuditRecorder,
        masker: Masker,
    ) -> None:
        self._grade = grade
        self._grade_now = grade_now
        self._inspect = inspect
        self._waiver = waiver
        self._checkpointer = checkpointer
        self._audit = audit
        self._masker = masker
        self._notes: dict[str | None, NoteCreated] = {}
        self._saving: set[asyncio.Task[Any]] = set()
        self._ending: set[asyncio.Task[Any]] = set()

    async def review(
        self, call: Call, command: ExternalCommandAction, is_new: Callable[[Review], bool] = lambda review: True
    ) -> Review:
        """Decide about a command, save its workspaces unless it is refused, and record it if `is_new`.

        Raises `QuayError` if it can't be graded or recorded, and then it must not run.
        """
        if note := self._notes.pop(command.session_id, None):
            # The session's next command is the only sign that its last one has ended.
            with suppress(Exception):
                await note("")
        action, note = await self._inspect(call, await self._grade(call, command))
        execution = Execution(action, record := self._audit.record_for(call, action))
        try:
            review = await self._decide(call, command, execution)
        except QuayError as error:
            review = Review("refuse", self._masker.text(error.message), error.code)
            if is_new(review):
                execution.report("refused")
                await execution.end(error)
            return review
        if note and review.decision == "run":
            self._notes[command.session_id] = note
        if is_new(review):
            if execution.waiver:
                record.fields["allowed_by"] = execution.waiver.reason
            await record.begin(None)
            unsaved = f" Not protected: {review.checkpoint_problem}" if review.checkpoint_problem else ""
            await record.finish("unknown", message=_MESSAGES[review.decision] + unsaved)
        return review

    async def finish_checkpoints(self) -> None:
        """Wait for the checkpoints that were too slow to wait for."""
        await asyncio.gather(*self._saving)

    @property
    def busy(self) -> bool:
        """Whether a checkpoint is being saved, or a command's presumed end is still to be recorded."""
        return bool(self._saving or self._ending)

    async def _decide(self, call: Call, command: ExternalCommandAction, execution: Execution) -> Review:
        action = execution.action
        asks, reason = policy.needs_approval(call, action), f"This is {policy.why(action)}."
        if asks and command.cwd_is_certain:
            execution.waiver = self._waiver(action)
            asks = execution.waiver is None
        if asks and (in_advance := auto_approval.answer(action, self._grade_now)):
            asks, execution.record.fields["approved_by"] = False, in_advance.by
        if asks and not command.can_ask:
            raise Refusal("approval_unavailable", reason, by="policy")
        checkpointer, inspection = self._checkpointer, action.script.inspection
        if not (checkpointer and inspection) or action.host.role == "disposable":
            return Review("ask", self._masker.text(reason)) if asks else Review("run")

        required = execution.waiver.required if execution.waiver else frozenset()
        saving = _start(_save(checkpointer, action, required), self._saving)
        checkpoint = await _wait(saving, RISKY_WAIT_SEC if action.verdict.grade > Grade.ORDINARY else ORDINARY_WAIT_SEC)
        if checkpoint.problem and execution.waiver and (required or inspection.covered):
            asks, execution.waiver = True, None
        if asks and checkpoint.problem:
            reason += f" Not protected: {checkpoint.problem}"
        if asks and not command.can_ask:
            _start(_end_later(checkpointer, action, saving, 0), self._ending)
            raise Refusal("approval_unavailable", reason, by="policy")
        if not asks:  # A person may take hours to answer, so then no end is presumed.
            _start(_end_later(checkpointer, action, saving, PRESUMED_END_SEC), self._ending)
        return Review(
            "ask" if asks else "run",
            self._masker.text(reason) if asks else "",
            workspaces=tuple(each.root for each in inspection.workspaces),
            checkpoint_problem=self._masker.text(checkpoint.problem),
            checkpoint_fields=checkpoint.fields,
        )


def _start(work: Coroutine[Any, Any, Any], tasks: set[asyncio.Task[Any]]) -> asyncio.Task[Any]:
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
    return task


async def _save(checkpointer: Checkpointer, action: Action, required: frozenset[str]) -> Checkpoint:
    try:
        return await checkpointer.save(action, required)
    except Exception as error:
        logger.exception("A checkpoint failed")
        cause = error.message if isinstance(error, QuayError) else f"{type(error).__name__}."
        return Checkpoint({}, f"its checkpoint failed: {cause}")


async def _wait(saving: asyncio.Task[Checkpoint], seconds: float) -> Checkpoint:
    await asyncio.wait([saving], timeout=seconds)
    if saving.done():
        return saving.result()
    late = f"its checkpoint took over {seconds:g} s. It is finished in the background, so it may miss what is lost now."
    return Checkpoint({}, late)


async def _end_later(checkpointer: Checkpointer, action: Action, saving: asyncio.Task[Any], seconds: float) -> None:
    await asyncio.wait([saving])
    await asyncio.sleep(seconds)
    await checkpointer.command_ended(action)
