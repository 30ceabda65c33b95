"""The settings of a container host, and the tool argument that names a container."""

import re

from pydantic import Field, field_validator

from shellquay import Arguments, Settings

NAME_RULE = "a container's name or id has only letters, digits, _, . and -, and starts with a letter or digit"


def is_container_name(text: str) -> bool:
    """The name becomes part of a URL, where other characters could address another part of the engine."""
    return re.fullmatch(r"[a-zA-Z0-9][a-zA-Z0-9_.-]{0,254}", text) is not None


class DockerHost(Settings):
    container: str
    user: str = ""
    engine: str | None = None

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
