"""The virtualenvs and conda environments that a command uses: the active ones, and those that it names."""

import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from string import Template

from shellquay import Command, Script
from shellquay_confine.writable import WritablePlaces, create_private

_VARIABLES = ("VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT")
_CONDAS = ("conda", "mamba", "micromamba")


def environments(places: WritablePlaces, variables: Mapping[str, str], script: Script | None = None) -> set[str]:
    """Only a folder that is marked as an environment counts, so setting a variable opens no other."""
    words = {variables.get(name, "") for name in _VARIABLES}
    folders = {(script and script.source.cwd) or "/"}

    def resolved(word: str) -> set[str]:
        word = places.expand_home(Template(word).safe_substitute(variables))
        return {os.path.normpath(os.path.join(folder, word)) for folder in folders}

    found = {path for word in words if word for path in resolved(word)}
    for_new_ones = set()
    for command in script.commands if script else ():
        if command.program == "cd" and command.args and len(folders) < 16:
            folders |= resolved(command.args[-1])
        conda_folders = _conda_folders(places) if command.program in _CONDAS else []
        found.update(path for word in _named_by(command, conda_folders) for path in resolved(word))
        if "create" in command.args[:2]:
            # conda refuses to create an environment in an existing folder, so that can't be made for it.
            for folder in conda_folders:
                if os.path.isdir(os.path.dirname(folder)):
                    create_private(folder, is_folder=True)
                    for_new_ones.add(folder)
    return for_new_ones | {path for path in found if _is_environment(path) and not places.holds_home(path)}


def _named_by(command: Command, conda_folders: Sequence[str]) -> Iterator[str]:
    program, args = command.program, command.args
    yield from (command.env[name] for name in _VARIABLES if name in command.env)
    if program == "export":
        yield from (value for name, _, value in (arg.partition("=") for arg in args) if name in _VARIABLES)
    # ENV/bin/activate, ENV/bin/pip
    if file := args[0] if program in ("source", ".") and args else command.path:
        yield f"{file}/../.."
    if program in ("uv", "pip", *_CONDAS):
        words = [part for arg in args for part in arg.split("=", 1)]
        for option, value in pairwise(words):
            if option in ("-p", "--prefix", "--python", "activate"):
                yield from (value, f"{value}/../..")
            if option in ("-n", "--name", "activate"):
                yield from (f"{folder}/.." if value == "base" else f"{folder}/{value}" for folder in conda_folders)


def _conda_folders(places: WritablePlaces) -> list[str]:
    """Where named environments are kept."""
    entries = ("$HOME/.conda/envs", "$MAMBA_ROOT_PREFIX/envs", "$HOME/micromamba/envs", "$CONDA_EXE/../../envs")
    programs = (shutil.which(name, path=places.variables.get("PATH")) for name in ("conda", "mamba"))
    beside = (os.path.normpath(f"{os.path.realpath(program)}/../../envs") for program in programs if program)
    return [*filter(None, map(places.path, entries)), *beside]


def _is_environment(path: str) -> bool:
    return os.path.isfile(f"{path}/pyvenv.cfg") or os.path.isdir(f"{path}/conda-meta")
