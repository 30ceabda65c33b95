"""The `elicitation` backend: asks the user through the MCP client that made the call."""

from shellquay import Answer, ApprovalRequest, Approver

_NO_PROMPT_HINT = (
    "If the user saw no prompt, their client declined automatically: the operator can set "
    'approvers = ["console"] and answer in `shellquay approve`.'
)


class ElicitationApprover(Approver):
    name = "elicitation"
    default_rank = 10
    asks_caller = True

    async def ask(self, request: ApprovalRequest) -> Answer | None:
        approved = await request.call.client.confirm(request.prompt, request.key)
        if approved is None:
            return None
        return Answer(approved, f"elicitation ({request.call.client.name})", "" if approved else _NO_PROMPT_HINT)
