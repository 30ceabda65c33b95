"""Programs and builtins that run commands in ways of their own."""

import re
import shlex
from collections.abc import Callable, Collection
from typing import NamedTuple

from shellquay_classify.options import Options, names
from shellquay_classify.syntax.reading import Context, Reading, Stream
from shellquay_classify.syntax.variables import assign, split_assignment
from shellquay_classify.syntax.words import Computed, joined, part_of


class Inner(NamedTuple):
    what: str | list[str]
    """Shell text, or the words of one command."""
    terminal: bool = False
    stdin: Stream | None = None


Runner = Callable[[Reading, list[str], str, Context], list[Inner]]

_GROUPS = names("compose container tool")
_PROJECT_TOOLS = names(
    "rimraf prisma sequelize knex typeorm drizzle-kit wrangler vercel netlify firebase supabase cdk sst "
    "serverless lerna"
)
_INPUT = Computed("{}")
_STANDARD_INPUT = re.compile(r"-|/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+")
_SHELL_VALUED = names("-o -O --rcfile --init-file")
_XARGS_VALUED = names(
    "-a -d -E -I -J -L -n -P -R -s -S --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var"
)
_PARALLEL_VALUED = names(
    "-a -C -d -E -I -j -L -n -N -P -S --arg-file --colsep --delay --delimiter --env --halt --joblog --jobs "
    "--max-args --results --retries --sshlogin --timeout --tmpdir --workdir --block"
)
_GIT_VALUED = names("-c -C --git-dir --work-tree --namespace --config-env")
_GIT_COMMAND_KEY = re.compile(
    r"core\.(?:pager|editor|sshcommand|askpass|gitproxy|fsmonitor)|pager\..*|sequence\.editor|diff\.external"
    r"|.*\.(?:textconv|clean|smudge|process|driver|cmd|command|program|uploadpack|receivepack)",
    re.I,
)
_GIT_SCRIPT_OPTIONS = {
    "rebase": "-x --exec",
    "difftool": "-x --extcmd",
    "filter-branch": "--tree-filter --index-filter --env-filter --msg-filter --commit-filter",
    **dict.fromkeys(["clone", "fetch", "pull", "ls-remote"], "--upload-pack"),
    **dict.fromkeys(["push", "archive"], "--receive-pack --exec"),
}


def find_verb(args: list[str], verbs: Collection[str]) -> int | None:
    """The index of a subcommand, after any global options and their values."""
    for index, arg in enumerate(args):
        if arg in verbs:
            return index
        may_be_value = index and args[index - 1].startswith("-") and "=" not in args[index - 1]
        if not (arg.startswith("-") or may_be_value or arg in _GROUPS):
            break
    return None


def code_from(reading: Reading, file: str | None, text: str, context: Context) -> str | None:
    """The code that a shell or interpreter gets from this file or from its input, where it is known."""
    if file is not None and file.startswith("<("):
        reading.opaque("piped", text)
    if file is not None and not _STANDARD_INPUT.fullmatch(file):
        if context.stdin and context.stdin.piped and isinstance(file, Computed) and "/" not in file:
            reading.opaque("piped", text)  # it may expand to nothing, or to an option
        return None
    if (context.stdin and context.stdin.piped) or (file or "").endswith(tuple("123456789")):
        reading.opaque("piped", text)
    return context.stdin.text if context.stdin else None


def _script_from(reading: Reading, file: str | None, text: str, context: Context) -> list[Inner]:
    code = code_from(reading, file, text, context)
    return [Inner(code, stdin=Stream())] if code else []


