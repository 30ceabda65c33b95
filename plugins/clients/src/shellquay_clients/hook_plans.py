"""The hook's part of `install` and `uninstall`."""

import sys
from argparse import Namespace
from pathlib import Path

from shellquay_clients.catalogue import McpClient
from shellquay_clients.config_file import Change, ConfigFile
from shellquay_clients.edits import Edit, Plan
from shellquay_clients.entries import default_home
from shellquay_clients.hook_files import HOOKS, InstalledHook


def add_hook(plan: Plan, client: McpClient, arguments: Namespace, home: Path) -> None:
    if not (hooks := HOOKS.get(client.name)):
        return
    if sys.platform == "win32":
        plan.notes.append("No hook was added, because shellquay can't check commands on Windows itself.")
        return
    if not (file := _hook_file(client, arguments)):
        plan.notes.append(f"No hook was added, because {client.title} keeps hooks in another file. Use --scope.")
        return
    command = hooks.command(arguments.scope, None if home == default_home() else home)
    installed = hooks.find(file)
    if any(hook.command == command for hook in installed):
        plan.notes.append(f"The hook is already in {file.path}.")
        return
    if installed and not any(hook.home == home for hook in installed) and not arguments.force:
        plan.notes.append(f"The hook in {file.path} still uses {installed[0].home}. Replace it with --force.")
        return

    def content(file: ConfigFile) -> bytes:
        found = sorted(hooks.find(file), key=lambda hook: hook.home != home)
        return file.with_changes(
            [Change([*found[0].path, "command"], command)] if found else hooks.adding(file, command)
        )

    done = (
        f"Added a hook to {file.path}, so that shellquay grades and records the commands of {client.title}'s own "
        "shell, and can undo them. To install without it, use --no-hook."
    )
    plan.edits.append(Edit(file, done, f"Would add a hook to {file.path} that runs: {command}", content))
    plan.notes += filter(None, [hooks.advice])


def remove_hook(plan: Plan, client: McpClient, arguments: Namespace, homes_in_use: set[Path]) -> None:
    """A hook stays while another of the client's entries uses its home folder."""
    if not (hooks := HOOKS.get(client.name)) or not (file := _hook_file(client, arguments)):
        return

    def unwanted(file: ConfigFile) -> list[InstalledHook]:
        return [
            each for each in hooks.find(file) if each.home not in homes_in_use and arguments.home in (None, each.home)
        ]

    def content(file: ConfigFile) -> bytes:
        return file.with_changes(hooks.removing(file, unwanted(file)))

    if unwanted(file):
        # It goes first, because some clients block every command once a hook's program is gone.
        edit = Edit(file, f"Removed the hook from {file.path}.", f"Would remove the hook from {file.path}.", content)
        plan.edits.insert(0, edit)
    elif hooks.find(file):
        plan.notes.append(f"The hook in {file.path} stays, because it belongs to another registration.")


def _hook_file(client: McpClient, arguments: Namespace) -> ConfigFile | None:
    hooks = HOOKS[client.name]
    if arguments.config and hooks.files != client.files:
        return None
    return hooks.read(arguments.scope, arguments.config)
