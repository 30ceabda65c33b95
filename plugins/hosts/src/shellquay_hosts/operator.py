"""Asking the person at the terminal, for commands that have a flag for every question."""

import getpass
import sys
from collections.abc import Callable

from shellquay import QuayError, printable


class UsageError(Exception):
    """Ends the command with status 2."""


class TerminalOperator:
    def __init__(self, assume_yes: bool) -> None:
        self._assume_yes = assume_yes
        self.has_confirmed = False

    @property
    def present(self) -> bool:
        return sys.stdin.isatty()

    def say(self, text: str) -> None:
        print(printable(text), file=sys.stderr, flush=True)

    def ask(self, question: str, flag: str, default: str | None = None) -> str:
        if default is not None and not self.present:
            return default
        shown = f"{question} [{default}]: " if default else f"{question}: "
        while not (answer := self._read(shown, flag, _read_line).strip()) and default is None:
            pass
        return answer or default or ""

    def ask_secret(self, question: str, flag: str) -> str:
        return self._read(f"{question}: ", flag, lambda prompt: getpass.getpass(prompt, sys.stderr))

    def confirm(self, question: str, flag: str = "--yes") -> None:
        answer = "y" if self._assume_yes else self._read(f"{question} [y/N] ", flag, _read_line)
        if answer.strip().lower() not in ("y", "yes"):
            raise QuayError("command_denied", "Not confirmed, so the settings were not changed.")
        self.has_confirmed = True

    def _read(self, prompt: str, flag: str, read: Callable[[str], str]) -> str:
        if not self.present:
            question = prompt.removesuffix(" [y/N] ").removesuffix(": ")
            raise UsageError(f'There is no terminal to ask "{question}" on. Give {flag}.')
        try:
            return read(printable(prompt))
        except EOFError:
            raise QuayError("command_denied", "No answer, so the settings were not changed.") from None


def _read_line(prompt: str) -> str:
    # `input` would write its prompt to stdout.
    print(prompt, end="", file=sys.stderr, flush=True)
    return input()
