"""Recording a command, and the commands that it runs in turn."""

import re

from shellquay import Command
from shellquay_classify.options import Options, names
from shellquay_classify.syntax.interpreters import INTERPRETERS, interpreter
from shellquay_classify.syntax.reading import Context, Inner, Reading
from shellquay_classify.syntax.runners import RUNNERS, find_verb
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
_NO_ARGS: frozenset[int] = frozenset()


def run(reading: Reading, words: list[str], text: str, context: Context) -> None:
    first = 0
    while first < len(words) and words[first] in _KEYWORDS:
        first += 1
    if first:
        _run_after_assignments(reading, words[first:], text, context)
        return
    written, *args = words
    if written in _CLOSERS and not args:
        return
    if written in _UNPARSED or (written[:1] == "{" and written[:2] != "{}"):  # zsh needs no blank after {
        reading.opaque("ambiguous", text)
    program, path = _program(reading, written, text)
    if program in _EVALUATES_NAMES and any(SUBSCRIPT_CODE.search(arg) for arg in args):
        reading.opaque("evaluated", text)
    stdin = context.stdin.text if context.stdin else None
    if context.stdout and program in ("echo", "printf", "cat"):
        output = stdin or "" if program == "cat" else _printed(args)
        if reading.affords(output):
            context.stdout.write(output)
    inners = _inners(reading, program, args, text, context)
    computed = _NO_ARGS
    if Computed in map(type, args):
        computed = frozenset(index for index, arg in enumerate(args) if isinstance(arg, Computed))
    wrappers, env, wraps = context.wrappers, context.env, bool(inners)
    reading.commands.append(
        Command(program, tuple(args), text, wrappers, env, computed, path, stdin, wraps, context.terminal)
    )
    for inner in inners:
        within = context._replace(wrappers=(*wrappers, program), terminal=context.terminal or inner.terminal)
        if inner.stdin:
            within = within._replace(stdin=inner.stdin)
        if isinstance(inner.what, str):
            reading.script(inner.what, within)
        elif inner.what and reading.affords(" ".join(inner.what)):
            if "=" in inner.what[0] and program not in _TAKES_ASSIGNMENTS:  # to most, `a=b/c` names a program
                reading.builtin(inner.what[0], tuple(inner.what[1:]), text, within)
            reading.depth += 1
            _run_after_assignments(reading, inner.what, text, within)
            reading.depth -= 1


def _run_after_assignments(reading: Reading, words: list[str], text: str, context: Context) -> None:
    env = {}
    for index, word in enumerate(words):
        name, equals, value = word.partition("=")
        if equals and context.wrappers[-1:] in (("env",), ("sudo",)):  # these take any name
            assignment: tuple[str, str] | None = (name, part_of(word, value))
        else:
            assignment = split_assignment(word)
        if assignment:
            assign(reading, *assignment, text, context)
            env[assignment[0]] = assignment[1]
        elif word not in _KEYWORDS:
            run(reading, words[index:], text, context.with_env(env) if env else context)
            return


def _program(reading: Reading, written: str, text: str) -> tuple[str, str]:
    """The name that rules know it by, and how it was written if that may be another program."""
    computed = isinstance(written, Computed) and not _KNOWN_FOLDER.fullmatch(written)
    if computed or (written != "[[" and _GLOB.search(written)):
        reading.opaque("program", text)
    folder, slash, name = written.rpartition("/")
    # zsh expands =rm to its path, and npx takes name@version.
    program = name.lower().removesuffix(".exe").removeprefix("=").partition("@")[0]
    usual = program == name and (not slash or folder in _SYSTEM_FOLDERS)
    return program, "" if usual else written


def family(program: str) -> str:
    """`python` for `python3.12`, and `sed` for `gsed`."""
    match = _VERSIONED.fullmatch(program)
    return match[1] or match[2] if match else program


def _printed(args: list[str]) -> str:
    return " ".join(arg for arg in args if arg not in ("-n", "-e", "%s", "%s\\n")).replace("\\n", "\n")


def _inners(reading: Reading, program: str, args: list[str], text: str, context: Context) -> list[Inner]:
    name = family(program)
    found = []
    if name in WRAPPERS:
        found += _wrapped(name, WRAPPERS[name], args)
    if name in RUNNERS:
        found += RUNNERS[name](reading, args, text, context)
    if name in INTERPRETERS:
        found += interpreter(reading, name, args, text, context)
    if name in SCRIPT_OPTIONS:
        valued = names(SCRIPT_OPTIONS[name])
        found += [Inner(value, terminal=True) for value in Options(args, valued).values(valued)]
    return found


def _wrapped(name: str, wrapper: Wrapper, args: list[str]) -> list[Inner]:
    if wrapper.verbs:
        at = find_verb(args, wrapper.verbs.split())
        if at is None:
            return []
        args = args[at + 1 :]
    if wrapper.dashes:
        return [Inner(args[args.index("--") + 1 :])] if "--" in args else []
    script = wrapper.script.split()
    valued = wrapper.valued.split() + script
    options = Options(args, valued, stop=True)
    if len(options.operands) < wrapper.skip and not options.has(script):
        return []
    words = options.operands[wrapper.skip :]
    if wrapper.late:
        before = [arg for arg in args[: options.end] if arg != "--"]
        options = Options(before + words, valued, stop=True)
        words = options.operands
    if options.has(wrapper.idle.split()) or options.has(("--help", "--version")):
        return []
    terminal = wrapper.terminal == "*" or options.has(wrapper.terminal.split())
    if scripts := options.values(script):
        return [Inner(joined([*scripts, *words]), terminal)]
    if name == "env" and words[:1] == ["-"]:
        words = words[1:]
    if entrypoint := options.values(["--entrypoint"]):
        words = [word for word in entrypoint[-1:] if word] + words
    if not words:
        return [Inner(["sh"])] if wrapper.shell == "*" or options.has(wrapper.shell.split()) else []
    return [Inner(joined(words) if wrapper.joins else words, terminal)]
