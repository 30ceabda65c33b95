"""What a caller's words name: a registered host under another spelling, or a new target."""

import ipaddress
import os
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from shellquay import Config, Host, QuayError, shorten
from shellquay.transports import Target
from shellquay_ssh.addresses import Address
from shellquay_ssh.route import Route, plan
from shellquay_ssh.settings import SshArguments, SshHost, SshSettings, setting_path
from shellquay_ssh.sshconfig import is_alias, look_up


def find_target(
    config: Config, name: str, given: SshArguments, registered: Sequence[Host], chosen: bool
) -> Target | None:
    """It reads files and asks DNS: call it in a thread."""
    if host := next((each for each in registered if each.name == name), None):
        return _narrowed(config, host, given)
    looks_like_one = name.lower() == "localhost" or any(mark in name for mark in "@:.")
    try:
        address = Address.parse(name)
    except ValueError as error:
        if not (chosen or "@" in name):
            return None
        # The name is left out: people put passwords into addresses.
        raise QuayError("invalid_arguments", f"The host is no valid user@host:port: {error}.") from None
    written = {host.settings.section(SshHost).hostname.lower() for host in registered}
    if not (chosen or looks_like_one or name.lower() in written or is_alias(name)):
        return None
    user, port = _agreed("user", address.user, given.user), _agreed("port", address.port, given.port)
    given = given.model_copy(update={"user": user, "port": port})
    if host := next((each for each in registered if each.name == address.host), None):
        return _narrowed(config, host, given)
    route = plan(config, SshHost(hostname=address.host, user=user, port=port))
    named_user = look_up(address.host, user, port).text("User")
    if host := _registered_at(config, route, named_user, registered):
        return _narrowed(config, host, given.model_copy(update={"user": named_user}))
    last = route.last
    keys = {"hostname": last.hostname, "port": last.port, "user": last.user, "ssh_alias": address.host}
    plain_alias = name != last.hostname and not (user or port)
    return Target(name if plain_alias else str(last), keys | _credentials(config, given))


def fingerprints_of(config: Config, registered: Sequence[Host]) -> dict[str, str]:
    """The registered hosts' keys, each with its host's name. Call it in a thread."""
    found: dict[str, str] = {}
    for host in registered:
        settings = host.settings.section(SshHost)
        pinned = [settings.fingerprint] if settings.fingerprint else None
        found |= dict.fromkeys(pinned or plan(config, settings).last.trust.fingerprints(), host.name)
    return found


def _agreed(what: str, in_address: Any, as_argument: Any) -> Any:
    if None not in (in_address, as_argument) and in_address != as_argument:
        raise QuayError("invalid_arguments", f"The host names one {what} and the argument another.")
    return as_argument if in_address is None else in_address


def _narrowed(config: Config, host: Host, given: SshArguments) -> Target:
    """A caller can add a credential or a check to a registered host, and change nothing."""
    settings = host.settings.section(SshHost)
    last = plan(config, settings).last
    added = _credentials(config, given)
    pinned_key = last.key_path and str(last.key_path.resolve())
    differs = {
        "user": given.user not in (None, last.user),
        "port": given.port not in (None, last.port),
        "key_path": pinned_key and added.get("key_path", pinned_key) != pinned_key,
    }
    if changed := [key for key, applies in differs.items() if applies]:
        raise QuayError(
            "invalid_arguments",
            f"That is the registered host {host.name} ({last}), whose {' and '.join(changed)} only the "
            f"operator can change. Use host {host.name!r} as it is.",
        )
    return Target(host.name, added, registered_as=host.name)


def _credentials(config: Config, given: SshArguments) -> dict[str, Any]:
    keys: dict[str, Any] = {}
    if given.key_path is not None:
        keys["key_path"] = _inside_key_dir(config, given.key_path)
    if given.password is not None or given.fingerprint is not None:
        keys["from_caller"] = SshArguments(password=given.password, fingerprint=given.fingerprint)
    return keys


def _inside_key_dir(config: Config, text: str) -> str:
    setting = config.settings.section(SshSettings).key_dir
    with suppress(OSError, ValueError, RuntimeError):
        folder = setting_path(config, setting).resolve()
        path = (folder / os.path.expanduser(text)).resolve()
        if path.is_relative_to(folder) and path.is_file():
            return str(path)
    raise QuayError("key_path_forbidden", f"key_path must name a key file inside {setting} (key_dir).")


def _registered_at(config: Config, route: Route, user: str | None, registered: Sequence[Host]) -> Host | None:
    """The registered host at the end of `route`. Behind different proxies, one address is two machines."""
    routes = [(host, plan(config, host.settings.section(SshHost))) for host in registered]
    near = [
        (host, other) for host, other in routes if other.last.port == route.last.port and route.way in ([], other.way)
    ]
    if not near:
        return None
    with ThreadPoolExecutor(16) as lookups:
        wanted, *others = lookups.map(_spellings, [route, *(other for _, other in near)])
    there = [pair for pair, spellings in zip(near, others, strict=True) if spellings & wanted]
    hosts = [host for host, other in there if other.last.user == user] or [host for host, _ in there]
    if len(hosts) > 1:
        names = shorten(", ".join(host.name for host in hosts), 200)
        raise QuayError("invalid_arguments", f"That address is registered as {names}. Name one of them.")
    return hosts[0] if hosts else None


def _spellings(route: Route) -> set[str]:
    """The host's name and IP addresses. Our DNS says nothing about names behind a proxy."""
    name = route.last.hostname.lower().rstrip(".")
    found = {name}
    with suppress(OSError, ValueError):
        for *_, place in socket.getaddrinfo(name, None, flags=socket.AI_NUMERICHOST if route.way else 0):
            address = ipaddress.ip_address(place[0])
            found.add(str(getattr(address, "ipv4_mapped", None) or address))
    return found
