"""The approver, which polls the service until a person has decided."""

import asyncio
import secrets
import time
from dataclasses import dataclass, field
from typing import Any

from shellquay import Answer, ApprovalRequest, Approver, QuayError, printable, shorten
from shellquay_webhook_approver.service import Service, ServiceError

LIFETIME_SEC = 600
POLL_SEC = 1.0


@dataclass
class _PendingRequest:
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    expires_at: float = field(default_factory=lambda: time.time() + LIFETIME_SEC)
    acknowledged: bool = False
    """Whether the service has answered `pending`, which confirms that it received the request."""


class Webhook(Approver):
    name = "webhook"
    # Rank first: an operator who configured a webhook wants the team to decide, not the caller's own user.
    default_rank = 0

    def __init__(self, service: Service, wait_sec: float) -> None:
        self._service = service
        self._wait_sec = wait_sec
        self._pending: dict[str, _PendingRequest] = {}

    async def ask(self, request: ApprovalRequest) -> Answer:
        """Never return None, because that would pass the request to a less strict backend when the service is down."""
        call = request.call
        wait_sec = self._wait_sec if call.client.can_repeat else LIFETIME_SEC
        await call.client.progress("Waiting for the team's approval")
        try:
            async with asyncio.timeout(max(1, call.started + wait_sec - time.monotonic())):
                return await self._poll_for_decision(request)
        except ServiceError as error:
            problem = str(error)
        except TimeoutError:
            problem = "gave no answer in time"
            if call.client.can_repeat and self._pending_for(request.key).acknowledged:
                raise QuayError(
                    "approval_pending",
                    "Nothing ran yet: the team has been asked and has not answered. Tell the user. "
                    "When it is approved, repeat this call unchanged, and it runs once.",
                ) from None
        raise QuayError("approval_unavailable", f"Nothing ran: the approval service {problem}. Tell the operator.")

    async def _poll_for_decision(self, request: ApprovalRequest) -> Answer:
        key, description = request.key, _describe(request)
        while True:
            pending = self._pending_for(key)
            message = {"type": "approval", "id": pending.id, "expires_at": int(pending.expires_at)}
            answer = await self._service.exchange(message | description)
            decision = answer.get("decision")
            if decision == "pending":
                pending.acknowledged = True
                await asyncio.sleep(POLL_SEC)
            elif decision not in ("approve", "deny"):
                raise ServiceError("gave no decision of approve, deny or pending")
            elif self._pending_for(key) is pending:
                # A decision applies to one call. If an identical call used it first, the loop asks again with a new
                # id.
                del self._pending[key]
                by = _text(answer.get("by"), 100) or "unnamed"
                return Answer(decision == "approve", f"webhook ({by})", _text(answer.get("note"), 500))

    def _pending_for(self, key: str) -> _PendingRequest:
        self._pending = {each: pending for each, pending in self._pending.items() if pending.expires_at > time.time()}
        return self._pending.setdefault(key, _PendingRequest())


def _describe(request: ApprovalRequest) -> dict[str, Any]:
    def sanitize(text: str) -> str:
        return printable(request.mask(text), keep="\n")

    call, action = request.call, request.action
    return {
        "action": sanitize(action.text),
        "detail": sanitize(action.detail),
        "host": sanitize(action.host.name),
        "address": sanitize(action.host.address),
        "cwd": action.cwd and sanitize(action.cwd),
        "grade": str(action.verdict.grade),
        "reasons": [sanitize(reason) for reason in action.verdict.reasons],
        "tool": call.tool,
        "session_id": action.session_id,
        "principal": call.principal.id,
        "client": call.client.name,
    }


def _text(value: object, limit: int) -> str:
    return shorten(printable(value), limit) if isinstance(value, str) else ""
