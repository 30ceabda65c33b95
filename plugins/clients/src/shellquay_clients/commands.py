"""`shellquay install` and `shellquay uninstall`."""

import asyncio
import json
import os
import re
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from shellquay import QuayError, Runtime, Subcommand, table
from shellquay_clients import claude_code
from shellquay_clients.catalogue import CLIENTS, McpClient
from shellquay_clients.config_file import ConfigFile, Entry
from shellquay_clients.edits import Edit, Plan, print_status
from shellquay_clients.entries import (
    default_home,
    entry_home,
    is_shellquay_entry,
    merge_entry,
    new_entry,
    starts_same_server,
)
from shellquay_clients.hook.connection import home_folder
from shellquay_clients.hook_plans import add_hook, remove_hook

_UNINSTALL = "remove this server and its hook from an MCP client"


def _add_options(parser: ArgumentParser, home: str, force: str) -> None:
    names = ", ".join(CLIENTS)
    parser.add_argument("client", nargs="?", choices=CLIENTS, metavar="CLIENT", help=f"one of {names}")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--scope",
        choices=("user", "project", "local"),
        default="user",
        help="user: all your projects (default); project: this folder; local: this folder, for you only",
    )
    where.add_argument("--config", type=_path, metavar="FILE", help="edit this configuration file instead")
    parser.add_argument("--name", type=_name, default="shellquay", help="the server's name in the client")
    parser.add_argument("--home", type=_path, metavar="FOLDER", help=home)
    parser.add_argument("--force", action="store_true", help=force)
    parser.add_argument("--dry-run", action="store_true", help="show what would change, without changing it")
    parser.set_defaults(usage_error=parser.error)


def _configure_install(parser: ArgumentParser, runtime: Runtime) -> None:
    home = "the server's SHELLQUAY_HOME (default: the current one)"
    _add_options(parser, home, force="replace an existing entry that has the same name")
    parser.add_argument("--no-hook", action="store_true", help="don't add the hook for the client's own shell")


def _configure_uninstall(parser: ArgumentParser, runtime: Runtime | None) -> None:
    home = "remove the entry only if it uses this SHELLQUAY_HOME"
    _add_options(parser, home, force="remove the entry even if it doesn't start shellquay")


def _path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the path is empty")
    return Path(os.path.abspath(os.path.expanduser(text)))


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", text, re.ASCII):
        raise ArgumentTypeError("use up to 64 letters, digits, - and _")
    return text


async def _install(runtime: Runtime, arguments: Namespace) -> int:
    client = _client(arguments)
    file, name = client.read(arguments.scope, arguments.config), arguments.name
    current_home = runtime.config.home
    wanted = new_entry(client, arguments.home or (None if current_home == default_home() else current_home))
    moving = [each for each in _deprecated_files(client, arguments) if is_shellquay_entry(each.entries.get(name))]
    source = moving[0] if moving and name not in file.entries else file
    old = source.entries.get(name)
    entry = merge_entry(old, wanted) if is_shellquay_entry(old) else wanted
    if (
        name in source.entries
        and not arguments.force
        and not (is_shellquay_entry(old) and starts_same_server(old, entry))
    ):
        kind = "shellquay with different settings" if is_shellquay_entry(old) else "something else"
        raise QuayError(
            "invalid_arguments",
            f"{source.path} already has an entry named {name}, which starts {kind}. "
            "Replace it with --force, or add a second with --name.",
        )
    plan = Plan()
    if entry == file.entries.get(name):
        plan.notes.append(f"{name} is already registered in {file.path}.")
    else:
        planned = f"Would register {name} in {file.path} as:\n{json.dumps(wanted, indent=2)}"
        plan.edits.append(_edit(client, arguments, file, entry, f"Registered {name} in {file.path}.", planned))
    plan.edits += [_removal(client, arguments, each) for each in moving]
    if not arguments.no_hook:
        add_hook(plan, client, arguments, entry_home(entry))
    if client.name == "codex" and arguments.scope == "project":
        plan.notes.append("Codex reads a project's files only once you have trusted the project.")
    if plan.edits and not arguments.dry_run:
        plan.notes.append(f"Restart {client.title} to use it.")
    await plan.carry_out(current_home / "backups", arguments.dry_run)
    return 0


