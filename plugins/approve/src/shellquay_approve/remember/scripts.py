"""Identifying the scripts that a command runs, since the same text can run other code the next time."""

import posixpath
import re
from itertools import pairwise

from shellquay import Action, Command, QuayError, run_script

_INTERPRETERS = re.compile(
    r"(?:ba|da|a|k|z|fi)?sh|source|\.|(?:python|pypy|perl|ruby|php|lua|node)[\d.]*|nodejs|bun|deno|tsx|ts-node|rscript"
    r"|ansible-playbook"
)
_RECIPE_FILES = {
    "make": ("GNUmakefile", "makefile", "Makefile"),
    "just": ("justfile", "Justfile"),
    "rake": ("Rakefile",),
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), ("package.json",)),
}
_RECIPE_OPTIONS = ("-f", "--file", "--justfile")
_FOLDER_OPTIONS = ("-C", "-D", "--chdir", "--directory", "--prefix")
_MAX_PATHS = 200
# One line for each argument, which is empty if there is no such file.
_DIGESTS = """\
for file do
  case $file in "~"/*) file=$HOME/${file#??};; esac
  [ -f "$file" ] && [ -r "$file" ] || { echo; continue; }
  { sha256sum || shasum -a 256 || cksum; } <"$file" || exit
done
"""


def runs_code(action: Action) -> bool:
    """Whether it runs a script, a recipe or an interpreter's code, so that the programs' names say little."""
    return any(
        each.path
        or each.file
        or each.program in _RECIPE_FILES
        or (_INTERPRETERS.fullmatch(each.program) and not each.wraps)
        for each in action.script.commands
    )


async def script_digests(action: Action) -> list[str] | None:
    """Digests of the files that it may run. None if a script that it names can't be found."""
    required: set[str] = set()
    names: set[str] = set()
    for command in action.script.commands:
        operands = [arg for arg in command.args if not arg.startswith("-") and "\n" not in arg and len(arg) < 1000]
        required |= {path for path in (command.path, command.file) if "/" in path}
        if command.program in _RECIPE_FILES:
            names.update(_RECIPE_FILES[command.program], _values(command, _RECIPE_OPTIONS))
        if _INTERPRETERS.fullmatch(command.program) and operands:
            if operands[0] == command.args[0] and re.search(r"[./]", operands[0]):
                required.add(operands[0])
            else:
                names.update(operands[:3])  # The first ones may be a subcommand, or the values of options.
    names |= required
    if not names:
        return []
    folders = working_folders(action)
    if len(names) * len(folders) > _MAX_PATHS:
        return None
    places = [(name, resolve(folder, name)) for name in sorted(names) for folder in folders]
    try:
        result = await run_script(action.host, _DIGESTS, [path for _, path in places], timeout_sec=10)
    except QuayError:
        return None
    digests = result.stdout.decode(errors="replace").splitlines()
    if len(digests) != len(places):
        return None
    found = {name for (name, _), digest in zip(places, digests, strict=True) if digest}
    return digests if required <= found else None


def working_folders(action: Action) -> list[str]:
    """Every folder that its commands may run in."""
    folders = [action.cwd or "."]
    for command in action.script.commands:
        operands = [arg for arg in command.args if not arg.startswith("-")]
        entered = operands[:1] if command.program in ("cd", "pushd") else _values(command, _FOLDER_OPTIONS)
        if len(folders) <= _MAX_PATHS:
            folders += [resolve(folder, each) for each in entered for folder in folders]
    return folders


def _values(command: Command, options: tuple[str, ...]) -> list[str]:
    return [value for option, value in pairwise(command.args) if option in options]


def resolve(folder: str, path: str) -> str:
    return path if f"{path}/".startswith("~/") else posixpath.join(folder, path)
