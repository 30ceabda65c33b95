"""Grants that expire and can be revoked, and MCP over HTTP for their holders."""

from argparse import ArgumentParser, Namespace
from importlib import import_module
from typing import TYPE_CHECKING

from shellquay import Health, HealthCheck, Runtime, Subcommand, hookimpl

if TYPE_CHECKING:
    from shellquay.gateway import Gateway


@hookimpl
def shellquay_gateways(runtime: Runtime) -> "list[Gateway]":
    from shellquay_grants.gateway import HttpGateway

    return [HttpGateway(runtime)]


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [
        _subcommand("grant", "give, list and revoke time-boxed access", "commands"),
        _subcommand("serve", "serve MCP over HTTP to the holders of grants", "serve"),
    ]


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    async def check() -> list[Health]:
        from shellquay_grants import health

        return await health.check(runtime)

    return [check]


def _subcommand(name: str, summary: str, module: str) -> Subcommand:
    """One whose module loads only if it is chosen."""

    def configure(parser: ArgumentParser, runtime: Runtime) -> None:
        import_module(f"{__name__}.{module}").configure(parser, runtime)

    async def run(runtime: Runtime, arguments: Namespace) -> int:
        return int(await import_module(f"{__name__}.{module}").run(runtime, arguments))

    return Subcommand(name, summary, run, configure)
