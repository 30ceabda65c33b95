"""Reading config.toml and the SHELLQUAY_ variables."""

import os
import tomllib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, Field, ValidationError

from shellquay.contracts.settings import ServerSettings, Settings, SettingsModels
from shellquay.errors import QuayError
from shellquay.text import did_you_mean, explain

PREFIX = "SHELLQUAY_"
HOME_VARIABLE = "SHELLQUAY_HOME"
ModelT = TypeVar("ModelT", bound=BaseModel)


class _BeforePlugins(Settings):
    disabled_plugins: list[str] = Field(default_factory=list)


def home_folder() -> Path:
    return Path(os.environ.get(HOME_VARIABLE) or "~/.shellquay").expanduser().absolute()


def read_file(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except FileNotFoundError:
        return {}
    except UnicodeDecodeError as error:
        raise QuayError("config_invalid", f"{file} is not UTF-8 text. Save it as UTF-8.") from error
    except (OSError, tomllib.TOMLDecodeError) as error:
        raise QuayError("config_invalid", f"Can't read {file}: {error}") from error


def combine(base: type[ModelT], others: Iterable[type[BaseModel] | None]) -> type[ModelT]:
    """One model with the fields of all, whose instances are instances of each."""
    models = list(dict.fromkeys(each for each in (base, *others) if each))
    bases = tuple(each for each in models if not any(other is not each and issubclass(other, each) for other in models))
    combined = bases[0] if len(bases) == 1 else type(base.__name__, bases, {"__module__": base.__module__})
    return cast(type[ModelT], combined)


def disabled_plugins(file: Path) -> list[str]:
    keys = {key: value for key, value in read_file(file).items() if key in _BeforePlugins.model_fields}
    return _with_environment(_BeforePlugins, keys, file).disabled_plugins


def load_settings(file: Path, models: Sequence[SettingsModels]) -> ServerSettings:
    model = combine(ServerSettings, (part for each in models for part in (each.server, each.policy)))
    variables = [HOME_VARIABLE, *(PREFIX + key.upper() for key in model.model_fields)]
    for name in os.environ:
        if name.startswith(PREFIX) and name not in variables:
            message = f"Unknown environment variable {name}.{did_you_mean(name, variables, 0)}"
            raise QuayError("config_invalid", message)
    keys = read_file(file)
    keys.pop("hosts", None)
    return _with_environment(model, keys, file)


def _with_environment(model: type[ModelT], keys: dict[str, Any], file: Path) -> ModelT:
    overrides = _from_environment(model)
    try:
        return model.model_validate(keys | overrides)
    except ValidationError as error:
        bad = {str(problem["loc"][0]) for problem in error.errors() if problem["loc"]}
        sources = {PREFIX + key.upper() if key in overrides else str(file) for key in bad} or {str(file)}
        problems = explain(error, "key", [*model.model_fields, "hosts"])
        raise QuayError("config_invalid", f"{', '.join(sorted(sources))}: {problems}") from error


def _from_environment(model: type[BaseModel]) -> dict[str, Any]:
    if not any(PREFIX + key.upper() in os.environ for key in model.model_fields):
        return {}  # The import below is a fifth of a short command's time.
    from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsError

    as_settings = type(model.__name__, (model, BaseSettings), {"__module__": __name__})
    try:
        return EnvSettingsSource(as_settings, env_prefix=PREFIX, env_ignore_empty=True)()
    except SettingsError as error:
        message = f'A {PREFIX} variable is invalid: {error}. Write lists as JSON, such as ["a", "b"].'
        raise QuayError("config_invalid", message) from error
