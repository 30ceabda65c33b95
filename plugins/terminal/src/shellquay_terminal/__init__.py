"""Live terminals: tools for interactive programs, and sharing a terminal with browsers and agents."""

from typing import Any

from shellquay import Application, Health, HealthCheck, Observer, Runtime, Subcommand, Tool, hookimpl


@hookimpl
def shellquay_observers() -> list[Observer]:
    from shellquay_terminal.provider import ToolProvider

    return [ToolProvider()]


@hookimpl
def shellquay_tools(runtime: Runtime) -> list[Tool[Any]]:
    from shellquay_terminal.emulator import is_installed
    from shellquay_terminal.provider import ToolProvider

    if not is_installed():
        return []
    return runtime.observer(ToolProvider).tools(runtime)


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [
        Subcommand.from_module(
            "terminal", "attach to an agent's terminal, or share your own", "shellquay_terminal.commands"
        )
    ]


@hookimpl
def shellquay_health_checks(runtime: Application) -> list[HealthCheck]:
    async def check() -> list[Health]:
        from shellquay_terminal import health

        return await health.check(runtime)

    return [check]
