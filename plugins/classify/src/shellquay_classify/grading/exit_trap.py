"""Finds commands that would point a session's EXIT trap at other files."""

import re
from collections.abc import Iterator

from shellquay import CommandAction, Finding, Grade

_MAY_ASSIGN = re.compile(r"\w=|\+=|\b(?:for|read|unset)\s")
_REMOVAL = re.compile(r"\b(?:rm|unlink|shred|srm|rimraf|del-cli)\s[^;&|\n]*")
_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")


def redirected_trap_findings(action: CommandAction) -> Iterator[Finding]:
    """After `trap 'rm -rf "$T"' EXIT`, a later `T=src` deletes src when the session ends."""
    text = action.script.source.text
    if not action.shell_state or not _MAY_ASSIGN.search(text):
        return
    removals = " ".join(_REMOVAL.findall(action.shell_state().exit_trap))
    for name in dict.fromkeys(_VARIABLE.findall(removals)):
        assigns = rf"""(?<![\w$-]){name}(?:\+=|=(?!"?(?:\$\(mktemp[\w .-]*\)|`mktemp[\w .-]*`)"?(?:[\s;&]|$)))"""
        if match := re.search(rf"{assigns}|\b(?:for|read|unset)(?: +[\w-]+){{0,9}}? +{name}\b", text):
            reason = f"it changes ${name}, which the session's EXIT trap deletes"
            yield Finding(Grade.DESTRUCTIVE, reason, match[0], "shell.exit-trap", files_only=True)
