"""The plugin's hooks."""

from shellquay import HealthCheck, Subcommand, hookimpl
from shellquay_clients.commands import COMMANDS


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [
        *COMMANDS,
        Subcommand.from_module("hook", "guard a command of a client's own shell", "shellquay_clients.hook.command"),
        Subcommand.from_module("hook-server", "answer for hook, which starts it", "shellquay_clients.hook.server"),
    ]


@hookimpl
def shellquay_health_checks() -> list[HealthCheck]:
    from shellquay_clients.health import check_hooks, check_registrations

    return [check_registrations, check_hooks]
