"""Grants: expiring, revocable access for agents, served as MCP over HTTP."""

from typing import TYPE_CHECKING

from shellquay import Application, Health, HealthCheck, Subcommand, hookimpl

if TYPE_CHECKING:
    from shellquay.gateway import Gateway


@hookimpl
def shellquay_gateways(runtime: Application) -> "list[Gateway]":
    from shellquay_grants.gateway import HttpGateway

    return [HttpGateway(runtime)]


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [
        Subcommand.from_module("grant", "give, list and revoke time-boxed access", "shellquay_grants.commands"),
        Subcommand.from_module("serve", "serve MCP over HTTP to clients that have a grant", "shellquay_grants.serve"),
    ]


@hookimpl
def shellquay_health_checks(runtime: Application) -> list[HealthCheck]:
    async def check() -> list[Health]:
        from shellquay_grants import health

        return await health.check(runtime)

    return [check]
