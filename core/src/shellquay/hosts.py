"""The registered hosts, built again whenever the settings change, and the targets that callers name."""

import importlib.metadata
import json
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from pydantic import ValidationError

from shellquay.contracts.calls import Arguments, Principal
from shellquay.contracts.hosts import Host, HostCache
from shellquay.contracts.sections import ModelGroup
from shellquay.contracts.settings import HostSettings, Origin, PolicySettings, Settings
from shellquay.errors import QuayError
from shellquay.organisation.file import quoting_hint
from shellquay.organisation.machines import Machines
from shellquay.settings import LiveSettings, Snapshot
from shellquay.text import did_you_mean, explain, shorten
from shellquay.transports import Channel, Receiver, Target, Transport

DEFAULT_HOST = "local"


class _Loaded(NamedTuple):
    snapshot: Snapshot
    machines: Machines | None
    """None unless the organisation's policy has host-name patterns."""


class _NoShell(Transport):
    """Stands for this machine while the `local` plugin is disabled."""

    name = DEFAULT_HOST
    is_local = True

    def address(self, host: Host) -> str:
        return "this machine"

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        raise QuayError("transport_not_installed", "The local transport is not installed or is disabled.")


_NO_SHELL = _NoShell()


class Hosts:
    def __init__(self, store: LiveSettings, transports: Sequence[Transport]) -> None:
        self.transports = {transport.name: transport for transport in transports}
        self._transport_arguments = {key for transport in transports for key in _declared(transport)}
        self._store = store
        self._file = store.config.file
        self._models = {
            transport.name: ModelGroup(HostSettings, [*store.policy_models, transport.host_settings])
            for transport in (_NO_SHELL, *transports)
        }
        self._loaded: _Loaded | None = None
        self._tables: dict[str, dict[str, Any]] = {}
        self._hosts: dict[str, Host] = {}
        self._opened: dict[HostCache, Host] = {}
        """The current policy of targets that are not, or no longer, what a host's table says."""
        self._caches: dict[str, HostCache] = {}

    def registered(self) -> Mapping[str, Host]:
        """The registered hosts whose transport is installed."""
        self._load()
        return self._hosts

    def this_machine(self) -> Host:
        """The host whose policy holds for the server's own disk, also where no commands can run there."""
        host = self.registered().get(DEFAULT_HOST)
        if host and host.transport.is_local:
            return host
        table = self._tables.get(DEFAULT_HOST, {})
        keys = {key: value for key, value in table.items() if key in self._store.policy_keys}
        keys["transport"] = _NO_SHELL.name
        loaded = self._load()
        return self._within_policy(
            self._as_written(DEFAULT_HOST, keys, loaded.snapshot, False, _NO_SHELL), keys, loaded
        )

    def unusable(self) -> dict[str, str]:
        """The registered hosts whose transport is not installed, with that transport's name."""
        usable = self.registered()
        return {name: table["transport"] for name, table in self._tables.items() if name not in usable}

    def build(self, name: str, keys: Mapping[str, Any], registered: bool = True) -> Host:
        """A host from the keys of a `[hosts.NAME]` table."""
        loaded = self._loaded or self._load()
        return self._within_policy(self._as_written(name, keys, loaded.snapshot, registered), keys, loaded)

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
        host = await self._find(principal, name, transport, arguments)
        if self._loaded and self._loaded.machines and await self._loaded.machines.look_up(host, self._names_changed):
            return self.current(host)
        return host

    def _names_changed(self, host: Host) -> None:
        organisation = self._loaded.snapshot.organisation if self._loaded else None
        self._opened.pop(host.cache, None)
        if organisation is None or organisation.matches([host.name]):
            self._loaded = None  # Its patterns may now reach other hosts too.
        elif host.registered and host.name in self._hosts:
            self._hosts[host.name] = self.build(host.name, self._tables[host.name])

    async def _find(
        self, principal: Principal, name: str | None, transport: str | None, arguments: Arguments | None
    ) -> Host:
        registered = self.registered()
        arguments = arguments or Arguments()
        given = arguments.given_keys() & self._transport_arguments
        chosen = None if transport is None else self.transport(transport)
        candidates = [chosen] if chosen else [each for each in self.transports.values() if given <= _declared(each)]
        if name is None and (not (chosen or given) or any(DEFAULT_HOST in each.builtin_hosts for each in candidates)):
            name = DEFAULT_HOST
        if principal.hosts is not None and name not in principal.hosts:
            raise _not_found(name, principal.hosts)
        if name in self._tables:
            own = self.transport(self._tables[name]["transport"])
            if chosen not in (None, own):
                raise QuayError("invalid_arguments", f"Host {name} uses the {own.name} transport.")
            if not given:
                return registered[name]
            if foreign := _listed(given - _declared(own)):
                message = f"Host {name} uses the {own.name} transport, which doesn't take {foreign}."
                raise QuayError("invalid_arguments", message)
            chosen = own
        if principal.hosts is not None:
            raise QuayError("invalid_arguments", "Only registered hosts can be used here, without further arguments.")
        if chosen is None and given and len(candidates) == 1:
            (chosen,) = candidates
        if chosen:
            if foreign := _listed(given - _declared(chosen)):
                raise QuayError("invalid_arguments", f"The {chosen.name} transport doesn't take {foreign}.")
            arguments.section(chosen.arguments or Arguments)  # Raises if a value is invalid.
        # With no transport chosen, the one that recognises the host's name decides.
        for candidate in [chosen] if chosen else [each for each in candidates if _accepts(each, arguments)]:
            own_hosts = [host for host in registered.values() if host.transport is candidate]
            if target := await candidate.resolve(name, arguments, own_hosts, chosen is not None):
                return self._from_target(target, candidate)
        raise self._undecided(given, candidates) if given and not chosen else _not_found(name, list(self._tables))

    def current(self, host: Host) -> Host:
        """The same target under the current policy, for something that was opened earlier."""
        registered = self.registered()
        now = registered.get(host.name) if host.registered else None
        if host.registered and (now is None or now.transport is not host.transport):
            raise QuayError("host_not_found", f"Host {host.name} is no longer registered.")
        if now is host:
            return host
        connection = [host.settings.section(model) for model in [host.transport.host_settings] if model]
        if now is None or now.cache is not host.cache:
            now = self._opened.get(host.cache) or self._opened.setdefault(host.cache, self._reopened(host, connection))
        # A running shell keeps the encoding that its state is in.
        policy = {key: getattr(now.settings, key) for key in PolicySettings.model_fields if key != "encoding"}
        sections = [*map(now.settings.section, self._store.policy_models), *connection]
        settings = host.settings.model_copy(update=policy).with_sections(sections).with_origin(now.settings.origin)
        return host if settings == host.settings else replace(host, settings=settings)

    def _reopened(self, host: Host, connection: Sequence[Settings]) -> Host:
        """The organisation's patterns go by the machine that is connected, whatever the host's table says now."""
        assert self._loaded
        table = self._tables[host.name] if host.registered else {}
        keys = {key: value for key, value in table.items() if key in self._store.policy_keys}
        keys |= host.settings.written({key for each in connection for key in each.model_fields_set})
        keys["transport"] = host.transport.name
        written = self._as_written(host.name, keys, self._loaded.snapshot, host.registered)
        return self._within_policy(replace(written, cache=host.cache), keys, self._loaded)

    def _as_written(
        self,
        name: str,
        keys: Mapping[str, Any],
        snapshot: Snapshot,
        registered: bool = True,
        transport: Transport | None = None,
    ) -> Host:
        """The host under the user's settings alone."""
        transport, user = transport or self.transport(keys["transport"]), snapshot.user
        inherited = user.written(self._store.policy_keys)
        sources = {key: self._store.source(key) for key in inherited}
        sources |= dict.fromkeys(keys.keys() & self._store.policy_keys, str(self._file))
        merged = {**inherited, **keys}
        if isinstance(keys.get("deny"), list):
            # A host's own list must not lift what is denied everywhere.
            merged["deny"] = [*user.deny, *keys["deny"]]
        if isinstance(keys.get("env"), dict):
            merged["env"] = user.env | keys["env"]
        place = repr([name, sorted((key, value) for key, value in keys.items() if key not in self._store.policy_keys)])
        settings = self._validate(name, merged)
        settings = settings.with_origin(Origin(settings.approval_mode, sources))
        return Host(name, settings, transport, registered, self._caches.setdefault(place, HostCache()))

    def _within_policy(self, host: Host, keys: Mapping[str, Any], loaded: _Loaded) -> Host:
        if not (organisation := loaded.snapshot.organisation):
            return host
        origin, policy_keys = host.settings.origin, self._store.policy_keys
        combined, rules = organisation.combine(
            host.settings,
            origin.sources,
            {"host_role": host.default_role},
            lambda key: f"{self._file}: hosts.{host.name}" if key in keys else None,
            loaded.machines.names(host) if loaded.machines else None,
        )
        merged = {key: value for key, value in keys.items() if key not in policy_keys}
        merged |= {key: value for key, value in combined.items() if key in policy_keys}
        settings = self._validate(host.name, merged).with_origin(replace(origin, organisation=rules))
        return replace(host, settings=settings)

    def _validate(self, name: str, keys: Mapping[str, Any]) -> HostSettings:
        model = self._models[keys["transport"]]
        try:
            return model.validate(keys)
        except ValidationError as error:
            problems = explain(error, "key", model.fields, f"hosts.{name}.") + quoting_hint(name, keys, model.fields)
            raise QuayError("config_invalid", f"{self._file}: {problems}") from error

    def _undecided(self, given: set[str], candidates: Sequence[Transport]) -> QuayError:
        if candidates:
            names = " and ".join(each.name for each in candidates)
            message = f"The {names} transports each take {_listed(given)}. Choose one with the transport argument."
        else:
            names = " and ".join(name for name, each in self.transports.items() if given & _declared(each))
            message = f"The arguments mix the {names} transports: none takes all of {_listed(given)}. Use one."
        return QuayError("invalid_arguments", message)

    def _from_target(self, target: Target, transport: Transport) -> Host:
        keys = {**target.keys, "transport": transport.name}
        if target.registered_as is None:
            return self.build(target.name, keys, registered=False)
        return self.build(target.registered_as, self._tables[target.registered_as] | keys)

    def _load(self) -> _Loaded:
        snapshot = self._store.current()
        if self._loaded is None or self._loaded.snapshot is not snapshot:
            tables, organisation = self._complete_tables(snapshot.hosts), snapshot.organisation
            usable = [name for name, table in tables.items() if table["transport"] in self.transports]
            hosts = [self._as_written(name, tables[name], snapshot) for name in usable]
            loaded = _Loaded(
                snapshot, Machines(organisation, hosts) if organisation and organisation.file.tables else None
            )
            self._hosts = {host.name: self._within_policy(host, tables[host.name], loaded) for host in hosts}
            self._loaded, self._tables, self._opened = loaded, tables, {}
        return self._loaded

    def _complete_tables(self, written: object) -> dict[str, dict[str, Any]]:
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
                hint = quoting_hint(name, table, self._store.policy_keys)
                raise QuayError("config_invalid", f"{self._file}: hosts.{name} needs a transport ({installed}).{hint}")
        for name, table in tables.items():
            absent = table["transport"]
            plain = unicodedata.normalize("NFKC", absent).lower()
            if absent not in self.transports and (nearest := did_you_mean(plain, self.transports, 0.8)):
                raise QuayError("config_invalid", f"{self._file}: hosts.{name}: no transport is {absent!r}.{nearest}")
        return tables


def _declared(transport: Transport) -> set[str]:
    """The arguments that a transport takes."""
    return set(transport.arguments.model_fields) if transport.arguments else set()


def _accepts(transport: Transport, arguments: Arguments) -> bool:
    try:
        arguments.section(transport.arguments or Arguments)
    except QuayError:
        return False
    return True


def _listed(keys: set[str]) -> str:
    return ", ".join(sorted(keys))


def _not_found(name: str | None, known: Sequence[str] | frozenset[str]) -> QuayError:
    problem = f"There is no host {shorten(name, 80)!r}.{did_you_mean(name, known)}" if name else "Name a host."
    return QuayError("host_not_found", f"{problem} list_hosts shows the available hosts.")


def _install_command(plugin: str) -> str:
    """Point at the place that core came from: a bare package name would be looked up on an index."""
    folder = f"plugins/{plugin if plugin.isidentifier() else 'NAME'}"
    origin = json.loads(importlib.metadata.distribution("shellquay-core").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return f'pip install "git+{origin["url"]}@{vcs["commit_id"]}#subdirectory={folder}"'
    return f"pip install ./{folder} (in a checkout of shellquay, with the server's own pip)"
