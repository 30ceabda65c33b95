"""Approval backends: the ways to ask a person whether an action may run."""

from functools import partial

from shellquay import (
    Application,
    Approver,
    Config,
    HealthCheck,
    Observer,
    Runtime,
    SettingsModels,
    Subcommand,
    hookimpl,
)
from shellquay_approve.command import COMMAND
from shellquay_approve.console import ConsoleApprover
from shellquay_approve.elicitation import ElicitationApprover
from shellquay_approve.health import check_backends
from shellquay_approve.remember.memory import RememberedApprovals
from shellquay_approve.settings import ApproveSettings
from shellquay_approve.sudo.provider import ConsoleSudo
from shellquay_approve.tokens import TokenApprover


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(server=ApproveSettings)]


@hookimpl
def shellquay_approvers(config: Config) -> list[Approver]:
    return [ElicitationApprover(), ConsoleApprover(config), TokenApprover()]


@hookimpl
def shellquay_observers(config: Config, runtime: Runtime) -> list[Observer]:
    return [ConsoleSudo(config, runtime), RememberedApprovals(config, runtime)]


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [COMMAND]


@hookimpl
def shellquay_health_checks(runtime: Application) -> list[HealthCheck]:
    return [partial(check_backends, runtime)]
