"""What a tool's work is given once its action may run."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from typing import Any, get_args

import anyio

from shellquay.audit import AuditRecord
from shellquay.contracts.actions import Action
from shellquay.contracts.audit import Outcome
from shellquay.contracts.calls import Principal, Result
from shellquay.contracts.commands import Checkpoint, Rewrite
from shellquay.contracts.confinement import ConfinementPlan
from shellquay.contracts.redaction import mark_masked
from shellquay.errors import QuayError, Refusal
from shellquay.inspection.inspector import NoteCreated
from shellquay.inspection.waiver import Waiver
from shellquay.pipeline.sudo import Sudo, run_as_root
from shellquay.programs import ScriptResult

_END_STEP_SEC = 5
_RESULT_FIELDS = frozenset(["command", "error", "exit_code", "message", "refused_by", "session_id", "stderr", "stdout"])

_background: set[asyncio.Task[bool]] = set()


def _start(work: Coroutine[Any, Any, bool]) -> asyncio.Task[bool]:
    task = asyncio.create_task(work)
    _background.add(task)
    task.add_done_callback(_background.discard)
    return task


class Execution:
    """An approved action. Its audit record ends when the work returns or raises, whatever the work does."""

    def __init__(self, action: Action, record: AuditRecord, rewrite: Rewrite | None = None) -> None:
        self.action = action
        """As it was graded, shown and audited. Do exactly this: a command's text may have been rewritten."""
        self.rewrite = rewrite
        self.fields: Result = {}
        """What the pipeline adds to the tool's result, such as `approval`."""
        self.waiver: Waiver | None = None
        """Why it runs unasked in spite of its grade."""
        self.accepted: Checkpoint | None = None
        """A checkpoint whose problem a person has agreed to."""
        self.note_created: NoteCreated | None = None
        self.confinement: ConfinementPlan | None = None
        self.approved = False
        """Whether a person said yes."""
        self.sudo: Sudo | None = None
        self._record = record
        self._outcome: Outcome | None = None
        self._details: dict[str, object] = {}
        self._continues = False
        self._end_step: Callable[[str], Awaitable[None]] | None = None

    def report(self, outcome: Outcome | None = None, **details: object) -> None:
        """Set the outcome and further fields of the audit result, such as `exit_code` or `message`. They get masked.

        By default the outcome is `ok`, or `error` if the work raises or returns an error.
        """
        if outcome not in (None, *get_args(Outcome)) or not details.keys() <= _RESULT_FIELDS:
            raise ValueError(f"report takes an outcome of {get_args(Outcome)}, and the fields {sorted(_RESULT_FIELDS)}")
        self._outcome = outcome or self._outcome
        self._details |= details

    async def run_as_root(
        self, script: str, args: Sequence[str] = (), *, stdin: bytes = b"", timeout_sec: float = 30
    ) -> ScriptResult:
        """`run_script` under sudo, for an action that was graded as using sudo. A person may be asked for the password.

        If sudo can't be used, this raises `QuayError`, and the script has not started.
        """
        return await run_as_root(self.sudo, self.action.host, script, args, stdin, timeout_sec)

    def continue_with(self, rest: Callable[[], Awaitable[object]]) -> asyncio.Future[bool]:
        """Do the rest of the work after the call has returned, and end the audit record with that.

        The future says whether the record could be written. Cancelling it does not cancel the work.
        """
        if self._continues:
            raise RuntimeError("An execution can be continued only once.")
        self._continues = True
        return asyncio.shield(_start(self._run_rest(rest)))

    @property
    def record(self) -> AuditRecord:
        """For the pipeline to use."""
        return self._record

    @property
    def intent(self) -> Mapping[str, Any]:
        """The masked fields of the audit intent."""
        return self._record.fields

    def hand_over(self) -> None:
        """For work that outlasts the server. Whoever stored `intent` ends the record, with `AuditRecorder.resume`."""
        self._continues = True

    def outlived_by(self, has_ended: Callable[[], Awaitable[bool]]) -> None:
        """Say that the command's processes go on. They count as ended once `has_ended` returns True."""
        step, self._end_step = self._end_step, None

        async def wait() -> bool:
            if (ended := await has_ended()) and step:
                await step("")
            return ended

        if step:
            _start(wait())

    def when_command_ends(self, step: Callable[[str], Awaitable[None]]) -> None:
        """For the pipeline to call. `step` gets the start of the command's output, and must not raise."""
        self._end_step = step

    def check_principal(self, principal: Principal) -> None:
        """For the pipeline to call. Authority that has ended since the intent counts as a refusal."""
        try:
            principal.check()
        except QuayError:
            self.report("refused", refused_by="grant")
            raise

    async def end(self, error: BaseException | None = None) -> None:
        """For the pipeline to call."""
        if not self._continues:
            await self._finish(error)

    async def end_unstarted(self) -> None:
        """For the pipeline to call in place of `end`, when it records the action as pending."""
        with anyio.move_on_after(_END_STEP_SEC, shield=True):
            if self._end_step:
                await self._end_step("")

    async def _run_rest(self, rest: Callable[[], Awaitable[object]]) -> bool:
        try:
            await rest()
        except BaseException as error:
            await self._finish(error)
            raise
        return await self._finish(None)

    async def _finish(self, error: BaseException | None) -> bool:
        if step := self._end_step:
            with anyio.move_on_after(_END_STEP_SEC if error else None, shield=True):
                await step(str(self._details.get("stdout", "")))
        if error is None:
            return await self._record.finish(self._outcome or "ok", **self._details)
        with anyio.CancelScope(shield=True):
            if not isinstance(error, Exception):
                return await self._record.finish("interrupted", **self._details)
            cause = {"error": "internal_error"}
            if isinstance(error, QuayError):
                cause = {"error": mark_masked(error.code), "message": error.message}
            outcome: Outcome = "refused" if self._outcome == "refused" else "error"
            if isinstance(error, Refusal):
                outcome, cause["refused_by"] = "refused", mark_masked(error.by)
            return await self._record.finish(outcome, **self._details | cause)
        return False
