"""`shellquay host add|list|remove`."""

import json
import sys
from argparse import REMAINDER, ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from shellquay import QuayError, Runtime, did_you_mean, printable, refuse_agents, table
from shellquay.transports.registration import RegistrableTransport
from shellquay_hosts import options
from shellquay_hosts.add import add_host
from shellquay_hosts.config_file import change_host, read_hosts
from shellquay_hosts.operator import TerminalOperator, UsageError


def configure(parser: ArgumentParser, runtime: Runtime) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    def action(name: str, run: object, summary: str, **settings: Any) -> ArgumentParser:
        subparser = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False, **settings)
        subparser.set_defaults(action=run)
        return subparser

    # No word starts with this prefix, so all of them are passed on to the transports' parsers.
    action("add", add_host, options.SUMMARY, add_help=False, prefix_chars="\0").add_argument("words", nargs=REMAINDER)
    action("list", _list, "list the registered hosts").add_argument("--json", action="store_true", help="print JSON")
    remove = action("remove", _remove, "remove a host from the settings")
    remove.add_argument("name", metavar="NAME")
    remove.add_argument("--yes", action="store_true", help="accepted for scripts; nothing is asked")


async def run(runtime: Runtime, arguments: Namespace) -> int:
    try:
        await arguments.action(runtime, arguments)
    except UsageError as error:
        print(f"shellquay host: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0


async def _list(runtime: Runtime, arguments: Namespace) -> None:
    listed = [
        {
            "host": name,
            "transport": host.transport.name,
            "address": host.address,
            "approval_mode": host.settings.approval_mode,
            "label": host.settings.label,
        }
        for name, host in runtime.hosts.registered().items()
    ]
    for name, transport in runtime.hosts.unusable().items():
        unknown = {"address": "(its transport is not installed)", "approval_mode": "", "label": ""}
        listed.append({"host": name, "transport": transport, **unknown})
    heading = ["HOST", "TRANSPORT", "ADDRESS", "MODE", "LABEL"]
    print(json.dumps(listed) if arguments.json else table([heading, *(list(row.values()) for row in listed)]))


async def _remove(runtime: Runtime, arguments: Namespace) -> None:
    refuse_agents("remove hosts")
    name, written = arguments.name, read_hosts(runtime.config.file)
    if name not in written:
        message = f"{runtime.config.file} has no host {name!r}.{did_you_mean(name, written)}"
        raise QuayError("host_not_found", message)
    host = None
    # Removing a host with invalid keys is one way to fix the file.
    with suppress(QuayError):
        host = runtime.hosts.build(name, {"transport": name} | written[name])
    change_host(runtime.config.file, name, lambda old: None)
    operator = TerminalOperator(arguments.yes)
    operator.say(f"Removed {name} from {runtime.config.file}.")
    if host and isinstance(host.transport, RegistrableTransport):
        host.transport.removed(host, operator)
