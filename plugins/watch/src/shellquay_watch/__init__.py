"""A live viewer of the audit log."""

from shellquay import Subcommand, hookimpl
from shellquay_watch.command import COMMAND


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [COMMAND]
