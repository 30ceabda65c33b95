"""Recognising a registered host by its address or its key, whatever a caller calls it."""

import ipaddress
import socket
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property

from shellquay import Config, Host, QuayError, shorten
from shellquay_ssh.route import Stop, plan, trace, way_to
from shellquay_ssh.settings import SshHost

PARALLEL_LOOKUPS = 16


class Directory:
    """It reads files and asks DNS on first need, so use it in a thread, and not for long."""

    def __init__(self, config: Config, hosts: Sequence[Host]) -> None:
        self._config = config
        self.hosts = {host.name: host for host in hosts}

    @cached_property
    def fingerprints(self) -> dict[str, str]:
        """The hosts' keys, each with its host's name."""
        found: dict[str, str] = {}
        for name, host in self.hosts.items():
            settings = host.settings.section(SshHost)
            pinned = [settings.fingerprint] if settings.fingerprint else None
            found |= dict.fromkeys(pinned or plan(self._config, settings).last.trust.fingerprints(), name)
        return found

    def at(self, stops: Sequence[Stop], user: str | None) -> Host | None:
        """The host at the last stop. Behind different proxies, one address is two machines."""
        way, wanted = way_to(stops), _spellings(stops)
        there = {
            name: other[-1].user
            for name, other, spellings in self._places
            if other[-1].port == stops[-1].port and way in ([], way_to(other)) and spellings & wanted
        }
        names = [name for name in there if there[name] == user] or list(there)
        if len(names) > 1:
            listed = shorten(", ".join(names), 200)
            raise QuayError("invalid_arguments", f"That address is registered as {listed}. Name one of them.")
        return self.hosts[names[0]] if names else None

    @cached_property
    def _places(self) -> list[tuple[str, Sequence[Stop], set[str]]]:
        traces = [trace(host.settings.section(SshHost)) for host in self.hosts.values()]
        with ThreadPoolExecutor(PARALLEL_LOOKUPS) as lookups:
            return list(zip(self.hosts, traces, lookups.map(_spellings, traces), strict=True))


def _spellings(stops: Sequence[Stop]) -> set[str]:
    """The host's name and IP addresses. Our DNS says nothing about names behind a proxy."""
    name = stops[-1].hostname.lower().rstrip(".")
    found = {name}
    with suppress(OSError, ValueError):
        for *_, place in socket.getaddrinfo(name, None, flags=socket.AI_NUMERICHOST if way_to(stops) else 0):
            address = ipaddress.ip_address(place[0])
            found.add(str(getattr(address, "ipv4_mapped", None) or address))
    return found
