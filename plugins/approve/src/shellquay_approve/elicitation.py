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
        client, offer = request.call.client, request.remember
        if offer:
            approved, remember = await client.confirm_and_remember(request.prompt, request.key, offer.covers, offer.key)
        else:
            approved, remember = await client.confirm(request.prompt, request.key), False
        if approved is None:
            return None
        by = f"elicitation ({client.name})"
        if offer and approved and remember:
            return await offer.accept(by)
        # A client that can't repeat a call is the command line, which always shows its prompt.
        return Answer(approved, by, _NO_PROMPT_HINT if client.can_repeat and not approved else "")
