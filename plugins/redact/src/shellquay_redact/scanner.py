"""Running every rule in one pass.

One RE2 automaton looks for all the rules' triggers, so text without any never reaches Python. Two habits
keep the scan linear. A trigger is short, or can't run over another start of itself. A reader looks a bounded
distance, stops at its rule's next trigger, or reports what it has read as a secret.

Of two triggers that match different lengths at one place, only the earlier rule's counts.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import re2

from shellquay import Secret, regex

Reader = Callable[[bytes, int, int], Iterable[Secret]]
"""Takes the data, the start of the trigger, and how far back it may look."""


class Rule(NamedTuple):
    trigger: bytes
    """An RE2 expression for the first bytes of a possible secret, or of what announces it."""
    read: Reader


def pattern_rule(kind: str, trigger: bytes, pattern: bytes, accept: Callable[[bytes], object] = bool) -> Rule:
    """`pattern` is tried where the trigger starts. The secret is its last matched group, or all of it."""

    def read(data: bytes, start: int, floor: int) -> Iterable[Secret]:
        match = regex(pattern).match(data, start)
        if match and accept(match[group := match.lastindex or 0]):
            return (Secret(*match.span(group), kind),)
        return ()

    return Rule(trigger, read)


def automaton(pattern: bytes) -> Any:
    return re2.compile(pattern, _options())


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 16 << 20
    return options


class Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self._readers = [rule.read for rule in rules]
        self._search = automaton(b"|".join(b"(?m:%b)" % rule.trigger for rule in rules)).search
        self._triggers = re2.Set.FullMatchSet(_options())
        for rule in rules:
            self._triggers.Add(b"(?m)" + rule.trigger)
        self._triggers.Compile()

    def find(self, data: bytes) -> list[Secret]:
        found: list[Secret] = []
        floors: dict[int, int] = {}
        rules_of: dict[bytes, list[int]] = {}
        at = 0
        while hit := self._search(data, at):
            start, end = hit.span()
            at = start + 1
            trigger = data[start:end]
            for rule in rules_of.get(trigger) or rules_of.setdefault(trigger, self._triggers.Match(trigger)):
                floor = floors.get(rule, 0)
                if start >= floor:
                    floors[rule] = at
                    for secret in self._readers[rule](data, start, floor):
                        if secret.end > floors[rule]:
                            floors[rule] = secret.end
                        # In `TOKEN=ghp_...` the later rule knows more about the same bytes.
                        if found and found[-1].start == secret.start and found[-1].end <= secret.end:
                            found.pop()
                        found.append(secret)
        return found
