"""Asking the service until a person has decided."""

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
class _Question:
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    expires_at: float = field(default_factory=lambda: time.time() + LIFETIME_SEC)
    received: bool = False
    """Whether the service has said that it waits for a person."""


class Webhook(Approver):
    name = "webhook"
    # It exists only once it is configured, and then the team's say comes before the caller's own.
    default_rank = 0

    def __init__(self, service: Service, wait_sec: float) -> None:
        self._service = service
        self._wait_sec = wait_sec
        self._open: dict[str, _Question] = {}

    async def ask(self, request: ApprovalRequest) -> Answer:
        """Never returns None: a service that is down must not hand the question to a laxer backend."""
        call = request.call
        wait_sec = self._wait_sec if call.client.can_repeat else LIFETIME_SEC
        await call.client.progress("Waiting for the team's approval")
        try:
            async with asyncio.timeout(max(1, call.started + wait_sec - time.monotonic())):
                return await self._decision(request)
        except ServiceError as error:
            problem = str(error)
        except TimeoutError:
            problem = "gave no answer in time"
            if call.client.can_repeat and self._question(request.key).received:
                raise QuayError(
                    "approval_pending",
                    "Nothing ran yet: the team has been asked and has not answered. Tell the user. "
                    "When it is approved, repeat this call unchanged, and it runs once.",
                ) from None
        raise QuayError("approval_unavailable", f"Nothing ran: the approval service {problem}. Tell the operator.")

    async def _decision(self, request: ApprovalRequest) -> Answer:
        key, description = request.key, _describe(request)
        while True:
            question = self._question(key)
            asked = {"type": "approval", "id": question.id, "expires_at": int(question.expires_at)}
            answer = await self._service.exchange(asked | description)
            decision = answer.get("decision")
            if decision == "pending":
                question.received = True
                await asyncio.sleep(POLL_SEC)
            elif decision not in ("approve", "deny"):
                raise ServiceError("gave no decision of approve, deny or pending")
            elif self._question(key) is question:
                # One decision serves one call. An equal call that came second asks anew.
                del self._open[key]
                by = _text(answer.get("by"), 100) or "unnamed"
                return Answer(decision == "approve", f"webhook ({by})", _text(answer.get("note"), 500))

    def _question(self, key: str) -> _Question:
        self._open = {each: asked for each, asked in self._open.items() if asked.expires_at > time.time()}
        return self._open.setdefault(key, _Question())


def _describe(request: ApprovalRequest) -> dict[str, Any]:
    def shown(text: str) -> str:
        return printable(request.mask(text), keep="\n")

    call, action = request.call, request.action
    return {
        "action": shown(action.text),
        "detail": shown(action.detail),
        "host": shown(action.host.name),
        "address": shown(action.host.address),
        "cwd": action.cwd and shown(action.cwd),
        "grade": str(action.verdict.grade),
        "reasons": [shown(reason) for reason in action.verdict.reasons],
        "tool": call.tool,
        "session_id": action.session_id,
        "principal": call.principal.id,
        "client": call.client.name,
    }


def _text(value: object, limit: int) -> str:
    return shorten(printable(value), limit) if isinstance(value, str) else ""
