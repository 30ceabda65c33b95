"""`shellquay host add|list|remove`. Each transport brings its own options and questions."""

import json
import re
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any, get_args

from shellquay.cli import connect
from shellquay.cli.operator import TerminalOperator, WrongUsage
from shellquay.contracts.cli import Subcommand
from shellquay.contracts.hosts import Host
from shellquay.contracts.settings import ApprovalMode
from shellquay.errors import QuayError
from shellquay.hosts import DEFAULT_HOST
from shellquay.lineage import refuse_agents
from shellquay.runtime import Runtime
from shellquay.settings import read_file
from shellquay.text import did_you_mean, printable, table
from shellquay.transports.registration import RegistrableTransport, Registration

_NAME_RULE = "A host's name has up to 64 letters, digits, dots, dashes and underscores, a letter or digit first."


class _Intermixed(ArgumentParser):
    """Before Python 3.13, an optional positional is otherwise not found after an option."""

    _parsing = False

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        if self._parsing:
            return super().parse_known_args(args, namespace)
        self._parsing = True
        return self.parse_known_intermixed_args(args, namespace)


def _configure(parser: ArgumentParser, runtime: Runtime) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION", parser_class=_Intermixed)

    def action(name: str, run: object, summary: str) -> ArgumentParser:
        options = actions.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        options.set_defaults(action=run)
        return options

    add = action("add", _add, "register a host, asking for what is not given")
    add.add_argument("name", nargs="?", metavar="NAME", help="what agents will call it")
    add.add_argument("--transport", help="how to reach it, where no other option says so")
    add.add_argument("--user", help="whom to run commands as")
    add.add_argument("--label", help="a description that agents see")
    add.add_argument("--approval-mode", choices=get_args(ApprovalMode), metavar="MODE", help="its own mode")
    add.add_argument("--force", action="store_true", help="replace the host of that name, keeping its policy")
    add.add_argument("--yes", action="store_true", help="confirm without being asked")
    for transport in _registrable(runtime).values():
        transport.add_options(add.add_argument_group(f"{transport.name} options"))
    action("list", _list, "list the registered hosts").add_argument("--json", action="store_true", help="print JSON")
    remove = action("remove", _remove, "take a host out of the settings")
    remove.add_argument("name", metavar="NAME")
    remove.add_argument("--yes", action="store_true", help="accepted for scripts; nothing is asked")


async def _run(runtime: Runtime, arguments: Namespace) -> int:
    try:
        await arguments.action(runtime, arguments)
    except WrongUsage as error:
        print(f"shellquay host: {printable(str(error))}", file=sys.stderr)
        return 2
    return 0


def _registrable(runtime: Runtime) -> dict[str, RegistrableTransport]:
    transports = runtime.hosts.transports
    return {name: each for name, each in transports.items() if isinstance(each, RegistrableTransport)}


def _written(runtime: Runtime) -> dict[str, dict[str, Any]]:
    hosts = read_file(runtime.config.file).get("hosts")
    return hosts if isinstance(hosts, dict) else {}


async def _add(runtime: Runtime, arguments: Namespace) -> None:
    from shellquay.cli.host_tables import Keys, change_host

    refuse_agents("register hosts")
    operator = TerminalOperator(arguments.yes)
    registered = runtime.hosts.registered()
    name = _name(runtime, arguments, operator)
    replaced = _written(runtime).get(name)
    if replaced is not None and not arguments.force:
        raise _taken(name)
    previous = registered.get(name)
    transport = _transport(runtime, arguments, operator, previous)
    if replaced is not None:
        operator.say(f"{name} is now {previous.address if previous else 'unusable'} ({replaced['transport']}).")
    if previous and previous.transport is not transport:
        previous = None

    def draft(keys: Keys) -> Host:
        return runtime.hosts.build(name, {**keys, "transport": transport.name})

    own = await transport.register(Registration(name, arguments, operator, previous, draft))
    host = draft(own)
    if replaced is not None and not (previous and operator.has_confirmed):
        operator.confirm(f"Replace {name} with {host.address} ({transport.name})?")
    chosen = {key: value for key in ("label", "approval_mode") if (value := getattr(arguments, key))}
    of_transport = transport.host_settings.model_fields if transport.host_settings else {}
    common = type(host.settings).model_fields.keys() - of_transport.keys() - {"transport"}

    def change(old: Keys | None) -> Keys:
        if old is not None and replaced is None:
            raise _taken(name)
        kept = {key: value for key, value in (old or {}).items() if key in common}
        return {"transport": transport.name, **own, **kept, **chosen}

    change_host(runtime.config.file, name, change)
    operator.say(f"Registered {name} in {runtime.config.file}. Try: shellquay run --host {name} -- uname -a")


def _name(runtime: Runtime, arguments: Namespace, operator: TerminalOperator) -> str:
    while True:
        name: str = arguments.name or operator.ask("Name for the host", "NAME")
        if any(name in each.builtin_hosts for each in runtime.hosts.transports.values()) or name == DEFAULT_HOST:
            problem = f"{name} is built in. Choose another name."
        elif not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
            problem = _NAME_RULE
        else:
            return name
        if arguments.name:
            raise WrongUsage(problem)
        operator.say(problem)


def _transport(
    runtime: Runtime, arguments: Namespace, operator: TerminalOperator, previous: Host | None
) -> RegistrableTransport:
    offered = _registrable(runtime)
    named = {name for name, transport in offered.items() if transport.claims(arguments)}
    if arguments.transport:
        named.add(runtime.hosts.transport(arguments.transport).name)
    if len(named) > 1:
        raise WrongUsage(f"The options mix the {' and '.join(sorted(named))} transports. Use one.")
    if not offered or not named <= offered.keys():
        raise QuayError(
            "transport_not_installed",
            f"Hosts can be added for these transports: {', '.join(offered) or 'none'}. "
            "Install a plugin that brings one, as the README shows.",
        )
    choice = named.pop() if named else previous and previous.transport.name
    while choice not in offered:
        question = f"Transport ({', '.join(offered)})"
        choice = operator.ask(question, "an address or --transport") if len(offered) > 1 else next(iter(offered))
    return offered[str(choice)]


def _taken(name: str) -> QuayError:
    return QuayError("invalid_arguments", f"Host {name} is registered already. --force replaces it.")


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
    from shellquay.cli.host_tables import change_host

    refuse_agents("remove hosts")
    name, written = arguments.name, _written(runtime)
    if name not in written:
        message = f"{runtime.config.file} has no host {name!r}.{did_you_mean(name, written)}"
        raise QuayError("host_not_found", message)
    host = None
    # Removing a host with invalid keys is one way to mend the file.
    with suppress(QuayError):
        host = runtime.hosts.build(name, {"transport": name} | written[name])
    change_host(runtime.config.file, name, lambda old: None)
    operator = TerminalOperator(arguments.yes)
    operator.say(f"Removed {name} from {runtime.config.file}.")
    if host and isinstance(host.transport, RegistrableTransport):
        host.transport.removed(host, operator)


COMMANDS = [Subcommand("host", "add, list and remove hosts", _run, _configure), connect.COMMAND]
