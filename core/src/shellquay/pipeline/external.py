"""The pipeline's steps for a command that another program will run: all but asking, confining and running."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal
from uuid import UUID

from shellquay.audit import AuditRecord, AuditRecorder
from shellquay.contracts.actions import Action, CommandAction
from shellquay.contracts.audit import Outcome
from shellquay.contracts.calls import Call
from shellquay.contracts.commands import Checkpoint, Checkpointer
from shellquay.contracts.external import ExternalCommandAction, Review
from shellquay.contracts.grading import Grade
from shellquay.contracts.inspection import FileInfo, Inspection
from shellquay.errors import QuayError, Refusal
from shellquay.inspection.inspector import NoteCreated
from shellquay.inspection.waiver import Waiver
from shellquay.output.masking import Masker
from shellquay.pipeline import auto_approval, policy
from shellquay.pipeline.coverage import GradeCommand
from shellquay.pipeline.execution import Execution

ORDINARY_WAIT_SEC = 2.0
RISKY_WAIT_SEC = 6.0
END_WAIT_SEC = 0.4
PRESUMED_END_SEC = 600.0
"""After this long without a report, a command counts as ended, and later changes as someone else's."""
ANSWER_WITHIN_SEC = 8 * 3600.0
_MAX_COMMANDS = 256
_MESSAGES = {
    "run": "It was left to the client, which has not reported whether or how it ran.",
    "ask": "The client was told to ask first, and has not reported that it ran.",
    "background": "The client left it running in the background.",
    "unknown": "It ran. The client doesn't report how it ended.",
}

logger = logging.getLogger(__name__)


