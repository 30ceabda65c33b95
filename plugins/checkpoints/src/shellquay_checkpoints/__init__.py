"""File-level undo for a session's workspace, through a shadow git repository on the host."""

from typing import Any

from shellquay import Config, HealthCheck, Observer, Runtime, SettingsModels, Tool, hookimpl
from shellquay_checkpoints.settings import CheckpointSettings

# The other modules are imported only when a hook needs them, so that short subcommands stay quick.


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(policy=CheckpointSettings)]


@hookimpl
def shellquay_observers(config: Config, runtime: Runtime) -> list[Observer]:
    from shellquay_checkpoints.observer import Workspaces
    from shellquay_checkpoints.reports import Reports

    return [Workspaces(config.home, Reports(runtime.masker))]


@hookimpl
def shellquay_tools(runtime: Runtime) -> list[Tool[Any]]:
    from shellquay_checkpoints.tools import CheckpointTools

    return CheckpointTools(runtime).all()


@hookimpl
def shellquay_health_checks() -> list[HealthCheck]:
    from shellquay_checkpoints.health import check_git

    return [check_git]
