"""Shells, terminals and files on other machines, over SSH."""

from functools import partial

from shellquay import Config, HealthCheck, Runtime, SettingsModels, hookimpl
from shellquay.transports import Transport
from shellquay_ssh.health import check_logins
from shellquay_ssh.settings import SshSettings
from shellquay_ssh.transport import SshTransport


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(server=SshSettings)]


@hookimpl
def shellquay_transports(config: Config) -> list[Transport]:
    return [SshTransport(config)]


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    return [partial(check_logins, runtime)]
