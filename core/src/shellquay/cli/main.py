"""Choosing a subcommand and running it."""

import argparse
import asyncio
import gc
import importlib.metadata
import logging
import os
import signal
import sys
from contextlib import suppress

from shellquay.assembly import Assembly
from shellquay.cli import check, listing, run, serve
from shellquay.descriptors import raise_descriptor_limit
from shellquay.errors import QuayError
from shellquay.plugins import Plugins, installed_plugins, load_plugins
from shellquay.settings import disabled_plugins, home_folder
from shellquay.subcommands import Subcommand
from shellquay.text import printable

DESCRIPTION = "Real shells for AI agents, behind one policy pipeline. With no command, serves MCP on stdio."


def main() -> int:
    # Start-up makes many objects and no garbage. Collecting meanwhile would cost a third of its time.
    gc.disable()
    try:
        return _main(sys.argv[1:])
    except QuayError as error:
        print(f"shellquay: {printable(error.message, keep=os.linesep)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _main(argv: list[str]) -> int:
    if argv == ["--version"]:
        print(f"shellquay {importlib.metadata.version('shellquay-core')}")
        return 0
    try:
        runtime = Assembly()
        commands = _subcommands(runtime)
    except QuayError as error:
        command = _load_alone(argv[0]) if argv else None
        if command is None or command.on_failed_start is None:
            raise
        return command.on_failed_start(error, home_folder(), argv[1:])
    parser = argparse.ArgumentParser(prog="shellquay", description=DESCRIPTION, allow_abbrev=False)
    parser.add_argument("--version", action="store_true", help="print the version")
    choices = parser.add_subparsers(dest="subcommand", metavar="COMMAND")
    for name, command in sorted(commands.items()):
        options = choices.add_parser(name, help=command.help, description=command.help, allow_abbrev=False)
        if argv[:1] == [name]:
            command.configure(options, runtime)
    arguments = parser.parse_args(argv)
    if arguments.version:
        parser.error("--version takes no command")
    if arguments.subcommand is None:
        serve.preload()
    raise_descriptor_limit()
    gc.freeze()
    gc.enable()
    _log_to_stderr(runtime)
    return asyncio.run(_run(commands.get(arguments.subcommand, serve.COMMAND), runtime, arguments))


def _subcommands(runtime: Assembly) -> dict[str, Subcommand]:
    own = [check.COMMAND, listing.command(runtime.plugins), run.COMMAND]
    commands = runtime.without_duplicates("commands", [*own, *runtime.plugins.collect("shellquay_commands")])
    return {command.name: command for command in commands}


def _load_alone(name: str) -> Subcommand | None:
    """After a failed start, look for a subcommand in the plugin of the same name, without loading the others."""
    with suppress(QuayError):
        if name in disabled_plugins(home_folder() / "config.toml"):
            return None
    with suppress(QuayError):
        commands = Plugins(load_plugins({name} & installed_plugins().keys())).collect("shellquay_commands")
        return next((command for command in commands if command.name == name), None)
    return None


async def _run(command: Subcommand, runtime: Assembly, arguments: argparse.Namespace) -> int:
    """Run to the end or to a signal, and leave no process behind either way."""
    loop = asyncio.get_running_loop()
    work = asyncio.ensure_future(command.run(runtime, arguments))
    caught: list[int] = []

    def stop(number: int, frame: object) -> None:
        caught.append(number)
        if asyncio.current_task(loop) is work:
            raise asyncio.CancelledError  # It may be blocked at a prompt, where the loop can't reach it.
        loop.call_soon_threadsafe(work.cancel)

    for number in signal.valid_signals():
        if getattr(number, "name", "") in ("SIGHUP", "SIGINT", "SIGTERM"):
            signal.signal(number, stop)
    try:
        return await work
    except asyncio.CancelledError:
        return 128 + (caught[0] if caught else signal.SIGINT)
    finally:
        await runtime.close()


def _log_to_stderr(runtime: Assembly) -> None:
    class Masked(logging.Formatter):
        def format(self, record: logging.LogRecord) -> str:
            text = super().format(record)
            return printable(text if hasattr(record, "masked") else runtime.masker.text(text), keep="\n")

    handler = logging.StreamHandler()
    handler.setFormatter(Masked("shellquay: %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
