"""When a command that would ask runs unasked, because whatever it can lose is safe."""

from typing import NamedTuple

from shellquay.contracts.actions import Action
from shellquay.contracts.grading import Grade

MAX_CHECKPOINTED_FILES = 20
_REASONS = {"checkpoint": "checkpoint", "own": "own files", "cache": "cache or build output"}


class Waiver(NamedTuple):
    reason: str
    """For the audit log."""
    required: frozenset[str] = frozenset()
    """The files that the checkpoint must hold."""


def find_waiver(action: Action, *, narrowed: bool) -> Waiver | None:
    """`narrowed` says that the session's arguments narrow its checkpoints."""
    host, inspection = action.host, action.script.inspection
    risks = [finding for finding in action.verdict.findings if finding.grade >= Grade.PRIVILEGED]
    if host.settings.approval_mode != "ask-destructive" or action.verdict.refusal or not risks:
        return None
    if host.role == "disposable":
        return Waiver("disposable host") if all(finding.files_only for finding in risks) else None
    if narrowed or not inspection or any(finding.loses is None for finding in risks):
        return None
    if any(place in inspection.unprotected for finding in risks for place in finding.places or ()):
        return None
    grounds: dict[str, str] = {}
    for file in (file for finding in risks for file in finding.loses or ()):
        if file.expendable == "own" or (host.role == "development" and file.expendable in ("cache", "empty")):
            grounds[file.path] = str(file.expendable)
        elif host.role == "development" and file.path in inspection.covered:
            grounds[file.path] = "checkpoint"
        else:
            return None
    required = frozenset(path for path, ground in grounds.items() if ground == "checkpoint")
    if len(required) > MAX_CHECKPOINTED_FILES:
        return None
    reasons = [reason for ground, reason in _REASONS.items() if ground in grounds.values()]
    return Waiver(", ".join(reasons) or "nothing to lose", required)
