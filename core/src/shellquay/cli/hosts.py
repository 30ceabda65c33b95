"""Subcommands."""

from shellquay.contracts.cli import Subcommand

COMMANDS: list[Subcommand] = []
