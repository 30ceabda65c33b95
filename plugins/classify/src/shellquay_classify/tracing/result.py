"""What tracing passes on to the classifier."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from shellquay import ChangedPath, Command, Script


@dataclass
class Account:
    """All that one command changes, however often it runs."""

    changes: list[ChangedPath] = field(default_factory=list)
    complete: bool = True
    """False if it may also change paths that are not listed."""
    computed: bool = False
    """Whether it is in a script, and some of its paths are computed at run time."""
    always_asks: bool = False
    """Whether it may lose files that are not listed, within the paths that are."""


class AccountKey(NamedTuple):
    rule: str
    excerpt: str


class Revealed(NamedTuple):
    """A command that the text alone does not show."""

    command: Command
    folders: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class TracedScript(Script):
    own_commands: int = 0
    """How many of the `commands` are the text's own. The `revealed` ones follow."""
    revealed: tuple[Revealed, ...] = ()
    accounts: Mapping[AccountKey, Account] = field(default_factory=dict)
    implied: tuple[AccountKey, ...] = ()
    """Findings that only the facts show, as when `git checkout docs` names a folder."""
    elsewhere: frozenset[str] = frozenset()
    """The excerpts that run on another host or in a container."""


def excerpt_of(file: str, text: str) -> str:
    return ": ".join(filter(None, [file.rpartition("/")[2], text]))
