"""The registered hosts, read again whenever config.toml changes, and the targets that callers name."""

import importlib.metadata
import json
import os
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from shellquay.contracts.calls import Arguments, Principal
from shellquay.contracts.hosts import Host, HostCache
from shellquay.contracts.settings import Config, HostSettings, PolicySettings, Settings
from shellquay.errors import QuayError
from shellquay.settings import combine, read_file
from shellquay.text import did_you_mean, explain, shorten
from shellquay.transports import Target, Transport

DEFAULT_HOST = "local"


class Hosts:
    def __init__(
        self, config: Config, transports: Sequence[Transport], policy_models: Sequence[type[Settings]]
    ) -> None:
        self.transports = {transport.name: transport for transport in transports}
        self._file = config.file
        self._models = {
            transport.name: combine(HostSettings, [*policy_models, transport.host_settings]) for transport in transports
        }
        policy_keys = [*PolicySettings.model_fields, *(key for model in policy_models for key in model.model_fields)]
        self._inherited = {key: getattr(config.settings, key) for key in policy_keys}
        self._stamp: object = object()
        self._tables: dict[str, dict[str, Any]] = {}
        self._hosts: dict[str, Host] = {}
        self._caches: dict[str, HostCache] = {}

    def registered(self) -> Mapping[str, Host]:
        """The registered hosts whose transport is installed."""
        try:
            status = os.stat(self._file)
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError:
            stamp = None
        if stamp != self._stamp:
            self._read()
            self._stamp = stamp
        return self._hosts

    def unusable(self) -> dict[str, str]:
        """The registered hosts whose transport is not installed, with that transport's name."""
        usable = self.registered()
        return {name: table["transport"] for name, table in self._tables.items() if name not in usable}

    def build(self, name: str, keys: Mapping[str, Any], registered: bool = True) -> Host:
        """A host from the keys of a `[hosts.NAME]` table."""
        transport = self.transport(keys["transport"])
        model = self._models[transport.name]
        merged = {**self._inherited, **keys}
        if isinstance(keys.get("deny"), list):
            # A host's own list must not lift what is denied everywhere.
            merged["deny"] = [*self._inherited["deny"], *keys["deny"]]
        if isinstance(keys.get("env"), dict):
            merged["env"] = self._inherited["env"] | keys["env"]
        place = repr([name, sorted((key, value) for key, value in keys.items() if key not in self._inherited)])
        try:
            settings = model.model_validate(merged)
            return Host(name, settings, transport, registered, self._caches.setdefault(place, HostCache()))
        except ValidationError as error:
            problems = explain(error, "key", model.model_fields, f"hosts.{name}.")
            raise QuayError("config_invalid", f"{self._file}: {problems}") from error

    def transport(self, name: str) -> Transport:
        if name not in self.transports:
            installed = ", ".join(self.transports) or "none"
            raise QuayError(
                "transport_not_installed",
                f"The {shorten(name, 40)} transport is not installed or is disabled (in use: {installed}). "
                f"The operator can add a bundled one with: {_install_command(name)}",
            )
        return self.transports[name]

    async def resolve(
        self, principal: Principal, name: str | None, transport: str | None = None, arguments: Arguments | None = None
    ) -> Host:
        """The host that a caller means. Nothing is connected to yet."""
        registered = self.registered()
        arguments = arguments or Arguments()
        chosen = self._chosen_transport(transport, arguments)
        if name is None and (chosen is None or DEFAULT_HOST in chosen.builtin_hosts):
            name = DEFAULT_HOST
        if principal.hosts is not None and name not in principal.hosts:
            raise _not_found(name, principal.hosts)
        if name in self._tables:
            own = self.transport(self._tables[name]["transport"])
            if chosen not in (None, own):
                raise QuayError("invalid_arguments", f"Host {name} uses the {own.name} transport.")
            if not _given(own, arguments):
                return registered[name]
            chosen = own
        if principal.hosts is not None:
            raise QuayError("invalid_arguments", "Only registered hosts can be used here, as they are.")
        for candidate in [chosen] if chosen else self.transports.values():
            own_hosts = [host for host in registered.values() if host.transport is candidate]
            if target := await candidate.resolve(name, arguments, own_hosts, chosen is not None):
                return self._from_target(target, candidate)
        raise _not_found(name, list(self._tables))

    def current(self, host: Host) -> Host:
        """The same target under today's policy, for something that was opened a while ago."""
        if not host.registered:
            self.registered()
            return host
        now = self.registered().get(host.name)
        if now is None or now.transport is not host.transport:
            raise QuayError("host_not_found", f"Host {host.name} is no longer registered.")
        if now is host:
            return host
        # A running shell keeps the encoding that its state is in.
        policy = {key: getattr(now.settings, key) for key in self._inherited if key != "encoding"}
        return replace(host, settings=host.settings.model_copy(update=policy))

    def _chosen_transport(self, name: str | None, arguments: Arguments) -> Transport | None:
        chosen = {each for each in self.transports.values() if _given(each, arguments)}
        if name is not None:
            chosen.add(self.transport(name))
        if len(chosen) > 1:
            names = " and ".join(sorted(each.name for each in chosen))
            raise QuayError("invalid_arguments", f"The arguments mix the {names} transports. Use one.")
        return chosen.pop() if chosen else None

    def _from_target(self, target: Target, transport: Transport) -> Host:
        keys = {**target.keys, "transport": transport.name}
        if target.registered_as is None:
            return self.build(target.name, keys, registered=False)
        return self.build(target.registered_as, self._tables[target.registered_as] | keys)

    def _read(self) -> None:
        written = read_file(self._file).get("hosts", {})
        if not isinstance(written, dict) or not all(isinstance(each, dict) for each in written.values()):
            raise QuayError("config_invalid", f"{self._file}: write each host as a [hosts.NAME] table.")
        tables: dict[str, dict[str, Any]] = {
            name: {"transport": transport.name}
            for transport in self.transports.values()
            for name in transport.builtin_hosts
        }
        for name, table in written.items():
            # The default host needs no `transport` key, even while its plugin is absent.
            implied = {"transport": name} if name == DEFAULT_HOST else {}
            tables[name] = tables.get(name, implied) | table
            if not isinstance(tables[name].get("transport"), str):
                installed = ", ".join(self.transports)
                raise QuayError("config_invalid", f"{self._file}: hosts.{name} needs a transport ({installed}).")
        for name, table in tables.items():
            absent = table["transport"]
            plain = unicodedata.normalize("NFKC", absent).lower()
            if absent not in self.transports and (nearest := did_you_mean(plain, self.transports, 0.8)):
                raise QuayError("config_invalid", f"{self._file}: hosts.{name}: no transport is {absent!r}.{nearest}")
        self._hosts = {
            name: self.build(name, table) for name, table in tables.items() if table["transport"] in self.transports
        }
        self._tables = tables


def _given(transport: Transport, arguments: Arguments) -> bool:
    model = transport.arguments
    return model is not None and not arguments.model_fields_set.isdisjoint(model.model_fields)


def _not_found(name: str | None, known: Sequence[str] | frozenset[str]) -> QuayError:
    problem = f"There is no host {shorten(name, 80)!r}.{did_you_mean(name, known)}" if name else "Name a host."
    return QuayError("host_not_found", f"{problem} list_hosts shows the hosts in reach.")


def _install_command(plugin: str) -> str:
    """Point at the place that core came from: a bare package name would be looked up on an index."""
    folder = f"plugins/{plugin if plugin.isidentifier() else 'NAME'}"
    origin = json.loads(importlib.metadata.distribution("shellquay-core").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f'pip install "git+{origin["url"]}@{vcs["commit_id"]}#subdirectory={folder}"'
    return f"pip install ./{folder} (in a checkout of shellquay, with the server's own pip)"
