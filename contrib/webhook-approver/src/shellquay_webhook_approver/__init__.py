"""An approval backend that asks a team's own service."""

from shellquay import Approver, Config, Health, HealthCheck, QuayError, Runtime, SettingsModels, hookimpl
from shellquay_webhook_approver.approver import Webhook
from shellquay_webhook_approver.service import Service, ServiceError
from shellquay_webhook_approver.settings import WebhookSettings


@hookimpl
def shellquay_settings() -> list[SettingsModels]:
    return [SettingsModels(server=WebhookSettings)]


@hookimpl
def shellquay_approvers(config: Config) -> list[Approver]:
    if service := _service(config):
        return [Webhook(service, config.settings.section(WebhookSettings).webhook_wait_sec)]
    if Webhook.name in (config.settings.approvers or ()):
        raise QuayError("config_invalid", "approvers names webhook, so set webhook_url and webhook_secret.")
    return []


@hookimpl
def shellquay_health_checks(runtime: Runtime) -> list[HealthCheck]:
    async def check() -> list[Health]:
        if not (service := _service(runtime.config)):
            return []
        try:
            await service.exchange({"type": "ping"})
        except ServiceError as error:
            fix = "Check webhook_url, and that the service has the same webhook_secret."
            return [Health("webhook", "failed", f"the service {error}", fix)]
        return [Health("webhook", "ok", "the service answered a ping, with a valid signature")]

    return [check]


def _service(config: Config) -> Service | None:
    settings = config.settings.section(WebhookSettings)
    if settings.webhook_url is None:
        return None
    if settings.webhook_secret is None:
        raise QuayError("config_invalid", "webhook_url needs webhook_secret, or SHELLQUAY_WEBHOOK_SECRET.")
    return Service(settings.webhook_url, settings.webhook_secret.get_secret_value().encode())
