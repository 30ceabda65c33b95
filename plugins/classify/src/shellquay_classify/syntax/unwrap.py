"""Records a command, and the commands that it runs in turn."""

import re
from functools import partial

from shellquay import Command
from shellquay_classify.options import Options, names
from shellquay_classify.syntax.interpreters import INTERPRETERS, interpreter
from shellquay_classify.syntax.runners import RUNNERS, find_verb
from shellquay_classify.syntax.shell_init import is_shell_init
from shellquay_classify.syntax.shells import shell_in_arguments
from shellquay_classify.syntax.state import Context, Nested, ParseState
from shellquay_classify.syntax.variables import SUBSCRIPT_CODE, assign, split_assignment
from shellquay_classify.syntax.words import Computed, joined, part_of
from shellquay_classify.syntax.wrappers import SCRIPT_OPTIONS, WRAPPERS, Wrapper

_SYSTEM_FOLDERS = names("/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin")
_KNOWN_FOLDER = re.compile(r"\$(?:HOME|PWD|\{HOME\}|\{PWD\}|\(pwd\))/[\w./-]+")
_GLOB = re.compile(r"[*?]|\[.")
_VERSIONED = re.compile(
    r"(python|pypy|pip|perl|ruby|php|lua|node)[\d.]+|g(rm|mv|cp|dd|sed|find|xargs|shred|timeout|truncate|tar)"
)
# The parser takes these for programs after `time`, `coproc` and `!`.
_KEYWORDS = names("{ ! if then elif else while until do")
_CLOSERS = names("} fi done")
_UNPARSED = names("for case select function esac foreach")
_EVALUATES_NAMES = names("printf print test [ [[ read unset declare typeset local readonly wait let")
_TAKES_ASSIGNMENTS = names("env sudo sudo-rs time coproc cross-env")
_NEVER_RUNS_ARGUMENTS = names("echo printf grep egrep fgrep rg ag ack man ls cat wc type which command git pgrep pkill")
_NO_ARGS: frozenset[int] = frozenset()


def run(state: ParseState, words: list[str], text: str, context: Context) -> None:
    first = 0
    while first < len(words) and words[first] in _KEYWORDS:
        first += 1
    if first:
        _run_after_assignments(state, words[first:], text, context)
        return
    written, *args = words
    if written in _CLOSERS and not args:
        return
    if written in _UNPARSED or (written[:1] == "{" and written[:2] != "{}"):  # zsh needs no blank after {
        state.opaque("ambiguous", text)
    program, path = _program(state, written, text)
    if program in _EVALUATES_NAMES and any(SUBSCRIPT_CODE.search(arg) for arg in args):
        state.opaque("evaluated", text)
    stdin = context.stdin.text if context.stdin else None
    if context.stdout and (program in ("echo", "printf", "cat") or (program == "jq" and "-n" in args)):
        output = stdin or "" if program == "cat" else _printed(args)
        if state.take_budget(output):
            context.stdout.write(output)
    nested_commands = _nested_commands(state, program, args, text, context)
    computed = _NO_ARGS
    if Computed in map(type, args):
        computed = frozenset(index for index, arg in enumerate(args) if isinstance(arg, Computed))
    wrappers, env, wraps = context.wrappers, context.env, bool(nested_commands)
    command = Command(
        program, tuple(args), text, wrappers, env, computed, path, stdin, wraps, context.terminal, output=context.output
    )
    state.add_command(command, context)
    (state.file_uses.truncations if program == "tee" else state.file_uses.readers).append(command)
    if not wraps and program not in _NEVER_RUNS_ARGUMENTS:  # it may be a runner that is not listed here
        nested_commands = shell_in_arguments(args)
    if nested_commands:
        state.run_within(command, partial(_run_nested, state, nested_commands, command, context))


def _run_nested(state: ParseState, nested_commands: list[Nested], wrapper: Command, context: Context) -> None:
    program, text, wrappers = wrapper.program, wrapper.text, wrapper.wrappers
    for nested in nested_commands:
        within = context._replace(wrappers=(*wrappers, program), terminal=context.terminal or nested.terminal)
        if nested.stdin:
            within = within._replace(stdin=nested.stdin)
        if isinstance(nested.code, str):
            state.script(nested.code, within)
        elif nested.code and state.take_budget(" ".join(nested.code)):
            if "=" in nested.code[0] and program not in _TAKES_ASSIGNMENTS:  # most wrappers run `a=b/c`
                state.builtin(nested.code[0], tuple(nested.code[1:]), text, within)
            state.depth += 1
            _run_after_assignments(state, nested.code, text, within)
            state.depth -= 1


