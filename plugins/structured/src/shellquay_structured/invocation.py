"""One simple command, split into words that keep their quoting, so that it can be put together again."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from shellquay import regex

MAX_CHARS = 16_384
_VARIABLE = r"\$(?:\w++|\{\w++\})"
_WORD = regex(rf"""(?!\#)(?:[^\s'"\\$`;&|<>()]++|'[^']*+'|"(?:[^"\\$`]++|\\.|{_VARIABLE})*+"|\\.|{_VARIABLE})++""")
_SIMPLE = regex(rf"\s*+{_WORD.pattern}(?:(?:[ \t]|\\\n)++{_WORD.pattern})*+[ \t\n]*+")
_ASSIGNMENT = regex(r"[A-Za-z_]\w*=")
_SUDO_FLAG = regex(r"-[nEH]+|--|--non-interactive|--preserve-env|--(?:user|group)=.*|-[nEH]*[ug].+")
_SUDO_VALUED = regex(r"-[nEH]*[ug]|--user|--group")


class Argument(NamedTuple):
    """An option with its value, or an operand."""

    name: str
    """Such as `-o` or `--output`. Empty for an operand."""
    value: str
    text: str
    """As the shell must be given it."""


@dataclass(frozen=True)
class Invocation:
    source: str
    prefix: tuple[str, ...]
    """Assignments, `sudo` and `busybox`."""
    path: str
    words: tuple[str, ...]

    @classmethod
    def of(cls, command: str) -> Invocation | None:
        """None for pipes, lists, redirections, substitutions and comments."""
        if len(command) > MAX_CHARS or not _SIMPLE.fullmatch(command):
            return None
        words = _WORD.findall(command)
        at, in_sudo = 0, False
        while at < len(words):
            word = words[at]
            if in_sudo and _SUDO_VALUED.fullmatch(word):
                at += 1
            elif word.rpartition("/")[2] in ("sudo", "busybox"):
                in_sudo = word.endswith("sudo")
            elif not (_ASSIGNMENT.match(word) or (in_sudo and _SUDO_FLAG.fullmatch(word))):
                return None if word[0] == "-" else cls(command, tuple(words[:at]), word, tuple(words[at + 1 :]))
            at += 1
        return None

    @property
    def program(self) -> str:
        return unquoted(self.path).rpartition("/")[2]

    @property
    def in_busybox(self) -> bool:
        return bool(self.prefix) and self.prefix[-1].rpartition("/")[2] == "busybox"

    def arguments(self, valued: str = "", *, clusters: bool = True) -> list[Argument]:
        """`valued` lists the options that take a value. With `clusters`, `-ab` is `-a` and `-b`."""
        return list(_arguments(iter(self.words), valued.split(), clusters))

    def with_arguments(self, *arguments: Argument | str, assignment: str = "") -> str:
        prefix = list(self.prefix)
        if assignment:
            prefix.insert(len(prefix) - self.in_busybox, assignment)
        texts = (each if isinstance(each, str) else each.text for each in arguments)
        return " ".join([*prefix, self.path, *texts])


def unquoted(word: str) -> str:
    return shlex.split(word)[0] if re.search(r"""['"\\]""", word) else word


def has(arguments: Iterable[Argument], names: str) -> bool:
    return not {each.name for each in arguments}.isdisjoint(names.split())


def only(arguments: Iterable[Argument], names: str) -> bool:
    """Whether every option is one of these."""
    return {each.name for each in arguments} <= {"", "--", *names.split()}


def without(arguments: Iterable[Argument], names: str) -> list[Argument]:
    dropped = names.split()
    return [each for each in arguments if each.name not in dropped]


def values(arguments: Iterable[Argument], names: str) -> list[str]:
    wanted = names.split()
    return [each.value for each in arguments if each.name in wanted]


def operands(arguments: Iterable[Argument]) -> list[str]:
    return [each.value for each in arguments if not each.name]


def after_operands(arguments: list[Argument], count: int) -> int:
    """The position that follows a subcommand of `count` words."""
    return [0, *(at + 1 for at, each in enumerate(arguments) if not each.name)][count]


def _arguments(words: Iterator[str], valued: Collection[str], clusters: bool) -> Iterator[Argument]:
    for word in words:
        plain = unquoted(word)
        if plain == "--":
            yield Argument("--", "", word)
            yield from (Argument("", unquoted(each), each) for each in words)
        elif not plain.startswith("-") or plain == "-":
            yield Argument("", plain, word)
        elif plain.startswith("--") or not clusters or not word.startswith("-"):
            name, equals, value = plain.partition("=")
            if name in valued and not equals:
                yield _with_next(name, words)
            else:
                yield Argument(name, value, word)
        else:
            yield from _cluster(word, words, valued)


def _cluster(word: str, words: Iterator[str], valued: Collection[str]) -> Iterator[Argument]:
    for at, letter in enumerate(word[1:], 2):
        name, rest = f"-{letter}", word[at:]
        if name in valued and not rest:
            yield _with_next(name, words)
        elif name in valued or not re.match(r"[A-Za-z]|$", rest) or not letter.isalnum():
            text = f"-{word[at - 1 :]}"
            yield Argument(name, unquoted(text)[2:].removeprefix("="), text)
            return
        else:
            yield Argument(name, "", name)


def _with_next(name: str, words: Iterator[str]) -> Argument:
    word = next(words, "")
    return Argument(name, unquoted(word), f"{name} {word}".rstrip())
