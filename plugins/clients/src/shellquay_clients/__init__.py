"""MCP client registration for shellquay."""

from shellquay import HealthCheck, Subcommand, hookimpl
from shellquay_clients.commands import COMMANDS


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return COMMANDS


@hookimpl
def shellquay_health_checks() -> list[HealthCheck]:
    from shellquay_clients.health import check_registrations

    return [check_registrations]
