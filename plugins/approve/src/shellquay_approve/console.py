"""The `console` backend: asks a person at another terminal, for clients that can't show a prompt."""

import asyncio
import math
import shlex
import time
from pathlib import Path

from shellquay import (
    Answer,
    ApprovalPending,
    ApprovalQueue,
    ApprovalRequest,
    Call,
    Client,
    Config,
    PendingApproval,
    QuayError,
    RememberedApproval,
    refuse_agents,
)
from shellquay_approve.pending import PendingApprovals, PendingRequest
from shellquay_approve.protocol import REPLY_TIMEOUT_SEC, ApprovalClient, ApprovalServer, check_password
from shellquay_approve.settings import ApproveSettings

HEARTBEAT_TIMEOUT_SEC = REPLY_TIMEOUT_SEC + 2
"""A console counts as open for this long after it last polled for requests."""
POLL_SEC = 0.25
MAX_REASON_CHARS = 1000


def approvals_folder(home: Path) -> Path:
    return home / "approvals"


class ConsoleApprover(ApprovalQueue):
    """In a server, `ask` queues requests. In a console, `pending` and `answer` reach all running servers."""

    name = "console"
    default_rank = 20

    def __init__(self, config: Config) -> None:
        self._settings = config.settings.section(ApproveSettings)
        self._home = config.home
        folder = approvals_folder(config.home)
        self._heartbeat_file = folder / "last-poll"
        self.approvals = PendingApprovals(self._settings.approval_ttl_sec)
        self._server = ApprovalServer(folder, self.approvals)
        self.servers = ApprovalClient(folder)

    async def ask(self, request: ApprovalRequest) -> Answer | None:
        call = request.call
        if call.client.is_person:  # Their own terminal is as good as a console.
            approved = await call.client.confirm(request.prompt, request.key)
            return None if approved is None else Answer(approved, f"{self.name} ({call.client.name})")
        if not call.client.can_repeat and not self.is_open():
            return None
        await self.listen()
        while True:
            entry = self.approvals.get_or_create(request)
            if entry.answer is None and self.is_open():
                await self._wait(entry, call.client, self.deadline(call))
            if entry.answer:
                # An answer is valid for one call. A second, identical call makes a new request.
                if self.approvals.remove(entry):
                    return entry.answer
            elif entry.expired:
                return Answer(False, self.name, "Nobody answered in time.")
            elif entry.resolved.is_set():
                continue  # An identical call was cancelled, which removed the shared request.
            elif call.client.can_repeat:
                entry.reported_to_caller = True
                raise self._pending_error(request, entry)
            else:
                self.approvals.remove(entry)
                return None

    async def listen(self) -> None:
        await self._server.open()

    def deadline(self, call: Call) -> float:
        """When a call stops waiting for an open console, on the monotonic clock."""
        return call.started + self._settings.approval_wait_sec if call.client.can_repeat else math.inf

    def instruction(self, call: Call, task: str) -> str:
        """Tells the agent how to get a person to the console."""
        command = "shellquay approve"
        if call.principal.remote:
            return f"Tell the user to ask this server's operator to run `{command}` and {task}."
        if self._home != Path.home() / ".shellquay":
            command = f"SHELLQUAY_HOME={shlex.quote(str(self._home))} {command}"
        return f"Tell the user to run `{command}` in a terminal of their own and {task}."

    async def close(self) -> None:
        self._server.close()

    async def pending(self) -> list[PendingApproval]:
        requests = await self.peek()
        try:
            self._heartbeat_file.parent.mkdir(mode=0o700, exist_ok=True)
            self._heartbeat_file.touch(mode=0o600)
        except OSError as error:
            raise QuayError("approval_unavailable", f"Can't register this console with servers: {error}") from error
        return requests

    async def peek(self) -> list[PendingApproval]:
        """Return the same requests as `pending`, but don't tell servers that a console is open."""
        refuse_agents("answer approvals")
        return await self.servers.requests()

    async def answer(self, request_id: str, approved: bool) -> bool:
        return await self._send(request_id, approved)

    async def refuse(self, request_id: str, reason: str) -> bool:
        return await self._send(request_id, False, reason=reason[:MAX_REASON_CHARS])

    async def remember(self, request_id: str) -> bool:
        return await self._send(request_id, True, remember=True)

    async def send_password(self, request_id: str, password: str) -> bool:
        return await self._send(request_id, True, password=check_password(password))

    async def remembered(self) -> list[RememberedApproval]:
        refuse_agents("answer approvals")
        return await self.servers.remembered()

    async def revoke(self, approval_id: str) -> bool:
        refuse_agents("answer approvals")
        return await self.servers.revoke(approval_id)

    async def _send(self, request_id: str, approved: bool, **details: object) -> bool:
        refuse_agents("answer approvals")
        return await self.servers.answer(request_id, approved, **details)

    def is_open(self) -> bool:
        try:
            return abs(time.time() - self._heartbeat_file.stat().st_mtime) < HEARTBEAT_TIMEOUT_SEC
        except OSError:
            return False

    async def _wait(self, entry: PendingRequest, client: Client, deadline: float) -> None:
        """Wait until the request is resolved or expires, the console closes, or the deadline passes."""
        entry.waiters += 1
        try:
            await client.progress("Waiting for a person to answer in `shellquay approve`")
            while not (entry.resolved.is_set() or entry.expired) and self.is_open():
                if time.monotonic() >= deadline:
                    return
                await entry.wait(POLL_SEC)
        except asyncio.CancelledError:
            if not entry.reported_to_caller:
                self.approvals.remove(entry)
            raise
        finally:
            entry.waiters -= 1

    def _pending_error(self, request: ApprovalRequest, entry: PendingRequest) -> QuayError:
        instruction = self.instruction(request.call, f"answer request {entry.id}")
        verdict = request.action.verdict
        return ApprovalPending(
            f"Nothing ran yet: this is {verdict.grade} ({verdict.findings[0].reason}) and needs approval. "
            f"{instruction} When they have, repeat this call unchanged, "
            "and it runs once. You can't approve it yourself.",
            entry.answered,
            request_id=entry.id,
            expires_in_sec=round(entry.expires_at - time.time()),
        )
