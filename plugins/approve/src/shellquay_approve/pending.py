"""A server's pending approval requests. They are kept only in memory, because a command can contain a secret."""

import asyncio
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field

from shellquay import Answer, ApprovalRequest, QuayError, RememberOffer

MAX_OPEN_PER_PRINCIPAL = 32


@dataclass(eq=False)
class PendingRequest:
    key: str
    principal: str
    prompt: str
    session_id: str | None
    expires_at: float
    """Wall-clock time, because the monotonic clock stops while a laptop sleeps."""
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    reported_to_caller: bool = False
    """Whether a caller has received `approval_pending` for this request, and so may repeat its call."""
    answer: Answer | None = None
    resolved: asyncio.Event = field(default_factory=asyncio.Event)
    """Set when the request is answered or removed."""
    offer: RememberOffer | None = None
    waiters: int = 0
    """How many calls are waiting for the answer."""
    held: bool = False
    """Whether consoles don't list it for now."""
    password_prompt: str = ""
    password: str = field(default="", repr=False)

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires_at

    async def answered(self) -> tuple[Answer, float] | None:
        await self.resolved.wait()
        return (self.answer, self.expires_at - time.time()) if self.answer else None

    async def wait(self, timeout_sec: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_sec):
                await self.resolved.wait()


class PendingApprovals:
    def __init__(self, ttl_sec: float) -> None:
        self._ttl_sec = ttl_sec
        self._entries: dict[str, PendingRequest] = {}

    def get_or_create(self, request: ApprovalRequest) -> PendingRequest:
        """Return the existing entry for this request, whether or not it has been answered, or create one."""
        key, principal = request.key, request.call.principal.id
        self._drop_expired()
        if key not in self._entries:
            if sum(entry.principal == principal for entry in self.unanswered()) >= MAX_OPEN_PER_PRINCIPAL:
                raise QuayError(
                    "approval_unavailable",
                    f"Nothing ran: {MAX_OPEN_PER_PRINCIPAL} requests are already waiting for approval. "
                    "A person must answer them in `shellquay approve` first.",
                )
            expires_at, session_id = time.time() + self._ttl_sec, request.action.session_id
            self._entries[key] = PendingRequest(
                key, principal, request.prompt, session_id, expires_at, offer=request.remember
            )
        return self._entries[key]

    def remove(self, entry: PendingRequest) -> bool:
        """Remove an entry. If several calls share it, only the first to remove it gets True."""
        present = self._entries.get(entry.key) is entry
        if present:
            del self._entries[entry.key]
            entry.resolved.set()
        return present

    def unanswered(self) -> list[PendingRequest]:
        self._drop_expired()
        return [entry for entry in self._entries.values() if entry.answer is None]

    def answer(self, request_id: str, answer: Answer, password: str = "") -> bool:
        """Store an answer and restart the expiry timer. Return False if no such request is waiting."""
        entry = next((entry for entry in self.unanswered() if entry.id == request_id), None)
        if entry is None or (answer.approved and bool(password) != bool(entry.password_prompt)):
            return False
        entry.answer, entry.password = answer, password
        entry.expires_at = time.time() + self._ttl_sec
        entry.resolved.set()
        return True

    async def remember(self, request_id: str, by: str) -> bool:
        """Approve and remember a request. That also answers the other open requests that it covers."""
        entry = next((entry for entry in self.unanswered() if entry.id == request_id), None)
        if entry is None or entry.offer is None:
            return False
        accepted = await entry.offer.accept(by)
        for other in self.unanswered():
            recalled = other.offer and other.offer.recall()
            if recalled and not other.waiters:
                self.remove(other)  # Its repeated call is covered, and no yes must be left over after a revocation.
            elif answer := accepted if other is entry else recalled:
                self.answer(other.id, answer)
        return True

    def _drop_expired(self) -> None:
        self._entries = {key: entry for key, entry in self._entries.items() if not entry.expired}