@dataclass
class _Command:
    """One that was not refused outright."""

    action: ExternalCommandAction
    saving: asyncio.Task[Any] | None = None
    """The checkpointer's last step for it, which the next one waits for."""
    record: AuditRecord | None = None
    """Until it has a result."""
    unsaved: str = ""
    note: NoteCreated | None = None
    timer: asyncio.TimerHandle | None = None
    """Until it has ended, or is presumed to have."""
    in_background: bool = False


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
        self._commands: dict[UUID, _Command] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    async def review(
        self, call: Call, command: ExternalCommandAction, is_new: Callable[[Review], bool] = lambda review: True
    ) -> Review:
        """Decide about a command, save its workspaces unless it is refused, and record it if `is_new`.

        Raises `QuayError` if it can't be graded or recorded, and then it must not run.
        """
        # A session's next command is a sign that its earlier ones have ended, or were declined.
        earlier = [each for each in self._open() if each.action.session_id == command.session_id]
        earlier = [each for each in earlier if not each.in_background]
        for each in earlier:
            await _note_created(each)
        action, note = await self._inspect(call, await self._grade(call, command))
        assert isinstance(action, ExternalCommandAction)
        execution, tracked = Execution(action, record := self._audit.record_for(call, action)), _Command(action)
        refusal = None
        try:
            _check_deadline(command)
            review = await self._decide(call, tracked, execution)
            _check_deadline(command)
        except QuayError as error:
            review, refusal = Review("refuse", self._masker.text(error.message), error.code), error
        if review.decision != "run":
            self._tell_checkpointer(tracked, "expected")  # It counts only once it is reported to have run.
        if new := is_new(review):
            for each in earlier:
                await self._presume_end(each, after=tracked.saving)
        if refusal:
            if new:
                execution.report("refused")
                await execution.end(refusal)
            return review
        self._commands[command.id] = tracked
        self._presume_end_in(tracked, PRESUMED_END_SEC if review.decision == "run" else ANSWER_WITHIN_SEC)
        if len(self._commands) > _MAX_COMMANDS:
            await self._presume_end(self._commands.pop(next(iter(self._commands))))
        tracked.note = note if review.decision == "run" else None
        if new:
            if execution.waiver:
                record.fields["allowed_by"] = execution.waiver.reason
            tracked.unsaved = f" Not protected: {review.checkpoint_problem}" if review.checkpoint_problem else ""
            record.fields["message"] = _MESSAGES[review.decision] + tracked.unsaved
            await record.begin(None)
            tracked.record = record
        return review

    async def report(
        self, command_id: UUID, outcome: Outcome | Literal["background"], exit_code: int | None = None
    ) -> None:
        """Say that a reviewed command has ended, or goes on in the background. This waits only briefly."""
        if not (command := self._commands.get(command_id)):
            return
        command.in_background = outcome == "background"
        if command.in_background:
            self._presume_end_in(command, PRESUMED_END_SEC)
        else:
            _stop_timer(self._commands.pop(command_id))
        self._tell_checkpointer(command, "background" if command.in_background else "ended")
        if record := _take_record(command):
            del record.fields["message"]
            details = {
                "message": (_MESSAGES.get(outcome, "") + command.unsaved).strip() or None,
                "exit_code": exit_code,
            }
            known = {name: value for name, value in details.items() if value is not None}
            await record.finish("unknown" if outcome == "background" else outcome, **known)
        noting = self._start(_note_created(command))
        await asyncio.wait([noting, command.saving or noting], timeout=END_WAIT_SEC)

    async def finish_checkpoints(self) -> None:
        """Wait for the snapshots that were too slow to wait for."""
        await asyncio.gather(*self._tasks)

    async def close(self) -> None:
        """No more reports will come, so presume that every command has ended."""
        for command in self._open():
            await self._presume_end(command)
        await self.finish_checkpoints()

    @property
    def busy(self) -> bool:
        """Whether a snapshot is being taken, or a command's end is still to be recorded."""
        return bool(self._tasks or self._open())

    async def _decide(self, call: Call, command: _Command, execution: Execution) -> Review:
        action = command.action
        asks, reason = policy.needs_approval(call, action), f"This is {policy.why(action)}."
        if asks and action.cwd_is_certain:
            execution.waiver = self._waiver(action)
            asks = execution.waiver is None
        if asks and (in_advance := auto_approval.answer(action, self._grade_now)):
            asks, execution.record.fields["approved_by"] = False, in_advance.by
        if asks and not action.can_ask:
            raise Refusal("approval_unavailable", reason, by="policy")
        checkpointer, inspection = self._checkpointer, action.script.inspection
        if not (checkpointer and inspection) or action.host.role == "disposable":
            return Review("ask", self._masker.text(reason)) if asks else Review("run")

        mode = action.host.settings.approval_mode
        required = execution.waiver.required if execution.waiver else frozenset()
        overwrites = mode != "auto" and _overwrites(inspection)
        command.saving = self._start(_save(checkpointer, replace(action, stage="asked") if asks else action, required))
        is_risky = overwrites or action.verdict.grade > Grade.ORDINARY
        checkpoint = await _wait(command.saving, RISKY_WAIT_SEC if is_risky else ORDINARY_WAIT_SEC)
        if checkpoint.problem and execution.waiver and (required or inspection.covered):
            asks, execution.waiver = True, None
        problem = checkpoint.problem or checkpoint.fields.get("checkpoint_error")
        if problem and overwrites and not asks:
            if mode == "deny":
                raise policy.unprotected_refusal(action, problem)
            asks, reason, execution.waiver = True, "This overwrites files.", None
            execution.record.fields.pop("approved_by", None)
        if asks and problem:
            reason += f" Not protected: {problem}"
        if asks and not action.can_ask:
            raise Refusal("approval_unavailable", reason, by="policy")
        return Review(
            "ask" if asks else "run",
            self._masker.text(reason) if asks else "",
            workspaces=tuple(each.root for each in inspection.workspaces),
            checkpoint_problem=self._masker.text(checkpoint.problem),
            checkpoint_fields=checkpoint.fields,
        )

    def _open(self) -> list[_Command]:
        return [each for each in self._commands.values() if each.timer]

    def _presume_end_in(self, command: _Command, seconds: float) -> None:
        _stop_timer(command)
        command.timer = asyncio.get_running_loop().call_later(seconds, lambda: self._start(self._presume_end(command)))

    async def _presume_end(self, command: _Command, after: asyncio.Task[Any] | None = None) -> None:
        """A report that comes later still corrects the checkpointer."""
        if command.timer:
            _stop_timer(command)
            self._tell_checkpointer(command, "expected", after)
            if record := _take_record(command):
                await record.finish("unknown")

    def _tell_checkpointer(
        self,
        command: _Command,
        stage: Literal["expected", "background", "ended"],
        after: asyncio.Task[Any] | None = None,
    ) -> None:
        if self._checkpointer and command.saving:
            steps = [command.saving, after or command.saving]
            command.saving = self._start(_end(self._checkpointer, replace(command.action, stage=stage), steps))

    def _start(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def _check_deadline(command: ExternalCommandAction) -> None:
    if time.time() > command.deadline:
        raise Refusal("command_denied", "It was denied, because it could not be checked in time.", by="policy")


def _overwrites(inspection: Inspection) -> bool:
    """Whether the command visibly overwrites something that only its checkpoint would keep."""
    return any(
        change.existing if change.files is None else any(_is_at_risk(file, inspection) for file in change.files)
        for change in inspection.changes
        if change.change == "overwrite"
    )


def _is_at_risk(file: FileInfo, inspection: Inspection) -> bool:
    return file.path in inspection.covered and not file.expendable


def _stop_timer(command: _Command) -> None:
    if command.timer:
        command.timer.cancel()
    command.timer = None


def _take_record(command: _Command) -> AuditRecord | None:
    record, command.record = command.record, None
    return record


async def _note_created(command: _Command) -> None:
    note, command.note = command.note, None
    if note:
        with suppress(Exception):
            await note("")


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


async def _end(checkpointer: Checkpointer, action: Action, after: list[asyncio.Task[Any]]) -> None:
    await asyncio.wait(after)
    try:
        await checkpointer.command_ended(action)
    except Exception:
        logger.exception("Recording a command's end failed")
