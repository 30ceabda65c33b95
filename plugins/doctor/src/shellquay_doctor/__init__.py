"""`shellquay doctor`, which checks the installation and runs every plugin's health checks."""

from shellquay import Subcommand, hookimpl
from shellquay_doctor.command import COMMAND


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [COMMAND]
