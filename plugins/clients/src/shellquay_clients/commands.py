"""`shellquay install` and `shellquay uninstall`."""

import json
import os
import re
import shlex
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from shellquay import QuayError, Runtime, Subcommand, printable, table
from shellquay_clients import claude_code
from shellquay_clients.catalogue import CLIENTS, McpClient
from shellquay_clients.config_file import ConfigFile, Entry
from shellquay_clients.entries import default_home, entry_home, is_shellquay_entry, merge_entry, new_entry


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


def _configure_uninstall(parser: ArgumentParser, runtime: Runtime) -> None:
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
    old = file.servers.get(name)
    entry = merge_entry(old, wanted) if is_shellquay_entry(old) else wanted
    if entry == old:
        _print_status(f"{name} is already registered in {file.path}.")
        return 0
    if name in file.servers and not arguments.force:
        kind = "shellquay with different settings" if is_shellquay_entry(old) else "something else"
        raise QuayError(
            "invalid_arguments",
            f"{file.path} already has an entry named {name}, which starts {kind}. "
            "Replace it with --force, or add a second with --name.",
        )
    await _apply_change(runtime, arguments, client, file, entry)
    if arguments.dry_run:
        # Show only the keys that shellquay sets: the rest of the file may contain credentials.
        print(printable(f"Would register {name} in {file.path} as:"), json.dumps(wanted, indent=2), sep="\n")
    else:
        _print_status(f"Registered {name} in {file.path}. Restart {client.title} to use it.")
    return 0


async def _uninstall(runtime: Runtime, arguments: Namespace) -> int:
    client = _client(arguments)
    file, name = client.read(arguments.scope, arguments.config), arguments.name
    if name not in file.servers:
        others = [other for other, entry in file.servers.items() if is_shellquay_entry(entry)]
        hint = f" To remove {', '.join(others)}, use --name." if others else ""
        _print_status(f"{name} is not registered in {file.path}.{hint}")
        return 0
    old = file.servers[name]
    if not arguments.force and not (is_shellquay_entry(old) and arguments.home in (None, entry_home(old))):
        problem = f"uses the home folder {entry_home(old)}" if is_shellquay_entry(old) else "doesn't start shellquay"
        message = f"The entry {name} in {file.path} {problem}. Remove it anyway with --force."
        raise QuayError("invalid_arguments", message)
    await _apply_change(runtime, arguments, client, file, None)
    if arguments.dry_run:
        print(printable(f"Would remove {name} from {file.path}."))
    else:
        _print_status(f"Removed {name} from {file.path}.")
    return 0


async def _apply_change(
    runtime: Runtime, arguments: Namespace, client: McpClient, file: ConfigFile, entry: Entry | None
) -> None:
    """Set or remove the entry. A dry run does everything except write, so that it reports the same errors."""
    name = arguments.name
    steps = claude_code.commands(name, arguments.scope, name in file.servers, entry) if client.managed_by_cli else []
    content = None if client.managed_by_cli else file.with_entry(name, entry)
    if arguments.dry_run:
        for step in steps:
            print(printable(f"Would run: claude {shlex.join(step[1:6])}{' …' if step[6:] else ''}"))
        return
    if backup := file.back_up(runtime.config.home / "backups"):
        _print_status(f"Backed up {file.path} to {backup}.")
    if content is not None:
        file.write(content)
    for step in steps:
        await claude_code.run(step)


def _client(arguments: Namespace) -> McpClient:
    if arguments.client is None and not (sys.stdin.isatty() and sys.stderr.isatty()):
        arguments.usage_error(f"name a client: {', '.join(CLIENTS)}")
    client = CLIENTS[arguments.client or _prompt_for_client()]
    if arguments.scope not in client.files:
        arguments.usage_error(f"{client.name} has no {arguments.scope} scope; use {' or '.join(client.files)}")
    if arguments.config and client.managed_by_cli:
        arguments.usage_error(f"{client.name} manages its own files, so it takes --scope and not --config")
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


def _print_status(text: str) -> None:
    print(printable(text), file=sys.stderr)


COMMANDS = [
    Subcommand("install", "register this server with an MCP client", _install, _configure_install),
    Subcommand("uninstall", "remove this server from an MCP client", _uninstall, _configure_uninstall),
]
