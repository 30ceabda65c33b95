"""Reading and validating the policy file."""

import os
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field, ValidationError

from shellquay.contracts.key_rules import KeyRule
from shellquay.contracts.sections import ModelGroup
from shellquay.contracts.settings import PolicySettings, ServerSettings, Settings, SettingsModels
from shellquay.errors import QuayError
from shellquay.files import read_toml
from shellquay.organisation.keys import Forms, Keys, Values
from shellquay.text import did_you_mean, explain

# Not %ProgramData%, which a user can set.
POLICY_FILE = Path(r"C:\ProgramData\shellquay\policy.toml" if sys.platform == "win32" else "/etc/shellquay/policy.toml")
VERSION = 1
_USERS_ONLY = ("config_version", "disabled_plugins")


class TableKeys(Settings):
    users_may_set: Annotated[list[str], KeyRule.FEWER] = Field(default_factory=list)


class _FileKeys(Settings):
    policy_version: Literal[1] = 1
    required_plugins: list[str] = Field(default_factory=list)


class PolicyFile(NamedTuple):
    path: Path
    values: Values
    tables: Mapping[str, Values]
    """By host-name pattern."""
    required_plugins: Sequence[str]
    forms: Sequence[Forms]
    """Those of the top level and of each table."""


def exists(file: Path) -> bool:
    """A file that can't be reached, or a link to one, is not taken for a missing one."""
    try:
        os.lstat(file)
    except FileNotFoundError:
        return os.path.islink(file.parent) and not os.path.exists(file.parent)
    except OSError:
        pass
    return True


def read_policy(
    file: Path, models: Sequence[SettingsModels], keys: Keys, check_required: Callable[[Sequence[str]], None]
) -> PolicyFile:
    with _for_administrator():
        if os.path.exists(file) and not os.path.isfile(file):
            raise QuayError("config_invalid", f"{file} is not a regular file")
        written = read_toml(file, missing_ok=False)
    # This comes first, because a missing plugin's keys would be reported as unknown.
    if isinstance(required := written.get("required_plugins"), list):
        check_required([name for name in required if isinstance(name, str)])
    with _for_administrator():
        return _validate(file, written, models, keys)


@contextmanager
def _for_administrator() -> Iterator[None]:
    try:
        yield
    except QuayError as error:
        cause = error.message if error.message.endswith((".", "?")) else f"{error.message}."
        message = f"{cause} Nothing runs until an administrator fixes the organisation's policy."
        raise QuayError("config_invalid", message) from error


def _validate(file: Path, written: dict[str, Any], models: Sequence[SettingsModels], keys: Keys) -> PolicyFile:
    def invalid(problem: str) -> QuayError:
        return QuayError("config_invalid", f"{file}: {problem}")

    def validated(group: ModelGroup[Any], table: Mapping[str, Any], prefix: str = "", hint: str = "") -> Settings:
        try:
            settings: Settings = group.validate(table)
        except ValidationError as error:
            raise invalid(explain(error, "key", [*group.fields, "hosts"], prefix) + hint) from error
        for name in settings.section(TableKeys).users_may_set:
            if problem := _not_settable(name, keys.guarded()):
                raise invalid(f"{prefix}users_may_set: {problem}")
        return settings

    if (version := written.get("policy_version", VERSION)) != VERSION:
        raise invalid(f"this release of shellquay only reads policy_version = {VERSION}, not {version!r}")
    for key in written.keys() & _USERS_ONLY:
        raise invalid(f"{key} belongs in a user's config.toml. This file has policy_version and required_plugins")
    hosts = written.pop("hosts", {})
    if not isinstance(hosts, dict) or not all(isinstance(each, dict) for each in hosts.values()):
        raise invalid('write each host-name pattern as a [hosts."PATTERN"] table')
    for_hosts = [TableKeys, *(each.policy for each in models)]
    top = validated(ModelGroup(ServerSettings, [_FileKeys, *for_hosts, *(each.server for each in models)]), written)
    group = ModelGroup(PolicySettings, for_hosts)
    given = written.keys() - _FileKeys.model_fields.keys()
    tables, forms = {}, [keys.forms(top, given)]
    for name, table in hosts.items():
        settings = validated(group, table, f"hosts.{name}.", quoting_hint(name, table, group.fields))
        tables[name] = keys.flatten(settings, table)
        forms.append(keys.forms(settings, table))
    return PolicyFile(file, keys.flatten(top, given), tables, top.section(_FileKeys).required_plugins, forms)


def quoting_hint(name: str, table: Mapping[str, Any], known: Collection[str]) -> str:
    """TOML reads `[hosts.a.b]` as a table `b` of the host `a`."""
    whole = name
    while inner := next((key for key in table if key not in known and isinstance(table[key], dict)), None):
        whole, table = f"{whole}.{inner}", table[inner]
    return "" if whole == name else f' Quote a name that has dots: [hosts."{whole}"].'


def _not_settable(name: str, guarded: Sequence[str]) -> str | None:
    """A name is a key, a table of keys, or a key and one of its entries."""
    if any(f"{name}.".startswith(f"{key}.") or key.startswith(f"{name}.") for key in guarded):
        return None
    if name in ServerSettings.model_fields:
        return f"users can always set {name}, and no more loosely than this file does. Remove it from the list"
    return f"{name} is not a key that loosens a guard.{did_you_mean(name, guarded)}"
