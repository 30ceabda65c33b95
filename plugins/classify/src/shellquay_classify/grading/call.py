"""One command, read with what the packs know of its program."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from shellquay import Command
from shellquay_classify.grading.paths import Folders
from shellquay_classify.options import Options
from shellquay_classify.syntax.interpreters import without_strings

SURE, DOUBTFUL = "\0", "\1"
"""What precedes each operand in `Call.verbs`. A doubtful one may be the value of an unknown option."""
_VERB_COUNT, _VERB_CHARS = 24, 80


class Usage:
    """How a program reads its arguments: its `[[program]]` tables, merged."""

    def __init__(self, tables: Iterable[Mapping[str, Any]]) -> None:
        merged: dict[str, Any] = {}
        for table in tables:
            for key, value in table.items():
                merged[key] = f"{merged.get(key, '')} {value}" if isinstance(value, str) else value

        def names(key: str) -> frozenset[str]:
            return frozenset(merged.get(key, "").split())

        self.script = names("script")
        self.enters = names("enters")
        self.valued = names("valued") | self.script | self.enters
        self.switches = names("switches")
        self.inert = names("inert")
        self.language = names("language")
        self.stops: bool = merged.get("stops", False)
        self.names_only: bool = merged.get("names_only", False)


class Call:
    def __init__(self, command: Command, usage: Usage, folders: Folders) -> None:
        self.command = command
        self.usage = usage
        self.options = options = Options(command.args, usage.valued, usage.switches, stop=usage.stops)
        entered = options.values(usage.enters) if usage.enters else None
        self.folders = folders.inside(entered) if entered else folders
        self.files = options.operands
        """The operands, without a script or pattern that comes first."""
        self.scripts: list[str] = []
        if usage.script:
            self.scripts = options.values(usage.script)
            if not self.scripts:
                first = 2 if self.files[:1] == [""] and "-i" in options.flags else 1  # BSD's sed -i ''
                self.scripts, self.files = self.files[:first], self.files[first:]

    @cached_property
    def verbs(self) -> str:
        """The leading operands as one string, for subcommand patterns."""
        doubtful = self.options.doubtful
        return "".join(
            (DOUBTFUL if index in doubtful else SURE) + operand[:_VERB_CHARS].replace(DOUBTFUL, "?")
            for index, operand in enumerate(self.options.operands[:_VERB_COUNT])
        )

    @cached_property
    def text(self) -> str:
        """The arguments, and for a program that takes code, its input."""
        text = " ".join(self.command.args)
        return f"{text}\n{self.command.stdin}" if self.usage.language and self.command.stdin else text

    @cached_property
    def code(self) -> str:
        """Whatever may be code, without its string literals."""
        values = [value for values in self.options.flags.values() for value in values]
        pieces = self.scripts or [*values, *self.options.operands, self.command.stdin or ""]
        if "sql" in self.usage.language:  # a statement may have been left unquoted
            pieces.append(" ".join(self.command.args))
        if self.usage.language:
            pieces = [without_strings(piece, sql="sql" in self.usage.language) for piece in pieces]
        return ";\n".join(pieces)

    @property
    def inert(self) -> bool:
        """Whether an option such as `--dry-run` keeps it from acting."""
        options, names = self.options, self.usage.inert
        # It must stand alone, because the -h in `-fchart.yaml` is no request for help.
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
        return bool(computed) and (not self.usage.stops or min(computed) <= self.options.end)

    def may_have(self, wanted: frozenset[str]) -> bool:
        """Whether an option may be given, even if it seems a value: `-m` takes one in some subcommands only."""
        if self.options.may_have(wanted):
            return True
        return any(self.options.flags.values()) and Options(self.command.args).may_have(wanted)

    def written(self, targets: Iterable[str]) -> list[str]:
        """The paths that a rule's `writes` stands for."""
        found: list[str] = []
        for target in targets:
            if target.startswith("-"):
                found += self.options.values([target])
            elif target.endswith("="):
                found += [each[len(target) :] for each in self.files if each.startswith(target)]
            elif target == "operands":
                found += self.files
            elif target == "last" and len(self.files) > 1:
                *sources, last = self.files
                # The target may be a folder, in which each source keeps its name.
                names = (source.rstrip("/").rpartition("/")[2] for source in sources[:100])
                found += [last, *(f"{last}/{name}" for name in names)]
            elif target == ".":
                found.append(".")
        return found
