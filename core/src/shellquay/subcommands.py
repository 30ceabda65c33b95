"""How a plugin adds a subcommand to `shellquay`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Self

from shellquay.errors import QuayError
from shellquay.runtime import Application


@dataclass(frozen=True)
class Subcommand:
    name: str
    help: str
    run: Callable[[Application, Namespace], Awaitable[int]]
    """Returns the exit status. A `QuayError` is printed, and gives status 1."""
    configure: Callable[[ArgumentParser, Application], None] = lambda parser, runtime: None
    """Adds its arguments. Called only when this subcommand is chosen."""
    on_failed_start: Callable[[QuayError, Path, list[str]], int] | None = None
    """Runs instead of `run` if the plugins can't be loaded, provided that its plugin has the subcommand's name.

    It gets the error, shellquay's home folder and the unparsed arguments, and returns the exit status.
    """

    @classmethod
    def from_module(cls, name: str, help: str, module: str) -> Self:
        """A subcommand whose `configure` and `run` are in a module that is imported only if it is chosen."""

        def configure(parser: ArgumentParser, runtime: Application) -> None:
            import_module(module).configure(parser, runtime)

        async def run(runtime: Application, arguments: Namespace) -> int:
            return int(await import_module(module).run(runtime, arguments))

        return cls(name, help, run, configure)
