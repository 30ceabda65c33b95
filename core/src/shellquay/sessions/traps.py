"""A shell's traps, as its `trap` builtin lists them."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from shellquay.regexes import regex
from shellquay.sessions.dialects import EXIT_HANDLER
from shellquay.sessions.quoting import QUOTED, quote, unquote

_ENTRY = regex(rb"trap -- ((?:%b|[^\s'\"\\$]++|\$)++) (?:SIG)?([\w+-]+)\n" % QUOTED, re.DOTALL)


@dataclass(frozen=True)
class Traps:
    actions: Mapping[bytes, bytes] = field(default_factory=dict)
    """The session's own actions, by condition: `EXIT`, `ERR`, `INT` and so on. Ours are left out."""

    @classmethod
    def parse(cls, listing: bytes) -> Traps:
        actions = {}
        for quoted, condition in _ENTRY.findall(listing):
            action = unquote(quoted)
            if condition == b"EXIT":
                # A script may have added its own steps to the trap that it found.
                action = action.replace(EXIT_HANDLER, b"").replace(EXIT_HANDLER.rstrip(), b":")
            if (action or condition != b"EXIT") and b"$__sq_save" not in action:
                actions[condition] = action
        return cls(actions)

    @property
    def on_exit(self) -> bytes | None:
        return self.actions.get(b"EXIT")

    def with_exit(self, action: bytes | None) -> Traps:
        others = {condition: each for condition, each in self.actions.items() if condition != b"EXIT"}
        return Traps(others if action is None else others | {b"EXIT": action})

    def for_copy(self) -> Traps:
        """As in a subshell, only ignored signals carry over."""
        return Traps({condition: action for condition, action in self.actions.items() if not action})

    def restoring(self) -> list[bytes]:
        """The EXIT trap is not among these, because each command's frame sets it."""
        return [b"\\trap -- %b %b" % (quote(action), name) for name, action in self.with_exit(None).actions.items()]


def other_output(listing: bytes) -> bytes:
    """What a background process printed into the listing."""
    return _ENTRY.sub(b"", listing)
