"""Programs whose nested commands need special parsing, such as xargs and find."""

import re
from collections.abc import Callable, Collection

from shellquay_classify.options import Options, names
from shellquay_classify.syntax.git import git
from shellquay_classify.syntax.shells import SHELLS, script_from, shell_in_arguments
from shellquay_classify.syntax.state import Context, Nested, ParseState, Runner, Stream
from shellquay_classify.syntax.words import Computed, joined, part_of

_GROUPS = names("compose container tool netns")
_PROJECT_TOOLS = names(
    "rimraf prisma sequelize knex typeorm drizzle-kit wrangler vercel netlify firebase supabase cdk sst "
    "serverless lerna mikro-orm convex eas gh-pages surge astro hasura zenstack"
)
_INPUT = Computed("{}")
_XARGS_VALUED = names(
    "-a -d -E -I -J -L -n -P -R -s -S --arg-file --delimiter --max-args --max-procs --max-chars --process-slot-var"
)
_PARALLEL_VALUED = names(
    "-a -C -d -E -I -j -L -n -N -P -S --arg-file --colsep --delay --delimiter --env --halt --joblog --jobs "
    "--id --max-args --results --retries --sshlogin --timeout --tmpdir --workdir --block"
)


def find_verb(args: list[str], verbs: Collection[str]) -> int | None:
    """The index of a subcommand, after any global options and their values."""
    for index, arg in enumerate(args):
        if arg in verbs:
            return index
        may_be_value = index and args[index - 1].startswith("-") and "=" not in args[index - 1]
        if not (arg.startswith("-") or may_be_value or arg in _GROUPS):
            break
    return None


def _with_placeholders(words: list[str], placeholder: str) -> list[str]:
    return [Computed(word) if placeholder in word else word for word in words]


def _xargs(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    options = Options(args, _XARGS_VALUED, optional=("-e", "-i", "-l"), stop=True)
    words = options.operands or ["echo"]
    placeholders = options.values(["-I", "-i", "-J", "--replace"])
    if placeholders or options.has(["-i", "--replace"]):
        return [Nested(_with_placeholders(words, placeholders[-1] if placeholders else "{}"), stdin=Stream())]
    return [Nested([*words, _INPUT], stdin=Stream())]


def _parallel(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    options = Options(args, _PARALLEL_VALUED, stop=True)
    words = options.operands
    end = next((index for index, word in enumerate(words) if word.startswith(":::")), len(words))
    if end:
        # parallel quotes what it fills in, so each input stays one word. Each placeholder gets its own variable.
        template = joined(words[:end])
        filled, count = re.subn(r"\{([\d./#%]*)\}", lambda match: f'"$_{match[1].encode().hex()}"', template)
        if "{=" in template:
            state.opaque("code", text)
        script = Nested(part_of(template, filled if count else f'{filled} "$_"'), stdin=Stream())
        return [script, *shell_in_arguments(words[:end])]  # with --quote, it keeps the words apart
    if words[:1] == [":::"]:
        return [Nested(word) for word in words if word != ":::"]
    return script_from(state, None, text, context)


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


def _find(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    clauses = _clauses(args, ("-exec", "-execdir", "-ok", "-okdir").__contains__)
    root = next((arg[:200] for arg in args[:3] if not arg.startswith("-")), ".")
    found = Computed(root.rstrip("/") + "/{}")
    return [
        Nested([found if word == "{}" else word for word in _with_placeholders(words, "{}")], stdin=Stream())
        for words in clauses
    ]


def _fd(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    clauses = _clauses(args, re.compile("-[a-zA-Z]*[xX]|--exec|--exec-batch").fullmatch)
    return [Nested([*_with_placeholders(words, "{"), _INPUT], stdin=Stream()) for words in clauses]


def _project_tool(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    """`yarn NAME` runs a program of the project, unless NAME is a script or one of yarn's own commands."""
    return [Nested(args)] if args and args[0] in _PROJECT_TOOLS else []


def _after_dashes(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    """`kubectl run` and `kubectl debug`."""
    starts = "--" in args and find_verb(args, ["run", "debug"]) is not None
    return [Nested(args[args.index("--") + 1 :], terminal=True)] if starts else []


def _podman_unshare(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    return [Nested(Options(args[1:], stop=True).operands)] if args[:1] == ["unshare"] else []


def _each_operand(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    """Programs such as hyperfine, whose operands are command lines."""
    return [Nested(arg, terminal=True, stdin=Stream()) for arg in Options(args).operands if " " in arg]


def _fzf(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    actions = (re.search(r"\b(?:execute|become|reload)[\w-]{0,9}(?:\((.*?)(?:\)[+,]|\)?$)|:(.*))", arg) for arg in args)
    scripts = [match[1] or match[2] or "" for match in actions if match]
    scripts += Options(args, ["--preview"]).values(["--preview"])
    return [Nested(script.replace("{}", '"$_"'), terminal=True) for script in scripts]


def _ssh_options(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    matches = [(arg, re.match(r"(?i)(?:-o)?(?:proxy|local|remote)command[= ](.+)", arg)) for arg in args]
    return [Nested(part_of(arg, match[1]), stdin=Stream()) for arg, match in matches if match]


def _ansible(state: ParseState, args: list[str], text: str, context: Context) -> list[Nested]:
    options = Options(args, ["-a", "-m", "-i", "-u", "-e", "-l", "--args", "--module-name"])
    module = (options.values(["-m", "--module-name"]) or ["command"])[-1].rpartition(".")[2]
    runs = module in ("command", "shell", "raw")
    return [Nested(code) for code in options.values(["-a", "--args"]) if runs]


_BY_NAMES: dict[str, Runner] = {
    **SHELLS,
    "xargs": _xargs,
    "parallel env_parallel sem": _parallel,
    "find": _find,
    "fd fdfind": _fd,
    "yarn pnpm bun": _project_tool,
    "kubectl oc k": _after_dashes,
    "ssh scp sftp": _ssh_options,
    "ansible": _ansible,
    "hyperfine concurrently": _each_operand,
    "fzf": _fzf,
    "podman buildah": _podman_unshare,
    "git": git,
}
RUNNERS = {name: runner for names, runner in _BY_NAMES.items() for name in names.split()}
