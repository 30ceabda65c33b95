"""The settings in force: the user's, within the organisation's policy, read again whenever either file changes."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from shellquay.contracts.sections import ModelGroup
from shellquay.contracts.settings import Config, Origin, PolicySettings, ServerSettings, SettingsModels
from shellquay.errors import QuayError
from shellquay.files import read_toml
from shellquay.organisation import file as policy_file
from shellquay.organisation.keys import Keys
from shellquay.organisation.policy import OrganisationPolicy
from shellquay.plugins import Plugins, installed_plugins, load_plugins
from shellquay.settings import Snapshot, load_settings, settings_group, source_of, values_of
from shellquay.text import explain


class _DisabledPlugin(NamedTuple):
    is_guard: bool
    models: Sequence[SettingsModels]


class SettingsStore:
    """Implements `LiveSettings`."""

    def __init__(
        self, home: Path, policy: Path, plugins: Plugins, default_approvers: Callable[[], Sequence[str]]
    ) -> None:
        self._file, self._policy_file = home / "config.toml", policy
        self._plugins = plugins
        self._default_approvers = default_approvers
        self._group = settings_group(plugins.settings_models)
        self.policy_models = [each.policy for each in plugins.settings_models if each.policy]
        self.policy_keys = frozenset(ModelGroup(PolicySettings, self.policy_models).fields)
        self._versions = self._stat()
        self._snapshot, settings = self._read()
        self._server_keys = settings.written(settings.given_keys() - self.policy_keys)
        """Plugins have read these at start-up, so they stay as they were."""
        self._given_at_start = self._snapshot.user.given_keys() - self.policy_keys
        self._checked: Snapshot | None = None
        self.config = Config(home, settings, plugins.names, policy)

    def current(self) -> Snapshot:
        if (versions := self._stat()) != self._versions:
            self._versions = []  # A faulty file counts as a change, even if it is then removed.
            snapshot, settings = self._read()
            keys = settings.written(self.policy_keys) | self._server_keys
            self.config.settings = self._validate(keys).with_origin(settings.origin)
            self._snapshot, self._versions = snapshot, versions
        if self._checked is not self._snapshot:
            if self._snapshot.organisation:
                self._check_server_keys(self._snapshot.organisation)
            self._checked = self._snapshot
        return self._snapshot

    def source(self, key: str) -> str:
        return source_of(key, self._file)

    def _stat(self) -> list[object]:
        return [_version(self._file), _version(self._policy_file)]

    def _read(self) -> tuple[Snapshot, ServerSettings]:
        organisation = self._read_policy()
        user = settings = load_settings(self._file, self._group)
        rules = None
        if organisation:
            # The default approvers are only known once there are settings, so `_check_server_keys` sees to those.
            defaults = {"host_role": "server", "approvers": user.approvers}
            keys, rules = organisation.combine(user, user.given_keys() - {"disabled_plugins"}, defaults, self.source)
            keys = {key: value for key, value in keys.items() if key in self._group.fields}
            settings = self._validate(keys | {"disabled_plugins": user.disabled_plugins})
        origin = Origin(user.approval_mode, {key: self.source(key) for key in user.given_keys()}, rules)
        return Snapshot(user, read_toml(self._file).get("hosts", {}), organisation), settings.with_origin(origin)

    def _validate(self, keys: Mapping[str, Any]) -> ServerSettings:
        """Keys that are valid in their own files may not fit together."""
        try:
            return self._group.validate(keys)
        except ValidationError as error:
            files = " with ".join(str(each) for each in (self._file, self._policy_file) if os.path.exists(each))
            raise QuayError("config_invalid", f"{files}: {explain(error, 'key', self._group.fields)}") from error

    def _read_policy(self) -> OrganisationPolicy | None:
        if not policy_file.exists(self._policy_file):
            return None
        plugins = self._plugins
        models = [(each, plugins.is_guard(plugins.name_of(each))) for each in plugins.settings_models]
        models += [(each, plugin.is_guard) for plugin in self._disabled.values() for each in plugin.models]
        declared = [(model, guard) for each, guard in models for model in (each.server, each.policy) if model]
        keys = Keys([(ServerSettings, True), (policy_file.TableKeys, True), *declared])
        file = policy_file.read_policy(self._policy_file, [each for each, _ in models], keys, self._check_required)
        policy = OrganisationPolicy(file, keys)
        for name, plugin in self._disabled.items():
            if plugin.is_guard and not policy.rules().users_may(f"disabled_plugins.{name}"):
                raise _after_restart(policy.loosening(self.source("disabled_plugins"), f"{name!r} in disabled_plugins"))
        return policy

    def _check_required(self, names: Collection[str]) -> None:
        for name in names:
            if name not in self._plugins.names:
                state, fix = (
                    ("is in disabled_plugins", "Enable") if name in self._disabled else ("is missing", "Install")
                )
                message = f"{self._policy_file} requires the plugin {name}, which {state}, so nothing runs. {fix} it."
                raise _after_restart(QuayError("config_invalid", message))

    def _check_server_keys(self, organisation: OrganisationPolicy) -> None:
        """The policy may have appeared, or changed, since the server started with these."""
        running = values_of(self.config.settings, self._group.fields)
        given = self._server_keys.keys() - {"disabled_plugins"}
        defaults = {"approvers": self._default_approvers() if "approvers" in given else []}
        combine = partial(organisation.combine, self.config.settings, given, defaults)
        try:
            combine(lambda key: self.source(key) if key in self._given_at_start else None)
        except QuayError as error:
            raise _after_restart(error) from None
        allowed = {key: value for key, value in combine(lambda key: None).keys.items() if key in self._group.fields}
        wanted = values_of(self._validate(allowed), allowed.keys() - self.policy_keys)
        if stale := sorted(key for key in wanted if wanted[key] != running.get(key)):
            message = f"{self._policy_file} has changed {', '.join(stale)}. Nothing runs until the server is restarted."
            raise QuayError("config_invalid", message)

    @cached_property
    def _disabled(self) -> dict[str, _DisabledPlugin]:
        """Only its code says whether a disabled plugin is a guard, and which of the policy's keys are its own."""
        return {name: _examine(name) for name in sorted(installed_plugins().keys() - self._plugins.names)}


def _examine(name: str) -> _DisabledPlugin:
    try:
        plugin = Plugins(load_plugins([name]))
        return _DisabledPlugin(plugin.is_guard(name), plugin.settings_models)
    except QuayError:
        return _DisabledPlugin(True, ())


def _after_restart(error: QuayError) -> QuayError:
    return QuayError(error.code, f"{error.message} A running server then needs a restart.")


def _version(file: Path) -> object:
    try:
        status = os.stat(file)
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
