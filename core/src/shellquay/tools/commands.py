"""`exec` and `session_exec`."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal

from pydantic import Field

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.calls import Arguments, Call, Result, Tool
from shellquay.contracts.confinement import Confinement
from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError, Refusal
from shellquay.hosts import Hosts
from shellquay.output.budget import EVERYTHING, Budget
from shellquay.output.capture import Capture
from shellquay.output.masking import Masker
from shellquay.pipeline.execution import Execution
from shellquay.pipeline.grader import check_command
from shellquay.pipeline.pipeline import Pipeline
from shellquay.sessions import environment
from shellquay.sessions.job_audit import audit_fields
from shellquay.sessions.jobs import Job
from shellquay.sessions.links import before_sending
from shellquay.sessions.native import execute_natively
from shellquay.sessions.registry import Sessions
from shellquay.sessions.session import Session
from shellquay.tools.results import Results

DEFAULT_WAIT_SEC = 45
_SHORTEST_DEFAULT_WAIT_SEC = 5


class _Run(Arguments):
    command: str
    timeout_sec: float | None = Field(default=None, gt=0, description="Interrupt it after this long")
    wait_sec: float = Field(default=DEFAULT_WAIT_SEC, ge=0, description="Return a job after this long (45)")
    background: bool = Field(default=False, description="Return a job at once")
    detach: bool = Field(default=False, description="A job that outlasts the link, session and server")
    budget: Budget | None = Field(default=None, description="Keep n lines, RE2 matches, or max_chars")

    @property
    def is_job(self) -> bool:
        return self.background or self.detach

    def timeout_on(self, host: Host) -> float | None:
        return self.timeout_sec or (None if self.is_job else host.settings.default_timeout_sec or None)


class _Exec(_Run):
    host: str | None = Field(default=None, description="From list_hosts (local)")
    cwd: str | None = None


class _SessionExec(_Run):
    session_id: str


class _Format(Arguments):
    format: Literal["text", "json"] = Field(default="text", description="json: parse ps, df, docker ps, JSON output…")


class _Unconfined(Arguments):
    unconfined: bool = Field(default=False, description="Write outside the workspace, or use sudo; asks the user")


class CommandTools:
    def __init__(self, hosts: Hosts, pipeline: Pipeline, sessions: Sessions, masker: Masker, results: Results) -> None:
        self._hosts = hosts
        self._pipeline = pipeline
        self._sessions = sessions
        self._masker = masker
        self._results = results

    def tools(self, *, with_format: bool) -> list[Tool[Any]]:
        optional: dict[type[Arguments], bool] = {_Format: with_format, _Unconfined: self._sessions.confinements.active}
        extensions = tuple(model for model, offered in optional.items() if offered)
        once = (
            "Run one shell command in a fresh shell and return stdout, stderr and exit_code. Nothing carries over "
            "to the next call; for that, use a session. stdin is closed and there is no terminal."
        )
        in_session = (
            "Run a shell command in a session. Folder, variables, functions and virtualenv persist, also after "
            "exit or a timeout. With background, it gets a copy of them and the session stays free."
        )
        return [
            Tool("exec", once, _Exec, self._exec, asks=True, extensions=extensions),
            Tool("session_exec", in_session, _SessionExec, self._session_exec, asks=True, extensions=extensions),
        ]

    async def _exec(self, call: Call, arguments: _Exec) -> Result:
        host = await self._hosts.resolve(call.principal, arguments.host)
        await self._connect(call, arguments, host)
        if not host.transport.has_posix_shell(host):
            return await self._exec_natively(call, arguments, host)
        # The shell comes first, so that the command is graded and shown with the folder that it will run in.
        async with before_sending(host, arguments.timeout_on(host)):
            shell, _ = await self._sessions.create_single_use(call, host, arguments.cwd)
            async with self._sessions.closing_on_failure(shell):
                await self._sessions.retries.catch_up(host)

        async def work(execution: Execution) -> Result:
            job = self._new_job(call, arguments, execution)
            async with _sudo_for(execution, job):
                async with _confinement_for(execution, shell) as confinement:
                    await shell.confine(confinement, job)
                await self._start_in(shell, arguments, execution, job)
            return await self._first_result(call, arguments, job)

        try:
            return await self._pipeline.run(call, _action(arguments, host, shell), work)
        finally:
            self._sessions.close_if_unused(shell)

    async def _exec_natively(self, call: Call, arguments: _Exec, host: Host) -> Result:
        if arguments.cwd or arguments.detach:
            raise QuayError("unsupported_shell", f"cwd and detach need a POSIX shell, which host {host.name} lacks.")

        async def work(execution: Execution) -> Result:
            job = self._new_job(call, arguments, execution)
            self._start(job, execution, partial(execute_natively, job, arguments.timeout_on(host), self._masker))
            return await self._first_result(call, arguments, job)

        return await self._pipeline.run(call, _action(arguments, host, None), work)

    async def _session_exec(self, call: Call, arguments: _SessionExec) -> Result:
        async with self._sessions.hold(call, arguments.session_id) as session:
            host, timeout_sec = session.host, arguments.timeout_on(session.host)
            await self._connect(call, arguments, host)
            async with before_sending(host, timeout_sec):
                await session.make_ready()
                await self._sessions.retries.catch_up(host)

            async def work(execution: Execution) -> Result:
                job = self._new_job(call, arguments, execution, session.budget)
                async with _sudo_for(execution, job):
                    async with before_sending(host, timeout_sec):
                        shell = await self._shell_for(call, session, execution, job)
                    await self._start_in(shell, arguments, execution, job)
                return await self._first_result(call, arguments, job)

            return await self._pipeline.run(call, _action(arguments, host, session), work)

    async def _shell_for(self, call: Call, session: Session, execution: Execution, job: Job) -> Session:
        """The session itself, or a copy of it for a background job."""
        await session.make_ready()  # A person may have taken minutes to answer.
        async with _confinement_for(execution, session) as confinement:
            if not job.background:
                await session.confine(confinement, job)
                return session
            shell, losses = await self._sessions.create_single_use(call, session.host, None, session, confinement)
        if losses:
            job.hints.append(f"The job has the session's state, except for: {', '.join(losses)}.")
        return shell

    async def _connect(self, call: Call, arguments: _Run, host: Host) -> None:
        """Bad arguments are refused first, since connecting may ask a person."""
        check_command(arguments.command)
        host.encode(arguments.command, "command")
        if arguments.detach and call.principal.remote:
            message = "detach is refused under a grant, because the job could outlast it."
            refusal = Refusal("command_denied", message, by="grant")
            await self._pipeline.record_refusal(call, self._pipeline.grade(_action(arguments, host, None)), refusal)
            raise refusal
        await self._pipeline.connect(call, host, arguments.timeout_on(host))

    def _new_job(self, call: Call, arguments: _Run, execution: Execution, budget: Budget | None = None) -> Job:
        action, budget = execution.action, arguments.budget or budget or EVERYTHING
        captures = [Capture(self._masker, budget.grep, encoding=action.host.settings.encoding) for _ in range(2)]
        job = Job(action, call.principal.id, captures, budget, execution.rewrite, cwd=action.cwd or "")
        job.background, job.detached, job.fields = arguments.is_job, arguments.detach, dict(execution.fields)
        job.confinement = execution.confinement
        job.hints += filter(None, [environment.take_hint(action.host)])
        return job

    async def _start_in(self, shell: Session, arguments: _Run, execution: Execution, job: Job) -> None:
        timeout_sec = arguments.timeout_on(shell.host)
        if job.detached:
            try:
                await self._sessions.detached.start(job, shell, timeout_sec, execution.intent, execution.hand_over)
            finally:
                self._sessions.close_if_unused(shell)
            execution.outlived_by(partial(_has_ended, job))
            if job.sudo:
                job.sudo.close(after=job.ended)
        else:
            self._sessions.occupy(shell, job)
            self._start(job, execution, partial(shell.execute, job, timeout_sec))

    def _start(self, job: Job, execution: Execution, execute: Callable[[], Awaitable[None]]) -> None:
        async def run_to_end() -> None:
            await job.complete(execute, "Running the command")
            if job.sudo:
                job.sudo.close(after=job.successor.ended if job.successor else None)
            if job.successor and not job.successor.done:
                execution.outlived_by(partial(_has_ended, job.successor))
            if job.confinement and not job.successor:
                job.confinement.clean_up(ran=True)
            execution.report(**await audit_fields(job, self._masker))

        def finish(recorded: asyncio.Future[bool]) -> None:
            if recorded.cancelled() or recorded.exception() or not recorded.result():
                job.hints.append("The command ran, but its result could not be written to the audit log.")
            job.finish()
            self._sessions.jobs.trim(job)

        execution.continue_with(run_to_end).add_done_callback(finish)

    async def _first_result(self, call: Call, arguments: _Run, job: Job) -> Result:
        try:
            if not arguments.is_job:
                await job.wait(_wait_left(call, arguments))
        except asyncio.CancelledError:
            self._sessions.jobs.add(job)
            job.stop()
            raise
        if not job.done:
            self._sessions.jobs.add(job)
            return await self._results.deliver(job)
        try:
            return await self._results.deliver(job)
        finally:
            job.captures = ()  # A session remembers its last job, which must not keep output past the store's limits.


@asynccontextmanager
async def _sudo_for(execution: Execution, job: Job) -> AsyncIterator[None]:
    """Get any password that the command needs, for a block that starts it."""
    # An unasked command stays confined, and sudo can't work there.
    usable = execution.approved or execution.confinement is None
    if execution.sudo and usable and any(each.program == "sudo" for each in job.action.script.commands):
        job.sudo = await execution.sudo.open(job.hints)
    try:
        yield
    except BaseException:
        if job.sudo:
            job.sudo.close()
        raise


@asynccontextmanager
async def _confinement_for(execution: Execution, session: Session) -> AsyncIterator[Confinement | None]:
    """The command's limits, for a block that gets it a shell with them."""
    if (plan := execution.confinement) is None:
        yield None
        return
    try:
        yield await plan.prepare(session.shell.confinement, approved=execution.approved)
    except BaseException:
        plan.clean_up(ran=False)
        raise


def _action(arguments: _Run, host: Host, shell: Session | None) -> CommandAction:
    return CommandAction(
        host,
        arguments.command,
        session_id=shell.id if shell and not shell.single_use else None,
        cwd=shell.cwd if shell else None,
        shell_state=shell.shell_state if shell else None,
        wants_json=arguments.section(_Format).format == "json",
        timeout_sec=arguments.timeout_on(host),
        unconfined=arguments.section(_Unconfined).unconfined,
        detached=arguments.detach,
    )


async def _has_ended(job: Job) -> bool:
    """Wait for a job. False if it was lost sight of instead."""
    await job.ended()
    return job.error is None


def _wait_left(call: Call, arguments: _Run) -> float:
    """By default, time spent queueing or being approved counts too, since clients give up after a minute."""
    if "wait_sec" in arguments.model_fields_set:
        return arguments.wait_sec
    return max(_SHORTEST_DEFAULT_WAIT_SEC, call.started + DEFAULT_WAIT_SEC - time.monotonic())
