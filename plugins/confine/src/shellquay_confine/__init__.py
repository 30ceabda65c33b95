"""Has the kernel keep local commands from writing outside their workspace, unless a person has agreed."""

from functools import partial

from shellquay import Confiner, HealthCheck, Runtime, SettingsModels, hookimpl
from shellquay_confine.settings import ConfineSettings

# Hooks import the other modules lazily, to keep the command line's start-up fast.


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(policy=ConfineSettings)]


@hookimpl
def shellquay_confiners() -> list[Confiner]:
    from shellquay_confine.confiner import LandlockConfiner

    return [LandlockConfiner()]


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    from shellquay_confine.health import check_confinement

    return [partial(check_confinement, runtime)]
