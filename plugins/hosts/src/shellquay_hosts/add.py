"""`shellquay host add`. The transport asks its own questions and tests the host; this module writes the result."""

import re
from argparse import Namespace
from collections.abc import Collection

from shellquay import DEFAULT_HOST, Host, QuayError, Runtime, refuse_agents
from shellquay.transports.registration import RegistrableTransport, Registration
from shellquay_hosts import options
from shellquay_hosts.config_file import Keys, change_host, read_hosts
from shellquay_hosts.operator import TerminalOperator, UsageError

_NAME_RULE = "A host's name has up to 64 letters, digits, dots, dashes and underscores, a letter or digit first."


async def add_host(runtime: Runtime, command_line: Namespace) -> None:
    transports = _candidates(runtime, command_line.words)
    accepted = options.parse(command_line.words, transports)
    common = next(iter(accepted.values()))
    refuse_agents("register hosts")
    operator = TerminalOperator(common.yes)
    registered = runtime.hosts.registered()
    name = _name(runtime, common.name, operator)
    replaced = read_hosts(runtime.config.file).get(name)
    if replaced is not None and not common.force:
        raise _already_registered(name)
    previous = registered.get(name)
    transport = transports[_choose_transport(accepted, operator, previous)]
    if replaced is not None:
        operator.say(f"{name} is now {previous.address if previous else 'unusable'} ({replaced['transport']}).")
    if previous and previous.transport is not transport:
        previous = None

    def draft(keys: Keys) -> Host:
        return runtime.hosts.build(name, {**keys, "transport": transport.name})

    own = await transport.register(Registration(name, accepted[transport.name], operator, previous, draft))
    host = draft(own)
    if replaced is not None and not (previous and operator.has_confirmed):
        operator.confirm(f"Replace {name} with {host.address} ({transport.name})?")
    chosen = {key: value for key in ("label", "approval_mode") if (value := getattr(common, key))}
    models = [type(section) for section in host.settings.sections() if type(section) is not transport.host_settings]
    keys_to_keep = {key for model in models for key in model.model_fields} - {"transport"}

    def change(old: Keys | None) -> Keys:
        if old is not None and replaced is None:
            raise _already_registered(name)
        kept = {key: value for key, value in (old or {}).items() if key in keys_to_keep}
        return {"transport": transport.name, **own, **kept, **chosen}

    change_host(runtime.config.file, name, change)
    operator.say(f"Registered {name} in {runtime.config.file}. Try: shellquay run --host {name} -- uname -a")
    if rules := host.settings.origin.organisation:
        operator.say(f"The organisation's policy in {rules.file} applies to it too, and wins where it is stricter.")


def _candidates(runtime: Runtime, words: list[str]) -> dict[str, RegistrableTransport]:
    """The transports that can register a host, or only the one that `--transport` names."""
    offered = {name: each for name, each in runtime.hosts.transports.items() if isinstance(each, RegistrableTransport)}
    named = options.named_transport(words, offered)
    if not offered or (named and runtime.hosts.transport(named).name not in offered):
        raise QuayError(
            "transport_not_installed",
            f"Hosts can be added for these transports: {', '.join(offered) or 'none'}. "
            "Install a plugin that provides one, as the README shows.",
        )
    return {named: offered[named]} if named else offered


def _name(runtime: Runtime, given: str | None, operator: TerminalOperator) -> str:
    while True:
        name = given or operator.ask("Name for the host", "NAME")
        if any(name in each.builtin_hosts for each in runtime.hosts.transports.values()) or name == DEFAULT_HOST:
            problem = f"{name} is built in. Choose another name."
        elif not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,63}", name):
            problem = _NAME_RULE
        else:
            return name
        if given:
            raise UsageError(problem)
        operator.say(problem)


def _choose_transport(names: Collection[str], operator: TerminalOperator, previous: Host | None) -> str:
    if len(names) == 1:
        return next(iter(names))
    choice = previous.transport.name if previous else ""
    while choice not in names:
        choice = operator.ask(f"Transport ({', '.join(names)})", "--transport")
    return choice


def _already_registered(name: str) -> QuayError:
    return QuayError("invalid_arguments", f"Host {name} is registered already. --force replaces it.")
