"""The terminals that callers open with `shell_open`."""

import asyncio
import shlex
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import anyio

from shellquay import COMMAND_MARKER, Call, ProcessTree, Host, QuayError, Result, Runtime, Source, Verdict, shorten
from shellquay_terminal.desk import Desk
from shellquay_terminal.emulator import TERM
from shellquay_terminal.terminal import Terminal
from shellquay_terminal.tools import Named, OpenArguments
from shellquay_terminal.typist import FREE_TYPING, Typist, fence_refusal

_SURVEY_WITHIN_SEC = 0.5
_ANY_SHELL = 'command -v bash >/dev/null && exec bash -c "$0"; exec sh -c "$0"'


@dataclass(eq=False)
class _Opened:
    owner: str
    desk: Desk
    family: ProcessTree
    event: dict[str, Any]
    starting: asyncio.Task[None]
    closing: asyncio.Task[None] | None = None


class OpenedTerminals:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._opened: dict[str, _Opened] = {}

    def find(self, call: Call) -> Desk:
        terminal_id = call.arguments.section(Named).terminal_id
        own = self._own(call.principal.id)
        if terminal_id not in own:
            message = f"There is no terminal {shorten(terminal_id, 40)!r}. Yours: {', '.join(own) or 'none'}."
            raise QuayError("terminal_not_found", f"{message} shell_open starts one.")
        return own[terminal_id].desk

    async def open(self, call: Call, arguments: OpenArguments) -> Result:
        runtime = self._runtime
        host = await runtime.pipeline.reach(call, arguments.host)
        if not host.transport.has_posix_shell(host):
            raise QuayError("unsupported_shell", f"Host {host.name} has no POSIX shell to start a program with.")
        self._require_room(call, host)
        action = runtime.pipeline.classify(Source(arguments.command, terminal=True), host)
        verdict = Verdict.of(*action.verdict.findings, FREE_TYPING, *fence_refusal(host))
        async with await runtime.pipeline.admit(call, replace(action, verdict=verdict)) as ticket:
            await runtime.learn_secrets(host)
            self._require_room(call, host)
            call.principal.check()
            opened = self._start(call, host, arguments)
            terminal_id = opened.desk.terminal.id
            try:
                await asyncio.shield(opened.starting)
            except BaseException:
                self._close(opened)
                raise
            await ticket.finish("ok", session_id=terminal_id)
        return {"terminal_id": terminal_id, **({"approval": ticket.approval_note} if ticket.approval_note else {})}

    async def close(self, call: Call, arguments: Named) -> Result:
        if opened := self._own(call.principal.id).get(arguments.terminal_id):
            await asyncio.shield(self._close(opened))
        return {"closed": opened is not None}

    async def release(self, principal_id: str | None) -> None:
        owned = [each for each in self._opened.values() if principal_id in (None, each.owner)]
        await asyncio.shield(asyncio.gather(*map(self._close, owned)))

    def _own(self, principal_id: str) -> dict[str, _Opened]:
        return {name: each for name, each in self._opened.items() if each.owner == principal_id and not each.closing}

    def _require_room(self, call: Call, host: Host) -> None:
        hosts = [each.desk.terminal.host.name for each in self._opened.values() if not each.closing]
        if len(hosts) >= self._runtime.config.settings.max_sessions or (
            hosts.count(host.name) >= host.settings.max_sessions
        ):
            own = ", ".join(self._own(call.principal.id)) or "none"
            message = f"As many terminals are open as max_sessions allows. End one with shell_close. Yours: {own}."
            raise QuayError("session_limit_exceeded", message)

    def _start(self, call: Call, host: Host, arguments: OpenArguments) -> _Opened:
        """Registered at once, so that a release in the meantime finds it."""
        journal = self._runtime.journal
        terminal = Terminal(host, self._runtime.masker, arguments.rows, arguments.cols)
        family = ProcessTree(host)
        event = journal.describe(call, host, terminal.id, None)
        shell = [*shlex.split(host.settings.shell), "-c"] if host.settings.shell else ["sh", "-c", _ANY_SHELL]

        async def start() -> None:
            await terminal.start(
                ["env", f"TERM={TERM}", f"{COMMAND_MARKER}={family.marker(1)}", *shell, arguments.command]
            )
            await journal.note({"event": "session_opened", **event}, host)

        desk = Desk(terminal, Typist(self._runtime, terminal, fence_refusal))
        self._opened[terminal.id] = _Opened(call.principal.id, desk, family, event, asyncio.create_task(start()))
        return self._opened[terminal.id]

    def _close(self, opened: _Opened) -> asyncio.Task[None]:
        opened.closing = opened.closing or asyncio.create_task(self._end(opened))
        return opened.closing

    async def _end(self, opened: _Opened) -> None:
        terminal = opened.desk.terminal
        try:
            if (await asyncio.gather(opened.starting, return_exceptions=True))[0] is not None:
                return
            # A child that has cleared its environment can be told only while its parent lives.
            with anyio.move_on_after(_SURVEY_WITHIN_SEC), suppress(QuayError):
                await opened.family.list()
            await asyncio.gather(terminal.close(), self._sweep(opened.family))
            await self._runtime.journal.note({"event": "session_closed", **opened.event}, terminal.host)
        finally:
            del self._opened[terminal.id]

    async def _sweep(self, family: ProcessTree) -> None:
        # On a host that is out of reach, the hang-up is all that can be done.
        with suppress(QuayError):
            await family.end_command(1)
