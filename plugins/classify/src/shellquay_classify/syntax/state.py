"""The state of parsing one command line: its results so far, and its limits."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Mapping
from typing import NamedTuple, cast

from tree_sitter import Node

from shellquay import Command, Finding, Grade, Redirect
from shellquay_classify.syntax.structure import StructureBuilder
from shellquay_classify.syntax.truncation import FileUses
from shellquay_classify.syntax.words import Computed

MAX_DEPTH = 40
EXCERPT_CHARS = 2000
_MAX_GUESS_CHARS = 200

_REASONS = {
    "syntax": "it can't be parsed as shell",
    "ambiguous": "it uses syntax that shells and the parser may read differently",
    "hidden": "it has a substitution in a place where the parser can't analyse it reliably",
    "evaluated": "the shell could evaluate some of its text as code",
    "program": "the name of a program is computed at run time",
    "code": "it runs code that is computed at run time",
    "piped": "code is piped into a shell or interpreter",
    "shell-out": "its inline code starts other programs or evaluates more code",
    "typed": "it starts an interactive shell, whose commands can't be checked",
    "preload": "it sets a variable that loads code into other programs",
    "size": "it is too deeply nested or too complex to analyse",
}
UNRELIABLE_TREE = frozenset(["syntax", "ambiguous", "hidden", "evaluated", "size"])
"""The kinds of opaque finding which mean that the shell may run something that the syntax tree does not show."""


def opaque_reason(kind: str) -> str:
    return _REASONS[kind]


class Stream:
    """A pipe, file or here-document, with what is known of its text."""

    def __init__(self, text: str = "", *, piped: bool = False) -> None:
        self.piped = piped
        """Whether another program produces it."""
        self.files: list[str] = []
        """The files that its text comes from, as written."""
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
    output: str = ""
    """See `Command.output`."""

    def with_env(self, env: dict[str, str]) -> Context:
        # Copying the variables for each command would take quadratic time, so they are chained.
        inherited = cast("dict[str, str]", self.env)
        return self._replace(env=ChainMap(env, inherited) if inherited else env)


class Nested(NamedTuple):
    """What a wrapper or runner executes."""

    code: str | list[str]
    """Shell text, or the words of one command."""
    terminal: bool = False
    stdin: Stream | None = None


class ParseState:
    def __init__(self, size: int, walk: Callable[[ParseState, str, Context], None]) -> None:
        self.commands: list[Command] = []
        self.redirects: list[Redirect] = []
        self.unreadable: dict[str, Finding] = {}
        self.depth = 0
        self.subscript_code = ""
        """A word that holds a subscript with a substitution, which arithmetic would run."""
        self.structure = StructureBuilder()
        self.file_uses = FileUses()
        self.tree: tuple[bytes, Node] | None = None
        """The command line's own bytes and syntax tree."""
        self.level = -1
        """How deeply the current text is nested in other shell text. The command line itself is level 0."""
        self.nested_scripts: list[tuple[int, str]] = []
        """The level and text of each script inside the command line."""
        self._walk = walk
        self._values: dict[str, str] = {}
        self._budget = 4 * size + 20_000

    def add_command(self, command: Command, context: Context) -> None:
        self.commands.append(command)

    def add_redirect(self, redirect: Redirect, operator: str) -> None:
        self.redirects.append(redirect)

    def run_within(self, wrapper: Command, run: Callable[[], None]) -> None:
        """Read the commands that a wrapper runs."""
        run()

    def set_variable(self, name: str, value: str) -> None:
        if len(value) <= _MAX_GUESS_CHARS:
            self._values[name] = value

    def guess(self, name: str, default: str) -> Computed:
        """What a variable may expand to: the latest value that the text gives it."""
        return Computed(self._values.get(name, default))

    def opaque(self, kind: str, excerpt: str) -> None:
        if kind in UNRELIABLE_TREE:
            self.structure.reliable = False
        if kind not in self.unreadable:
            self.unreadable[kind] = Finding(Grade.OPAQUE, _REASONS[kind], excerpt[:EXCERPT_CHARS])

    def take_budget(self, text: str) -> bool:
        """Charge this text to the budget, and return whether it fits. This keeps nested parsing linear in time."""
        self._budget -= len(text) + 1
        if self._budget < 0 or self.depth >= MAX_DEPTH:
            self.opaque("size", text)
            return False
        return True

    def script(self, text: str, context: Context) -> None:
        """Parse shell text, and record the commands in it."""
        if isinstance(text, Computed):
            self.opaque("code", text)
        if not self.take_budget(text):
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
        """Record a piece of syntax as the builtin that has the same effect, such as `let` for arithmetic."""
        if program == "let":
            self.structure.sets_variables = True
        self.commands.append(Command(program, args, text, context.wrappers, terminal=context.terminal))


Runner = Callable[[ParseState, list[str], str, Context], list[Nested]]
"""A function that finds the commands that a program runs, given its arguments and source text."""
