"""Subcommands and health checks."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Health:
    """One line of `shellquay doctor`."""

    subject: str
    status: Literal["ok", "warning", "failed"]
    message: str
    mend: str = ""
    """What to do about a warning or failure."""


HealthCheck = Callable[[], Awaitable[list[Health]]]
