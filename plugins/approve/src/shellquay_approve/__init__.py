"""Approval backends."""

from shellquay import Approver, hookimpl
from shellquay_approve.elicitation import Elicitation


@hookimpl
def shellquay_approvers() -> list[Approver]:
    return [Elicitation()]