def uninstall_main(words: list[str]) -> int:
    """It runs without the settings and the plugins, because a fault in those makes the hook deny every command."""
    parser = ArgumentParser(prog="shellquay uninstall", description=_UNINSTALL, allow_abbrev=False)
    _configure_uninstall(parser, None)
    try:
        return asyncio.run(_uninstall(None, parser.parse_args(words)))
    except QuayError as error:
        print_status(f"shellquay: {error.message}")
        return 1
    except KeyboardInterrupt:
        return 130


async def _uninstall(runtime: Runtime | None, arguments: Namespace) -> int:
    client, name = _client(arguments), arguments.name
    plan = Plan(delete_empty_in=Path.cwd() if arguments.scope != "user" else None)
    files = [client.read(arguments.scope, arguments.config), *_deprecated_files(client, arguments)]
    others = {
        key: each for file in files for key, each in file.entries.items() if key != name and is_shellquay_entry(each)
    }
    for file in (file for file in files if name in file.entries):
        old = file.entries[name]
        if not arguments.force and not (is_shellquay_entry(old) and arguments.home in (None, entry_home(old))):
            problem = (
                f"uses the home folder {entry_home(old)}" if is_shellquay_entry(old) else "doesn't start shellquay"
            )
            message = f"The entry {name} in {file.path} {problem}. Remove it anyway with --force."
            raise QuayError("invalid_arguments", message)
        plan.edits.append(_removal(client, arguments, file))
    if not plan.edits:
        hint = f" To remove {', '.join(others)}, use --name." if others else ""
        plan.notes.append(f"{name} is not registered in {files[0].path}.{hint}")
    elif sharing := _also_reading(client, arguments.scope, files[0].path):
        plan.notes.append(f"{files[0].path} also serves {sharing}.")
    remove_hook(plan, client, arguments, set(map(entry_home, others.values())))
    await plan.carry_out(Path(home_folder(), "backups"), arguments.dry_run)
    return 0


def _deprecated_files(client: McpClient, arguments: Namespace) -> list[ConfigFile]:
    return [client.deprecated.read(arguments.scope)] if client.deprecated and not arguments.config else []


def _also_reading(client: McpClient, scope: str, path: Path) -> str:
    others = (each for each in CLIENTS.values() if each.name != client.name and scope in each.files)
    return " and ".join(each.title for each in others if each.files[scope]() == path)


def _removal(client: McpClient, arguments: Namespace, file: ConfigFile) -> Edit:
    what = f"{arguments.name} from {file.path}."
    return _edit(client, arguments, file, None, f"Removed {what}", f"Would remove {what}")


def _edit(
    client: McpClient, arguments: Namespace, file: ConfigFile, entry: Entry | None, done: str, planned: str
) -> Edit:
    """Return the edit that sets the entry, or that removes it if `entry` is None."""
    name = arguments.name
    if client.managed_by_cli:
        return Edit(file, done, planned, steps=claude_code.commands(name, arguments.scope, name in file.entries, entry))
    return Edit(file, done, planned, lambda file: file.with_entry(name, entry))


def _client(arguments: Namespace) -> McpClient:
    if arguments.client is None and not (sys.stdin.isatty() and sys.stderr.isatty()):
        arguments.usage_error(f"name a client: {', '.join(CLIENTS)}")
    client = CLIENTS[arguments.client or _prompt_for_client()]
    if arguments.scope not in client.files:
        arguments.usage_error(f"{client.name} has no {arguments.scope} scope; use {' or '.join(client.files)}")
    if arguments.config and client.managed_by_cli:
        arguments.usage_error(f"{client.name} manages its own files, so it takes --scope and not --config")
    if arguments.config and client.deprecated and arguments.config.name == client.deprecated.files["user"]().name:
        return client.deprecated
    return client


def _prompt_for_client() -> str:
    by_number = {str(number): name for number, name in enumerate(CLIENTS, 1)}
    rows = [[number, name, "(detected)" * CLIENTS[name].detected()] for number, name in by_number.items()]
    print(table(rows), file=sys.stderr)
    while True:
        print("Which client? (number or name; Enter cancels) ", end="", file=sys.stderr, flush=True)
        typed = sys.stdin.readline().strip().lower()
        if not typed:
            raise QuayError("invalid_arguments", "No client was chosen, so nothing changed.")
        if (name := by_number.get(typed, typed)) in CLIENTS:
            return name


COMMANDS = [
    Subcommand("install", "register this server and its hook with an MCP client", _install, _configure_install),
    Subcommand("uninstall", _UNINSTALL, _uninstall, _configure_uninstall),
]
