"""Undo for the files in a workspace. Checkpoints are stored in a separate git repository on the host."""

from typing import Any

from shellquay import Checkpointer, Config, HealthCheck, Observer, Runtime, SettingsModels, Subcommand, Tool, hookimpl
from shellquay_checkpoints.settings import CheckpointSettings

# Hooks import the other modules lazily, to keep the command line's start-up fast.


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(policy=CheckpointSettings)]


@hookimpl
def shellquay_observers(config: Config, runtime: Runtime) -> list[Observer]:
    from shellquay_checkpoints.reports import Reports
    from shellquay_checkpoints.workspaces import Workspaces

    return [Workspaces(config.home, Reports(runtime.masker))]


@hookimpl
def shellquay_checkpointers(runtime: Runtime) -> list[Checkpointer]:
    from shellquay_checkpoints.checkpointer import WorkspaceCheckpointer
    from shellquay_checkpoints.workspaces import Workspaces

    return [WorkspaceCheckpointer(runtime.observer(Workspaces))]


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    return [Subcommand.from_module("undo", "undo what agents' commands did to files", "shellquay_checkpoints.undo")]


@hookimpl
def shellquay_tools(runtime: Runtime) -> list[Tool[Any]]:
    from shellquay_checkpoints.tools import CheckpointTools

    return CheckpointTools(runtime).all()


@hookimpl
def shellquay_health_checks() -> list[HealthCheck]:
    from shellquay_checkpoints.health import check_git

    return [check_git]
