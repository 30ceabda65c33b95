"""Bare repositories on this machine that a command pushes to. Such a push loses no more than one over the network."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from shellquay import Command, Script

_REMOTE = re.compile(r'^\[remote "([^"]+)"\]([^\[]*)', re.MULTILINE)
_URL = re.compile(r"^\s*(?:push)?url\s*=\s*(.+)", re.MULTILINE)


def pushed_to(script: Script) -> Iterator[tuple[str, Command]]:
    """The real path of each, with the command that pushes."""
    pushes = [command for command in script.commands if command.program == "git" and "push" in command.args]
    for workspace in script.inspection.workspaces if pushes and script.inspection else ():
        remotes: dict[str, list[str]] = {}
        for folder in workspace.git_folders:
            with suppress(OSError):
                config = Path(folder, "config").read_text(errors="replace")
                remotes |= {name: _URL.findall(section) for name, section in _REMOTE.findall(config)}
        for command in pushes:
            operands = [arg for arg in command.args[command.args.index("push") + 1 :] if not arg.startswith("-")]
            urls = (
                remotes.get(operands[0], operands[:1])
                if operands
                else [url for each in remotes.values() for url in each]
            )
            for url in urls:
                path = os.path.realpath(os.path.join(workspace.root, os.path.expanduser(url.removeprefix("file://"))))
                if os.path.isfile(f"{path}/HEAD") and os.path.isdir(f"{path}/objects"):
                    yield path, command
