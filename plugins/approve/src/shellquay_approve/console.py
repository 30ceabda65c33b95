"""Asking a person at another terminal, for clients that can't ask."""

import asyncio
import math
import shlex
import time
from contextlib import suppress
from pathlib import Path

from shellquay import Answer, ApprovalQueue, ApprovalRequest, Client, Config, PendingApproval, QuayError, refuse_agents
from shellquay_approve.desk import Desk, Slip
from shellquay_approve.exchange import REPLY_WITHIN_SEC, Counter, Servers
from shellquay_approve.settings import ApproveSettings

PRESENT_FOR_SEC = REPLY_WITHIN_SEC + 2
"""How long after a console's last poll a person is taken to be there."""
LOOK_EVERY_SEC = 0.25


def folder_in(home: Path) -> Path:
    return home / "approvals"


class Console(ApprovalQueue):
    name = "console"
    default_rank = 20

    def __init__(self, config: Config) -> None:
        self._settings = config.settings.section(ApproveSettings)
        self._home = config.home
        folder = folder_in(config.home)
        self._presence = folder / "last-poll"
        self._desk = Desk(self._settings.approval_ttl_sec)
        self._counter = Counter(folder, self._desk)
        self.servers = Servers(folder)

    async def ask(self, request: ApprovalRequest) -> Answer | None:
        call = request.call
        if not call.client.can_repeat and not self._attended():
            return None
        await self._counter.open()
        deadline = call.started + self._settings.approval_wait_sec if call.client.can_repeat else math.inf
        while True:
            slip = self._desk.slip_for(request)
            if slip.answer is None and self._attended():
                await self._wait(slip, call.client, deadline)
            if slip.answer:
                # One answer serves one call. An equal call that came second asks anew.
                if self._desk.remove(slip):
                    return slip.answer
            elif slip.expired:
                return Answer(False, self.name, "Nobody answered in time.")
            elif slip.settled.is_set():
                continue  # An equal call was cancelled, and took the slip with it.
            elif call.client.can_repeat:
                slip.announced = True
                raise self._pending_error(request, slip)
            else:
                self._desk.remove(slip)
                return None

    async def close(self) -> None:
        self._counter.close()

    async def pending(self) -> list[PendingApproval]:
        requests = await self.peek()
        try:
            self._presence.parent.mkdir(mode=0o700, exist_ok=True)
            self._presence.touch(mode=0o600)
        except OSError as error:
            raise QuayError("approval_unavailable", f"Can't tell servers of this console: {error}") from error
        return requests

    async def peek(self) -> list[PendingApproval]:
        """As `pending`, without saying that a person is present."""
        refuse_agents("answer approvals")
        return await self.servers.requests()

    async def answer(self, request_id: str, approved: bool) -> bool:
        refuse_agents("answer approvals")
        return await self.servers.answer(request_id, approved)

    def _attended(self) -> bool:
        try:
            return abs(time.time() - self._presence.stat().st_mtime) < PRESENT_FOR_SEC
        except OSError:
            return False

    async def _wait(self, slip: Slip, client: Client, deadline: float) -> None:
        try:
            await client.progress("Waiting for a person to answer in `shellquay approve`")
            while not (slip.settled.is_set() or slip.expired) and self._attended():
                if time.monotonic() >= deadline:
                    return
                with suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_EVERY_SEC):
                        await slip.settled.wait()
        except asyncio.CancelledError:
            if not slip.announced:
                self._desk.remove(slip)
            raise

    def _pending_error(self, request: ApprovalRequest, slip: Slip) -> QuayError:
        command = "shellquay approve"
        if request.call.principal.remote:
            whom = f"Tell the user to ask this server's operator to run `{command}`"
        else:
            if self._home != Path.home() / ".shellquay":
                command = f"SHELLQUAY_HOME={shlex.quote(str(self._home))} {command}"
            whom = f"Tell the user to run `{command}` in a terminal of their own"
        verdict = request.action.verdict
        return QuayError(
            "approval_pending",
            f"Nothing ran yet: this is {verdict.grade} ({verdict.findings[0].reason}) and needs approval. "
            f"{whom} and answer request {slip.id}. When they have, repeat this call unchanged, "
            "and it runs once. You can't approve it yourself.",
            request_id=slip.id,
            expires_in_sec=round(slip.expires_at - time.time()),
        )
