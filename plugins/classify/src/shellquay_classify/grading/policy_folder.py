"""Refuses actions that could create, change or remove the organisation's policy file."""

import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from shellquay import Action, CommandAction, FileWriteAction, Finding, Grade, Script, TransferAction
from shellquay_classify.grading.paths import WorkingFolders, normalize

_REASON = "Refused, because it could change {}, which holds the organisation's policy. Ask an administrator."
_PRINTS = frozenset(["echo", "printf", "git", "gh"])
_MAX_PATH_CHARS = 4096


class PolicyFolder:
    def __init__(self, folder: Path) -> None:
        self._name = folder.name
        self._refusal = _REASON.format(folder)
        self._folders = {normalize(each.as_posix()).lower() for each in (folder, folder.resolve())}
        self._mention = re.compile(rf"(?<![\w.-])(?:{'|'.join(map(re.escape, self._folders))})(?![\w.-])", re.I)

    def findings(self, action: Action, others: list[Finding]) -> Iterator[Finding]:
        """`others` are the rules' findings. A command that they call `safe`, sudo aside, may read the folder."""
        if isinstance(action, FileWriteAction):
            changes = self._holds(posixpath.join(action.cwd or "", action.path))
        elif isinstance(action, TransferAction):
            changes = self._holds(action.local_path if action.direction == "download" else action.remote_path)
        else:
            writes = isinstance(action, CommandAction) and any(_may_write(each, action.script) for each in others)
            changes = writes and self._is_changed_by(action.script)
        if changes:
            rules = action.host.settings.origin.organisation
            source = str(rules.file) if rules else ""
            yield Finding(Grade.PRIVILEGED, self._refusal, "", "shellquay.policy", "command_denied", source=source)

    def _is_changed_by(self, script: Script) -> bool:
        for change in script.inspection.changes if script.inspection else ():
            removes = change.change == "delete" and any(
                f"{each}/".startswith(f"{change.path}/") for each in self._folders
            )
            if removes or self._holds(change.path):
                return True
        cwd = script.source.cwd or "."
        if self._holds(cwd):
            return True
        if self._name not in script.source.text.lower() and not any(each.file for each in script.commands):
            return False
        entered = [arg for each in script.commands if each.program in ("cd", "pushd") for arg in each.args]
        folders = WorkingFolders(normalize(cwd)).after(entered)
        # Prose may mention the folder. Inline code and here-documents for other programs may not.
        commands = [each for each in script.commands if each.program not in _PRINTS]
        texts = {
            text for each in commands for text in (*each.args, each.stdin if each.program != "cat" else "") if text
        }
        paths = [*(each.path for each in script.redirects if each.writes), *texts]
        return any(map(self._mention.search, texts)) or any(
            self._holds(path) for each in paths if len(each) <= _MAX_PATH_CHARS for path in folders.resolve(each)
        )

    def _holds(self, path: str) -> bool:
        return any(f"{normalize(path).lower()}/".startswith(f"{folder}/") for folder in self._folders)


def _may_write(finding: Finding, script: Script) -> bool:
    """sudo itself writes nothing where it runs a command, which has findings of its own."""
    if finding.rule == "users.root" and finding.reason.startswith("sudo "):
        return not all(each.wraps for each in script.commands if each.program == "sudo")
    return finding.grade > Grade.SAFE
