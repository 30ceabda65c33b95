"""Finding out whether an action reads credentials that its text doesn't name."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator

from shellquay import Action, Command, CommandAction, Grade, Host, QuayError, Runtime, TransferAction, run_script
from shellquay_approve.remember.scripts import resolve, working_folders

Grader = Callable[[CommandAction], CommandAction]

_RULES = re.compile(r"secret|credential|export-keys|packages\.access|shellquay\.folder")
_SEARCHES = re.compile(r"[efz]?grep|rg|ag|ack")
_COPIES = re.compile(r"cp|rsync|scp")
_ALWAYS_RECURSIVE = re.compile(r"rg|ag|ack|diff|tar|zip")
_RECURSIVE_OPTION = re.compile(r"-[A-Za-z0-9]*[rRd].*|--(?:rec|der|dir).*")
_PATTERN_OPTION = re.compile(r"-[A-Za-z]*[ef].*|--(?:reg|file).*")
_HOLDS_CREDENTIALS = re.compile(r"/+|/etc|/root|/(?:home|Users)(?:/[^/]+)?")
_LOGS = re.compile(r"(?:/private)?/var/log(?:/.*)?")
_MAX_PATHS = 1000
# Each argument is a shell pattern, after `R` if all that is below it is read too, or else `F`. Each line of the answer
# is a path that may be read: after `D` if it is read recursively, `U` if that can't be listed, or else `F`.
_REACHED = """\
IFS='
'
follow() {
  path=$1 hops=0
  while printf 'F%s\\n' "$path"; do
    head=$path rest=
    until [ -z "$head" ] || [ -L "$head" ]; do rest=/${head##*/}$rest head=${head%/*}; done
    [ "$head" ] && [ $((hops += 1)) -le 40 ] || break
    link=$(readlink "$head")
    case $link in /*) path=$link$rest;; *) path=${head%/*}/$link$rest;; esac
  done
}
limit=$1
shift
for given do
  pattern=${given#?}
  case $pattern in "~" | "~/"*) pattern=$HOME${pattern#?};; /*) ;; *) pattern=$PWD/$pattern;; esac
  for each in "$pattern" $pattern; do
    follow "$each"
    case $given in R*) [ "$path" != "$last" ] || continue;; *) continue;; esac
    last=$path
    printf 'D%s\\n' "$path"
    above=$path
    until [ -z "$above" ] || [ -e "$above" ]; do above=${above%/*}; done
    if [ -d "$above" ] && ! { [ -r "$above" ] && [ -x "$above" ]; }; then
      printf 'U%s\\n' "$path"
    elif [ -d "$path" ]; then
      find "$path"/ -mindepth 1 '(' -name '.*' -o -name '*shadow*' -o -name '*_key' -o -type l ')' -prune -print |
        while read -r entry; do follow "$entry"; done
    fi
  done
done | head -n "$limit"
echo end
"""


def is_about_credentials(action: Action) -> bool:
    return any(_RULES.search(each.rule) for each in action.verdict.findings if each.grade >= Grade.PRIVILEGED)


async def may_read_credentials(action: Action, runtime: Runtime) -> bool:
    """Whether a pattern, a symlink or a recursive read leads to any. True if the host doesn't say."""
    host, grade = action.host, runtime.pipeline.grade
    if isinstance(action, TransferAction):
        uploads = action.direction == "upload"
        host = runtime.hosts.this_machine() if uploads else host
        reads = {f"R{action.local_path if uploads else action.remote_path}"}
    else:
        commands = [each for each in action.script.commands if "sudo" in each.wrappers]
        programs = {name for name in {each.program for each in commands} if _shows_contents(name, host, grade)}
        operands = {read for each in commands if each.program in programs for read in _reads(each)}
        reads = {kind + resolve(folder, path) for kind, path in operands for folder in working_folders(action)}
    if not reads:
        return False
    if len(reads) > _MAX_PATHS or any(_is_suspect("D", each[1:]) for each in reads if each[0] == "R"):
        return True
    try:
        result = await run_script(host, _REACHED, [str(2 * _MAX_PATHS), *sorted(reads)], timeout_sec=5)
    except QuayError:
        return True
    *lines, last = host.decode(result.stdout).removesuffix("\n").split("\n")
    if last != "end" or len(lines) >= 2 * _MAX_PATHS or any(_is_suspect(each[:1], each[1:]) for each in lines):
        return True
    paths = sorted({each[1:] for each in lines})
    return is_about_credentials(grade(CommandAction(host, shlex.join(["cat", "--", *paths]))))


def _shows_contents(program: str, host: Host, grade: Grader) -> bool:
    """The classifier knows which programs only use a file's name. `find` passes names on to what it runs."""
    return program == "find" or is_about_credentials(
        grade(CommandAction(host, shlex.join([program, "a", "/etc/shadow"])))
    )


def _reads(command: Command) -> Iterator[tuple[str, str]]:
    """The arguments that may be paths, each with its letter for the script."""
    program, args = command.program, command.args
    operands = [arg for arg in args if arg and not arg.startswith("-")]
    if program == "find":
        yield from (("R", each) for each in operands if command.wraps)
        return
    recursive = bool(_ALWAYS_RECURSIVE.fullmatch(program))
    if _SEARCHES.fullmatch(program):
        recursive |= any(map(_RECURSIVE_OPTION.fullmatch, args))
        operands = operands if any(map(_PATTERN_OPTION.fullmatch, args)) else operands[1:]
        if recursive and not any("/" in each for each in operands):
            operands.append(".")  # What is left may all be the values of options.
    elif _COPIES.fullmatch(program):
        recursive = True
        names_target = any(arg.startswith(("-t", "--t")) for arg in args)
        operands = operands if names_target else operands[:-1]
    yield from (("R" if recursive else "F", each) for each in operands)
    yield from (("F", value) for arg in args if "/" in (value := arg.partition("=")[2]))


def _is_suspect(kind: str, path: str) -> bool:
    """Whether a folder that is read recursively is likely to hold credentials that the user can't see."""
    path = posixpath.normpath(path)
    return (kind == "D" and bool(_HOLDS_CREDENTIALS.fullmatch(path))) or (kind == "U" and not _LOGS.fullmatch(path))
