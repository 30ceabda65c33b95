"""What programs do with secrets, from programs.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from shellquay import Command, regex

DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
NAMES_ONLY, SILENT, ECHOES, EXTRACTS, REMOTE_WRAPPERS = (
    frozenset(DATA[key].split()) for key in ("names_only", "silent", "echoes", "extracts", "remote_wrappers")
)
INTERPRETERS: str = DATA["interpreters"]
_MAX_ARGUMENT_CHARS = 2000


@dataclass(frozen=True)
class Printer:
    """A way to print a secret. programs.toml describes the fields."""

    arguments: str = ""
    fields: frozenset[str] = frozenset()
    pairs: bool = False
    piped: bool = False


def printer_for(command: Command) -> Printer | None:
    for printer in _printers().get(command.program, ()):
        if "--help" in command.args or (printer.piped and command.output != "|"):
            continue
        if regex(f"(?x){printer.arguments}").search(_arguments(command)):
            return printer
    return None


def consumes(command: Command) -> bool:
    """Whether it prints nothing of its input."""
    return _matches("consumes", command)


def encodes(command: Command) -> bool:
    return _matches("encodes", command) and not _matches("decodes", command)


def searches_folders(command: Command) -> bool:
    return _matches("searches_folders", command)


def _matches(key: str, command: Command) -> bool:
    return bool(regex(f"(?x){DATA[key]}").match(command.program + _arguments(command)))


def _arguments(command: Command) -> str:
    return f" {' '.join(command.args)[:_MAX_ARGUMENT_CHARS]} "


@cache
def _printers() -> dict[str, list[Printer]]:
    printers: dict[str, list[Printer]] = {}
    for table in DATA["printer"]:
        fields = frozenset(table.get("fields", "").split())
        printer = Printer(table["arguments"], fields, table.get("pairs", False), table.get("piped", False))
        for program in table["programs"].split():
            printers.setdefault(program, []).append(printer)
    return printers
