"""Loading the top-level settings from config.toml and the SHELLQUAY_ variables."""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Protocol

from pydantic import ConfigDict, Field, SkipValidation, ValidationError, create_model
from pydantic_settings import (
    BaseSettings,
    EnvSettingsSource,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    SettingsError,
    TomlConfigSettingsSource,
)

from shellquay.contracts.sections import ModelGroup, ModelT
from shellquay.contracts.settings import Config, PolicySettings, ServerSettings, Settings, SettingsModels
from shellquay.errors import QuayError
from shellquay.files import read_toml
from shellquay.organisation.policy import OrganisationPolicy
from shellquay.text import did_you_mean, explain

PREFIX = "SHELLQUAY_"
HOME_VARIABLE = "SHELLQUAY_HOME"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Both files, as they were last read."""

    user: ServerSettings
    """The user's top-level keys alone."""
    hosts: object
    """What the user wrote under `hosts`."""
    organisation: OrganisationPolicy | None


class LiveSettings(Protocol):
    config: Config
    policy_models: list[type[Settings]]
    policy_keys: frozenset[str]
    """The keys that a host can override."""

    def current(self) -> Snapshot:
        """Bring `config.settings` up to date, or raise. While neither file changes, this costs a `stat` of each."""

    def source(self, key: str) -> str:
        """The variable or the file that a user's top-level key comes from."""


class _BeforePlugins(Settings):
    """What must be known before the plugins, and with them the other keys, are loaded."""

    model_config = ConfigDict(extra="ignore")

    disabled_plugins: list[str] = Field(default_factory=list)


def home_folder() -> Path:
    return Path(os.environ.get(HOME_VARIABLE) or "~/.shellquay").expanduser().absolute()


def disabled_plugins(file: Path) -> list[str]:
    return _load(ModelGroup(_BeforePlugins), file).disabled_plugins


def settings_group(models: Sequence[SettingsModels]) -> ModelGroup[ServerSettings]:
    return ModelGroup(ServerSettings, [model for each in models for model in (each.server, each.policy)])


def source_of(key: str, file: Path) -> str:
    """The variable or the file that a top-level key comes from."""
    return _variable(key) if os.environ.get(_variable(key)) else str(file)


def load_settings(file: Path, group: ModelGroup[ServerSettings]) -> ServerSettings:
    variables = [HOME_VARIABLE, *map(_variable, group.fields)]
    for name in os.environ:
        if (name.startswith(PREFIX) or name.upper() in variables) and name not in variables:
            message = f"Unknown environment variable {name}.{did_you_mean(name.upper(), variables, 0)}"
            raise QuayError("config_invalid", message)
    return _load(group, file)


def values_of(settings: PolicySettings, keys: Collection[str]) -> dict[str, Any]:
    """These keys' values, from whichever sections have them. An optional key that is not set is left out."""
    return {key: value for each in settings.sections() for key, value in each if key in keys and value is not None}


def _load(group: ModelGroup[ModelT], file: Path) -> ModelT:
    try:
        return group.validate(_read_sources(group, file))
    except SettingsError as error:
        message = f'A {PREFIX} variable is invalid: {error}. Write lists as JSON, such as ["a", "b"].'
        raise QuayError("config_invalid", message) from error
    except ValidationError as error:
        sources = {source_of(str(each["loc"][0]), file) for each in error.errors() if each["loc"]} or {str(file)}
        problems = explain(error, "key", [*group.fields, "hosts"])
        raise QuayError("config_invalid", f"{', '.join(sorted(sources))}: {problems}") from error


def _read_sources(group: ModelGroup[Any], file: Path) -> Mapping[str, Any]:
    """The values that the variables and the file give. The group's models validate them afterwards."""

    class Sources(BaseSettings):
        model_config = SettingsConfigDict(extra="allow", case_sensitive=True)

        @classmethod
        def settings_customise_sources(
            cls, settings_cls: type[BaseSettings], *defaults: Any, **named_defaults: Any
        ) -> tuple[PydanticBaseSettingsSource, ...]:
            variables = EnvSettingsSource(settings_cls, case_sensitive=False, env_prefix=PREFIX, env_ignore_empty=True)
            return variables, _ConfigFileSource(settings_cls, file)

    if not os.path.isfile(file):
        read_toml(file)  # The TOML source would take a file that it can't reach for a missing one.
    # A key's type tells the environment source whether its variable holds JSON.
    fields: dict[str, Any] = {
        key: (Annotated[field.annotation, SkipValidation], None) for key, field in group.fields.items()
    }
    loaded = create_model("Sources", __base__=Sources, **fields)()
    return {key: value for key, value in loaded if key in loaded.model_fields_set}


class _ConfigFileSource(TomlConfigSettingsSource):
    def _read_file(self, file_path: Any) -> dict[str, Any]:
        return read_toml(file_path)  # Unlike the base class, this accepts a byte-order mark.

    def __call__(self) -> dict[str, Any]:
        # A variable replaces a whole key, where pydantic-settings would merge two tables. `Hosts` reads [hosts].
        skipped = {*self.current_state, "hosts"}
        return {key: value for key, value in super().__call__().items() if key not in skipped}


def _variable(key: str) -> str:
    return PREFIX + key.upper()
