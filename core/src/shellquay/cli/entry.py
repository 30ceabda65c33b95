"""The `shellquay` program. A standalone command starts from here, before core or any plugin is imported."""

import sys
from importlib.metadata import entry_points

GROUP = "shellquay.standalone_commands"


def main() -> int:
    for entry in entry_points(group=GROUP, name=sys.argv[1]) if sys.argv[1:] else ():
        return int(entry.load()(sys.argv[2:]))
    from shellquay.cli import main

    return main.main()
