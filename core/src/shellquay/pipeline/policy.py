"""Deciding whether a graded action runs, is asked about or is refused."""

from typing import Literal

from shellquay.contracts.actions import Action
from shellquay.contracts.calls import Call
from shellquay.contracts.grading import Grade, Verdict
from shellquay.contracts.settings import ApprovalMode
from shellquay.errors import QuayError, Refusal
from shellquay.pipeline.fence import Fence
from shellquay.sessions.registry import Sessions

Decision = Literal["run", "ask", "refuse"]

# The mildest grade that doesn't simply run, and what happens from there up.
_MODES: dict[ApprovalMode, tuple[Grade, Decision]] = {
    "auto": (Grade.SAFE, "run"),
    "ask-destructive": (Grade.PRIVILEGED, "ask"),
    "ask-writes": (Grade.ORDINARY, "ask"),
    "ask-all": (Grade.SAFE, "ask"),
    "deny": (Grade.PRIVILEGED, "refuse"),
    "read-only": (Grade.ORDINARY, "refuse"),
}


def decide(mode: ApprovalMode, verdict: Verdict) -> Decision:
    if mode == "auto" and any(finding.always_asks for finding in verdict.findings):
        return "ask"
    threshold, decision = _MODES[mode]
    return decision if verdict.grade >= threshold else "run"


def fences(action: Action, sessions: Sessions) -> list[Fence]:
    found = [Fence(action.host.settings.allow, action.host.settings.deny)]
    if session := sessions.by_id(action.session_id):
        found.append(Fence(session.allow, session.deny))
    return found


def needs_approval(call: Call, action: Action) -> bool:
    """Raises where the action is refused outright."""
    principal, host, verdict = call.principal, action.host, action.verdict
    principal.check()
    if principal.hosts is not None and host.name not in principal.hosts:
        raise QuayError("host_not_found", f"The caller may not use host {host.name}.")
    if (finding := verdict.refusal) and finding.refusal:
        raise Refusal(finding.refusal, finding.reason, by="policy")
    mode = host.settings.approval_mode
    if principal.read_only and verdict.grade > Grade.SAFE:
        mode = "read-only"
    decision = decide(mode, verdict)
    if decision == "refuse":
        message = f"Refused: this is {why(action)}, and host {host.name} is in {mode} mode."
        raise Refusal("command_denied", message, by="policy")
    return decision == "ask"


def why(action: Action) -> str:
    return f"{action.verdict.grade} ({'; '.join(action.verdict.reasons[:3])})"
