"""Turns a command's words into questions about paths, and looks up the answers."""

import glob
import posixpath
import re
from typing import Any, NamedTuple

from shellquay import Facts, Found, Query
from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing.environment import Environment
from shellquay_classify.tracing.words import PATTERN, Glob

TEMPORARY = "/tmp/tmp.XXXXXXXXXX"
"""With a number, this stands for a path that `mktemp` has yet to make."""
MAX_QUERIES = 2000
_UNKNOWN = re.compile(r"[$`{\0]|^[<>]\(|^~")
_STREAM = re.compile(r"/dev/(?:null|stdout|stderr|stdin|tty|zero|fd/\d+|(?:tcp|udp)/.*)|/proc/self/fd/\d+")
_MAX_PATH_CHARS = 4096


class Path(NamedTuple):
    absolute: str
    """Not normalised, because `..` after a symlink is for the host to resolve."""
    is_pattern: bool = False

    @property
    def normal(self) -> str:
        return posixpath.normpath(self.absolute)

    @property
    def fixed_part(self) -> str:
        """The folder in which a pattern starts to match, or else the whole path."""
        if not self.is_pattern:
            return self.absolute
        # `[[]`, `[*]` and `[?]` come from escaping the working folder's name.
        literal = re.match(r"(?:(?:[^*?\[/]|\[[*?\[]\])*/)*", self.absolute)
        return re.sub(r"\[(.)\]", r"\1", literal[0] if literal else "/")


def is_stream(word: str) -> bool:
    return bool(_STREAM.fullmatch(word)) or (isinstance(word, Computed) and word.startswith((">(", "<(")))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def candidates(word: str, shell: Environment) -> list[Path]:
    """The paths that a word may name. Empty if there is no telling."""
    guessed = isinstance(word, Computed)
    if not word or len(word) > _MAX_PATH_CHARS or "\0" in word or (guessed and _UNKNOWN.search(word)):
        return []
    folders = [""] if word.startswith("/") else [folder.rstrip("/") + "/" for folder in shell.folders]
    literal = [Path(folder + word) for folder in folders]
    if not isinstance(word, Glob) and not (guessed and PATTERN.search(word)):
        return literal
    # In bash, `?` is one character, and in sh one byte. A pattern that matches nothing is taken literally.
    patterns = [Path(glob.escape(folder) + word.replace("?", "?*"), True) for folder in folders]
    return patterns + literal if "[" in word else patterns


def is_certain(word: str, shell: Environment) -> bool:
    """Whether `candidates` certainly includes what the word names."""
    if isinstance(word, Computed) or (isinstance(word, Glob) and any("\\" in each for each in shell.folders)):
        return False
    return word.startswith("/") or (shell.knows_folders and bool(shell.folders))


class Questions:
    """Looks facts up, and collects the queries that have no answer yet."""

    def __init__(self, facts: Facts) -> None:
        self.missing: dict[Query, None] = {}
        self.overflowed = False
        self._facts = facts

    def ask(self, kind: Any, path: Path | str, *arguments: str) -> tuple[Found, ...] | None:
        """None if the answer is not known."""
        path = Path(path) if isinstance(path, str) else path
        if path.normal.startswith(TEMPORARY) and kind not in ("copy", "move"):
            return () if kind in ("source", "program") else (Found(path.normal, None),)
        query = Query(kind, str(path.absolute), tuple(map(str, arguments)), path.is_pattern)
        if query in self._facts:
            return self._facts[query]
        if len(self.missing) + len(self._facts) < MAX_QUERIES:
            self.missing[query] = None
        else:
            self.overflowed = True
        return None

    def first(self, kind: Any, path: Path | str, *arguments: str) -> Found | None:
        return next(iter(self.ask(kind, path, *arguments) or ()), None)
