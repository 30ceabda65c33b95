"""Deciding whether a graded action runs, is asked about or is refused."""

from typing import Literal, NamedTuple, get_args

from shellquay.contracts.actions import Action, CommandAction, KeystrokeAction, RestoreAction
from shellquay.contracts.calls import Call
from shellquay.contracts.grading import Finding, Grade, Verdict
from shellquay.contracts.hosts import Host
from shellquay.contracts.settings import ApprovalMode
from shellquay.errors import ErrorCode, QuayError, Refusal
from shellquay.pipeline.fence import Fence
from shellquay.sessions.registry import Sessions

Decision = Literal["run", "ask", "refuse"]
"""Mildest first."""
BUILT_IN = "built-in"
"""The source of a decision that no settings file or variable made."""

# The mildest grade that doesn't simply run, and what happens from there up.
_MODES: dict[ApprovalMode, tuple[Grade, Decision]] = {
    "auto": (Grade.SAFE, "run"),
    "ask-destructive": (Grade.PRIVILEGED, "ask"),
    "ask-writes": (Grade.ORDINARY, "ask"),
    "ask-all": (Grade.SAFE, "ask"),
    "deny": (Grade.PRIVILEGED, "refuse"),
    "read-only": (Grade.ORDINARY, "refuse"),
}


class Ruling(NamedTuple):
    decision: Decision
    mode: ApprovalMode
    source: str
    """The file or variable that the decision comes from, or `BUILT_IN`."""
    finding: Finding | None = None
    """The one that refuses the action in every mode."""


def decide(mode: ApprovalMode, verdict: Verdict) -> Decision:
    """What one mode says. A host may be under several, so use `ruling` for an action."""
    if mode == "auto" and any(finding.always_asks for finding in verdict.findings):
        return "ask"
    threshold, decision = _MODES[mode]
    return decision if verdict.grade >= threshold else "run"


def ruling(action: Action) -> Ruling:
    """The strictest of what the organisation and the user say, before any waiver or approval."""
    host, verdict = action.host, action.verdict
    if refusals := [finding for finding in verdict.findings if finding.refusal]:
        # Name the organisation's, since that is the one that the user can't lift.
        finding = max(refusals, key=lambda each: each.source == _policy_file(host))
        return Ruling("refuse", host.settings.approval_mode, finding.source or BUILT_IN, finding)
    rulings = (Ruling(decide(mode, verdict), mode, source) for mode, source in modes(host))
    return max(rulings, key=lambda each: get_args(Decision).index(each.decision))


def modes(host: Host) -> list[tuple[ApprovalMode, str]]:
    """Each mode that the host is under, with its source. The one in `host.settings` comes first."""
    settings = host.settings
    origin = settings.origin
    found = [(mode, str(origin.organisation.file)) for mode in origin.organisation.modes] if origin.organisation else []
    user_mode = origin.user_mode if found else settings.approval_mode
    own = (user_mode or settings.approval_mode, origin.sources.get("approval_mode", BUILT_IN))
    # Among equals the first is named, and a file that sets no mode has only brought in the default.
    found.insert(len(found) if origin.organisation and "approval_mode" in origin.organisation.values else 0, own)
    return sorted(found, key=lambda each: each[0] != settings.approval_mode)


def source_of(host: Host, key: str) -> str:
    """Where a key that has a value was set."""
    return host.settings.origin.sources.get(key) or _policy_file(host) or BUILT_IN


def fences(action: Action, sessions: Sessions) -> list[Fence]:
    settings = action.host.settings
    found, allow, deny = [], settings.allow, settings.deny
    if rules := settings.origin.organisation:
        file = str(rules.file)
        found += [Fence(None, rules.deny, file, binding=True)]
        found += [Fence(each, (), file, binding=True) for each in rules.allow]
        allow = allow if "allow" in settings.origin.sources else None
        deny = [entry for entry in deny if entry not in rules.deny]
    found += [Fence(allow, (), source_of(action.host, "allow")), Fence(None, deny, source_of(action.host, "deny"))]
    if session := sessions.by_id(action.session_id):
        found.append(Fence(session.allow, session.deny))
    return found


def needs_approval(call: Call, action: Action, *, narrowed: bool = False) -> bool:
    """Raises where the action is refused outright. `narrowed` says that its session's arguments narrow checkpoints."""
    principal, host = call.principal, action.host
    principal.check()
    if principal.hosts is not None and host.name not in principal.hosts:
        raise QuayError("host_not_found", f"The caller may not use host {host.name}.")
    decision, mode, source, finding = ruling(action)
    if finding and finding.refusal:
        raise _refusal(host, source, finding.reason, finding.refusal)
    if decision != "refuse" and principal.read_only and action.verdict.grade > Grade.SAFE:
        decision, mode, source = "refuse", "read-only", BUILT_IN
    if decision == "refuse" and _is_persons_undo(call, action):
        return True
    if decision == "refuse":
        raise _refusal(host, source, f"Refused: this is {why(action)}, and host {host.name} is in {mode} mode.")
    if objection := _organisation_objection(action, narrowed):
        raise _refusal(host, _policy_file(host) or BUILT_IN, objection)
    return decision == "ask"


def unprotected_refusal(action: Action, problem: str) -> Refusal:
    """For `deny` mode, which doesn't ask about a checkpoint's problem."""
    host = action.host
    return _refusal(host, modes(host)[0][1], f"Refused, because host {host.name} is in deny mode: {problem}")


def why(action: Action) -> str:
    return f"{action.verdict.grade} ({'; '.join(action.verdict.reasons[:3])})"


def _is_persons_undo(call: Call, action: Action) -> bool:
    """A mode limits agents, and must not keep a person from undoing their work. Only an organisation can."""
    frozen = ("read-only", _policy_file(action.host)) in modes(action.host)
    return isinstance(action, RestoreAction) and call.client.is_person and not frozen


def _organisation_objection(action: Action, narrowed: bool) -> str | None:
    """What only an organisation's policy refuses."""
    if not (rules := action.host.settings.origin.organisation):
        return None
    if isinstance(action, KeystrokeAction) and rules.fenced:
        return "Refused, because typed input can't be checked against the allow and deny lists."
    unsaved = narrowed and isinstance(action, CommandAction) and action.verdict.grade > Grade.SAFE
    if unsaved and action.host.role != "disposable" and not rules.users_may("auto_workspace"):
        return "Refused, because this session's arguments narrow its checkpoints. Use a session without them."
    return None


def _refusal(host: Host, source: str, message: str, code: ErrorCode = "command_denied") -> Refusal:
    """Where there are two files, say which one refuses."""
    policy_file = _policy_file(host)
    if source == policy_file:
        where = "" if source in message else f", in {source}"
        return Refusal(code, f"{message} That is the organisation's policy{where}.", by=source)
    if policy_file and source != BUILT_IN:
        message += f" That is set in {source}."
    return Refusal(code, message, by="policy")


def _policy_file(host: Host) -> str | None:
    rules = host.settings.origin.organisation
    return str(rules.file) if rules else None
