"""Settings models, and the configuration that plugins are given."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import AfterValidator, Field, PrivateAttr, StringConstraints

from shellquay.contracts.key_rules import KeyRule
from shellquay.contracts.sections import SectionedModel

ApprovalMode = Literal["auto", "ask-destructive", "ask-writes", "ask-all", "deny", "read-only"]
"""In the order of what they do with the worst grades, and then with the milder ones."""
HostRole = Literal["development", "server", "disposable"]
FenceEntry = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
VariableValue = Annotated[str, StringConstraints(pattern=r"^[^\x00]*$")]
SettingsT = TypeVar("SettingsT", bound="Settings")

_LIMIT = KeyRule(min, guards=False)
_LIMIT_OR_ZERO = KeyRule(lambda organisation, user: min(organisation or user, user or organisation), guards=False)
_STRICTER_ROLE = KeyRule(lambda *roles: max(roles, key=["disposable", "development", "server"].index))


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
    """Top-level keys that `[hosts.NAME]` can override. Read them from `host.settings`, which follows edits."""
    guard: bool = False
    """Whether the plugin is a guard even without a classifier, an audit sink or the like. See `KeyRule`."""


@dataclass(frozen=True)
class OrganisationRules:
    """What an organisation's policy file demands of one host. Several of its tables may apply."""

    file: Path
    modes: tuple[ApprovalMode, ...]
    allow: tuple[tuple[str, ...], ...]
    """A command must pass each of these lists."""
    deny: tuple[str, ...]
    users_may_set: tuple[str, ...]
    values: Mapping[str, Any] = field(default_factory=dict)
    """The keys that the file sets for the host, by names such as `pattern_overrides.destructive`."""

    @property
    def fenced(self) -> bool:
        return bool(self.allow or self.deny)

    def strictest_mode(self, user: ApprovalMode) -> ApprovalMode:
        """The mode that is strictest with the worst grades. Another may still be stricter with a mild one."""
        return max([user, *self.modes], key=get_args(ApprovalMode).index)

    def users_may(self, name: str) -> bool:
        """Whether `users_may_set` covers a key, or one entry of it, such as `env.CI`."""
        return any(f"{name}.".startswith(f"{each}.") for each in self.users_may_set)


@dataclass(frozen=True)
class Origin:
    """Who set what."""

    user_mode: ApprovalMode | None = None
    sources: Mapping[str, str] = field(default_factory=dict)
    """The file or variable of each key that the user gave."""
    organisation: OrganisationRules | None = None


class PolicySettings(Settings):
    # Modes and `allow` lists don't merge into one value. The pipeline applies those in `origin` too.
    approval_mode: Annotated[ApprovalMode, KeyRule.FREE] = "ask-destructive"
    allow: Annotated[list[FenceEntry] | None, KeyRule.FREE] = None
    deny: Annotated[list[FenceEntry], KeyRule.MORE] = Field(default_factory=list)
    auto_approve: Annotated[list[FenceEntry], KeyRule.FEWER] = Field(default_factory=list)
    treat_as_safe: Annotated[list[FenceEntry], KeyRule.FEWER] = Field(default_factory=list)
    remember: Annotated[bool, _LIMIT] = True
    default_timeout_sec: Annotated[float, _LIMIT_OR_ZERO] = Field(default=0, ge=0)
    max_output_chars: Annotated[int, _LIMIT] = Field(default=16_000, ge=100, le=4_000_000)
    max_sessions: Annotated[int, _LIMIT] = Field(default=64, ge=1)
    require_user_interaction: Annotated[bool, KeyRule(max, guards=False)] = False
    host_role: Annotated[HostRole | None, _STRICTER_ROLE] = None
    auto_workspace: Annotated[bool, KeyRule.HIGHER] = True
    login_environment: Annotated[bool, KeyRule.FREE] = True
    env: Annotated[dict[VariableName, VariableValue], KeyRule.FIXED] = Field(default_factory=dict)
    encoding: Annotated[str, AfterValidator(_shell_encoding), KeyRule.FREE] = "utf-8"

    _origin: Origin = PrivateAttr(default_factory=Origin)

    @property
    def origin(self) -> Origin:
        return self._origin

    def with_origin(self, origin: Origin) -> Self:
        copy = self.model_copy()
        copy._origin = origin
        return copy


class ServerSettings(PolicySettings):
    config_version: Annotated[Literal[1], KeyRule.FREE] = 1
    approvers: Annotated[list[str] | None, KeyRule.FEWER] = None
    session_ttl_sec: Annotated[float, _LIMIT_OR_ZERO] = Field(default=1800, ge=0)
    disabled_plugins: Annotated[list[str], KeyRule.FEWER] = Field(default_factory=list)


class HostSettings(PolicySettings):
    transport: str
    label: str = ""
    shell: str | None = None


@dataclass(eq=False)
class Config:
    home: Path
    """shellquay's own folder. It exists, with mode 0700."""
    settings: ServerSettings
    """Replaced when a call finds that a policy key was edited. Other keys stay as they were at start-up."""
    plugins: frozenset[str]
    """The names of the loaded plugins."""
    policy_file: Path
    """Where the organisation's policy is, if there is one."""

    @property
    def file(self) -> Path:
        return self.home / "config.toml"
