"""Resolves a caller's `host` argument to a registered host, under any of its names, or to a new target."""

import os
from contextlib import suppress
from typing import Any

from shellquay import Config, Host, QuayError
from shellquay.transports import Target
from shellquay_ssh.addresses import Address
from shellquay_ssh.registered import RegisteredHosts
from shellquay_ssh.route import servers_for
from shellquay_ssh.settings import SshArguments, SshHost, SshSettings, setting_path
from shellquay_ssh.sshconfig import is_alias


def find_target(
    config: Config, name: str, given: SshArguments, registered: RegisteredHosts, chosen: bool
) -> Target | None:
    """This reads files and queries DNS, so call it in a thread."""
    if host := registered.hosts.get(name):
        return _registered_target(config, host, given)
    looks_like_address = name.lower() == "localhost" or any(mark in name for mark in "@:.")
    try:
        address = Address.parse(name)
    except ValueError as error:
        if not (chosen or "@" in name):
            return None
        # The message omits the name, because people put passwords into addresses.
        raise QuayError("invalid_arguments", f"The host is not a valid user@host:port: {error}.") from None
    registered_hostnames = {host.settings.section(SshHost).hostname.lower() for host in registered.hosts.values()}
    if not (chosen or looks_like_address or name.lower() in registered_hostnames or is_alias(name)):
        return None
    user, port = _merge("user", address.user, given.user), _merge("port", address.port, given.port)
    given = given.model_copy(update={"user": user, "port": port})
    if host := registered.hosts.get(address.host):
        return _registered_target(config, host, given)
    servers = servers_for(SshHost(hostname=address.host, user=user, port=port))
    last = servers[-1]
    named_user = last.options.named_user
    if host := registered.find(servers, named_user):
        return _registered_target(config, host, given.model_copy(update={"user": named_user}))
    keys = {"hostname": last.hostname, "port": last.port, "user": last.user, "ssh_alias": address.host}
    plain_alias = name.lower() != last.hostname.lower() and not (user or port)
    return Target(name if plain_alias else str(last), keys | _credentials(config, given))


def _merge(what: str, in_address: Any, as_argument: Any) -> Any:
    if None not in (in_address, as_argument) and in_address != as_argument:
        raise QuayError("invalid_arguments", f"The host names one {what} and the argument another.")
    return as_argument if in_address is None else in_address


def _registered_target(config: Config, host: Host, given: SshArguments) -> Target:
    """A caller can add a credential or a check to a registered host, but can't change its settings."""
    settings = host.settings.section(SshHost)
    last = servers_for(settings)[-1]
    added = _credentials(config, given)
    pinned_key = settings.key_path and str(setting_path(config, settings.key_path).resolve())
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
