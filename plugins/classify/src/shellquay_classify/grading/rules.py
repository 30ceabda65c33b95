"""Rules, and whether one applies to a command. docs/policy.md describes their keys."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any

from shellquay import Grade, regex
from shellquay_classify.grading.invocation import CERTAIN, UNCERTAIN, Invocation

_ANY = f"[{CERTAIN}{UNCERTAIN}]"
_REST = f"[^{CERTAIN}{UNCERTAIN}]*"


def _as_list(value: str | list[str]) -> list[str]:
    return [value] if isinstance(value, str) else value


class _BaseRule:
    def __init__(self, table: Mapping[str, Any]) -> None:
        self.id: str = table["id"]
        self.grade = Grade[table["grade"].upper()]
        self.reason: str = table["reason"]


class Rule(_BaseRule):
    def __init__(self, table: Mapping[str, Any]) -> None:
        super().__init__(table)
        self.interactive: bool = table.get("interactive", False)
        self.specific = "command" in table or "flags" in table
        """Whether the rule needs a subcommand or option to match, and not just the program's name."""
        self._safe = self.grade == Grade.SAFE
        self._commands = [pattern.split() for pattern in _as_list(table.get("command", []))]
        self._excluded = [pattern.split() for pattern in _as_list(table.get("unless_command", []))]
        self._flags = [frozenset(group.split()) for group in _as_list(table.get("flags", []))]
        self._unless = frozenset(table.get("unless", "").split())
        self._only = frozenset(table["only"].split()) if "only" in table else None
        self._other_conditions = [(test, table[key]) for key, test in _CONDITIONS.items() if key in table]
        self._depends_on_options = any(key.startswith(("only", "unless", "command")) for key in table)

    def applies(self, call: Invocation) -> bool:
        options = call.options
        if self._flags and not all(map(options.has if self._safe else options.may_have, self._flags)):
            return False
        if self._commands and not self._command.match(call.verbs):
            return False
        # When a match is uncertain, be cautious: a safe rule does not apply, and any other rule does.
        if self._excluded and self._exclusion.match(call.verbs):
            return False
        if self._unless and (call.may_have if self._safe else options.has)(self._unless):
            return False
        if self._only is not None and not self._only.issuperset(options.flags):
            return False
        if self._safe and self._depends_on_options and call.may_gain_options:
            return False
        return all(test(value, call) for test, value in self._other_conditions)

    def may_follow(self, verbs: list[str]) -> bool:
        """Whether more subcommand words after these would be enough for the rule to match."""
        return not (self._flags or self._excluded or self._other_conditions) and any(
            len(pattern) > len(verbs)
            and pattern[len(verbs)] not in ("*", "$")
            and not (verbs and "**" in pattern)
            and all(
                any(fnmatchcase(verb, choice) for choice in word.replace("%", "*").split("|"))
                for verb, word in zip(verbs, pattern, strict=False)
            )
            for pattern in self._commands
        )

    @cached_property
    def _command(self) -> re.Pattern[str]:
        return _subcommands(self._commands, certain=self._safe)

    @cached_property
    def _exclusion(self) -> re.Pattern[str]:
        return _subcommands(self._excluded, certain=not self._safe)


def _subcommands(patterns: list[list[str]], *, certain: bool) -> re.Pattern[str]:
    """Matches `Invocation.verbs`. With `certain`, an operand that may be an option's value does not match."""
    skipped, start = ("", CERTAIN) if certain else (f"(?:{UNCERTAIN}{_REST}+)*", _ANY)

    def expression(word: str) -> str:
        if word == "**":
            return f"(?:{_ANY}{_REST}+)*"
        if word == "$":
            return skipped + r"\Z"
        choices = re.escape(word).replace(r"\|", "|").replace(r"\*", _REST).replace("%", r"[\w:-]*")
        return f"{skipped}{start}(?:{choices})(?={_ANY}|\\Z)"

    return regex("|".join("".join(map(expression, each)) for each in patterns), 0 if certain else re.I)


class PathRule(_BaseRule):
    def __init__(self, table: Mapping[str, Any]) -> None:
        super().__init__(table)
        self.access: str = table.get("access", "write")
        self._pattern: str = table["pattern"]

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return regex(self._pattern, re.X | re.I)


def _names_path(pattern: str, call: Invocation) -> bool:
    search = regex(pattern, re.X).search
    return any(search(path) for file in set(call.files) if file for path in call.folders.resolve(file))


_CONDITIONS: dict[str, Any] = {
    "unless_programs": lambda programs, call: call.command.program not in programs.split(),
    "name": lambda pattern, call: regex(pattern, re.X).search(call.command.program),
    "wraps": lambda wanted, call: call.command.wraps == wanted,
    "input": lambda wanted, call: (call.command.stdin is not None) == wanted,
    "max_operands": lambda most, call: len(call.options.operands) <= most,
    "text": lambda pattern, call: regex(pattern, re.X).search(call.text),
    "unless_text": lambda pattern, call: not regex(pattern, re.X).search(call.text),
    "source": lambda pattern, call: regex(pattern, re.X).search(call.command.text),
    "starts": lambda pattern, call: regex(pattern, re.X).match(f"{call.command.program} {call.text}"),
    "code": lambda pattern, call: regex(pattern, re.X).search(call.code),
    "code_if_script": lambda pattern, call: (
        "script" not in call.spec.language or regex(pattern, re.X).search(call.code)
    ),
    "only_code": lambda pattern, call: all(regex(pattern, re.X).fullmatch(code) for code in call.scripts),
    "path": _names_path,
}
