"""Opens, tracks and closes the terminals that callers start with `shell_open`."""

import asyncio
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import anyio

from shellquay import COMMAND_MARKER, Call, Host, ProcessTree, QuayError, Result, Runtime, Source, Verdict, shorten
from shellquay_terminal.agent_input import FREE_TYPING, AgentInput, fence_refusal
from shellquay_terminal.emulator import TERM, load_emulator
from shellquay_terminal.handlers import ToolHandlers
from shellquay_terminal.terminal import Terminal
from shellquay_terminal.tools import OpenArguments, TerminalIdArguments

_LIST_PROCESSES_TIMEOUT_SEC = 0.5
_ANY_SHELL = 'command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"'


@dataclass(eq=False)
class _ManagedTerminal:
    owner: str
    handlers: ToolHandlers
    processes: ProcessTree
    event: dict[str, Any]
    starting: asyncio.Task[None]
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
        host = await runtime.pipeline.reach(call, arguments.host)
        if not host.transport.has_posix_shell(host):
            raise QuayError("unsupported_shell", f"Host {host.name} has no POSIX shell to start a program with.")
        self._check_limit(call, host)
        action = runtime.pipeline.classify(Source(arguments.command, terminal=True), host)
        verdict = Verdict.of(*action.verdict.findings, FREE_TYPING, *fence_refusal(host))
        async with await runtime.pipeline.admit(call, replace(action, verdict=verdict)) as ticket:
            await runtime.learn_secrets(host)
            self._check_limit(call, host)
            call.principal.check()
            managed = self._start(call, host, arguments)
            terminal_id = managed.handlers.terminal.id
            try:
                await asyncio.shield(managed.starting)
            except BaseException:
                self._close(managed)
                raise
            await ticket.finish("ok", session_id=terminal_id)
        return {"terminal_id": terminal_id, **({"approval": ticket.approval_note} if ticket.approval_note else {})}

    async def close(self, call: Call, arguments: TerminalIdArguments) -> Result:
        if managed := self._owned_by(call.principal.id).get(arguments.terminal_id):
            await asyncio.shield(self._close(managed))
        return {"closed": managed is not None}

    async def release(self, principal_id: str | None) -> None:
        owned = [each for each in self._terminals.values() if principal_id in (None, each.owner)]
        await asyncio.shield(asyncio.gather(*map(self._close, owned)))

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

    def _start(self, call: Call, host: Host, arguments: OpenArguments) -> _ManagedTerminal:
        """Start a terminal in a task. It is registered immediately, so that `release` finds it while it starts."""
        journal = self._runtime.journal
        terminal = Terminal(host, self._runtime.masker, arguments.rows, arguments.cols)
        processes = ProcessTree(host)
        event = journal.describe(call, host, terminal.id, None)
        shell = [*shlex.split(host.settings.shell), "-c"] if host.settings.shell else ["sh", "-c", _ANY_SHELL]

        async def start() -> None:
            await terminal.start(
                ["env", f"TERM={TERM}", f"{COMMAND_MARKER}={processes.marker(1)}", *shell, arguments.command]
            )
            await journal.note({"event": "session_opened", **event}, host)

        handlers = ToolHandlers(terminal, AgentInput(self._runtime, terminal, fence_refusal))
        self._terminals[terminal.id] = _ManagedTerminal(
            call.principal.id, handlers, processes, event, asyncio.create_task(start())
        )
        return self._terminals[terminal.id]

    def _close(self, managed: _ManagedTerminal) -> asyncio.Task[None]:
        managed.closing = managed.closing or asyncio.create_task(self._end(managed))
        return managed.closing

    async def _end(self, managed: _ManagedTerminal) -> None:
        terminal = managed.handlers.terminal
        try:
            if (await asyncio.gather(managed.starting, return_exceptions=True))[0] is not None:
                return
            # List the processes before hanging up. A child that has cleared its environment can be identified only
            # while its parent is alive.
            with anyio.move_on_after(_LIST_PROCESSES_TIMEOUT_SEC), suppress(QuayError):
                await managed.processes.list()
            await asyncio.gather(terminal.close(), self._kill_processes(managed.processes))
            await self._runtime.journal.note({"event": "session_closed", **managed.event}, terminal.host)
        finally:
            del self._terminals[terminal.id]

    async def _kill_processes(self, processes: ProcessTree) -> None:
        # If the host is unreachable, hanging up is all that can be done.
        with suppress(QuayError):
            await processes.end_command(1)
