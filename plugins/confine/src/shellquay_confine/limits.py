"""The limits of one shell, and starting a process under them."""

from __future__ import annotations

import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from shellquay import Confinement
from shellquay_confine import landlock
from shellquay_confine.landlock import Rule
from shellquay_confine.rules import rules_for

T = TypeVar("T")


@dataclass(frozen=True)
class Limits(Confinement):
    rules: frozenset[Rule] | None
    """None for an unconfined shell."""
    shell_setup: str
    workspace: str
    """The one whose private daemons it uses."""
    widens: Limits | None = field(default=None, compare=False)
    """Where these were granted to one command, the limits that it would otherwise have had."""

    @property
    def setup(self) -> str:
        return self.shell_setup

    def spawn(self, start: Callable[[], T]) -> T:
        """Landlock restricts a thread, so a short-lived one starts the process. That avoids a fork of the server."""
        if (rules := self.rules) is None:
            return start()

        def restricted() -> T:
            landlock.restrict_thread([*rules])
            return start()

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(restricted).result()

    def launcher(self, file: str) -> list[str]:
        if self.rules is None:
            return []
        words = [str(part) for rule in (*self.rules, *rules_for([file])) for part in rule]
        return [sys.executable, "-I", "-S", landlock.__file__, *words, "--"]
