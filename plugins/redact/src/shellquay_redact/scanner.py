"""Runs all the rules in one pass over the text.

Each rule has a trigger, which is a short pattern that marks a possible secret, and a reader, which is a Python
function that examines the text there. One RE2 automaton searches for all the triggers, so text without a trigger
costs no Python time.

To keep the scan linear, rules must meet two conditions. A trigger must be short, or unable to contain the start of
another match of itself. A reader must examine a bounded amount of text, stop at its rule's next trigger, or report
the text that it read, as a secret or with `read_up_to`.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import re2

from shellquay import Secret, regex

Reader = Callable[[bytes, int, int], Iterable[Secret]]
"""Takes the data, the trigger's offset, and the lowest offset that it may look back to."""


class Rule(NamedTuple):
    trigger: bytes
    """An RE2 expression that matches the start of a possible secret, or the name or marker before it."""
    read: Reader


def read_up_to(end: int) -> Secret:
    """An empty secret, which tells the scanner to skip this rule's triggers before `end`."""
    return Secret(end, end, "")


def pattern_rule(kind: str, trigger: bytes, pattern: bytes, accept: Callable[[bytes], object] = bool) -> Rule:
    """Build a rule that matches `pattern` at the trigger.

    The secret is the last matched group, or the whole match if there is none.
    """

    def read(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
        match = regex(pattern).match(data, start)
        if match and accept(match[group := match.lastindex or 0]):
            return (Secret(*match.span(group), kind),)
        return ()

    return Rule(trigger, read)


def compile_re2(pattern: bytes) -> Any:
    return re2.compile(pattern, _options())


def _options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.log_errors = False
    options.never_capture = True
    # The longest trigger at a position starts with every other one there.
    options.longest_match = True
    options.max_mem = 16 << 20
    return options


class Scanner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        rules = [*rules, Rule(rb"(?:[ -~]\x00){8}", self._read_utf16)]
        self._readers = [rule.read for rule in rules]
        self._search = compile_re2(b"|".join(b"(?m:%b)" % rule.trigger for rule in rules)).search
        self._triggers = re2.Set.MatchSet(_options())
        for rule in rules:
            self._triggers.Add(b"(?m)" + rule.trigger)
        self._triggers.Compile()

    def find(self, data: bytes) -> list[Secret]:
        found: list[Secret] = []
        lower_bounds: dict[int, int] = {}
        rules_by_trigger: dict[bytes, list[int]] = {}
        at = 0
        while hit := self._search(data, at):
            start, end = hit.span()
            at = start + 1
            trigger = data[start:end]
            for rule in rules_by_trigger.get(trigger) or rules_by_trigger.setdefault(
                trigger, sorted(self._triggers.Match(trigger))
            ):
                lower_bound = lower_bounds.get(rule, 0)
                if start >= lower_bound:
                    lower_bounds[rule] = at
                    for secret in self._readers[rule](data, start, lower_bound):
                        if secret.end > lower_bounds[rule]:
                            lower_bounds[rule] = secret.end
                        if secret.start == secret.end:
                            continue
                        # In `TOKEN=ghp_...` two rules match the same bytes. Keep the later one, which is more
                        # specific.
                        if found and found[-1].start == secret.start and found[-1].end <= secret.end:
                            found.pop()
                        found.append(secret)
        return found

    def _read_utf16(self, data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
        """Search UTF-16 that core has not decoded, because it has no byte-order mark or is inside binary data."""
        # In big-endian text, the last character has no NUL after it.
        run = regex(rb"(?:[^\0]\0)++[ -~]?").match(data, start)
        assert run
        for first, end, kind in self.find(run[0][::2]):
            yield Secret(start + 2 * first, start + 2 * end - 1, kind)
        yield read_up_to(run.end())
