"""Recognises our hook in a client's file, also where the user has added to its command."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from shellquay_clients.entries import default_home, is_shellquay_entry
from shellquay_clients.hook.connection import HOME_VARIABLE

IF_INSTALLED = "[ ! -x {} ] || "
_WORD = r"""(?:'[^']*'|"(?:\\.|[^"\\])*"|\\.|[^\s'"\\;&|<>()])+"""
_TOKEN = rf"\d*[<>]+&?|[;&|()\n]|#.*|(?P<word>{_WORD})"


class InstalledHook(NamedTuple):
    path: tuple[str | int, ...]
    """Its place in the file."""
    command: str
    program: str
    words: list[str]
    """What follows `hook`."""
    before: str
    """The text of the commands before ours."""
    variables: str
    """The text that sets variables for ours."""
    own: str
    after: str

    @property
    def event(self) -> str:
        return str(self.path[1])

    @property
    def is_chained(self) -> bool:
        """Whether the command does anything besides running ours."""
        return bool(self.after.strip()) or not re.fullmatch(rf"\s*(\[ ! -x {_WORD} \] \|\| )?", self.before)

    @property
    def home(self) -> Path:
        if self.words[-2:-1] == ["--home"]:
            return Path(self.words[-1]).expanduser()
        named = dict(word.partition("=")[::2] for word in shlex.split(self.variables)).get(HOME_VARIABLE)
        return Path(os.path.expanduser(os.path.expandvars(named))) if named else default_home()


def recognise(path: tuple[str | int, ...], hook: Any) -> InstalledHook | None:
    if not (isinstance(hook, dict) and isinstance(command := hook.get("command"), str)):
        return None
    for tokens in _simple_commands(command):
        with suppress(ValueError, StopIteration):
            first = next(n for n, token in enumerate(tokens) if not re.match(r"\w+=|(\S*/)?env$|exec$", token[0]))
            start, own, end = tokens[0].start(), tokens[first].start(), tokens[-1].end()
            program, *rest = shlex.split(command[own:end])
            at = rest.index("hook")
            if is_shellquay_entry({"command": program, "args": rest[:at]}):
                parts = command[:start], command[start:own], command[own:end], command[end:]
                return InstalledHook(path, command, program, rest[at + 1 :], *parts)
    return None


def _simple_commands(text: str) -> Iterator[list[re.Match[str]]]:
    words: list[re.Match[str]] = []
    for token in re.finditer(_TOKEN, text):
        if token["word"]:
            words.append(token)
        else:
            yield words
            words = []
    yield words
