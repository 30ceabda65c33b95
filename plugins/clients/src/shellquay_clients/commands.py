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
from shellquay_clients.entries import default_home, home_of, is_ours, new_entry, updated


def _options(parser: ArgumentParser, home: str, force: str) -> None:
    names = ", ".join(CLIENTS)
    parser.add_argument("client", nargs="?", choices=CLIENTS, metavar="CLIENT", help=f"one of {names}")
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--scope",
        choices=("user", "project", "local"),
        default="user",
        help="every folder (user, the default), this one (project), or this one for you alone (local)",
    )
    where.add_argument("--config", type=_path, metavar="FILE", help="the client's file, if it is elsewhere")
    parser.add_argument("--name", type=_name, default="shellquay", help="the server's name in the client")
    parser.add_argument("--home", type=_path, metavar="FOLDER", help=home)
    parser.add_argument("--force", action="store_true", help=force)
    parser.add_argument("--dry-run", action="store_true", help="say what would change, and change nothing")
    parser.set_defaults(misuse=parser.error)


def _configure_install(parser: ArgumentParser, runtime: Runtime) -> None:
    home = "the SHELLQUAY_HOME that the server gets (default: the present one)"
    _options(parser, home, force="replace a different entry of this name")


def _configure_uninstall(parser: ArgumentParser, runtime: Runtime) -> None:
    home = "remove the entry only if it uses this SHELLQUAY_HOME"
    _options(parser, home, force="remove the entry of this name, whatever it starts")


def _path(text: str) -> Path:
    if not text:
        raise ArgumentTypeError("the path is empty")
    return Path(os.path.abspath(os.path.expanduser(text)))


def _name(text: str) -> str:
    if not re.fullmatch(r"\w[\w-]{0,63}", text, re.ASCII):
        raise ArgumentTypeError("clients take up to 64 letters, digits, - and _")
    return text


async def _install(runtime: Runtime, arguments: Namespace) -> int:
    client = _client(arguments)
    file, name = client.read(arguments.scope, arguments.config), arguments.name
    present_home = runtime.config.home
    wanted = new_entry(client, arguments.home or (None if present_home == default_home() else present_home))
    old = file.servers.get(name)
    entry = updated(old, wanted) if is_ours(old) else wanted
    if entry == old:
        _say(f"{name} is already registered in {file.path}.")
        return 0
    if name in file.servers and not arguments.force:
        kind = "shellquay in another way" if is_ours(old) else "something else"
        raise QuayError(
            "invalid_arguments",
            f"{file.path} already has an entry {name}, which starts {kind}. "
            "Replace it with --force, or add a second with --name.",
        )
    await _change(runtime, arguments, client, file, entry)
    if arguments.dry_run:
        # Only our own keys are shown: the rest of the file may hold credentials.
        print(printable(f"Would register {name} in {file.path} as:"), json.dumps(wanted, indent=2), sep="\n")
    else:
        _say(f"Registered {name} in {file.path}. Restart {client.title} to use it.")
    return 0


async def _uninstall(runtime: Runtime, arguments: Namespace) -> int:
    client = _client(arguments)
    file, name = client.read(arguments.scope, arguments.config), arguments.name
    if name not in file.servers:
        others = [other for other, entry in file.servers.items() if is_ours(entry)]
        hint = f" To remove {', '.join(others)}, use --name." if others else ""
        _say(f"{name} is not registered in {file.path}.{hint}")
        return 0
    old = file.servers[name]
    if not arguments.force and not (is_ours(old) and arguments.home in (None, home_of(old))):
        problem = f"uses the home folder {home_of(old)}" if is_ours(old) else "doesn't start shellquay"
        message = f"The entry {name} in {file.path} {problem}. Remove it anyway with --force."
        raise QuayError("invalid_arguments", message)
    await _change(runtime, arguments, client, file, None)
    if arguments.dry_run:
        print(printable(f"Would remove {name} from {file.path}."))
    else:
        _say(f"Removed {name} from {file.path}.")
    return 0


async def _change(
    runtime: Runtime, arguments: Namespace, client: McpClient, file: ConfigFile, entry: Entry | None
) -> None:
    """A dry run goes as far as it can, so that it finds the same faults."""
    name = arguments.name
    steps = claude_code.commands(name, arguments.scope, name in file.servers, entry) if client.edits_itself else []
    content = None if client.edits_itself else file.with_entry(name, entry)
    if arguments.dry_run:
        for step in steps:
            print(printable(f"Would run: claude {shlex.join(step[1:6])}{' …' if step[6:] else ''}"))
        return
    if backup := file.back_up(runtime.config.home / "backups"):
        _say(f"Backed up {file.path} to {backup}.")
    if content is not None:
        file.write(content)
    for step in steps:
        await claude_code.run(step)


def _client(arguments: Namespace) -> McpClient:
    if arguments.client is None and not (sys.stdin.isatty() and sys.stderr.isatty()):
        arguments.misuse(f"name a client: {', '.join(CLIENTS)}")
    client = CLIENTS[arguments.client or _choose()]
    if arguments.scope not in client.files:
        arguments.misuse(f"{client.name} has no {arguments.scope} scope; use {' or '.join(client.files)}")
    if arguments.config and client.edits_itself:
        arguments.misuse(f"{client.name} manages its own files, so it takes --scope and not --config")
    return client


def _choose() -> str:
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


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)


COMMANDS = [
    Subcommand("install", "register this server with an MCP client", _install, _configure_install),
    Subcommand("uninstall", "remove this server from an MCP client", _uninstall, _configure_uninstall),
]
