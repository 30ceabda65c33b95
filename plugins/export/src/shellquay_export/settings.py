"""The plugin's keys in config.toml. No error here quotes a value, because a URL or header can hold a credential."""

import ipaddress
import re
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import SplitResult, urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from shellquay import Settings

Kind = Literal["syslog", "otlp"]
Facility = Literal[
    "user", "daemon", "auth", "authpriv", "local0", "local1", "local2", "local3", "local4", "local5", "local6", "local7"
]


def _network_url(text: str, schemes: tuple[str, ...], example: str) -> SplitResult:
    try:
        url = urlsplit(text)
        valid = url.scheme in schemes and url.hostname and url.hostname.encode("idna") and url.port != 0
    except ValueError:
        valid = False
    if not valid or not text.isprintable() or " " in text or url.fragment:
        raise ValueError(f"it must be a URL such as {example}")
    if "@" in url.netloc:
        raise ValueError("it can't have a user name or password. Put credentials in export_otlp_headers")
    return url


def _absolute(path: Path) -> Path:
    """Clients start a server in any folder, so a relative path would name different files."""
    if not (path.is_absolute() or path.parts[:1] == ("~",)):
        raise ValueError("it must be an absolute path, or start with ~/")
    return path.expanduser()


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class ExportSettings(Settings):
    export_syslog: str | None = None
    export_syslog_facility: Facility = "local0"
    export_syslog_max_bytes: int = Field(default=8000, ge=1024, le=16 * 2**20)
    export_otlp: str | None = None
    export_otlp_headers: dict[str, SecretStr] = Field(default_factory=dict)
    export_ca_file: Annotated[Path, AfterValidator(_absolute)] | None = None
    export_cert_file: Annotated[Path, AfterValidator(_absolute)] | None = None
    export_key_file: Annotated[Path, AfterValidator(_absolute)] | None = None

    @property
    def urls(self) -> dict[Kind, SplitResult]:
        given: dict[Kind, str | None] = {"syslog": self.export_syslog, "otlp": self.export_otlp}
        return {kind: urlsplit(text) for kind, text in given.items() if text}

    @field_validator("export_syslog")
    @classmethod
    def _check_syslog(cls, text: str | None) -> str | None:
        if text is not None and not re.fullmatch(r"unix:///[^\0?#]+", text):
            example = "tls://HOST:6514, tcp://HOST:514, udp://HOST:514 or unix:///dev/log"
            url = _network_url(text, ("tls", "tcp", "udp"), example)
            if url.path.strip("/") or url.query:
                raise ValueError("it can't have a path or a query")
        return text

    @field_validator("export_otlp")
    @classmethod
    def _check_otlp(cls, text: str | None) -> str | None:
        if text is not None:
            _network_url(text, ("http", "https"), "https://HOST:4318 (OTLP over HTTP; gRPC is not supported)")
        return text

    @field_validator("export_otlp_headers", mode="before")
    @classmethod
    def _check_headers(cls, headers: object) -> object:
        for name, value in headers.items() if isinstance(headers, dict) else ():
            if not re.fullmatch(r"[A-Za-z0-9_.-]+", name):
                raise ValueError("a header's name can have only letters, digits, hyphens, dots and underscores")
            if not (isinstance(value, str) and re.fullmatch(r"[!-~]([ -~]*[!-~])?", value)):
                raise ValueError("a header's value must be one line of ASCII text, with no space at either end")
        return headers

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        otlp = self.urls.get("otlp")
        if self.export_otlp_headers and otlp and otlp.scheme == "http" and not is_loopback(otlp.hostname):
            raise ValueError("export_otlp_headers would cross the network unencrypted. Use https:// in export_otlp")
        if self.export_key_file and not self.export_cert_file:
            raise ValueError("export_key_file needs export_cert_file")
        return self
