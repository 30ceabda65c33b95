"""Finds secrets in text that is about to leave the server, so that core can mask them."""

import os

from shellquay import Classifier, Config, Health, HealthCheck, Redactor, Runtime, SettingsModels, hookimpl
from shellquay_redact.custom import RedactSettings
from shellquay_redact.redactor import ContextRedactor, EncodingClassifier, SecretRedactor


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(server=RedactSettings)]


@hookimpl
def shellquay_redactors(config: Config) -> list[Redactor]:
    rules = SecretRedactor(config.settings.section(RedactSettings).redact_patterns)
    return [rules, ContextRedactor(rules)]


@hookimpl
def shellquay_classifiers() -> list[Classifier]:
    return [EncodingClassifier()]


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    async def check() -> list[Health]:
        secret, plain = os.urandom(12).hex(), "total 8 files in /srv/app"
        if secret in runtime.masker.text(f"DB_PASSWORD={secret}"):
            return [Health("redaction", "failed", "a test secret was not masked", "Reinstall shellquay.")]
        if runtime.masker.text(plain) != plain:
            fix = f"Narrow redact_patterns in {runtime.config.file}, or disable the redactor that fails."
            return [Health("redaction", "warning", "ordinary text is masked", fix)]
        added = len(runtime.config.settings.section(RedactSettings).redact_patterns)
        return [Health("redaction", "ok", f"built-in rules, and {added} from redact_patterns")]

    return [check]
