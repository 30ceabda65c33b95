"""Sends an agent's input to a terminal. Each input is checked against policy, audited, and typed at most once."""

import asyncio
import hashlib
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import count

from shellquay import (
    Call,
    Cleaner,
    Execution,
    Fence,
    Finding,
    Grade,
    Host,
    KeystrokeAction,
    QuayError,
    Result,
    Runtime,
    SessionInfo,
)
from shellquay_terminal.keys import key_bytes
from shellquay_terminal.terminal import Terminal

MAX_OPERATIONS = 10_000
"""The most operation ids remembered for each caller on each terminal."""
ECHO_TIMEOUT_SEC = 1.0
_ECHO_SAMPLE_CHARS = 16
_ECHO_LINE_BYTES = 16 * 1024

# Reasons with the same grade are sorted. The capital letter sorts this one first, into the part of the prompt that
# every client shows.
FREE_TYPING = Finding(Grade.OPAQUE, "The agent will be able to type freely in this terminal, without asking again")


def fence_refusal(host: Host, session: SessionInfo | None = None) -> list[Finding]:
    if Fence(host.settings.allow, host.settings.deny):
        fenced, tool = f"host {host.name}", "exec"
    elif session and Fence(session.allow, session.deny):
        fenced, tool = f"session {session.id}", "session_exec"
    else:
        return []
    reason = f"Refused: {fenced} has an allow or deny list, which typing could get around. Use {tool}."
    return [Finding(Grade.OPAQUE, reason, refusal="command_denied")]


@dataclass(frozen=True)
class Input:
    text: str = ""
    enter: bool = False
    key: str = ""

    def audit_text(self, shown: bool) -> str:
        if self.key:
            return f"[{self.key}]"
        return (self.text if shown else "[input not shown]") + (" [enter]" if self.enter else "")


@dataclass(slots=True)
class _Operation:
    digest: bytes
    delivered: bool = False

    def result(self) -> Result:
        if self.delivered:
            return {"status": "delivered"}
        return {"status": "delivery_uncertain", "hint": "Part of it may have been typed. Look at the screen."}


class AgentInput:
    def __init__(
        self, runtime: Runtime, terminal: Terminal, extra_findings: Callable[[Host], list[Finding]] = lambda host: []
    ) -> None:
        self._runtime = runtime
        self._terminal = terminal
        self._extra_findings = extra_findings
        # Keyed by id and not by principal, so that a retry under a later grant is still recognised.
        self._operations: dict[str, _Operation] = {}
        self._counts: Counter[str] = Counter()
        self._lock = asyncio.Lock()

    async def type(self, call: Call, operation_id: str, given: Input, on_write: Callable[[], None]) -> Result:
        """Type the input, unless this operation was already sent."""
        digest = hashlib.sha256(repr(given).encode()).digest()
        async with self._lock:
            if earlier := self._operations.get(operation_id):
                return self._repeated(earlier, digest)
            self._terminal.host.encode(given.text, "text")
            echoes = True if given.key else await self._terminal.pty.echoes()
            terminal, operation = self._terminal, _Operation(digest)

            async def work(execution: Execution) -> Result:
                # Nothing may be awaited between this check and the write.
                self._check_allowed(call, execution)
                self._operations[operation_id] = operation
                self._counts[call.principal.id] += 1
                on_write()
                echo = None if echoes is not None else _EchoDetector(terminal, given.text)
                try:
                    operation.delivered = await terminal.type_as_agent(self._bytes(given))
                finally:
                    if not operation.delivered:
                        execution.report("interrupted", message="delivery_uncertain")
                    if echo:
                        recording = execution.continue_with(partial(_audit_if_echoed, execution, given, echo))
                        terminal.in_background(asyncio.wait([recording]))
                return {}

            host = self._runtime.hosts.current(terminal.host)
            text, findings = given.audit_text(shown=bool(echoes)), self._extra_findings(host)
            action = KeystrokeAction(host, text, session_id=terminal.id, terminal_id=terminal.id, findings=findings)
            await self._runtime.pipeline.run(call, action, work)
            return operation.result()

    def _repeated(self, earlier: _Operation, digest: bytes) -> Result:
        """A caller that reuses an id may mean new input, so it is always told that nothing was typed."""
        unused = next(each for each in map(str, count(len(self._operations) + 1)) if each not in self._operations)
        advice = f'use a new operation_id, such as "{unused}".'
        if earlier.digest != digest:
            message = f"That operation_id was used for other input. Nothing was typed; {advice}"
            raise QuayError("operation_conflict", message)
        hint = f"This is the result of an earlier call. Nothing was typed now; to type it again, {advice}"
        return earlier.result() | {"repeated": True, "hint": hint}

    def _check_allowed(self, call: Call, execution: Execution) -> None:
        try:
            if self._counts[call.principal.id] >= MAX_OPERATIONS:
                raise QuayError(
                    "input_not_allowed",
                    f"You have sent {MAX_OPERATIONS} inputs to this terminal, and no more can be remembered. "
                    "Nothing was typed. Use a new terminal or a new grant.",
                )
            self._terminal.check_agent_input()
        except QuayError:
            execution.report("refused", refused_by="terminal")
            raise

    def _bytes(self, given: Input) -> bytes:
        if given.key:
            return key_bytes(given.key, self._terminal.emulator)
        return self._terminal.host.encode(given.text, "text") + (b"\r" if given.enter else b"")


async def _audit_if_echoed(execution: Execution, given: Input, echo: "_EchoDetector") -> None:
    if await echo.seen():
        execution.report(command=given.audit_text(shown=True))


class _EchoDetector:
    """Detects whether input is echoed when the PTY can't tell: in raw mode, for example under a line editor."""

    def __init__(self, terminal: Terminal, text: str) -> None:
        self._terminal = terminal
        self._sample = "".join(text.strip().partition("\t")[0].split())[:_ECHO_SAMPLE_CHARS].encode()
        self._output = bytearray()
        terminal.listeners.append(self._collect)

    async def seen(self) -> bool:
        """Return whether the input was echoed. Only an immediate echo counts: a program may print a password later."""
        deadline = time.monotonic() + ECHO_TIMEOUT_SEC
        try:
            while True:
                line, ended, _ = bytes(self._output).partition(b"\n")
                at_once = line.lstrip(b" ").startswith((self._sample[:1], b"\x1b", b"\r", b"\b"))
                drawn = Cleaner().feed(line.translate(None, b"\r\b ") + b"\n").strip()
                wrapped = ended and drawn and self._sample.startswith(drawn)
                if at_once and (self._sample in drawn or wrapped):
                    return True
                left = deadline - time.monotonic()
                if ended or left <= 0 or not self._terminal.running:
                    return False
                await self._terminal.changed(self._terminal.changes, left)
        finally:
            self._terminal.listeners.remove(self._collect)

    def _collect(self, data: bytes) -> None:
        self._output += data[: _ECHO_LINE_BYTES - len(self._output)]
