"""Follows traps that only remove what `mktemp` made, as in `T=$(mktemp -d); trap 'rm -rf "$T"' EXIT`."""

import re

from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing.changes import Changes
from shellquay_classify.tracing.environment import Environment
from shellquay_classify.tracing.paths import TEMPORARY, Path, is_within
from shellquay_classify.tracing.result import Account

_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)")


class Cleanups:
    """A trap expands its variables when it fires, so its paths hold only if the rest of the line leaves them alone."""

    def __init__(self, own_folders: tuple[str, ...]) -> None:
        self._own_folders = own_folders
        self._variables: set[str] = set()
        self._reassigned = False
        self._removals: list[tuple[Account, Path]] = []

    def is_temporary(self, word: str) -> bool:
        if isinstance(word, Computed) or ".." in word.split("/"):
            return False
        return word.startswith(TEMPORARY) or any(is_within(word, folder) for folder in self._own_folders)

    def environment(self, action: str, now: Environment, later: Environment) -> Environment:
        """The environment in which a trap's action runs. Only its variables from `mktemp` are certain."""
        values = {name: now.value(name) or "" for name in _VARIABLE.findall(action)}
        kept = {name: value for name, value in values.items() if self.is_temporary(value)}
        self._variables.update(kept)
        return later._replace(assigned={**later.assigned, **kept}, in_trap=True)

    def note_removal(self, account: Account, word: str) -> None:
        self._removals.append((account, Path(word)))

    def note_assigned(self, name: str) -> None:
        self._reassigned |= name in self._variables

    def note_command(self, before: Environment, after: Environment) -> None:
        """A builtin such as `read` or `source` may have set the variables."""
        self._reassigned |= bool(self._variables) and before.knows_variables != after.knows_variables
        self._reassigned |= any(before.assigned.get(name) is not after.assigned.get(name) for name in self._variables)

    def settle(self, changes: Changes) -> None:
        """At the end of the line, doubt each removal that may no longer be of the agent's own files."""
        for account, path in self._removals:
            if self._reassigned or changes.is_replaced(Path(path.absolute, is_pattern=True)):
                account.complete = False
