"""Asking the approval backends in turn."""

import logging
import time
import weakref
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from shellquay.audit import AuditRecord
from shellquay.contracts.actions import Action
from shellquay.contracts.approval import Answer, ApprovalMemory, ApprovalRequest, Approver
from shellquay.contracts.calls import Call
from shellquay.contracts.commands import Observer
from shellquay.contracts.grading import Verdict
from shellquay.contracts.sudo import SudoProvider
from shellquay.errors import QuayError, Refusal
from shellquay.output.masking import Masker
from shellquay.pipeline.policy import why
from shellquay.pipeline.prompt import approval_prompt
from shellquay.pipeline.sudo import Sudo
from shellquay.text import did_you_mean

logger = logging.getLogger(__name__)


def choose_approvers(installed: Sequence[Approver], names: Sequence[str] | None) -> list[Approver]:
    """The backends to try, in order."""
    if names is None:
        ranked = [each for each in installed if each.default_rank is not None]
        return sorted(ranked, key=lambda each: (each.default_rank, each.name))
    by_name = {each.name: each for each in installed}
    for name in names:
        if name not in by_name:
            message = f"approvers names {name!r}, which no loaded plugin provides.{did_you_mean(name, by_name)}"
            raise QuayError("config_invalid", message)
    return [by_name[name] for name in names]


class Approvals:
    def __init__(self, approvers: Sequence[Approver], observers: Sequence[Observer], masker: Masker) -> None:
        self._approvers = approvers
        self._masker = masker
        self._sudo = next((each for each in observers if isinstance(each, SudoProvider)), None)
        self._memory = next((each for each in observers if isinstance(each, ApprovalMemory)), None)
        self._given: dict[int, dict[str, Answer]] = {}
        """The approvals of each call in progress, by the request's key."""
        self._kept: dict[str, tuple[Answer, float]] = {}
        """Those of calls that ended only because a password was missing, with their deadlines."""

    async def ask(self, call: Call, action: Action) -> Answer:
        """Return a person's yes, or raise."""
        request = self._request(call, action)
        key = request.key
        answer, deadline = self._kept.pop(key, (None, 0.0))
        if answer is None or time.time() >= deadline:
            offer = await self._memory.offer(request) if self._memory else None
            if offer and (remembered := offer.recall()):
                return remembered
            answer = await _ask_in_turn(self._approvers, replace(request, remember=offer))
        if id(call) not in self._given:
            weakref.finalize(call, self._given.pop, id(call))
        self._given.setdefault(id(call), {})[key] = answer
        return answer

    def sudo(self, call: Call, action: Action, answer: Answer | None, record: AuditRecord) -> Sudo | None:
        if self._sudo is None:
            return None
        approved = answer is not None and not answer.unverified
        return Sudo(self._sudo, partial(self._request, call, action), approved, partial(self._keep, call), record)

    def _keep(self, call: Call, open_for_sec: float) -> None:
        now = time.time()
        self._kept = {key: kept for key, kept in self._kept.items() if now < kept[1]}
        for key, answer in self._given.get(id(call), {}).items():
            self._kept[key] = answer, now + open_for_sec

    def _request(self, call: Call, action: Action) -> ApprovalRequest:
        prompt, masker = approval_prompt(call, action), self._masker

        def mask(text: str) -> str:
            # The prompt as a whole is not shell text, so its parts are masked before it is put together.
            if text == prompt:
                return approval_prompt(call, _masked(action, masker))
            return masker.command(text, action.script)

        return ApprovalRequest(call, action, prompt, mask)


async def _ask_in_turn(approvers: Sequence[Approver], request: ApprovalRequest) -> Answer:
    call, action = request.call, request.action
    for approver in approvers:
        if approver.asks_caller and call.principal.remote:
            continue
        try:
            answer = await approver.ask(request)
        except QuayError as error:
            error.by = error.by or approver.name
            raise
        except Exception as error:
            logger.exception("Approval backend %s failed", approver.name)
            message = f"Nothing ran: the {approver.name} approval backend failed ({type(error).__name__})."
            raise QuayError("approval_unavailable", message) from error
        if answer is None:
            continue
        if answer.approved is True:
            return answer
        message = f"It was not approved, so nothing ran. Don't try to do the same thing in another way. {answer.note}"
        raise Refusal("command_denied", message.rstrip(), by=answer.by)
    raise QuayError(
        "approval_unavailable",
        f"Nothing ran: this is {why(action)} and needs approval, but no approval backend can reach a person. "
        "The operator can change the approvers setting.",
    )


def _masked(action: Action, masker: Masker) -> Action:
    findings = [
        replace(each, reason=masker.text(each.reason), excerpt=masker.command(each.excerpt, action.script))
        for each in action.verdict.findings
    ]
    return replace(
        action,
        text=masker.command(action.text, action.script),
        cwd=action.cwd and masker.text(action.cwd),
        detail=masker.text(action.detail),
        widening=masker.text(action.widening),
        verdict=Verdict(tuple(findings)),
    )
