"""The hook's part of `install` and `uninstall`."""

import shlex
import sys
from argparse import Namespace
from pathlib import Path

from shellquay import QuayError
from shellquay_clients.catalogue import McpClient
from shellquay_clients.config_file import Change, ConfigFile
from shellquay_clients.edits import Edit, Plan
from shellquay_clients.entries import default_home
from shellquay_clients.hook_files import HOOKS
from shellquay_clients.installed_hook import InstalledHook


def add_hook(plan: Plan, client: McpClient, arguments: Namespace, home: Path) -> None:
    if not (hooks := HOOKS.get(client.name)):
        return
    if sys.platform == "win32":
        plan.notes.append("No hook was added, because shellquay can't check commands on Windows itself.")
        return
    if not (file := _hook_file(client, arguments)):
        plan.notes.append(f"No hook was added, because {client.title} keeps hooks in another file. Use --scope.")
        return
    argv = hooks.argv(None if home == default_home() else home)
    command, installed = hooks.command(arguments.scope, argv), hooks.find(file)
    if installed and not any(hook.home == home for hook in installed) and not arguments.force:
        plan.notes.append(f"The hook in {file.path} still uses {installed[0].home}. Replace it with --force.")
        return

    def updated(hook: InstalledHook) -> str:
        """What the user has added to the command stays."""
        is_plain = not (hook.is_chained or hook.variables)
        return command if is_plain else hook.before + hook.variables + shlex.join(argv) + hook.after

    def changes(file: ConfigFile) -> list[Change]:
        found = sorted(hooks.find(file), key=lambda hook: hook.home != home)
        # With other variables, the hook after a command could reach another server than the one before it.
        added = found[0].variables + shlex.join(argv) if found and found[0].variables else command
        needed: list[Change] = []
        for event in hooks.events:
            if not (hook := next((each for each in found if each.event == event), None)):
                needed += hooks.adding(file, event, added)
                continue
            needed += [] if hook.command == updated(hook) else [Change([*hook.path, "command"], updated(hook))]
            for repair in hooks.repairs(file, hook._replace(command=updated(hook))).values() if arguments.force else ():
                needed += repair
        return needed

    def content(file: ConfigFile) -> bytes:
        return file.with_changes(changes(file))

    if not arguments.force and (broken := sorted({key for hook in installed for key in hooks.repairs(file, hook)})):
        plan.notes.append(f"The hook in {file.path} has a wrong {' and '.join(broken)}. Repair it with --force.")
    if not changes(file):
        plan.notes.append(f"The hook is already in {file.path}.")
        return
    if client.name == "codex" and _has_inline_hooks(inline := client.read(arguments.scope)):
        plan.notes.append(
            f"{inline.path} has hooks too. Codex runs both, but warns of that until you move those to {file.path}."
        )
    done = (
        f"Added a hook to {file.path}, so that shellquay grades and records the commands of {client.title}'s own "
        "shell, and can undo them. To install without it, use --no-hook."
    )
    plan.edits.append(Edit(file, done, f"Would add a hook to {file.path} that runs: {command}", content))
    plan.notes += filter(None, [hooks.advice])


def remove_hook(plan: Plan, client: McpClient, arguments: Namespace, homes_in_use: set[Path]) -> None:
    """A hook stays while another of the client's entries uses its home folder."""
    try:
        if not (hooks := HOOKS.get(client.name)) or not (file := _hook_file(client, arguments)):
            return
    except QuayError as error:
        plan.notes.append(f"{error.message} If it has a `shellquay hook` command, remove that yourself.")
        return

    def ours(file: ConfigFile) -> list[InstalledHook]:
        return [
            each for each in hooks.find(file) if each.home not in homes_in_use and arguments.home in (None, each.home)
        ]

    def unwanted(file: ConfigFile) -> list[InstalledHook]:
        return [each for each in ours(file) if arguments.force or not each.is_chained]

    def content(file: ConfigFile) -> bytes:
        return file.with_changes(hooks.removing(file, unwanted(file)))

    if unwanted(file):
        # It goes first, because some clients block every command once a hook's program is gone.
        edit = Edit(file, f"Removed the hook from {file.path}.", f"Would remove the hook from {file.path}.", content)
        plan.edits.insert(0, edit)
    if len(unwanted(file)) < len(ours(file)):
        plan.notes.append(
            f"A hook in {file.path} stays, because its command does more than run shellquay. "
            "Take `shellquay hook` out of it before you remove shellquay, or remove all of it with --force."
        )
    elif hooks.find(file) and not ours(file):
        plan.notes.append(f"The hook in {file.path} stays, because it belongs to another registration.")


def _has_inline_hooks(config: ConfigFile) -> bool:
    table = config.data.get("hooks")
    return isinstance(table, dict) and any(isinstance(each, list) and each for each in table.values())


def _hook_file(client: McpClient, arguments: Namespace) -> ConfigFile | None:
    hooks = HOOKS[client.name]
    if arguments.config and hooks.files != client.files:
        return None
    return hooks.read(arguments.scope, arguments.config)
