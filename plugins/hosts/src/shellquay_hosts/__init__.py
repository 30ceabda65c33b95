"""`shellquay host add|list|remove` and `shellquay connect`."""

from shellquay import Subcommand, hookimpl


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [
        Subcommand.from_module("host", "add, list and remove hosts", "shellquay_hosts.command"),
        Subcommand.from_module("connect", "log in to a host yourself", "shellquay_hosts.connect"),
    ]
