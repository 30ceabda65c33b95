"""The one path that every action takes.

authorise -> rewrite -> parse -> inspect -> classify -> fence -> approve -> audit intent -> checkpoint -> run
-> audit result

Output is cleaned, masked and shaped as it is delivered, and dispatch masks the rest of every result.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from shellquay.audit import AuditRecorder
from shellquay.contracts.actions import Action, CommandAction, ConnectionAction, KeystrokeAction
from shellquay.contracts.approval import Answer, Approver
from shellquay.contracts.calls import Arguments, Call, Result
from shellquay.contracts.commands import Checkpointer, Observer, Rewrite, Rewriter
from shellquay.contracts.grading import Grade
from shellquay.contracts.hosts import Host
from shellquay.contracts.sudo import PasswordPending
from shellquay.errors import QuayError
from shellquay.hosts import Hosts
from shellquay.inspection.inspector import Inspector, NoteCreated
from shellquay.inspection.waiver import Waiver, find_waiver
from shellquay.output.masking import Masker
from shellquay.pipeline import approvals, auto_approval, policy
from shellquay.pipeline.checkpoints import CheckpointSteps
from shellquay.pipeline.declared_safe import is_declared_safe
from shellquay.pipeline.execution import Execution
from shellquay.pipeline.external import ExternalCommands
from shellquay.pipeline.grader import ActionT, Grader, refused_for_failure
from shellquay.pipeline.waiting import WaitingRequests
from shellquay.sessions import environment
from shellquay.sessions.links import before_sending, connecting
from shellquay.sessions.registry import Sessions
from shellquay.sessions.sources.reads import learning_for_read

_LONG_COMMAND_CHARS = 16_000
_MANY_COMMANDS = 200

Work = Callable[[Execution], Awaitable[Result]]


class Pipeline:
    def __init__(
        self,
        hosts: Hosts,
        sessions: Sessions,
        rewriters: Sequence[Rewriter],
        grader: Grader,
        inspector: Inspector,
        checkpointer: Checkpointer | None,
        approvers: Sequence[Approver],
        observers: Sequence[Observer],
        audit: AuditRecorder,
        masker: Masker,
    ) -> None:
        self._hosts = hosts
        self._sessions = sessions
        self._rewriters = rewriters
        self._grader = grader
        self._inspector = inspector
        self._checkpoints = CheckpointSteps(checkpointer)
        self._approvals = approvals.Approvals(approvers, observers, masker)
        self._observers = observers
        self._audit = audit
        self._waiting = WaitingRequests()
        self._masker = masker
        self.external = ExternalCommands(
            self._graded, self.grade, self._inspected, self.waiver, checkpointer, audit, masker
        )

    async def run(self, call: Call, action: Action, work: Work) -> Result:
        """Take an action through every step, and do `work` if it may run. Return the work's result.

        Raises `QuayError` if the action is refused. Either way, the audit log gets its result.
        """
        execution = await self._admit(call, action)
        while not await self._save_checkpoint(call, execution):
            execution = await self._admit(call, action)
        try:
            if isinstance(action := execution.action, CommandAction):
                async with before_sending(action.host, action.timeout_sec):
                    for observer in self._observers:
                        execution.fields |= await observer.before_command(action)
            execution.check_principal(call.principal)
            async with learning_for_read(action, self._masker):
                result = await work(execution) or {}
            if result.get("error"):
                execution.report("error", error=result["error"])
        except PasswordPending as pending:
            await execution.end_unstarted()
            await self._waiting.record_pending(call, execution.action, execution.record, pending)
            raise
        except BaseException as error:
            await execution.end(error)
            raise
        await execution.end()
        return execution.fields | result

    async def refuse_early(self, call: Call, action: Action) -> bool:
        """Record and raise the refusal, if `run` is sure to refuse. This saves connecting, which may ask a person.

        Otherwise return whether the action needs approval, going by its text alone.
        """
        action = self.grade(action, call.tool)
        try:
            return policy.needs_approval(call, action)
        except QuayError as error:
            await self.record_refusal(call, action, error)
            raise

    async def record_refusal(self, call: Call, action: Action, error: QuayError) -> None:
        """Record that a graded action was refused before it came to `run`."""
        await self._audit.record_for(call, action).refuse(error)

    def grade(self, action: ActionT, tool: str = "exec") -> ActionT:
        """Return the action with its verdict, under its host's fence and its session's. Nothing is run or recorded."""
        return self._grader.grade(action, tool, policy.fences(action, self._sessions))

    async def inspect(self, call: Call, action: CommandAction) -> CommandAction:
        """Grade a graded command again, with facts from its host. Nothing is run or recorded."""
        action, _ = await self._inspected(call, action)
        return self._sessions.confinements.plan(action)[0] if action.script.inspection else action

    def waiver(self, action: Action) -> Waiver | None:
        """Why an inspected action runs unasked in spite of its grade, if it does."""
        return find_waiver(action, narrowed=self._checkpoints.is_narrowed(action))

    async def reach(
        self, call: Call, name: str | None, transport: str | None = None, arguments: Arguments | None = None
    ) -> Host:
        """Authorise the caller for a host and connect to it. With no name, that is the local host."""
        call.principal.check()
        host = await self._hosts.resolve(call.principal, name, transport, arguments)
        await self.connect(call, host)
        return host

    async def connect(self, call: Call, host: Host, timeout_sec: float | None = None) -> None:
        """Make sure of a connection. One that the transport calls new is an action of its own."""
        executions: list[Execution] = []
        try:
            async with connecting(host, timeout_sec) as paused:

                async def gate(text: str, detail: str) -> None:
                    with paused():  # The time that a person takes to answer doesn't count.
                        executions.append(await self._admit(call, ConnectionAction(host, text, detail=detail)))

                await host.transport.connect(host, gate)
        except BaseException as error:
            for execution in executions:
                await execution.end(error)
            if isinstance(error, QuayError) and error.code == "command_denied" and not (executions or error.by):
                refused = self.grade(ConnectionAction(host, f"connect to {host.address}"), call.tool)
                await self.record_refusal(call, refused, error)
            raise
        for execution in executions:
            await execution.end()
        if loading := environment.start_loading(host):
            async with before_sending(host, timeout_sec):
                await asyncio.shield(loading)

    async def _admit(self, call: Call, action: Action) -> Execution:
        """Every step up to the audit intent."""
        action, rewrite = await self._graded(call, action), None
        fields: Result = {}
        if isinstance(action, CommandAction) and action.wants_json:
            given = action.text
            action, rewrite = await self._rewritten(call, action)
            if rewrite is None:
                fields["parse_error"] = "not_rewritable"
            elif action.text != given:
                fields["command"] = self._masker.command(action.text, action.script)
        note_created = None
        if not call.principal.read_only or is_declared_safe(action):
            action, note_created = await self._inspected(call, action)
        action, confinement = self._sessions.confinements.plan(action)
        record = self._audit.record_for(call, action)
        execution = Execution(action, record, rewrite)
        execution.note_created = note_created
        async with self._waiting.deciding(call, action, record):
            answer = await self._approval(call, execution)
        execution.fields = fields | ({"approval": answer.note} if answer and answer.note else {})
        if execution.waiver:
            record.fields["allowed_by"] = execution.waiver.reason
        execution.confinement, execution.approved = confinement, answer is not None
        execution.sudo = self._approvals.sudo(call, action, answer, record)
        await record.begin(answer.by if answer else None)
        return execution

    async def _inspected(self, call: Call, action: ActionT) -> tuple[ActionT, NoteCreated | None]:
        command = _as_command(action)
        is_safe = action.verdict.grade == Grade.SAFE and not is_declared_safe(action)
        if not (command and command.cwd) or is_safe or action.verdict.refusal:
            return action, None
        try:
            async with before_sending(action.host, command.timeout_sec):
                script, note_created = await self._inspector.inspect(call, command)
        except QuayError:
            raise
        except Exception as error:
            return refused_for_failure(action, self._inspector, error), None
        # The text has passed the allow lists, and allowing a program allows whatever it runs.
        fences = [replace(fence, allow=None) for fence in policy.fences(action, self._sessions)]
        grade = partial(self._grader.grade, action, call.tool, fences, script)
        return (await asyncio.to_thread(grade) if len(script.commands) > _MANY_COMMANDS else grade()), note_created

    async def _save_checkpoint(self, call: Call, execution: Execution) -> bool:
        """False if the command has to go back to approval. Its audit record has then ended."""
        command = _as_command(execution.action)
        if not (command and command.script.inspection):
            return True
        try:
            async with before_sending(command.host, command.timeout_sec):
                problem = await self._checkpoints.save(call, execution)
        except BaseException as error:
            await execution.end(error)
            raise
        if problem:
            sent_back = QuayError("approval_pending", f"It needs approval first: {problem}")
            await self._waiting.record_pending(call, execution.action, execution.record, sent_back)
        return not problem

    async def _graded(self, call: Call, action: ActionT) -> ActionT:
        if len(action.text) > _LONG_COMMAND_CHARS:
            # Grading thousands of commands takes seconds, which other sessions must not wait for.
            return await asyncio.to_thread(self.grade, action, call.tool)
        return self.grade(action, call.tool)

    async def _rewritten(self, call: Call, action: CommandAction) -> tuple[CommandAction, Rewrite | None]:
        """The command's machine-readable form, where there is one with the same grade and it is not refused."""
        if action.verdict.refusal:
            return action, None
        offers = [offer for each in self._rewriters if (offer := await each.rewrite(action.text, action.host))]
        for offer in sorted(offers, key=lambda offer: (offer.command == action.text, offer.command)):
            changed = offer.command != action.text
            rewritten = await self._graded(call, replace(action, text=offer.command)) if changed else action
            if rewritten.verdict.grade == action.verdict.grade:
                return rewritten, offer
        return action, None

    async def _approval(self, call: Call, execution: Execution) -> Answer | None:
        """None if the action needs none."""
        action = execution.action
        needed = policy.needs_approval(call, action, narrowed=self._checkpoints.is_narrowed(action))
        if isinstance(action, KeystrokeAction) and action.verdict.grade <= Grade.OPAQUE:
            return Answer(True, f"access to {action.terminal_id}")
        with self._checkpoints.question(call, execution) as about_problem:
            if needed and not about_problem:
                execution.waiver = self.waiver(action)
            if not about_problem and (execution.waiver or not needed):
                return None
            if not about_problem and (in_advance := auto_approval.answer(action, self.grade)):
                return in_advance
            answer = await self._approvals.ask(call, about_problem or action)
        # The grant or the host's mode may have changed while the person was thinking.
        policy.needs_approval(call, replace(action, host=self._hosts.current(action.host)))
        return answer


def _as_command(action: Action) -> CommandAction | None:
    return action if isinstance(action, CommandAction) else action.equivalent
