"""Subcommands and health checks."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from shellquay.runtime import Runtime


@dataclass(frozen=True)
class Subcommand:
    name: str
    help: str
    run: Callable[[Runtime, Namespace], Awaitable[int]]
    """Returns the exit status. A `QuayError` is printed, and gives status 1."""
    configure: Callable[[ArgumentParser, Runtime], None] = lambda parser, runtime: None
    """Adds its arguments. Called only when this subcommand is chosen."""

    @classmethod
    def from_module(cls, name: str, help: str, module: str) -> Subcommand:
        """One whose `configure` and `run` are in a module that loads only if it is chosen."""

        def configure(parser: ArgumentParser, runtime: Runtime) -> None:
            import_module(module).configure(parser, runtime)

        async def run(runtime: Runtime, arguments: Namespace) -> int:
            return int(await import_module(module).run(runtime, arguments))

        run.__module__ = module  # Names the owner where two commands clash.
        return cls(name, help, run, configure)


@dataclass(frozen=True)
class Health:
    """One line of `shellquay doctor`."""

    subject: str
    status: Literal["ok", "warning", "failed"]
    message: str
    mend: str = ""
    """What to do about a warning or failure."""


HealthCheck = Callable[[], Awaitable[list[Health]]]
