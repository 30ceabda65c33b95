"""Opens, tracks and closes the terminals that callers start with `shell_open`."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

import anyio

from shellquay import (
    COMMAND_MARKER,
    Call,
    CommandAction,
    Execution,
    Host,
    ProcessTree,
    QuayError,
    Result,
    Runtime,
    SessionInfo,
    launcher,
    mark_masked,
    shorten,
)
from shellquay_terminal.agent_input import FREE_TYPING, AgentInput, fence_refusal
from shellquay_terminal.attach_server import AttachServer
from shellquay_terminal.emulator import TERM, load_emulator
from shellquay_terminal.environment import Environment
from shellquay_terminal.handlers import ToolHandlers
from shellquay_terminal.terminal import Terminal
from shellquay_terminal.tools import OpenArguments, TerminalIdArguments

_LIST_PROCESSES_TIMEOUT_SEC = 0.5
_MAX_NAMES_CHARS = 500

_RecordClosing = Callable[[], Awaitable[object]]


@dataclass(eq=False)
class _ManagedTerminal:
    owner: str
    handlers: ToolHandlers
    processes: ProcessTree
    attach_server: AttachServer
    starting: asyncio.Task[_RecordClosing]
    closing: asyncio.Task[None] | None = None


class TerminalManager:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._terminals: dict[str, _ManagedTerminal] = {}

    def find(self, call: Call) -> ToolHandlers:
        terminal_id = call.arguments.section(TerminalIdArguments).terminal_id
        own = self._owned_by(call.principal.id)
        if terminal_id not in own:
            message = f"There is no terminal {shorten(terminal_id, 40)!r}. Yours: {', '.join(own) or 'none'}."
            raise QuayError("terminal_not_found", f"{message} shell_open starts one.")
        return own[terminal_id].handlers

    async def open(self, call: Call, arguments: OpenArguments) -> Result:
        load_emulator()  # Fail before connecting to the host or asking for approval.
        runtime = self._runtime
        environment, session = await self._environment(call, arguments)
        host = environment.host
        self._check_limit(call, host)
        host.encode(arguments.command, "command")

        async def work(execution: Execution) -> Result:
            setup = environment.setup()
            if session and execution.confinement:
                # The session's variables may point at daemons that only confined commands are meant to use.
                setup += os.fsencode((await execution.confinement.prepare(None, approved=execution.approved)).setup)
            prefix = await launcher(host, runtime.masker, setup)
            self._check_limit(call, host)
            call.principal.check()
            managed = self._start(call, environment, arguments, prefix)
            try:
                await asyncio.shield(managed.starting)
            except BaseException:
                self._close(managed)
                raise
            if not session:
                execution.report(session_id=managed.handlers.terminal.id)
            return {"terminal_id": mark_masked(managed.handlers.terminal.id)}

        names = shorten(", ".join(environment.variables), _MAX_NAMES_CHARS)
        action = CommandAction(
            host,
            arguments.command,
            session_id=arguments.session_id,
            cwd=environment.folder,
            shell_state=session.shell_state if session else None,
            detail=f"With these variables of session {arguments.session_id}: {names}" if names else "",
            terminal=True,
            findings=[FREE_TYPING, *fence_refusal(host, session)],
        )
        return await runtime.pipeline.run(call, action, work)

    async def close(self, call: Call, arguments: TerminalIdArguments) -> Result:
        if managed := self._owned_by(call.principal.id).get(arguments.terminal_id):
            await asyncio.shield(self._close(managed))
        return {"closed": managed is not None}

    async def release(self, principal_id: str | None) -> None:
        owned = [each for each in self._terminals.values() if principal_id in (None, each.owner)]
        await asyncio.shield(asyncio.gather(*map(self._close, owned)))

    async def _environment(self, call: Call, arguments: OpenArguments) -> tuple[Environment, SessionInfo | None]:
        pipeline = self._runtime.pipeline
        if arguments.session_id is None:
            host = await pipeline.reach(call, arguments.host)
            if not host.transport.has_posix_shell(host):
                raise QuayError("unsupported_shell", f"Host {host.name} has no POSIX shell to start a program with.")
            return await Environment.find(host, arguments.cwd, None), None
        async with self._runtime.sessions.hold(call, arguments.session_id) as session:
            if arguments.host not in (None, session.host.name):
                raise QuayError("invalid_arguments", f"host: the session is on {session.host.name}. Leave host out.")
            await pipeline.connect(call, session.host)
            return await Environment.find(session.host, arguments.cwd, session), session

    def _owned_by(self, principal_id: str) -> dict[str, _ManagedTerminal]:
        return {name: each for name, each in self._terminals.items() if each.owner == principal_id and not each.closing}

    def _check_limit(self, call: Call, host: Host) -> None:
        hosts = [each.handlers.terminal.host.name for each in self._terminals.values() if not each.closing]
        if len(hosts) >= self._runtime.config.settings.max_sessions or (
            hosts.count(host.name) >= host.settings.max_sessions
        ):
            own = ", ".join(self._owned_by(call.principal.id)) or "none"
            message = f"The max_sessions limit on open terminals is reached. End one with shell_close. Yours: {own}."
            raise QuayError("session_limit_exceeded", message)

    def _start(
        self, call: Call, environment: Environment, arguments: OpenArguments, prefix: list[str]
    ) -> _ManagedTerminal:
        """Start a terminal in a task. It is registered immediately, so that `release` finds it while it starts."""
        host, masker = environment.host, self._runtime.masker
        terminal = Terminal(host, masker, arguments.rows, arguments.cols)
        processes = ProcessTree(host)
        facts = {
            "command": masker.command(arguments.command),
            "host": host.name,
            "cwd": environment.folder and masker.text(environment.folder),
            "client": call.client.name,
            "pid": os.getpid(),
            "since": time.time(),
        }
        attach_server = AttachServer(self._runtime, terminal, facts, lambda: self._close(managed))

        async def start() -> _RecordClosing:
            record_closing = await self._runtime.audit.session_opened(call, host, terminal.id, environment.folder)
            variables = [f"TERM={TERM}", f"{COMMAND_MARKER}={processes.marker(1)}"]
            try:
                await terminal.start(["env", *variables, *prefix, *environment.argv(arguments.command)])
            except BaseException:
                await record_closing()
                raise
            if await attach_server.open():
                handlers.password_hint = attach_server.password_hint(call)
            return record_closing

        handlers = ToolHandlers(terminal, AgentInput(self._runtime, terminal, fence_refusal))
        managed = _ManagedTerminal(call.principal.id, handlers, processes, attach_server, asyncio.create_task(start()))
        self._terminals[terminal.id] = managed
        return managed

    def _close(self, managed: _ManagedTerminal) -> asyncio.Task[None]:
        managed.closing = managed.closing or asyncio.create_task(self._end(managed))
        return managed.closing

    async def _end(self, managed: _ManagedTerminal) -> None:
        terminal = managed.handlers.terminal
        try:
            (record_closing,) = await asyncio.gather(managed.starting, return_exceptions=True)
            if isinstance(record_closing, BaseException):
                return
            # List the processes before hanging up. A child that has cleared its environment can be identified only
            # while its parent is alive.
            with anyio.move_on_after(_LIST_PROCESSES_TIMEOUT_SEC), suppress(QuayError):
                await managed.processes.list()
            await asyncio.gather(terminal.close(), self._kill_processes(managed.processes))
            await managed.attach_server.close()
            await record_closing()
        finally:
            del self._terminals[terminal.id]

    async def _kill_processes(self, processes: ProcessTree) -> None:
        # If the host is unreachable, hanging up is all that can be done.
        with suppress(QuayError):
            await processes.end_command(1)
