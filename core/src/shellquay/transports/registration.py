"""How a transport takes part in `shellquay host` and `shellquay connect`. Part of the public API."""

from __future__ import annotations

from abc import ABC, abstractmethod
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from shellquay.contracts.hosts import Host
from shellquay.transports import Transport

Options = ArgumentParser
"""A parser for one transport alone, so its options may have the same names as another transport's."""


class Operator(Protocol):
    """The person who runs the command. `flag` names the option that gives the same answer in a script."""

    @property
    def present(self) -> bool:
        """Whether there is a terminal to ask on."""

    def say(self, text: str) -> None:
        """Print a progress message. Control characters are escaped."""

    def ask(self, question: str, flag: str, default: str | None = None) -> str:
        """Without a terminal this gives the default; with no default either, the command ends with status 2."""

    def ask_secret(self, question: str, flag: str) -> str:
        """The answer is not shown. Without a terminal the command ends with status 2."""

    def confirm(self, question: str, flag: str = "--yes") -> None:
        """Return on a yes, or with `--yes`; otherwise the command ends."""


@dataclass(frozen=True)
class Registration:
    """One run of `shellquay host add`."""

    name: str
    options: Namespace
    """The command line. Besides the transport's own options it holds `user`, which may be None."""
    operator: Operator
    previous: Host | None
    """The host that `--force` replaces, if it has the same transport. The command has the operator confirm that."""
    draft: Callable[[Mapping[str, Any]], Host]
    """Makes a registered host from the transport's keys, to try it out. It raises if they are invalid."""


class RegistrableTransport(Transport, ABC):
    """A transport whose hosts `shellquay host add` can register."""

    @abstractmethod
    def add_options(self, options: Options) -> None:
        """Add to `host add` an option for each question that `register` can ask."""

    @abstractmethod
    async def register(self, registration: Registration) -> Mapping[str, Any]:
        """Ask for what is missing, prove that the host works, and return its keys, or raise `QuayError`.

        The keys are the transport's own, as they will stand in `[hosts.NAME]`. The command writes them.
        """

    def removed(self, host: Host, operator: Operator) -> None:
        """Called after the host is removed. Tell the operator what `register` left behind, such as a key."""

    def login_argv(self, host: Host) -> Sequence[str]:
        """What `shellquay connect` gives to `open_pty`."""
        if host.settings.shell:
            return [host.settings.shell, "-l"]
        return ["sh", "-c", "command -v bash >/dev/null && exec bash -l; exec sh -l"]
