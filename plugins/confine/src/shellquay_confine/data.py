"""The lists in writable.toml and programs.toml."""

import tomllib
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Any

from shellquay import Command, Script


@cache
def load(name: str) -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def is_listed(command: Command, *lists: str) -> bool:
    """Whether one of these lists in programs.toml has the command's program, or that with its subcommand."""
    return any(":".join([command.program, *command.args[:words]]) in _entries(lists) for words in range(3))


def consists_of(
    script: Script, lists: tuple[str, ...], functions: Collection[str], installed: Collection[str] = ()
) -> bool:
    """Whether it runs only listed programs, and no function, alias or local file of the same name.

    `installed` has the paths, as written, that are known to name the real programs.
    """
    return not script.unreadable and all(
        is_listed(command, *lists)
        and (not command.path or command.path in installed)
        and command.program not in functions
        for command in script.commands
    )


@cache
def _entries(lists: tuple[str, ...]) -> frozenset[str]:
    return frozenset(entry for name in lists for entry in load("programs")[name].split())
