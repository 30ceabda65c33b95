"""The keys that this plugin adds to config.toml."""

from urllib.parse import urlsplit

from pydantic import Field, SecretStr, field_validator

from shellquay import Settings


def is_loopback(url: str) -> bool:
    return urlsplit(url).hostname in ("localhost", "127.0.0.1", "::1")


class WebhookSettings(Settings):
    webhook_url: str | None = None
    webhook_secret: SecretStr | None = Field(default=None, min_length=16)
    webhook_wait_sec: float = Field(default=40, ge=1, le=3600)

    @field_validator("webhook_url")
    @classmethod
    def _require_https(cls, url: str) -> str:
        parts = urlsplit(url)
        if not parts.hostname or parts.scheme not in ("https", "http" if is_loopback(url) else "https"):
            raise ValueError("give an https URL; plain http is allowed only for localhost")
        return url
