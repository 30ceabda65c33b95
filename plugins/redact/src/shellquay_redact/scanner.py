"""Running every rule in one pass.

One RE2 automaton looks for all the rules' triggers, so text without any never reaches Python. Two habits
keep the scan linear. A trigger is short, or can't run over another start of itself. A reader looks a bounded
distance, stops at its rule's next trigger, or reports what it has read as a secret.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

import re2

from shellquay import Secret

Reader = Callable[[bytes, int, int], Iterable[Secret]]
"""Takes the data, the start of the trigger, and how far back it may look."""


class Rule(NamedTuple):
    trigger: bytes
    """An RE2 expression for the first bytes of a possible secret, or of what announces it."""
    read: Reader


@cache
def compiled(pattern: bytes) -> re.Pattern[bytes]:
    """Most servers meet few kinds of secret, so each expression is compiled when first needed."""
    return re.compile(pattern)


def pattern_rule(kind: str, trigger: bytes, pattern: bytes, accept: Callable[[bytes], object] = bool) -> Rule:
    """`pattern` is tried where the trigger starts. The secret is its last matched group, or all of it."""

    def read(data: bytes, start: int, floor: int) -> Iterable[Secret]:
        match = compiled(pattern).match(data, start)
        if match and accept(match[group := match.lastindex or 0]):
            return (Secret(*match.span(group), kind),)
        return ()

    return Rule(trigger, read)


class Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        options = re2.Options()
        options.encoding = re2.Options.Encoding.LATIN1
        options.log_errors = False
        options.never_capture = True
        options.max_mem = 16 << 20
        self._readers = [rule.read for rule in rules]
        self._search = re2.compile(b"|".join(b"(?m:%b)" % rule.trigger for rule in rules), options).search
        self._triggers = re2.Set.FullMatchSet(options)
        for rule in rules:
            self._triggers.Add(b"(?m)" + rule.trigger)
        self._triggers.Compile()

    def find(self, data: bytes) -> list[Secret]:
        found: list[Secret] = []
        for secret in self._read(data):
            # In `TOKEN=ghp_...` the later rule knows more about the same bytes.
            if found and found[-1].start == secret.start and found[-1].end <= secret.end:
                found.pop()
            found.append(secret)
        return found

    def _read(self, data: bytes) -> Iterator[Secret]:
        floors: dict[int, int] = {}
        at = 0
        while hit := self._search(data, at):
            start, end = hit.span()
            at = start + 1
            for rule in self._triggers.Match(data[start:end]):
                floor = floors.get(rule, 0)
                if start >= floor:
                    floors[rule] = at
                    for secret in self._readers[rule](data, start, floor):
                        floors[rule] = max(floors[rule], secret.end)
                        yield secret
