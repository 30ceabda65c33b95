"""One server's requests for approval. They stay in memory, because a command can hold a secret."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field

from shellquay import Answer, ApprovalRequest, QuayError

MAX_OPEN_PER_PRINCIPAL = 32


@dataclass(eq=False)
class Slip:
    key: str
    principal: str
    prompt: str
    session_id: str | None
    expires_at: float
    """On the wall clock, which keeps running while a laptop sleeps."""
    id: str = field(default_factory=lambda: secrets.token_hex(4))
    announced: bool = False
    """Whether a caller was told to come back for it."""
    answer: Answer | None = None
    settled: asyncio.Event = field(default_factory=asyncio.Event)
    """Set once it is answered or taken off the desk."""

    @property
    def expired(self) -> bool:
        return time.time() >= self.expires_at


class Desk:
    def __init__(self, ttl_sec: float) -> None:
        self._ttl_sec = ttl_sec
        self._slips: dict[str, Slip] = {}

    def slip_for(self, request: ApprovalRequest) -> Slip:
        """The slip of an equal request, answered or not, or else a new one."""
        key, principal = request.key, request.call.principal.id
        self._drop_expired()
        if key not in self._slips:
            if sum(slip.principal == principal for slip in self.unanswered()) >= MAX_OPEN_PER_PRINCIPAL:
                raise QuayError(
                    "approval_unavailable",
                    f"Nothing ran: {MAX_OPEN_PER_PRINCIPAL} requests already wait for approval. "
                    "A person must answer them in `shellquay approve` first.",
                )
            expires_at = time.time() + self._ttl_sec
            self._slips[key] = Slip(key, principal, request.prompt, request.action.session_id, expires_at)
        return self._slips[key]

    def remove(self, slip: Slip) -> bool:
        """True for only one of the calls that share a slip."""
        present = self._slips.get(slip.key) is slip
        if present:
            del self._slips[slip.key]
            slip.settled.set()
        return present

    def unanswered(self) -> list[Slip]:
        self._drop_expired()
        return [slip for slip in self._slips.values() if slip.answer is None]

    def answer(self, slip_id: str, answer: Answer) -> bool:
        slip = next((slip for slip in self.unanswered() if slip.id == slip_id), None)
        if slip is None:
            return False
        slip.answer = answer
        slip.expires_at = time.time() + self._ttl_sec
        slip.settled.set()
        return True

    def _drop_expired(self) -> None:
        self._slips = {key: slip for key, slip in self._slips.items() if not slip.expired}
