"""A command's arguments, interpreted with the rule packs' description of its program."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from shellquay import Command
from shellquay_classify.grading.paths import WorkingFolders
from shellquay_classify.options import Options
from shellquay_classify.syntax.interpreters import without_strings

CERTAIN, UNCERTAIN = "\0", "\1"
"""The markers before each operand in `Invocation.verbs`. An uncertain one may be an unknown option's value."""
_VERB_COUNT, _VERB_CHARS = 24, 80


class ArgumentSpec:
    """How a program reads its arguments: its `[[program]]` tables, merged."""

    def __init__(self, tables: Sequence[Mapping[str, Any]]) -> None:
        self.tables = tables
        merged: dict[str, Any] = {}
        for table in tables:
            for key, value in table.items():
                merged[key] = f"{merged.get(key, '')} {value}" if isinstance(value, str) else value

        def names(key: str) -> frozenset[str]:
            return frozenset(merged.get(key, "").split())

        self.script = names("script")
        self.chdir = names("chdir")
        self.valued = names("valued") | self.script | self.chdir
        self.switches = names("switches")
        self.dry_run = names("dry_run")
        self.language = names("language")
        self.stop_at_operand: bool = merged.get("stop_at_operand", False)
        self.reads_operands: bool = merged.get("reads_operands", False)
        self.names_only: bool = merged.get("names_only", False)


class Invocation:
    def __init__(self, command: Command, spec: ArgumentSpec, folders: WorkingFolders) -> None:
        self.command = command
        self.spec = spec
        self.options = options = Options(command.args, spec.valued, spec.switches, stop=spec.stop_at_operand)
        self.chdir_targets = options.values(spec.chdir) if spec.chdir else []
        self.folders = folders.inside(self.chdir_targets) if self.chdir_targets else folders
        self.files = options.operands
        """The operands, without a script or pattern that comes first."""
        self.scripts: list[str] = []
        if spec.script:
            self.scripts = options.values(spec.script)
            if not self.scripts:
                first = 2 if self.files[:1] == [""] and "-i" in options.flags else 1  # BSD's sed -i ''
                self.scripts, self.files = self.files[:first], self.files[first:]

    @cached_property
    def verbs(self) -> str:
        """The leading operands as one string, for subcommand patterns."""
        uncertain = self.options.uncertain
        return "".join(
            (UNCERTAIN if index in uncertain else CERTAIN) + operand[:_VERB_CHARS].replace(UNCERTAIN, "?")
            for index, operand in enumerate(self.options.operands[:_VERB_COUNT])
        )

    @cached_property
    def text(self) -> str:
        """The arguments, and for a program that takes code, its input."""
        text = " ".join(self.command.args)
        return f"{text}\n{self.command.stdin}" if self.spec.language and self.command.stdin else text

    @cached_property
    def code(self) -> str:
        """All arguments and input that may be code, with string literals emptied."""
        values = [value for values in self.options.flags.values() for value in values]
        pieces = self.scripts or [*values, *self.options.operands, self.command.stdin or ""]
        if "sql" in self.spec.language:  # a statement may have been left unquoted
            pieces.append(" ".join(self.command.args))
        if self.spec.language:
            pieces = [without_strings(piece, sql="sql" in self.spec.language) for piece in pieces]
        return ";\n".join(pieces)

    @property
    def dry_run(self) -> bool:
        """Whether an option such as `--dry-run` keeps it from acting."""
        options, names = self.options, self.spec.dry_run
        # The option must be a separate argument: the `h` in `-fchart.yaml` does not ask for help.
        given = {arg.partition("=")[0] for arg in self.command.args} & names
        if self.command.args[-1:] != ("-h",):  # elsewhere, it may name a host or a header
            given.discard("-h")
        if not options.has(given):
            return False
        undone = any(flag.startswith("--no-dry") for flag in options.flags)
        return not undone and all(value in ("true", "client", "server") for value in options.values(given))

    @property
    def may_gain_options(self) -> bool:
        """Whether a computed argument could turn out to be an option."""
        computed = self.command.computed
        return bool(computed) and (not self.spec.stop_at_operand or min(computed) <= self.options.end)

    def may_have(self, wanted: frozenset[str]) -> bool:
        """Whether an option may be given, even if it seems a value: `-m` takes one in some subcommands only."""
        if self.options.may_have(wanted):
            return True
        return any(self.options.flags.values()) and Options(self.command.args).may_have(wanted)
