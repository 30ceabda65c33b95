"""A command line as classifiers and fences see it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from shellquay.contracts.grading import Finding
from shellquay.contracts.inspection import ChangedPath, Facts, Inspection, Query, ShellState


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
    file: str = ""
    """The script that inspection found it in. Empty for a command of the line itself."""
    output: str = ""
    """Where its stdout goes: `|`, `>PATH`, `=VARIABLE`, or `$` for another command's word. Empty for the line's own."""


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
class FunctionDefinition:
    name: str
    text: str | None
    """Source that defines the function and does nothing else. None if the definition is conditional or nested."""


@dataclass(frozen=True, slots=True)
class Structure:
    """What a command line asks of the shell that runs it. Sessions use this to decide which state to save.

    It covers the line's own text, including function bodies and substitutions, but not scripts that the line
    hands to another program.
    """

    calls: tuple[tuple[str, ...], ...] = ()
    """The unquoted words of each simple command, without a leading `command`, `builtin` or `time`.

    A word whose value is only known at run time is an empty string.
    """
    pipelines: tuple[tuple[str, ...], ...] = ()
    """For each pipeline, the first word of each stage. It is empty for a stage that is not a simple command."""
    functions: tuple[FunctionDefinition, ...] = ()
    sets_variables: bool = False
    """Whether syntax may set a variable: an assignment, a loop, arithmetic, `${name:=value}` or `{name}>file`."""
    substitutes: bool = False
    """Whether it has a command substitution."""
    writes_to_process: bool = False
    """Whether it has a process substitution of the form `>(command)`."""
    opens_descriptors: bool = False
    """Whether `exec` redirects a descriptor above 2."""


@dataclass(frozen=True, slots=True)
class Script:
    """Every command that a command line could run."""

    source: Source
    commands: tuple[Command, ...] = ()
    unreadable: tuple[Finding, ...] = ()
    """An `opaque` finding for each part that could run something not in `commands`."""
    redirects: tuple[Redirect, ...] = ()
    structure: Structure | None = None
    """None if the text could not be parsed reliably."""
    word_ends: Callable[[], Sequence[int]] | None = None
    """Returns the sorted offsets, in the UTF-8 text, where a word ends or a substitution starts.

    A mask in a command stops at the first of these, so that it can't hide anything else that would run.
    """
    inspection: Inspection | None = None
    """None where the command is graded by its text alone, as a `safe` one always is."""


@dataclass(frozen=True, slots=True)
class Trace:
    """What a command line will do, given the facts that are known so far."""

    script: Script
    """With the commands that variables, symlinks and the scripts that it runs have revealed."""
    folders: tuple[str, ...] = ()
    """The folders in which it runs something that is not read-only. Each was asked about with a `folder` query."""
    changes: tuple[ChangedPath, ...] = ()
    queries: tuple[Query, ...] = ()
    """The facts that are still missing."""
    created: tuple[str, ...] = ()
    """Paths that will hold only the command's own work when it ends."""
    temporary_names: tuple[str, ...] = ()
    """For each use of `mktemp`, a regular expression for the path that it makes."""


class Parser(ABC):
    """Reads shell syntax once, for all classifiers and fences."""

    @abstractmethod
    def parse(self, source: Source) -> Script: ...

    def trace(self, script: Script, shell: ShellState, facts: Facts) -> Trace | None:
        """Follow a script through its variables and folders, without I/O. None if this parser can't.

        It is called again with more facts while it has `queries`.
        """
        return None
