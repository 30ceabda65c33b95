"""The audit log, and the tool and commands that read it. Hooks import modules lazily to keep start-up fast."""

from typing import Any

from shellquay import AuditSink, Config, HealthCheck, Runtime, SettingsModels, Subcommand, Tool, hookimpl


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    from shellquay_audit.settings import AuditPolicy, AuditSettings

    return [SettingsModels(server=AuditSettings, policy=AuditPolicy)]


@hookimpl
def shellquay_audit_sinks(config: Config) -> list[AuditSink]:
    from shellquay_audit.sink import AuditLog

    return [AuditLog(config)]


@hookimpl
def shellquay_tools(runtime: Runtime) -> list[Tool[Any]]:
    from shellquay_audit.files import LogFiles
    from shellquay_audit.tool import history_tool

    return [history_tool(LogFiles(runtime.config.home), runtime.masker)]


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    from shellquay_audit.commands import COMMANDS

    return COMMANDS


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    from shellquay_audit.files import LogFiles
    from shellquay_audit.health import check, check_retention

    return [lambda: check(LogFiles(runtime.config.home)), lambda: check_retention(runtime.config)]
