"""Settings models, and the configuration that plugins are given."""

from __future__ import annotations

import codecs
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import AfterValidator, Field, StringConstraints

from shellquay.contracts.sections import SectionedModel

ApprovalMode = Literal["auto", "ask-destructive", "ask-writes", "ask-all", "deny", "read-only"]
HostRole = Literal["development", "server", "disposable"]
FenceEntry = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
VariableValue = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
SettingsT = TypeVar("SettingsT", bound="Settings")


def _shell_encoding(name: str) -> str:
    """A shell can only work in an encoding that leaves ASCII as it is."""
    ascii_only = bytes(range(128)) + rb"\u0041+-~{" + b"\x1b$B"
    try:
        usable = ascii_only.decode(name) == ascii_only.decode()
    except LookupError:
        raise ValueError("it is not a known text encoding, such as utf-8, latin-1 or shift_jis") from None
    except UnicodeError:
        usable = False
    if not usable:
        raise ValueError("a shell can't work in this encoding, because it changes ASCII text")
    return codecs.lookup(name).name.removesuffix("-sig")


class Settings(SectionedModel):
    """The base of every settings model, nested ones too. Field names are keys of config.toml."""

    def section(self, model: type[SettingsT]) -> SettingsT:
        """The keys that one model declares, such as a plugin's, as an instance of that model."""
        found = self._find(model)
        if found is None:
            raise TypeError(f"{model.__name__} is not part of these settings")
        return found


@dataclass(frozen=True)
class SettingsModels:
    """The keys that one plugin adds."""

    server: type[Settings] | None = None
    """Top-level keys."""
    policy: type[Settings] | None = None
    """Top-level keys that `[hosts.NAME]` can override."""


class PolicySettings(Settings):
    approval_mode: ApprovalMode = "ask-destructive"
    allow: list[FenceEntry] | None = None
    deny: list[FenceEntry] = Field(default_factory=list)
    default_timeout_sec: float = Field(default=0, ge=0)
    max_output_chars: int = Field(default=16_000, ge=100, le=4_000_000)
    max_sessions: int = Field(default=64, ge=1)
    require_user_interaction: bool = False
    remember: bool = True
    host_role: HostRole | None = None
    auto_workspace: bool = True
    login_environment: bool = True
    env: dict[VariableName, VariableValue] = Field(default_factory=dict)
    encoding: Annotated[str, AfterValidator(_shell_encoding)] = "utf-8"


class ServerSettings(PolicySettings):
    config_version: Literal[1] = 1
    approvers: list[str] | None = None
    session_ttl_sec: float = Field(default=1800, ge=0)
    disabled_plugins: list[str] = Field(default_factory=list)


class HostSettings(PolicySettings):
    transport: str
    label: str = ""
    shell: str | None = None


@dataclass(frozen=True)
class Config:
    home: Path
    """shellquay's own folder. It exists, with mode 0700."""
    settings: ServerSettings
    plugins: frozenset[str]
    """The names of the loaded plugins."""

    @property
    def file(self) -> Path:
        return self.home / "config.toml"
