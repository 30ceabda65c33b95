"""What is known of a shell's folder and variables at one point of a command line."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from shellquay_classify.syntax.words import Computed

_MAX_FOLDERS = 8
_MAX_ASSIGNED = 300
_ALWAYS_INHERITED = frozenset(["HOME", "TMPDIR", "USER", "LOGNAME"])


class Environment(NamedTuple):
    session: Mapping[str, str]
    """The variables before the command line."""
    folders: tuple[str, ...]
    """Where the shell may be, likeliest first. Empty if that is unknown."""
    assigned: Mapping[str, str] = {}
    """What the command line has set. A `Computed` value is only a guess."""
    earlier_folders: tuple[str, ...] = ()
    """For `cd -`."""
    folder_stack: tuple[tuple[str, ...], ...] = ()
    knows_folders: bool = True
    """False if something that was not read may have changed folder."""
    knows_variables: bool = True
    knows_patterns: bool = True
    """False if an option may have changed what patterns match."""
    in_order: bool = True
    """False for commands that run later or under a program that may run them differently."""
    in_trap: bool = False
    """Whether they are the action of a trap that the command line sets."""
    elsewhere: bool = False
    """Whether commands run on another host or in a container."""
    file: str = ""
    """The script that the commands come from."""
    committed: bool = False
    """Whether they are as in the last commit, so that only the further scripts that they run matter."""

    def value(self, name: str) -> str | None:
        """None if the variable is certainly not set."""
        if name in self.assigned:
            return self.assigned[name]
        if name == "PWD":
            sure = len(self.folders) == 1 and self.knows_folders
            return self.folders[0] if sure else Computed(self.folders[0] if self.folders else "$PWD")
        value = self.session.get(name)
        if value is not None and value.startswith("("):  # An array. That is also how zsh prints PATH.
            return Computed(":".join(value.strip("()").split()) if name == "PATH" else f"${name}")
        if self.knows_variables or (name in _ALWAYS_INHERITED and not self.elsewhere):
            return value
        return Computed(f"${name}" if value is None else value)

    def with_variable(self, name: str, value: str) -> Environment:
        if len(self.assigned) >= _MAX_ASSIGNED:
            return self._replace(assigned={name: value}, session={}, knows_variables=False)
        return self._replace(assigned={**self.assigned, name: value})

    def without_variable(self, name: str) -> Environment:
        return self.with_variable(name, Computed(f"${name}"))

    def doubting_variables(self) -> Environment:
        guesses = {name: Computed(value) for name, value in self.assigned.items()}
        return self._replace(assigned=guesses, knows_variables=False)

    def doubting_all(self) -> Environment:
        """The state after code that could have changed anything."""
        return self.doubting_variables()._replace(knows_folders=False, knows_patterns=False)

    def for_child(self, variables: Mapping[str, str]) -> Environment:
        """A new shell's. Which variables were exported is not known, so only those given for it are certain."""
        child = self.doubting_variables()._replace(knows_patterns=True, earlier_folders=(), folder_stack=())
        return child._replace(assigned={**child.assigned, **variables})

    def entering(self, folders: tuple[str, ...], *, sure: bool) -> Environment:
        return self._replace(folders=folders, earlier_folders=self.folders, knows_folders=sure and bool(folders))

    def merged(self, other: Environment) -> Environment:
        """The state where either this or the other may hold."""
        if other is self:
            return self
        assigned = self.assigned
        if other.assigned is not assigned:
            assigned = {
                name: value if _same(value, other.assigned.get(name)) else Computed(value)
                for name, value in self.assigned.items()
            }
            assigned |= {name: Computed(value) for name, value in other.assigned.items() if name not in assigned}
        folders = tuple(dict.fromkeys(self.folders + other.folders))
        return self._replace(
            folders=folders[:_MAX_FOLDERS],
            assigned=assigned,
            earlier_folders=self.earlier_folders if self.earlier_folders == other.earlier_folders else (),
            folder_stack=self.folder_stack if self.folder_stack == other.folder_stack else (),
            knows_folders=self.knows_folders and other.knows_folders and len(folders) <= _MAX_FOLDERS,
            knows_variables=self.knows_variables and other.knows_variables,
            knows_patterns=self.knows_patterns and other.knows_patterns,
        )


def _same(value: str, other: str | None) -> bool:
    return value == other and type(value) is type(other)
