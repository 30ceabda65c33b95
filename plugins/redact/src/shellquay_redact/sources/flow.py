"""Follows a secret from the command that prints it, through pipes, variables and files, to the line's output."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from shellquay import Command, regex
from shellquay_redact.sources.programs import ECHOES, SILENT, Printer, consumes, keeps_names

_STREAMS = {"": 0, ">/dev/stdout": 0, ">&1": 0, ">&2": 1, ">/dev/stderr": 1}
_LISTS_VARIABLES = frozenset(["env", "printenv", "set", "declare"])
_PRINTS_UNCHANGED = _LISTS_VARIABLES | {"echo", "printf", "cat"}
_MAX_FOLLOWED = 64


@dataclass(frozen=True)
class Shown:
    """A command that prints a secret into the line's output."""

    index: int
    stream: int
    printer: Printer
    direct: bool
    """Whether it is the printer itself."""


@dataclass
class Flow:
    shown: list[Shown] = field(default_factory=list)
    variables: dict[str, Printer] = field(default_factory=dict)
    files: dict[str, Printer] = field(default_factory=dict)
    """By their names, without a folder."""
    substitutions: dict[str, Printer] = field(default_factory=dict)
    """By their commands' text."""
    reached: list[Command] = field(default_factory=list)


def follow(
    commands: Sequence[Command], source: Callable[[Command], Printer | None], known: Collection[str] = ()
) -> Flow:
    """`known` names the variables and files whose secrets are masked anyway, as long as they are printed unchanged."""
    flow, piped = Flow(), None
    for index, command in enumerate(commands):
        if command.wraps or (command.program in SILENT and command.program != "read"):
            continue
        piped = piped if command.stdin is not None else None
        own = source(command)
        printer = own or piped or next(_passed_on(command, flow, known), None)
        if not printer:
            continue
        flow.reached.append(command)
        output = command.output
        if command.program == "tee":
            flow.files |= {file_name(arg): printer for arg in command.args}
        if command.program == "read":
            flow.variables |= dict.fromkeys(filter(str.isidentifier, command.args), printer)
        elif (not own and consumes(command)) or (printer.assignments and keeps_names(command)):
            piped = None
        elif output == "|":
            piped = printer
        elif output in _STREAMS or len(flow.substitutions) + len(flow.variables) + len(flow.files) > _MAX_FOLLOWED:
            flow.shown.append(Shown(index, _STREAMS.get(output, 0), printer, direct=bool(own)))
        elif output[0] == "=":
            flow.variables[output[1:]] = printer
        elif output == "$":
            flow.substitutions[command.text] = printer
        elif output != ">/dev/null":
            flow.files[file_name(output[1:])] = printer
    return flow


def file_name(path: str) -> str:
    return path.rpartition("/")[2]


def stream_of(command: Command) -> int | None:
    return None if command.wraps or command.program in SILENT else _STREAMS.get(command.output)


def _passed_on(command: Command, flow: Flow, known: Collection[str]) -> Iterator[Printer]:
    if command.program not in ECHOES:
        return
    text = f"{command.text} {command.stdin or ''}"
    unchanged = (
        command.program in _PRINTS_UNCHANGED and command.output in _STREAMS and not regex(r"\$\{\w+[^\w}]").search(text)
    )
    used = set(regex(r"\$\{?(\w+)").findall(text))
    if command.program in _LISTS_VARIABLES:
        used.update(command.args or flow.variables)
    if flow.files:
        used.update(map(file_name, command.args))
    for name, printer in (flow.variables | flow.files).items():
        if name in used and not (unchanged and name in known):
            yield printer
    yield from (
        printer for inner, printer in flow.substitutions.items() if any(inner in each for each in (text, *command.args))
    )
