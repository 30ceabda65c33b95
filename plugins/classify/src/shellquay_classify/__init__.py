"""The shell classifier and its rule packs for shellquay."""

from shellquay import Classifier, Config, Health, HealthCheck, Observer, Parser, Runtime, SettingsModels, hookimpl
from shellquay_classify.plugin import RuleClassifier, ShellParser, health
from shellquay_classify.settings import ClassifySettings
from shellquay_classify.sudo import SudoObserver


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(policy=ClassifySettings)]


@hookimpl
def shellquay_parsers() -> list[Parser]:
    return [ShellParser()]


@hookimpl
def shellquay_classifiers(config: Config) -> list[Classifier]:
    return [RuleClassifier(config)]


@hookimpl
def shellquay_observers(config: Config) -> list[Observer]:
    return [SudoObserver(has_terminals="terminal" in config.plugins, has_console="approve" in config.plugins)]


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    async def check() -> list[Health]:
        return [health(runtime)]

    return [check]
