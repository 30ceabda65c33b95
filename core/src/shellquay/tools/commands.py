"""`exec` and `session_exec`: a command's way through the pipeline."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from shellquay.audit import Ticket
from shellquay.contracts.calls import Arguments, Call, Result, Tool
from shellquay.contracts.hosts import Host
from shellquay.contracts.syntax import Source
from shellquay.errors import QuayError
from shellquay.output.budget import EVERYTHING, Budget
from shellquay.output.capture import Capture
from shellquay.pipeline.grader import check_command
from shellquay.sessions import environment
from shellquay.sessions.jobs import Job
from shellquay.sessions.links import PROBE_WITHIN_SEC, Unreachable, while_reachable
from shellquay.sessions.native import execute_natively
from shellquay.sessions.session import Session
from shellquay.tools.results import Results

if TYPE_CHECKING:
    from shellquay.runtime import Runtime

DEFAULT_WAIT_SEC = 45
_SHORTEST_DEFAULT_WAIT_SEC = 5
_SHORTEST_CONNECT_SEC = 3
_LONG_COMMAND_CHARS = 16_000

logger = logging.getLogger(__name__)


class _Run(Arguments):
    command: str
    timeout_sec: float | None = Field(default=None, gt=0, description="Interrupt it after this long")
    wait_sec: float = Field(default=DEFAULT_WAIT_SEC, ge=0, description="Return a job after this long (45)")
    background: bool = Field(default=False, description="Return a job at once")
    detach: bool = Field(default=False, description="Like background, and it outlasts the link, session and server")
    budget: Budget | None = Field(default=None, description="Keep n lines, RE2 matches, or max_chars")


class _Exec(_Run):
    host: str | None = Field(default=None, description="From list_hosts (local)")
    cwd: str | None = None


class _SessionExec(_Run):
    session_id: str


class _Format(Arguments):
    format: Literal["text", "json"] = Field(default="text", description="json: parse ps, df, docker ps, JSON output…")


class CommandTools:
    def __init__(self, runtime: Runtime, results: Results) -> None:
        self._runtime = runtime
        self._pipeline = runtime.pipeline
        self._sessions = runtime.sessions
        self._results = results

    def tools(self) -> list[Tool[Any]]:
        extensions = (_Format,) if self._runtime.rewriters else ()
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
        _check(call, arguments)
        host = await self._runtime.hosts.resolve(call.principal, arguments.host)
        with _unsent():
            await self._pipeline.connect(call, host, _patience(host, arguments))
            if host.transport.has_posix_shell(host):
                # The shell comes first, so that the command is graded and shown with the folder that it will run in.
                async with _in_time(host, arguments):
                    shell, _ = await self._sessions.create_single_use(call, host, arguments.cwd)
        if not host.transport.has_posix_shell(host):
            if arguments.cwd or arguments.detach:
                message = f"cwd and detach need a POSIX shell, which host {host.name} lacks."
                raise QuayError("unsupported_shell", message)
            job, ticket = await self._admit(call, arguments, host, None, None)
            return await self._run(call, job, ticket, arguments, partial(execute_natively, masker=self._runtime.masker))
        async with self._sessions.closing_on_failure(shell):
            job, ticket = await self._admit(call, arguments, host, shell.cwd, None)
        return await self._run(call, job, ticket, arguments, shell.execute, shell)

    async def _session_exec(self, call: Call, arguments: _SessionExec) -> Result:
        _check(call, arguments)
        async with self._sessions.hold(call, arguments.session_id) as session:
            with _unsent():
                await self._pipeline.connect(call, session.host, _patience(session.host, arguments))
                async with _in_time(session.host, arguments):
                    await session.make_ready()
            job, ticket = await self._admit(call, arguments, session.host, session.cwd, session)
            shell = session
            try:
                with _unsent():
                    async with _in_time(session.host, arguments):
                        # A person may have taken minutes to answer.
                        await session.make_ready()
                        if job.background:
                            shell, losses = await self._sessions.create_single_use(call, session.host, like=session)
                            if losses:
                                job.hints.append(f"The job has the session's state, except for: {', '.join(losses)}.")
            except BaseException as error:
                await ticket.fail(error)
                raise
            return await self._run(call, job, ticket, arguments, shell.execute, shell)

    async def _admit(
        self, call: Call, arguments: _Run, host: Host, cwd: str | None, session: Session | None
    ) -> tuple[Job, Ticket]:
        host.encode(arguments.command, "command")
        await self._sessions.retries.catch_up(host)
        source = Source(arguments.command, cwd)
        session_id, fence = (session.id, session.fence) if session else (None, None)
        fields: Result = {}
        rewrite = None
        if arguments.section(_Format).format == "json":
            rewrite = await self._pipeline.rewrite(source, host, fence)
            if rewrite is None:
                fields["parse_error"] = "not_rewritable"
            elif rewrite.command != source.text:
                source = Source(rewrite.command, cwd)
                fields["command"] = self._runtime.masker.command(rewrite.command)
        classify = partial(self._pipeline.classify, source, host, session_id, fence)
        # Grading thousands of commands takes seconds, which other sessions must not wait for.
        action = await asyncio.to_thread(classify) if len(source.text) > _LONG_COMMAND_CHARS else classify()
        ticket = await self._pipeline.admit(call, action)
        try:
            with _unsent():
                async with _in_time(host, arguments):
                    for observer in self._runtime.observers:
                        fields |= await observer.before_command(action)
            call.principal.check()
        except BaseException as error:
            await ticket.fail(error)
            raise
        if ticket.approval_note:
            fields["approval"] = ticket.approval_note
        budget = arguments.budget or (session and session.budget) or EVERYTHING
        captures = [Capture(self._runtime.masker, budget.grep, encoding=host.settings.encoding) for _ in range(2)]
        job = Job(action, call.principal.id, captures, budget, rewrite, cwd=cwd or "", fields=fields)
        job.background, job.detached = arguments.background or arguments.detach, arguments.detach
        job.hints += filter(None, [environment.take_hint(host)])
        return job, ticket

    async def _run(
        self,
        call: Call,
        job: Job,
        ticket: Ticket,
        arguments: _Run,
        execute: Callable[[Job, float | None], Awaitable[None]],
        shell: Session | None = None,
    ) -> Result:
        timeout_sec = _timeout(job.action.host, arguments)
        if shell and job.detached:
            try:
                await self._results.detached.start(job, shell, timeout_sec, ticket.fields)
            except BaseException as error:
                await ticket.fail(error)
                raise
            finally:
                self._sessions.spawn(self._sessions.destroy(shell))
            return await self._results.deliver(job)
        if shell:
            shell.foreground = job
        self._sessions.spawn(self._drive(job, ticket, execute(job, timeout_sec), shell))
        try:
            if not arguments.background:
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

    async def _drive(self, job: Job, ticket: Ticket, execution: Awaitable[None], shell: Session | None) -> None:
        try:
            await execution
        except QuayError as error:
            job.error = error
        except Exception as error:
            logger.exception("Running a command failed")
            job.error = QuayError("internal_error", f"Running the command failed ({type(error).__name__}).")
        try:
            job.close_output()
            await self._results.audit(job, ticket)
        finally:
            if shell:
                shell.foreground = None
            job.finish()
            self._sessions.jobs.trim(job)
        if shell and shell.single_use:
            await self._sessions.close_after(shell, job)


def _check(call: Call, arguments: _Run) -> None:
    check_command(arguments.command)
    if arguments.detach and call.principal.remote:
        raise QuayError("command_denied", "detach is refused under a grant, because the job would outlast the grant.")


def _timeout(host: Host, arguments: _Run) -> float | None:
    is_job = arguments.background or arguments.detach
    return arguments.timeout_sec or (None if is_job else host.settings.default_timeout_sec or None)


def _patience(host: Host, arguments: _Run) -> float | None:
    """How long to wait for a connection."""
    timeout_sec = _timeout(host, arguments)
    return timeout_sec and max(timeout_sec, _SHORTEST_CONNECT_SEC)


def _in_time(host: Host, arguments: _Run) -> AbstractAsyncContextManager[None]:
    """Give up on a silent host by about the time when the command would time out."""
    timeout_sec = _timeout(host, arguments)
    return while_reachable(host, timeout_sec and max(timeout_sec - PROBE_WITHIN_SEC, 0.5))


@contextmanager
def _unsent() -> Iterator[None]:
    try:
        yield
    except Unreachable as error:
        raise QuayError(error.code, f"{error.message} The command was not sent, and never will be.") from None


def _wait_left(call: Call, arguments: _Run) -> float:
    """By default, time spent queueing or being approved counts too, since clients give up after a minute."""
    if "wait_sec" in arguments.model_fields_set:
        return arguments.wait_sec
    return max(_SHORTEST_DEFAULT_WAIT_SEC, call.started + DEFAULT_WAIT_SEC - time.monotonic())
