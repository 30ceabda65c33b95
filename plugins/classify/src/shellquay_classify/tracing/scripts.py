"""Reads the files that a command runs, where the agent could have written them."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from shellquay import Command, regex
from shellquay_classify.grading.effects import Use
from shellquay_classify.options import names
from shellquay_classify.syntax.interpreters import INTERPRETERS, interpreter
from shellquay_classify.syntax.state import Context, Stream
from shellquay_classify.syntax.unwrap import canonical_name
from shellquay_classify.tracing.environment import Environment
from shellquay_classify.tracing.paths import Path, candidates
from shellquay_classify.tracing.recipes import Makefile, package_scripts

if TYPE_CHECKING:
    from shellquay_classify.tracing.tracer import Tracer

_SHEBANG = regex(r"#! *(?:\S*/env +(?:-\S+ +)*)?(?:\S*/)?(\S+)")
_SHELLS = names("sh bash dash ash zsh ksh mksh")
_MAY_RUN_A_FILE = regex(r"\.(?:sh|bash|py|[cm]?[jt]s|rb|pl|php|sql)\b|\b(?:make|npm|pnpm|yarn)\b|(?:^|\s)\./\w")
_GENERATED = regex(r"(?i)^#.*(?:generated (?:by|from|file)|do not edit)", re.M)
_INCLUDED_SQL = regex(r"""(?im)(?:^|[\s;])(?:\\ir?|\\include|\.read|source|\\\.)\s+["']?([^\s;"']+)""")
_MAX_FILES = 20


class Text(NamedTuple):
    path: str
    now: str
    committed: str | None


class Scripts:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer = tracer
        self._written: dict[str, list[str | Path]] = {}
        """What the line itself puts in each file: texts, and the files whose contents it takes."""
        self._open: list[str] = []
        self._read: set[str] = set()

    def note_written(self, word: str, stream: Stream, *, appends: bool) -> None:
        shell = self._tracer.shell
        copied = [path for file in stream.files for path in candidates(file, shell)[:1]]
        for path in candidates(word, shell):
            parts = self._written.get(path.normal, [path]) if appends else []
            parts += [*copied, stream.text]
            self._written[path.normal] = parts

    def note_copied(self, target: str, source: str) -> None:
        self._written[target] = [*self._written.get(posixpath.normpath(source), [Path(source)])]

    def run(self, use: Use, shell: Environment, context: Context) -> None:
        does, command = use.effect.does, use.call.command
        words = use.paths()
        if does == "run-make":
            self._make(use, words or ["GNUmakefile", "makefile", "Makefile"], shell)
        elif does == "run-package-script":
            self._package_script(use, shell)
        else:
            if context.stdin and "input" in use.effect.selectors and (not words or does == "run-statements"):
                words += context.stdin.files
            if does == "run-statements":
                words += _INCLUDED_SQL.findall(use.call.text[:10_000])
            for text in (text for word in words for text in self._texts(word, shell)):
                if does in ("run-shell", "source"):
                    self._shell_script(text, command, shell, sourced=does == "source")
                else:
                    self._code(text, command, shell, whole=does == "run-statements")

    def run_input(self, command: Command, shell: Environment, context: Context) -> None:
        """Read the files that a database client gets as its input."""
        for word in context.stdin.files if context.stdin else ():
            for text in self._texts(word, shell):
                self._code(text, command, shell, whole=True)

    def run_program(self, word: str, command: Command, shell: Environment) -> None:
        """Read a file that is run as a program."""
        for text in self._texts(word, shell):
            shebang = _SHEBANG.match(text.now)
            program = canonical_name(shebang[1]) if shebang else "python" if word.endswith(".py") else "sh"
            if program in _SHELLS:
                self._shell_script(text, command, shell, sourced=False)
            elif (program := "python" if program == "uv" else program) in INTERPRETERS:
                self._code(text, replace(command, program=program), shell, whole=False)

    def _texts(self, word: str, shell: Environment) -> Iterator[Text]:
        for path in candidates(word, shell):
            yield from self._first([path.absolute]) if not path.is_pattern else self._matches(path)

    def _matches(self, pattern: Path) -> Iterator[Text]:
        for found in self._tracer.questions.ask("source", pattern) or ():
            if found.text is not None:
                yield Text(found.path, found.text, found.committed)

    def _first(self, paths: list[str]) -> Iterator[Text]:
        """The first of these files that exists when the command runs."""
        ask = self._tracer.questions.first
        for path in map(posixpath.normpath, paths):
            if (parts := self._written.get(path)) is not None:
                texts = [part if isinstance(part, str) else getattr(ask("source", part), "text", "") for part in parts]
                yield Text(path, "\n".join(filter(None, texts)), None)
                return
        if (file := ask("source", *paths)) and file.text is not None:
            committed = file.committed and file.committed.replace("\r\n", "\n")
            yield Text(file.path, file.text.replace("\r\n", "\n"), committed)

    def _enter(self, text: Text, shell: Environment, read: Callable[[], None], *, committed: bool) -> None:
        tracer = self._tracer
        if self._open.count(text.path) > 2 or len(self._read | {text.path}) > _MAX_FILES:
            return
        if text.path not in self._read:
            self._read.add(text.path)
            tracer.add_budget(text.now)
        self._open.append(text.path)
        tracer.in_file(shell._replace(file=text.path, committed=committed), read)
        self._open.pop()

    def _shell_text(self, text: Text, code: str, shell: Environment, *, committed: bool, args: tuple[str, ...]) -> None:
        tracer = self._tracer

        def read() -> None:
            tracer.script(code, Context(terminal=True, wrappers=("sh",), stdin=Stream()))
            for name in args[:2]:  # A script may run the function that its argument names.
                tracer.call_function(name, Context(terminal=True, wrappers=("sh",)))

        if not committed or _MAY_RUN_A_FILE.search(code):
            self._enter(text, shell, read, committed=committed)

    def _shell_script(self, text: Text, command: Command, shell: Environment, *, sourced: bool) -> None:
        if not _GENERATED.search(text.now[:500]):
            inner = shell if sourced else shell.for_child(command.env)
            functions = self._tracer.functions
            self._tracer.functions = functions if sourced else {}
            self._shell_text(text, text.now, inner, committed=text.now == text.committed, args=command.args)
            self._tracer.functions = functions

    def _recipes(self, text: Text, commands: Callable[[str], list[str]], shell: Environment) -> None:
        """Only the commands that the last commit would not have run are the agent's."""
        now = commands(text.now)
        before = set(now if text.now == text.committed else commands(text.committed or ""))
        for code in now:
            self._shell_text(text, code, shell, committed=code in before, args=())

    def _make(self, use: Use, files: list[str], shell: Environment) -> None:
        operands = use.call.options.operands
        overrides = dict(each.split("=", 1) for each in operands if "=" in each)
        goals = [each for each in operands if "=" not in each and not each.isdigit()]
        for folder in shell.folders:
            known = {"HOME": shell.value("HOME") or "$$HOME", "CURDIR": folder, "PWD": folder}
            for text in self._first([posixpath.join(folder, file) for file in files]):
                if not _GENERATED.search(text.now[:500]):
                    inner = shell.for_child(use.call.command.env)._replace(folders=(folder,))
                    self._recipes(text, lambda each: Makefile(each, known, overrides).commands(goals), inner)  # noqa: B023

    def _package_script(self, use: Use, shell: Environment) -> None:
        command, operands = use.call.command, use.call.options.operands
        for folder in shell.folders:
            ends = [match.start() for match in re.finditer("/", f"{folder.rstrip('/')}/")]
            for text in self._first([f"{folder[:end]}/package.json" for end in reversed(ends)]):
                inner = shell.for_child(command.env)._replace(folders=(posixpath.dirname(text.path),))
                self._recipes(text, lambda each: package_scripts(each, operands, command.program), inner)

    def _code(self, text: Text, command: Command, shell: Environment, *, whole: bool) -> None:
        """Of a program, only the new lines count: the rest may well be code that this run doesn't reach."""
        if text.now == text.committed:
            return
        old = set() if whole else set((text.committed or "").split("\n"))
        code = "\n".join(line for line in text.now.split("\n") if line not in old)
        tracer, name = self._tracer, canonical_name(command.program)

        def read() -> None:
            context = Context(terminal=True, wrappers=(name,), stdin=Stream(code))
            tracer.reveal(Command(name, (), "", stdin=code, terminal=True))
            if name in INTERPRETERS:
                tracer.read_code(code)
                for nested in interpreter(tracer, name, [], "", context):
                    # A format string's placeholders are computed.
                    tracer.script(re.sub(r"\$?\{[^{}]*\}|%s", "$_", str(nested.code)), context._replace(stdin=Stream()))
            for word in _INCLUDED_SQL.findall(code) if whole else ():
                for included in self._texts(word, shell):
                    self._code(included, command, shell, whole=True)

        self._enter(text, shell, read, committed=False)
