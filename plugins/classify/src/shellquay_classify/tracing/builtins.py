"""Builtins that change the shell's folder, variables or options."""

import posixpath
import re
from collections.abc import Callable

from shellquay import Command
from shellquay_classify.options import Options, names
from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing.environment import Environment
from shellquay_classify.tracing.paths import candidates, is_certain
from shellquay_classify.tracing.words import Glob

CHANGE_FOLDER = names("cd chdir pushd popd")
_SET_NAMED_VARIABLES = names("read unset mapfile readarray getopts let declare typeset local printf print wait")
_CHANGE_OPTIONS = names("shopt setopt unsetopt emulate")
# These change PATH and the like, and leave the folder and other variables alone.
_ACTIVATES = re.compile(r"(?:^|/)(?:activate|env|nvm\.sh|conda\.sh)$")
KEEP_FOLDER = names("deactivate conda mamba micromamba nvm pyenv rbenv asdf mise sdk")
"""Functions that well-known tools define, of which the same is true."""


def enter(word: str, shell: Environment, resolve: Callable[[str], str | None] | None = None) -> Environment:
    """Change folder. As in `cd`, `..` undoes the previous name, unless `resolve` gives the physical path."""
    paths = [] if isinstance(word, Glob) else [path for path in candidates(word, shell) if not path.is_pattern]
    folders = [(resolve and resolve(path.absolute)) or path.normal for path in paths]
    return shell.entering(tuple(dict.fromkeys(folders)), sure=is_certain(word, shell))


def change_folder(command: Command, shell: Environment, resolve: Callable[[str], str | None]) -> Environment:
    options = Options(command.args)
    operands = options.operands
    if command.program == "popd":
        *stack, folders = shell.folder_stack if shell.folder_stack and not command.args else [()]
        return shell.entering(folders, sure=shell.knows_folders)._replace(folder_stack=tuple(stack))
    if command.program == "pushd":
        shell = shell._replace(folder_stack=(*shell.folder_stack[-8:], shell.folders))
        if len(command.args) != 1 or command.args[0][:1] in "+-":
            return shell.entering((), sure=False)
    if operands == ["-"]:
        return shell.entering(shell.earlier_folders, sure=shell.knows_folders)
    if len(operands) > 1:
        return shell.entering((), sure=False)
    target = operands[0] if operands else shell.value("HOME") or Computed("$HOME")
    entered = enter(target or ".", shell, resolve if options.has(["-P"]) else None)
    searches = shell.session.get("CDPATH", "").strip("( )") or "CDPATH" in shell.assigned
    if searches and not posixpath.isabs(target) and not target.startswith("."):
        return entered._replace(knows_folders=False)
    return entered


def after(command: Command, shell: Environment) -> Environment:
    """The environment after any other command."""
    program, args = command.program, command.args
    if program in ("source", ".") and not (args and _ACTIVATES.search(args[0])):
        return shell.doubting_all()
    if program == "eval" and command.wraps and command.computed:
        return shell.doubting_all()
    if program in _CHANGE_OPTIONS or (program == "set" and re.search(r"glob|-\w*[fP]|physical", " ".join(args))):
        return shell._replace(knows_patterns=False, knows_folders=shell.knows_folders and program != "set")
    if program not in _SET_NAMED_VARIABLES or (program in ("printf", "print") and "-v" not in args):
        return shell
    declares = program in ("declare", "typeset", "local")
    if (command.computed and not declares) or (declares and "-n" in args):
        return shell.doubting_variables()
    for name in () if declares else re.findall(r"[A-Za-z_]\w*", " ".join(args))[:20]:
        shell = shell.without_variable(name)
    return shell
