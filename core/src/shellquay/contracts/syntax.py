"""A command line as classifiers and fences see it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from shellquay.contracts.grading import Finding


@dataclass(frozen=True, slots=True)
class Command:
    """One program that the command line could run, with its quoting removed.

    Syntax that can change what later commands do appears as the builtin that does the same: setting a
    variable that programs may act on as `export`, arithmetic on variables as `let`, and a function's
    definition as `function`.
    """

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
    """Indexes of the `args` whose value is only known at run time; those hold a guess, such as `$dir/a`."""
    path: str = ""
    """The program as written, where it may not be the installed one of that name: `./ls`, `LS`."""
    stdin: str | None = None
    """What is known of the text that is piped or redirected into it. None if nothing is."""
    wraps: bool = False
    """Whether it runs a command or shell text that was read too, rather than a file or nothing."""
    terminal: bool = False
    """Whether it has a terminal, or is only stored for later, as in an alias."""


@dataclass(frozen=True, slots=True)
class Redirect:
    """A file that the shell itself opens."""

    path: str
    writes: bool
    text: str = ""
    """The source text."""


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
    redirects: tuple[Redirect, ...] = ()


class Parser(ABC):
    """Reads shell syntax once, for all classifiers and fences."""

    @abstractmethod
    def parse(self, source: Source) -> Script: ...
