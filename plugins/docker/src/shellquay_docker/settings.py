"""The settings of a container host, and the tool argument that names a container."""

import re
from typing import Self

from pydantic import Field, field_validator, model_validator

from shellquay import Arguments, Settings
from shellquay_docker.endpoint import EngineSettings

NAME_RULE = "a container's name or id has only letters, digits, _, . and -, and starts with a letter or digit"


def is_container_name(text: str) -> bool:
    """The name becomes part of a URL, where other characters could address another part of the engine."""
    return re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,254}", text) is not None


class DockerHost(Settings):
    container: str
    user: str = ""
    engine: str | None = None
    tls_verify: bool | None = None
    tls_cert_path: str | None = Field(default=None, min_length=1)

    @property
    def engine_settings(self) -> EngineSettings:
        return EngineSettings(self.engine, self.tls_verify, self.tls_cert_path)

    @model_validator(mode="after")
    def _check_tls(self) -> Self:
        if self.engine_settings.uses_tls and not (self.engine or "").startswith("tcp://"):
            raise ValueError("tls_verify and tls_cert_path need an engine that starts with tcp://")
        return self

    @field_validator("container")
    @classmethod
    def _check_name(cls, container: str) -> str:
        if not is_container_name(container):
            raise ValueError(NAME_RULE)
        return container


class DockerArguments(Arguments):
    container: str | None = Field(
        default=None, description="Name or id of a running Docker container. As a host, write docker:NAME"
    )
