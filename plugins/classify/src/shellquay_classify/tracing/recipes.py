"""Finds the shell text that a Makefile's targets and a package's scripts run."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence

from shellquay import regex

_ASSIGNMENT = regex(r"(?:export +|override +)?([\w.-]+)\s*(::?|[?+!])?=\s*(.*)")
_RULE = regex(r"([^\s:#=][^:#=]*+)::?(?!=)([^;#]*+)(?:;(.*))?")
_REFERENCE = regex(r"\$(?:\(([^()]*+(?:\([^()]*+\)[^()]*+)*+)\)|\{([^{}]*+)\}|(.))")
_UNKNOWN = "${computed_by_make}"
_MAX_DEPTH = 10
_MAX_CHARS = 20_000
_LIFECYCLE = {
    **dict.fromkeys(["install", "i", "ci", "add", ""], ("install", "prepare")),
    "t": ("test",),
}


class Makefile:
    """A Makefile's explicit rules and plain variables. Every branch of a conditional counts."""

    def __init__(self, text: str, environment: Mapping[str, str], overrides: Mapping[str, str]) -> None:
        self._variables = {"RM": "rm -f", "MAKE": "make", **environment}
        self._overrides = overrides
        self._rules: dict[str, tuple[list[str], list[str]]] = {}
        self._one_shell = ".ONESHELL" in text
        targets: list[str] = []
        for line in re.sub(r"\\\n\t?", " ", text).split("\n"):
            if line.startswith("\t"):
                for target in targets:
                    self._rules[target][1].append(line[1:])
            elif match := _ASSIGNMENT.match(line.strip()):
                self._assign(match[1], match[2], match[3].partition("#")[0].strip())
            elif match := _RULE.match(line):
                targets = self._expand(match[1]).split()[:20]
                for target in targets:
                    prerequisites, recipe = self._rules.setdefault(target, ([], []))
                    prerequisites += self._expand(match[2]).split()
                    recipe += [match[3]] if match[3] else []

    def commands(self, goals: Sequence[str]) -> list[str]:
        """The text of each shell that making the goals can start."""
        first = [target for target in self._rules if target[0] != "." and "%" not in target][:1]
        pending = [*(goals or self._variables.get(".DEFAULT_GOAL", "").split() or first)]
        seen, found = set(pending), []
        for target in pending:
            prerequisites, recipe = self._rules.get(target, ([], []))
            pending += [each for each in prerequisites if each not in seen]
            seen.update(prerequisites)
            self._variables["@"] = target
            lines = [self._expand(line).lstrip("@+- \t") for line in recipe]
            found += ["\n".join(lines)] if self._one_shell else lines
        return found

    def _assign(self, name: str, operator: str | None, value: str) -> None:
        if operator == "+":
            value = f"{self._variables.get(name, '')} {value}".strip()[:_MAX_CHARS]
        if operator != "?" or name not in self._variables:
            self._variables[name] = _UNKNOWN if operator == "!" else value

    def _expand(self, text: str) -> str:
        for _ in range(_MAX_DEPTH):
            expanded = _REFERENCE.sub(self._value, text[:_MAX_CHARS])
            if expanded == text:
                break
            text = expanded
        return text.replace("$$", "$")

    def _value(self, match: re.Match[str]) -> str:
        name = match[1] or match[2] or match[3]
        return "$$" if name == "$" else self._overrides.get(name, self._variables.get(name, _UNKNOWN))[:1000]


def package_scripts(text: str, operands: Sequence[str], program: str) -> list[str]:
    """The text of the scripts in package.json that a package manager runs for these operands."""
    try:
        scripts = json.loads(text)["scripts"]
    except (ValueError, RecursionError, KeyError, TypeError):
        return []
    verb, *rest = operands or [""]
    if verb in ("run", "run-script"):
        verb, *rest = rest or ["run"]
        wanted: Sequence[str] = [verb]
    else:
        wanted = _LIFECYCLE.get(verb, [verb]) if verb or program == "yarn" else []
    found = []
    for name in (f"{prefix}{name}" for name in wanted for prefix in ("pre", "", "post")):
        if isinstance(scripts, dict) and isinstance(script := scripts.get(name), str):
            found.append(f"{script} {shlex.join(rest)}" if name == verb and verb not in _LIFECYCLE else script)
    return found
