"""Finds a registered host by its address or its host key, whatever name a caller uses."""

from collections.abc import Sequence

from asyncssh import SSHKey

from shellquay import Config, Host, QuayError, shorten
from shellquay_ssh import candidates
from shellquay_ssh.hostkeys import policy_for
from shellquay_ssh.route import Hop, Server, names_and_addresses, proxies_before, servers_for
from shellquay_ssh.settings import SshHost


class RegisteredHosts:
    """Its methods read files and query DNS. Use them in a thread, and replace the object often."""

    def __init__(self, config: Config, hosts: Sequence[Host]) -> None:
        self._config = config
        self.hosts = {host.name: host for host in hosts}
        self.key_owners: dict[SSHKey, str | None] = {}
        """The results of `find_key_owner` so far."""

    def find_key_owner(self, key: SSHKey, hop: Hop) -> str | None:
        """Return the name of a host that has the key which `hop` presented."""
        pins = {host.settings.section(SshHost).fingerprint: name for name, host in self.hosts.items()}
        unpinned = [host for host in self.hosts.values() if not host.settings.section(SshHost).fingerprint]
        on_record = (
            host.name
            for host in candidates.with_key(unpinned, key, hop.options, hop.policy.own_file)
            if key in policy_for(self._config, servers_for(host.settings.section(SshHost))[-1].options).keys
        )
        self.key_owners[key] = pins.get(key.get_fingerprint()) or next(on_record, None)
        return self.key_owners[key]

    def find(self, servers: Sequence[Server], user: str | None) -> Host | None:
        """Return the host at the route's end. One address behind different proxies counts as different machines."""
        proxies, wanted = proxies_before(servers), names_and_addresses(servers)
        routes = {
            host.name: servers_for(host.settings.section(SshHost))
            for host in candidates.at_address(list(self.hosts.values()), servers)
        }
        users = {
            name: other[-1].user
            for name, other in routes.items()
            if other[-1].port == servers[-1].port
            and proxies in ([], proxies_before(other))
            and names_and_addresses(other) & wanted
        }
        names = [name for name in users if users[name] == user] or list(users)
        if len(names) > 1:
            listed = shorten(", ".join(names), 200)
            raise QuayError("invalid_arguments", f"That address is registered as {listed}. Name one of them.")
        return self.hosts[names[0]] if names else None
