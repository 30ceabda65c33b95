"""The `shellquay` program. A standalone command starts from here, before core or any plugin is imported."""

import glob
import os
import sys
from importlib import import_module

GROUP = "shellquay.standalone_commands"


def main() -> int:
    if sys.argv[1:] and (target := _standalone_commands().get(sys.argv[1])):
        module, _, function = target.partition(":")
        return int(getattr(import_module(module), function)(sys.argv[2:]))
    from shellquay.cli import main

    return main.main()


def _standalone_commands() -> dict[str, str]:
    """The group's entry points in distributions named shellquay-*. importlib.metadata would double their start-up."""
    found: dict[str, str] = {}
    for folder in reversed(sys.path):
        for path in glob.glob("shellquay_*.dist-info/entry_points.txt", root_dir=folder):
            with open(os.path.join(folder, path), encoding="utf-8") as file:
                section = file.read().partition(f"[{GROUP}]")[2].partition("\n[")[0]
            found |= dict(line.replace(" ", "").split("=", 1) for line in section.splitlines() if "=" in line)
    return found
