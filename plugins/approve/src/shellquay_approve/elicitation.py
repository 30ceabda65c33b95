"""Asking through the client that made the call."""

from shellquay import Answer, ApprovalRequest, Approver

_UNSEEN = (
    "If the user saw no prompt, their client declines by itself: the operator can set "
    'approvers = ["console"] and answer in `shellquay approve`.'
)


class Elicitation(Approver):
    name = "elicitation"
    default_rank = 10
    asks_caller = True

    async def ask(self, request: ApprovalRequest) -> Answer | None:
        approved = await request.call.client.confirm(request.prompt, request.key)
        if approved is None:
            return None
        return Answer(approved, f"elicitation ({request.call.client.name})", "" if approved else _UNSEEN)
