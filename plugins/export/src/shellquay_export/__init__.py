"""Sends shellquay's audit log to syslog or an OTLP collector. Hooks import modules lazily to keep start-up fast."""

from shellquay import Application, AuditSink, Config, Health, HealthCheck, SettingsModels, Subcommand, hookimpl


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    from shellquay_export.settings import ExportSettings

    return [SettingsModels(server=ExportSettings)]


@hookimpl
def shellquay_audit_sinks(config: Config) -> list[AuditSink]:
    from shellquay_export.settings import ExportSettings

    settings = config.settings.section(ExportSettings)
    if not settings.urls:
        return []
    from shellquay_export.sink import ExportSink

    return [ExportSink(config.home, settings)]


@hookimpl
def shellquay_commands() -> list[Subcommand]:
    from shellquay_export.command import COMMAND

    return [COMMAND]


@hookimpl
def shellquay_health_checks(runtime: Application) -> list[HealthCheck]:
    async def check() -> list[Health]:
        from shellquay_export import health

        return health.check(runtime)

    return [check]