def _shell(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    dashed = ["-" + arg[1:] if arg.startswith("+") else arg for arg in args]
    options = Options(dashed, [*_SHELL_VALUED, "--command"], stop=True)
    operands = args[options.end :]
    if any(isinstance(arg, Computed) for arg in args[: options.end]):
        reading.opaque("code", text)
    if options.has(("--version", "--help")) or ("-n" in args[: options.end] and not options.has(["-c", "-i"])):
        return []
    # In `-oc pipefail CODE`, the value that seems attached is more options.
    if options.has(["-c"]) or "c" in options.values(["-o", "-O"]):
        return [Inner(code) for code in operands[: 1 if options.has(["-c"]) else 2]]
    if code := options.values(["--command"]):
        return [Inner(code[0])]
    file = operands[0] if operands and not options.has(["-s"]) else None
    if file is None and not context.stdin and context.terminal:
        reading.opaque("typed", text)
    if isinstance(file, Computed) and len(operands) > 1 and file.startswith("$") and "/" not in file:
        reading.opaque("code", text)  # it could be -c
    return _script_from(reading, file, text, context)


def _source(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    files = Options(args, stop=True).operands
    return _script_from(reading, files[0], text, context) if files else []


def _su(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    script = ["-c", "--command", "--session-command"]
    options = Options(args, [*script, "-s", "-g", "-G", "-w", "--shell", "--group"])
    if options.has(("--help", "--version")):
        return []
    return [Inner(code) for code in options.values(script)] or [Inner(["sh"])]


def _at(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    return _script_from(reading, None, text, context)


def _trap(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    operands = Options(args, stop=True).operands
    acts = operands and operands[0] != "-" and (len(operands) > 1 or isinstance(operands[0], Computed))
    return [Inner(operands[0], terminal=True)] if acts else []


def _alias(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    # An alias gets more arguments where it is used.
    bodies = [part_of(arg, arg.partition("=")[2]) for arg in args if "=" in arg or isinstance(arg, Computed)]
    return [Inner(part_of(body, f'{body.rstrip("; ")} "$@"'), terminal=True) for body in bodies]


def _declare(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    for arg in args:
        if assignment := split_assignment(arg):
            assign(reading, *assignment, text, context)
            if assignment[1].startswith("(") and not isinstance(arg, Computed) and "$(" in arg:
                reading.opaque("evaluated", text)
    return []


def _hash(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    """`hash -p FILE NAME` makes a name run another program, and `enable -f` loads one."""
    if Options(args).has(["-p", "-f"]) or any("=" in arg for arg in args):
        reading.opaque("program", text)
    return []


def _callback(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    options = Options(args, ["-C", "-W"])
    if any("$(" in words or "`" in words for words in options.values(["-W"])):
        reading.opaque("evaluated", text)
    return [Inner(code) for code in options.values(["-C"])]


def _filled(words: list[str], placeholder: str) -> list[str]:
    return [Computed(word) if placeholder in word else word for word in words]


def _xargs(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    options = Options(args, _XARGS_VALUED, stop=True)
    words = options.operands or ["echo"]
    placeholders = options.values(["-I", "-J", "--replace"])
    if placeholders or options.has(["-i", "--replace"]):
        return [Inner(_filled(words, placeholders[-1] if placeholders else "{}"), stdin=Stream())]
    return [Inner([*words, _INPUT], stdin=Stream())]


def _parallel(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    options = Options(args, _PARALLEL_VALUED, stop=True)
    words = options.operands
    end = next((index for index, word in enumerate(words) if word.startswith(":::")), len(words))
    if end:
        # parallel quotes what it fills in, so each input stays one word.
        template = joined(words[:end])
        filled, count = re.subn(r"\{[\d./#%]*\}", '"$_"', template)
        if "{=" in template:
            reading.opaque("code", text)
        return [Inner(part_of(template, filled if count else f'{filled} "$_"'), stdin=Stream())]
    if words[:1] == [":::"]:
        return [Inner(word) for word in words if word != ":::"]
    return _script_from(reading, None, text, context)


def _clauses(args: list[str], starts: Callable[[str], object]) -> list[list[str]]:
    """The commands of options like find's `-exec`, each of which ends at `;` or `{} +`."""
    clauses: list[list[str]] = []
    inside = False
    for arg in args:
        if not inside or (not clauses[-1] and arg.startswith("-")):
            if inside := bool(starts(arg)):
                clauses.append([])
        elif arg == ";" or (arg == "+" and clauses[-1][-1:] == ["{}"]):
            inside = False
        else:
            clauses[-1].append(arg)
    return [words for words in clauses if words]


def _find(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    clauses = _clauses(args, ("-exec", "-execdir", "-ok", "-okdir").__contains__)
    root = next((arg[:200] for arg in args[:3] if not arg.startswith("-")), ".")
    found = Computed(root.rstrip("/") + "/{}")
    return [
        Inner([found if word == "{}" else word for word in _filled(words, "{}")], stdin=Stream()) for words in clauses
    ]


def _fd(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    clauses = _clauses(args, re.compile("-[a-zA-Z]*[xX]|--exec|--exec-batch").fullmatch)
    return [Inner([*_filled(words, "{"), _INPUT], stdin=Stream()) for words in clauses]


def _project_tool(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    """`yarn NAME` runs a program of the project, unless NAME is a script or one of yarn's own commands."""
    return [Inner(args)] if args and args[0] in _PROJECT_TOOLS else []


def _after_dashes(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    """`kubectl run` and `kubectl debug`."""
    starts = "--" in args and find_verb(args, ["run", "debug"]) is not None
    return [Inner(args[args.index("--") + 1 :], terminal=True)] if starts else []


def _ssh_options(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    matches = [(arg, re.match(r"(?i)(?:-o)?(?:proxy|local|remote)command[= ](.+)", arg)) for arg in args]
    return [Inner(part_of(arg, match[1]), stdin=Stream()) for arg, match in matches if match]


def _ansible(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    options = Options(args, ["-a", "-m", "-i", "-u", "-e", "-l", "--args", "--module-name"])
    module = (options.values(["-m", "--module-name"]) or ["command"])[-1].rpartition(".")[2]
    runs = module in ("command", "shell", "raw")
    return [Inner(code) for code in options.values(["-a", "--args"]) if runs]


def _git(reading: Reading, args: list[str], text: str, context: Context) -> list[Inner]:
    options = Options(args, _GIT_VALUED, stop=True)
    verb, *rest = options.operands or [""]
    settings = [(part_of(each, each.partition("=")[2]), each.partition("=")[0]) for each in options.values(["-c"])]
    if verb == "config":
        settings += zip(rest[1:], rest, strict=False)
    if options.has(["--config-env"]):
        reading.opaque("code", text)
    found = []
    for value, key in settings:
        if key.lower().startswith("alias."):
            code = value[1:] if value.startswith("!") else f"git {value}"
            used = key[6:].lower() == verb.lower()
            found.append(Inner(part_of(value, f"{code} {shlex.join(rest)}" if used else code), terminal=True))
        elif _GIT_COMMAND_KEY.fullmatch(key) or (key.endswith(".helper") and value.startswith("!")):
            found.append(Inner(part_of(value, value.lstrip("!")), terminal=True))
    if (verb, *rest[:1]) == ("bisect", "run"):
        found.append(Inner(rest[1:]))
    elif verb == "submodule" and "foreach" in rest:
        found.append(Inner(joined(Options(rest[rest.index("foreach") + 1 :], stop=True).operands)))
    elif valued := names(_GIT_SCRIPT_OPTIONS.get(verb, "")):
        found += [Inner(code) for code in Options(rest, valued).values(valued)]
    return found


_BY_NAMES: dict[str, Runner] = {
    "sh bash dash ash zsh ksh mksh rbash fish csh tcsh": _shell,
    "source .": _source,
    "su": _su,
    "at batch": _at,
    "trap": _trap,
    "alias": _alias,
    "export declare typeset local readonly": _declare,
    "hash enable": _hash,
    "mapfile readarray compgen complete": _callback,
    "xargs": _xargs,
    "parallel": _parallel,
    "find": _find,
    "fd fdfind": _fd,
    "yarn pnpm bun": _project_tool,
    "kubectl oc k": _after_dashes,
    "ssh scp sftp": _ssh_options,
    "ansible": _ansible,
    "git": _git,
}
RUNNERS = {name: runner for names, runner in _BY_NAMES.items() for name in names.split()}
