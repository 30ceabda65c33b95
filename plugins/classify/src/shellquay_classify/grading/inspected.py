"""Completes a script's findings with what inspection found on the host."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache

from shellquay import ChangedPath, FileInfo, Finding, Grade, Inspection, printable, shorten
from shellquay_classify.grading import packs
from shellquay_classify.grading.paths import HOME, normalize
from shellquay_classify.tracing.paths import is_within
from shellquay_classify.tracing.result import AccountKey, TracedScript, excerpt_of

_DISCARDS = "it moves a file that no checkpoint covers into a cache, build or temporary folder"
_HIDDEN = "it may overwrite a file in a folder that can't be inspected"


def counts_in_script(finding: Finding, file: str, script: TracedScript) -> bool:
    """Only a definite finding counts against a script. One that starts programs or deletes a computed path runs."""
    if finding.grade in (Grade.SAFE, Grade.ORDINARY, Grade.OPAQUE) or finding.rule == "code.delete":
        return False
    account = script.accounts.get(AccountKey(finding.rule, excerpt_of(file, finding.excerpt)))
    return not (account and account.computed and not account.changes and account.complete)


def with_facts(finding: Finding, script: TracedScript) -> Finding:
    """Say which files a finding is about, if it is about nothing else."""
    if not _rule(finding.rule).get("files_only") or finding.excerpt in script.elsewhere:
        return finding
    account = script.accounts.get(AccountKey(finding.rule, finding.excerpt))
    if account is None or not account.complete:
        return replace(finding, files_only=True)
    places = tuple(dict.fromkeys(change.path for change in account.changes))
    loses = None
    if not account.always_asks and all(change.files is not None for change in account.changes):
        loses = tuple(dict.fromkeys(file for change in account.changes for file in _at_risk(change)))
    return replace(finding, files_only=True, places=places, loses=loses)


def implied_findings(script: TracedScript) -> Iterator[Finding]:
    for rule_id, excerpt in script.implied:
        rule, account = _rule(rule_id), script.accounts[AccountKey(rule_id, excerpt)]
        if account.changes or not account.computed:
            reason = "the code deletes files" if rule_id == "code.delete" else str(rule["reason"])
            yield Finding(Grade.DESTRUCTIVE, reason, excerpt, rule_id)


def uncovered_overwrites(inspection: Inspection) -> Iterator[Finding]:
    rule = _rule("paths.overwrite")
    removed = {(change.path, change.excerpt) for change in inspection.changes if change.change == "delete"}
    for change in inspection.changes:
        if change.change != "overwrite":
            continue
        lost = [file.path for file in _at_risk(change) if file.path not in inspection.covered]
        moved = (change.path, change.excerpt) in removed
        hidden = change.files is None and change.existing == "other"
        if change.files is None and change.existing and (moved or hidden or not _in_workspace(change.path, inspection)):
            lost = [change.path]
        if lost:
            reason = (
                f"{_DISCARDS if moved else _HIDDEN if hidden else rule['reason']}: {shorten(printable(lost[0]), 200)}"
            )
            yield Finding(Grade.DESTRUCTIVE, reason, change.excerpt, "paths.overwrite", None, (change.path,), True)


def written_paths(inspection: Inspection) -> Iterator[tuple[ChangedPath, str]]:
    """Each path that is really written, in the form that path rules see. A workspace may lie anywhere."""
    home = inspection.variables.get("HOME", "").rstrip("/")
    for change in inspection.changes:
        if change.change != "delete":
            path = HOME + change.path.removeprefix(home) if home and is_within(change.path, home) else change.path
            root = next((each.root for each in inspection.workspaces if is_within(change.path, each.root)), None)
            yield change, normalize(path) if root is None else f"/workspace{change.path.removeprefix(root)}"


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """One finding for each reason keeps the verdict on a long script short. It stands for all of their files."""
    groups: dict[tuple[str, str], list[Finding]] = {}
    for finding in findings:
        reason = "" if finding.rule == "paths.overwrite" else finding.reason
        groups.setdefault((finding.rule, reason), []).append(finding)
    return [_merged(group) if len(group) > 1 else group[0] for group in groups.values()]


def _merged(group: list[Finding]) -> Finding:
    places = loses = None
    if all(each.places is not None for each in group):
        places = tuple(dict.fromkeys(place for each in group for place in each.places or ()))
    if all(each.loses is not None for each in group):
        loses = tuple(dict.fromkeys(file for each in group for file in each.loses or ()))
    # Show the part that is likeliest to be why a person is asked.
    shown = max(group, key=lambda each: 2**32 if each.loses is None else len(each.loses))
    others = tuple(dict.fromkeys(each.excerpt for each in group if each.excerpt != shown.excerpt))
    files_only = all(each.files_only for each in group)
    return replace(shown, places=places, loses=loses, files_only=files_only, other_excerpts=others)


def _at_risk(change: ChangedPath) -> list[FileInfo]:
    """Overwriting a file of the agent's own, or one in a cache or a temporary folder, risks nothing."""
    return [file for file in change.files or () if change.change != "overwrite" or not file.expendable]


def _in_workspace(path: str, inspection: Inspection) -> bool:
    return any(is_within(path, each.root) for each in inspection.workspaces)


@cache
def _rule(rule_id: str) -> dict[str, object]:
    name = rule_id.partition(".")[0]
    tables = packs.rule_tables(name) if name in packs.pack_names() else []
    return next((table for table in tables if table["id"] == rule_id), {})
