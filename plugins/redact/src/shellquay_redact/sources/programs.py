"""What programs do with secrets, from programs.toml."""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shellquay import Command, regex

DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
NAMES_ONLY, SILENT, ECHOES, EXTRACTS, REMOTE_WRAPPERS = (
    frozenset(DATA[key].split()) for key in ("names_only", "silent", "echoes", "extracts", "remote_wrappers")
)
DATABASE_CLIENTS = frozenset(DATA["database_clients"].split())
_RUN_NO_CODE = NAMES_ONLY | SILENT | ECHOES | EXTRACTS | frozenset(DATA["runs_no_code"].split())
INTERPRETERS: str = DATA["interpreters"]
_MAX_ARGUMENT_CHARS = 2000


@dataclass(frozen=True)
class Printer:
    """A way to print a secret. programs.toml describes the fields."""

    arguments: str = ""
    fields: frozenset[str] = frozenset()
    pairs: bool = False
    piped: bool = False
    labels: tuple[str, ...] = ()
    columns: tuple[bool, ...] = ()
    """If it prints a table's rows, whether each column is secret."""
    whole_rows: bool = False
    """Whether it prints the rows of a table of secrets, with columns that are not known."""
    doubtful: bool = False
    """Whether only the words that look generated are secrets."""
    assignments: bool = False
    """Whether it prints lines of `NAME=value`, whose names can be cut out and shown."""


def printer_for(command: Command) -> Printer | None:
    for printer in _printers().get(command.program, ()):
        if "--help" in command.args or (printer.piped and command.output != "|"):
            continue
        if regex(f"(?x){printer.arguments}").search(_arguments(command)):
            return printer
    return None


def printer_programs() -> Iterable[str]:
    return _printers().keys()


def consumes(command: Command) -> bool:
    """Whether it prints nothing of its input."""
    return _matches("consumes", command)


def encodes(command: Command) -> bool:
    return _matches("encodes", command) and not _matches("decodes", command)


def searches_folders(command: Command) -> bool:
    return _matches("searches_folders", command)


def shows_diffs(command: Command) -> bool:
    return _matches("shows_diffs", command)


def lists_variables(command: Command) -> bool:
    return _matches("lists_variables", command)


def keeps_names(command: Command) -> bool:
    return _matches("keeps_names", command)


def drops_names(command: Command) -> bool:
    return _matches("drops_names", command)


def runs_code(command: Command) -> bool:
    """Whether it may be, or run, a program that loads the project's configuration."""
    return not command.wraps and (bool(command.path) or command.program not in _RUN_NO_CODE)


def is_elsewhere(command: Command) -> bool:
    """Whether it runs as another user or on another machine, with files and variables that may be out of reach."""
    return not REMOTE_WRAPPERS.isdisjoint(command.wrappers)


def _matches(key: str, command: Command) -> bool:
    return bool(regex(f"(?x){DATA[key]}").match(command.program + _arguments(command)))


def _arguments(command: Command) -> str:
    return f" {' '.join(command.args)[:_MAX_ARGUMENT_CHARS]} "


@cache
def _printers() -> dict[str, list[Printer]]:
    printers: dict[str, list[Printer]] = {}
    for table in DATA["printer"]:
        fields = frozenset(table.get("fields", "").split())
        labels = tuple(table.get("labels", "").split())
        printer = Printer(table["arguments"], fields, table.get("pairs", False), table.get("piped", False), labels)
        for program in table["programs"].split():
            printers.setdefault(program, []).append(printer)
    return printers
