"""A command line as classifiers and fences see it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from shellquay.contracts.grading import Finding


@dataclass(frozen=True, slots=True)
class Command:
    """One program that the command line could run, with its quoting removed."""

    program: str
    """The lower-case name, without a folder."""
    args: tuple[str, ...] = ()
    text: str = ""
    """The source text."""
    wrappers: tuple[str, ...] = ()
    """The programs that it runs under, outermost first. Each is also a `Command` of its own."""
    env: Mapping[str, str] = field(default_factory=dict)
    """Variables that the command line sets for it."""
    computed: frozenset[int] = frozenset()
    """Indexes of the `args` whose value is only known at run time; those hold their source text."""


@dataclass(frozen=True, slots=True)
class Source:
    """A command line, and where it is about to run."""

    text: str
    cwd: str | None = None
    terminal: bool = False
    """Whether it gets a terminal, so that interactive programs can work."""


@dataclass(frozen=True, slots=True)
class Script:
    """Every command that a command line could run."""

    source: Source
    commands: tuple[Command, ...] = ()
    unreadable: tuple[Finding, ...] = ()
    """An `opaque` finding for each part that could run something not in `commands`."""


class Parser(ABC):
    """Reads shell syntax once, for all classifiers and fences."""

    @abstractmethod
    def parse(self, source: Source) -> Script: ...
