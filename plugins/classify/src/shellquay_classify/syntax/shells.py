"""Shells, and the builtins that run shell text or store it to run later."""

import re

from shellquay_classify.options import Options, names
from shellquay_classify.syntax.state import Context, Nested, ParseState, Runner, Stream
from shellquay_classify.syntax.variables import assign, split_assignment
from shellquay_classify.syntax.words import Computed, part_of

_STANDARD_INPUT = re.compile(r"-|/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+")
_SHELL_NAMES = "sh bash dash ash zsh ksh mksh rbash fish csh tcsh"
_IS_SHELL = names(_SHELL_NAMES).__contains__
_MAX_SHELL_OPTIONS = 8
_SHELL_VALUED = names("-o -O --rcfile --init-file")


def code_from(state: ParseState, file: str | None, text: str, context: Context) -> str | None:
    """The code that a shell or interpreter gets from this file or from its input, where it is known."""
    if file is not None and file.startswith("<("):
        state.opaque("piped", text)
    if file is not None and not _STANDARD_INPUT.fullmatch(file):
        if context.stdin and context.stdin.piped and isinstance(file, Computed) and "/" not in file:
            state.opaque("piped", text)  # it may expand to nothing, or to an option
        return None
    if (context.stdin and context.stdin.piped) or (file or "").endswith(tuple("123456789")):
        state.opaque("piped", text)
    return context.stdin.text if context.stdin else None


def script_from(state: ParseState, file: str | None, text: str, context: Context) -> list[Nested]:
    code = code_from(state, file, text, context)
    return [Nested(code, stdin=Stream())] if code else []


def _shell(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    dashed = ["-" + arg[1:] if arg.startswith("+") else arg for arg in args]
    options = Options(dashed, [*_SHELL_VALUED, "--command"], stop=True)
    operands = args[options.end :]
    if any(isinstance(arg, Computed) for arg in args[: options.end]):
        state.opaque("code", text)
    if options.has(("--version", "--help")) or ("-n" in args[: options.end] and not options.has(["-c", "-i"])):
        return []
    # In `-oc pipefail CODE`, the `c` is another option, not the value of `-o`.
    if options.has(["-c"]) or "c" in options.values(["-o", "-O"]):
        return [Nested(code) for code in operands[: 1 if options.has(["-c"]) else 2]]
    if code := options.values(["--command"]):
        return [Nested(code[0])]
    file = operands[0] if operands and not options.has(["-s"]) else None
    if file is None and not context.stdin and context.terminal:
        state.opaque("typed", text)
    if isinstance(file, Computed) and len(operands) > 1 and file.startswith("$") and "/" not in file:
        state.opaque("code", text)  # it could be -c
    return script_from(state, file, text, context)


def shell_in_arguments(args: list[str]) -> list[Nested]:
    """The first `sh -c SCRIPT` among a program's arguments."""
    for at, arg in enumerate(args):
        if arg.endswith("sh") and _IS_SHELL(arg.rpartition("/")[2]):
            options = Options(args[at + 1 : at + _MAX_SHELL_OPTIONS], _SHELL_VALUED, stop=True)
            if options.has(["-c"]) and options.operands:
                return [Nested(args[at:], terminal=True)]
    return []


def _source(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    files = Options(args, stop=True).operands
    return script_from(state, files[0], text, context) if files else []


def _su(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    script = ["-c", "--command", "--session-command"]
    options = Options(args, [*script, "-s", "-g", "-G", "-w", "--shell", "--group"])
    if options.has(("--help", "--version")):
        return []
    return [Nested(code) for code in options.values(script)] or [Nested(["sh"])]


def _at(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    return script_from(state, None, text, context)


def _trap(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    operands = Options(args, stop=True).operands
    acts = operands and operands[0] != "-" and (len(operands) > 1 or isinstance(operands[0], Computed))
    return [Nested(operands[0], terminal=True)] if acts else []


def _alias(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    # An alias gets more arguments where it is used.
    bodies = [part_of(arg, arg.partition("=")[2]) for arg in args if "=" in arg or isinstance(arg, Computed)]
    return [Nested(part_of(body, f'{body.rstrip("; ")} "$@"'), terminal=True) for body in bodies]


def _declare(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    for arg in args:
        if assignment := split_assignment(arg):
            assign(state, *assignment, text, context)
            if assignment[1].startswith("(") and not isinstance(arg, Computed) and "$(" in arg:
                state.opaque("evaluated", text)
    return []


def _hash(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    """`hash -p FILE NAME` makes a name run another program, and `enable -f` loads one."""
    if Options(args).has(["-p", "-f"]) or any("=" in arg for arg in args):
        state.opaque("program", text)
    return []


def _callback(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    options = Options(args, ["-C", "-W"])
    if any("$(" in words or "`" in words for words in options.values(["-W"])):
        state.opaque("evaluated", text)
    return [Nested(code) for code in options.values(["-C"])]


SHELLS: dict[str, Runner] = {
    _SHELL_NAMES: _shell,
    "source .": _source,
    "su": _su,
    "at batch": _at,
    "trap": _trap,
    "alias": _alias,
    "export declare typeset local readonly": _declare,
    "hash enable": _hash,
    "mapfile readarray compgen complete": _callback,
}
