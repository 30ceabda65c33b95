"""Refuses commands with which an agent could change shellquay's policy or approve its own requests."""

import re
from collections.abc import Iterable, Iterator
from copy import copy
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path
from typing import Self

from shellquay import Command, Finding, Grade, Script
from shellquay_classify.grading.messages import messages
from shellquay_classify.grading.paths import normalize

_DEFAULT_FOLDER = "/home/~/.shellquay"
_READ_ONLY_SUBCOMMANDS = frozenset(["check", "history", "audit", "plugins", "doctor"])
_AS_ARGUMENTS = re.compile(r"shellquay\0(?:approve|grant|host|(?:un)?install|run|watch|serve|terminal|connect)\b")
_GLOB = re.compile(r"[*?\[]")
_MAX_GLOB_CHARS = 100
_MAX_MESSAGES = 50
_FOLDER_REASON = (
    "Refused, because it names shellquay's own folder, which holds its settings, keys and audit log. "
    "Ask the user to do this."
)
_COMMAND_REASON = (
    "Refused, because only the user may run this shellquay command: it could change the policy or answer an "
    "approval. Ask the user to run it."
)


def _refusal(reason: str, excerpt: str, rule: str) -> Finding:
    return Finding(Grade.PRIVILEGED, reason, excerpt, rule, "command_denied")


class ProtectedFolder:
    def __init__(self, home: Path) -> None:
        written = {home.as_posix(), home.resolve().as_posix()}
        self._folders = {_DEFAULT_FOLDER, *map(normalize, written)}
        self._prefixes = tuple(f"{folder}/".lower() for folder in self._folders)
        spelled = "|".join(map(re.escape, written))
        self._mention = re.compile(rf"(?:\.shellquay(?<![\w-]\.shellquay)|SHELLQUAY_HOME|{spelled})(?![\w-]|\.\w)")
        self.messages: tuple[str, ...] = ()
        """The script's commit messages and similar prose that mention the folder."""
        self._allowed_mentions = 0

    def for_script(self, script: Script) -> Self:
        """Return a guard that allows as many mentions of the folder as the script's messages contain."""
        if not self._mention.search(script.source.text):
            return self
        guard = copy(self)
        guard.messages = tuple(islice(filter(self._mention.search, messages(script)), _MAX_MESSAGES))
        guard._allowed_mentions = sum(len(self._mention.findall(message)) for message in guard.messages)
        return guard

    def findings(self, text: str, paths: Iterable[str], excerpt: str) -> Iterator[Finding]:
        if len(self._mention.findall(text)) > self._allowed_mentions or any(map(self.contains, paths)):
            yield _refusal(_FOLDER_REASON, excerpt, "shellquay.folder")

    def contains(self, path: str) -> bool:
        if f"{path}/".lower().startswith(self._prefixes):
            return True
        return bool(_GLOB.search(path)) and any(_glob_targets(path, folder) for folder in self._folders)


def _glob_targets(glob: str, folder: str) -> bool:
    """Whether a glob names the folder specifically or matches inside it. `~/.*` does neither."""
    globs, names = glob.split("/"), folder.split("/")
    if len(globs) < len(names):
        return False
    for pattern, name in zip(globs, names, strict=False):
        hidden = name.startswith(".") and not pattern.startswith(".")
        if hidden or len(pattern) > _MAX_GLOB_CHARS or not fnmatchcase(name, pattern):
            return False
    return len(globs) > len(names) or any(map(str.isalpha, globs[-1]))


def shellquay_command_findings(command: Command, *, known: bool) -> Iterator[Finding]:
    """Allow only the known read-only subcommands, so that subcommands added by plugins are refused too."""
    args = command.args
    if command.program.partition(".")[0] == "shellquay":
        asks_for_help = args[-1:] in (("--help",), ("-h",), ("--version",)) and len(args) <= 2
        refused = 0 in command.computed or not (asks_for_help or _READ_ONLY_SUBCOMMANDS.intersection(args[:1]))
    elif command.program.startswith("python"):
        refused = any("shellquay.cli" in code for code in (*args, command.stdin or ""))
    else:  # an unknown program may be a wrapper
        refused = not known and bool(_AS_ARGUMENTS.search("\0".join(args)))
    if refused:
        yield _refusal(_COMMAND_REASON, command.text, "shellquay.command")
