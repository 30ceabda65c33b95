"""What has been found in one command line so far."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from tree_sitter import Node

from shellquay import Command, Finding, Grade, Redirect
from shellquay_classify.syntax.structure import StructureBuilder
from shellquay_classify.syntax.words import Computed

MAX_DEPTH = 40
EXCERPT_CHARS = 2000

_REASONS = {
    "syntax": "it can't be parsed as shell",
    "ambiguous": "it uses syntax that shells and the parser may read differently",
    "hidden": "it has a substitution in a place where it can't be read reliably",
    "evaluated": "the shell could evaluate some of its text as code",
    "program": "the name of a program is computed at run time",
    "code": "it runs code that is computed at run time",
    "piped": "code is piped into a shell or interpreter",
    "shell-out": "its inline code starts other programs or evaluates more code",
    "typed": "it starts a shell whose input can't be seen",
    "preload": "it sets a variable that loads code into other programs",
    "size": "it is too deeply nested or too intricate to read",
}
MISPARSED = frozenset(["syntax", "ambiguous", "hidden", "size"])
"""The kinds of opaque finding which mean that the syntax tree may be wrong."""


class Stream:
    """A pipe, file or here-document, with what is known of its text."""

    def __init__(self, text: str = "", *, piped: bool = False) -> None:
        self.piped = piped
        """Whether another program produces it."""
        self._pieces = {text: None} if text else {}
        self._text: str | None = text

    def write(self, text: str) -> None:
        self._pieces[text] = None
        self._text = None

    @property
    def text(self) -> str:
        if self._text is None:
            self._text = "\n".join(self._pieces)
        return self._text


class Context(NamedTuple):
    """What a command inherits from the syntax and programs around it."""

    terminal: bool
    wrappers: tuple[str, ...] = ()
    env: Mapping[str, str] = {}
    stdin: Stream | None = None
    stdout: Stream | None = None

    def with_env(self, env: dict[str, str]) -> Context:
        # A chain, because a copy for each command would cost the product of the two counts.
        inherited = cast("dict[str, str]", self.env)
        return self._replace(env=ChainMap(env, inherited) if inherited else env)


class Inner(NamedTuple):
    what: str | list[str]
    """Shell text, or the words of one command."""
    terminal: bool = False
    stdin: Stream | None = None


class Reading:
    def __init__(self, size: int, walk: Callable[[Reading, str, Context], None]) -> None:
        self.commands: list[Command] = []
        self.redirects: list[Redirect] = []
        self.unreadable: dict[str, Finding] = {}
        self.values: dict[str, str] = {}
        """The latest value that the text gives each variable, as a guess at its expansions."""
        self.depth = 0
        self.planted = ""
        """A word that holds a subscript with a substitution, which arithmetic would run."""
        self.structure = StructureBuilder()
        self.tree: tuple[bytes, Node] | None = None
        """The command line's own bytes and syntax tree."""
        self.level = -1
        """How deeply the current text is nested in other shell text. The command line itself is level 0."""
        self.nested_scripts: list[tuple[int, str]] = []
        """The level and text of each script inside the command line."""
        self._walk = walk
        self._budget = 4 * size + 20_000

    def opaque(self, kind: str, excerpt: str) -> None:
        if kind in MISPARSED or kind == "evaluated":
            self.structure.reliable = False
        if kind not in self.unreadable:
            self.unreadable[kind] = Finding(Grade.OPAQUE, _REASONS[kind], excerpt[:EXCERPT_CHARS])

    def affords(self, text: str) -> bool:
        """Whether this text may be read. A budget keeps the total linear, however often text is re-read."""
        self._budget -= len(text) + 1
        if self._budget < 0 or self.depth >= MAX_DEPTH:
            self.opaque("size", text)
            return False
        return True

    def script(self, text: str, context: Context) -> None:
        """Read shell text."""
        if isinstance(text, Computed):
            self.opaque("code", text)
        if not self.affords(text):
            return
        structure = self.structure
        if context.wrappers:  # a script that is handed to a program is not part of the line's structure
            self.structure = StructureBuilder()
        self.depth += 1
        self.level += 1
        if self.level:
            self.nested_scripts.append((self.level, text))
        self._walk(self, text, context)
        self.level -= 1
        self.depth -= 1
        self.structure = structure

    def builtin(self, program: str, args: tuple[str, ...], text: str, context: Context) -> None:
        """Record syntax as the builtin that has the same effect."""
        if program == "let":
            self.structure.sets_variables = True
        self.commands.append(Command(program, args, text, context.wrappers, terminal=context.terminal))


Runner = Callable[[Reading, list[str], str, Context], list[Inner]]
"""Given a program's arguments and text, finds the commands that it runs."""
