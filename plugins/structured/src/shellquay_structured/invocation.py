"""Splits a simple command into words and options. Words keep their quoting, so the command can be reassembled."""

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
_SUDO_VALUE_OPTION = regex(r"-[nEH]*[ug]|--user|--group")


class Argument(NamedTuple):
    """An option with its value, or an operand."""

    name: str
    """The option's name, such as `-o` or `--output`. Empty for an operand."""
    value: str
    text: str
    """The argument as shell text, with its original quoting."""


@dataclass(frozen=True)
class Invocation:
    source: str
    prefix: tuple[str, ...]
    """The words before the program: variable assignments, `sudo` and its options, and `busybox`."""
    path: str
    words: tuple[str, ...]

    @classmethod
    def of(cls, command: str) -> Invocation | None:
        """Parse a simple command. Return None if it has a pipe, list, redirection, substitution or comment."""
        if len(command) > MAX_CHARS or not _SIMPLE.fullmatch(command):
            return None
        words = _WORD.findall(command)
        at, in_sudo = 0, False
        while at < len(words):
            word = words[at]
            if in_sudo and _SUDO_VALUE_OPTION.fullmatch(word):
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

    def arguments(self, options_with_values: str = "", *, clusters: bool = True) -> list[Argument]:
        """Split the words into options and operands.

        `options_with_values` is a space-separated list of the options that take a value. If `clusters` is true, `-ab`
        means `-a -b`.
        """
        return list(_arguments(iter(self.words), options_with_values.split(), clusters))

    def with_arguments(self, *arguments: Argument | str, assignment: str = "") -> str:
        prefix = list(self.prefix)
        if assignment:
            prefix.insert(len(prefix) - self.in_busybox, assignment)
        texts = (each if isinstance(each, str) else each.text for each in arguments)
        return " ".join([*prefix, self.path, *texts])


def unquoted(word: str) -> str:
    return shlex.split(word)[0] if re.search(r"""['"\\]""", word) else word


def has_option(arguments: Iterable[Argument], names: str) -> bool:
    return not {each.name for each in arguments}.isdisjoint(names.split())


def only_options(arguments: Iterable[Argument], names: str) -> bool:
    """Return whether every option is among the space-separated `names`."""
    return {each.name for each in arguments} <= {"", "--", *names.split()}


def without_options(arguments: Iterable[Argument], names: str) -> list[Argument]:
    dropped = names.split()
    return [each for each in arguments if each.name not in dropped]


def option_values(arguments: Iterable[Argument], names: str) -> list[str]:
    wanted = names.split()
    return [each.value for each in arguments if each.name in wanted]


def operands(arguments: Iterable[Argument]) -> list[str]:
    return [each.value for each in arguments if not each.name]


def index_after_operands(arguments: list[Argument], count: int) -> int:
    """Return the index just after the first `count` operands, such as the words of a subcommand."""
    return [0, *(at + 1 for at, each in enumerate(arguments) if not each.name)][count]


def _arguments(words: Iterator[str], options_with_values: Collection[str], clusters: bool) -> Iterator[Argument]:
    for word in words:
        plain = unquoted(word)
        if plain == "--":
            yield Argument("--", "", word)
            yield from (Argument("", unquoted(each), each) for each in words)
        elif not plain.startswith("-") or plain == "-":
            yield Argument("", plain, word)
        elif plain.startswith("--") or not clusters or not word.startswith("-"):
            name, equals, value = plain.partition("=")
            if name in options_with_values and not equals:
                yield _option_with_next_word(name, words)
            else:
                yield Argument(name, value, word)
        else:
            yield from _split_cluster(word, words, options_with_values)


def _split_cluster(word: str, words: Iterator[str], options_with_values: Collection[str]) -> Iterator[Argument]:
    for at, letter in enumerate(word[1:], 2):
        name, rest = f"-{letter}", word[at:]
        if name in options_with_values and not rest:
            yield _option_with_next_word(name, words)
        elif name in options_with_values or not re.match(r"[A-Za-z]|$", rest) or not letter.isalnum():
            text = f"-{word[at - 1 :]}"
            yield Argument(name, unquoted(text)[2:].removeprefix("="), text)
            return
        else:
            yield Argument(name, "", name)


def _option_with_next_word(name: str, words: Iterator[str]) -> Argument:
    word = next(words, "")
    return Argument(name, unquoted(word), f"{name} {word}".rstrip())
