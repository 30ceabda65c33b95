"""Asking the approval backends in turn."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from shellquay.contracts.actions import Action
from shellquay.contracts.approval import Answer, ApprovalRequest, Approver
from shellquay.contracts.calls import Call
from shellquay.contracts.grading import Verdict
from shellquay.errors import QuayError, Refusal
from shellquay.output.masking import Masker
from shellquay.pipeline.policy import why
from shellquay.pipeline.prompt import approval_prompt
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


async def ask(approvers: Sequence[Approver], call: Call, action: Action, masker: Masker) -> Answer:
    """Return a person's yes, or raise."""
    prompt = approval_prompt(call, action)

    def mask(text: str) -> str:
        # The prompt as a whole is not shell text, so its parts are masked before it is put together.
        return approval_prompt(call, _masked(action, masker)) if text == prompt else masker.command(text, action.script)

    request = ApprovalRequest(call, action, prompt, mask)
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
