"""This plugin's config.toml settings."""

from typing import Annotated

from pydantic import AfterValidator, Field

from shellquay import KeyRule, Settings


def _absolute(path: str) -> str:
    if not (path.startswith(("/", "~/")) or path == "~") or "\0" in path:
        raise ValueError("it must be a path that starts with / or ~/")
    return path


class ConfineSettings(Settings):
    confine: Annotated[bool, KeyRule.HIGHER] = True
    writable: Annotated[list[Annotated[str, AfterValidator(_absolute)]], KeyRule.FEWER] = Field(default_factory=list)
