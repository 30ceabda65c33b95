"""Finds a registered host by its address or its host key, whatever name a caller uses."""

import ipaddress
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from shellquay import Config, Host, QuayError, shorten
from shellquay_ssh.route import Server, plan_route, proxies_before, servers_for
from shellquay_ssh.settings import SshHost

PARALLEL_LOOKUPS = 16


class RegisteredHosts:
    """It reads files and queries DNS on first use, and caches the results. Use it in a thread, and replace it often."""

    def __init__(self, config: Config, hosts: Sequence[Host]) -> None:
        self._config = config
        self.hosts = {host.name: host for host in hosts}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """Maps each host key's fingerprint to the host's name."""
        found: dict[str, str] = {}
        for name, host in self.hosts.items():
            settings = host.settings.section(SshHost)
            pinned = [settings.fingerprint] if settings.fingerprint else None
            found |= dict.fromkeys(pinned or plan_route(self._config, settings).last.policy.fingerprints(), name)
        return found

    def find(self, servers: Sequence[Server], user: str | None) -> Host | None:
        """Return the host at the route's end. One address behind different proxies counts as different machines."""
        proxies, wanted = proxies_before(servers), names_and_addresses(servers)
        users = {
            name: other[-1].user
            for name, other, known_as in self._locations
            if other[-1].port == servers[-1].port and proxies in ([], proxies_before(other)) and known_as & wanted
        }
        names = [name for name in users if users[name] == user] or list(users)
        if len(names) > 1:
            listed = shorten(", ".join(names), 200)
            raise QuayError("invalid_arguments", f"That address is registered as {listed}. Name one of them.")
        return self.hosts[names[0]] if names else None

    @cached_property
    def _locations(self) -> list[tuple[str, Sequence[Server], set[str]]]:
        routes = [servers_for(host.settings.section(SshHost)) for host in self.hosts.values()]
        with ThreadPoolExecutor(PARALLEL_LOOKUPS) as lookups:
            return list(zip(self.hosts, routes, lookups.map(names_and_addresses, routes), strict=True))


def names_and_addresses(servers: Sequence[Server]) -> set[str]:
    """Return the last server's name and IP addresses. A name behind a proxy is not resolved, as its DNS may differ."""
    name = servers[-1].hostname.lower().rstrip(".")
    found = {name}
    with suppress(OSError, ValueError):
        for *_, socket_address in socket.getaddrinfo(
            name, None, flags=socket.AI_NUMERICHOST if proxies_before(servers) else 0
        ):
            address = ipaddress.ip_address(socket_address[0])
            mapped = address.ipv4_mapped if isinstance(address, ipaddress.IPv6Address) else None
            found.add(str(mapped or address))
    return found