def _run_after_assignments(state: ParseState, words: list[str], text: str, context: Context) -> None:
    env = {}
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if equals and context.wrappers[-1:] in (("env",), ("sudo",)):  # these accept any variable name
            assignment: tuple[str, str] | None = (name, part_of(word, value))
        else:
            assignment = split_assignment(word)
        if assignment:
            assign(state, *assignment, text, context)
            env[assignment[0]] = assignment[1]
        elif word not in _KEYWORDS:
            run(state, words[index:], text, context.with_env(env) if env else context)
            return


def _program(state: ParseState, written: str, text: str) -> tuple[str, str]:
    """Return the name that rules use, and the name as written if it may refer to a different program."""
    computed = isinstance(written, Computed) and not _KNOWN_FOLDER.fullmatch(written)
    if computed or (written != "[[" and _GLOB.search(written)):
        state.opaque("program", text)
    folder, slash, name = written.rpartition("/")
    # zsh expands =rm to its path, and npx takes name@version.
    program = name.lower().removesuffix(".exe").removeprefix("=").partition("@")[0]
    usual = program == name and (not slash or folder in _SYSTEM_FOLDERS)
    return program, "" if usual else written


def canonical_name(program: str) -> str:
    """`python` for `python3.12`, and `sed` for `gsed`."""
    match = _VERSIONED.fullmatch(program)
    return match[1] or match[2] if match else program


def _printed(args: list[str]) -> str:
    return (
        " ".join(arg for arg in args if arg not in ("-n", "-e", "%s", "%s\\n"))
        .replace("\\n", "\n")
        .replace("\\t", "\t")
    )


def _nested_commands(state: ParseState, program: str, args: list[str], text: str, context: Context) -> list[Nested]:
    name = canonical_name(program)
    if name in ("eval", "source", ".") and is_shell_init(args, text):
        return []
    found = []
    if name in WRAPPERS:
        found += _wrapped(name, WRAPPERS[name], args)
    if name in RUNNERS:
        found += RUNNERS[name](state, args, text, context)
    if name in INTERPRETERS:
        found += interpreter(state, name, args, text, context)
    if name in SCRIPT_OPTIONS:
        valued = names(SCRIPT_OPTIONS[name])
        found += [Nested(value, terminal=True) for value in Options(args, valued).values(valued)]
    return found


def _wrapped(name: str, wrapper: Wrapper, args: list[str]) -> list[Nested]:
    if wrapper.verbs:
        at = find_verb(args, wrapper.verbs.split())
        if at is None:
            return []
        args = args[at + 1 :]
    if wrapper.after_dashes:
        return [Nested(args[args.index("--") + 1 :])] if "--" in args else []
    script = wrapper.script.split()
    valued = wrapper.valued.split() + script
    options = Options(args, valued, stop=True)
    if len(options.operands) < wrapper.skip and not options.has(script):
        return []
    words = options.operands[wrapper.skip :]
    if wrapper.options_after_operands:
        before = [arg for arg in args[: options.end] if arg != "--"]
        options = Options(before + words, valued, stop=True)
        words = options.operands
    if options.has(wrapper.no_command.split()) or options.has(("--help", "--version")):
        return []
    terminal = wrapper.terminal == "*" or options.has(wrapper.terminal.split())
    if scripts := options.values(script):
        return [Nested(joined([*scripts, *words]), terminal)]
    if name == "env" and words[:1] == ["-"]:
        words = words[1:]
    if entrypoint := options.values(["--entrypoint"]):
        words = [word for word in entrypoint[-1:] if word] + words
    if not words:
        return [Nested(["sh"])] if wrapper.shell == "*" or options.has(wrapper.shell.split()) else []
    if not wrapper.joins:
        return [Nested(words, terminal)]
    # Some of these keep the words apart, depending on their options and version, so read `sh -c` both ways.
    return [Nested(joined(words), terminal), *shell_in_arguments(words)]
