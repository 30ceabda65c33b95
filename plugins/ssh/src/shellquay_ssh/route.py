"""The route to a host: the servers to log in to, in order."""

import ipaddress
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from asyncssh import SSHClientConnectionOptions

from shellquay import Config, QuayError
from shellquay_ssh.addresses import Address
from shellquay_ssh.connect_options import connect_options
from shellquay_ssh.hostkeys import HostKeyPolicy, policy_for
from shellquay_ssh.settings import SshHost, setting_path
from shellquay_ssh.sshconfig import SshConfig, look_up

MAX_HOPS = 8


@dataclass(frozen=True)
class Server:
    """A server on the route, as the settings and ~/.ssh/config describe it."""

    hostname: str
    port: int
    user: str
    options: SshConfig
    proxy_command: str | None

    def __str__(self) -> str:
        return str(Address(self.hostname, self.user, self.port))


@dataclass(frozen=True)
class Hop(Server):
    """A server, with the host key policy and credentials for logging in to it."""

    policy: HostKeyPolicy
    connect_options: SSHClientConnectionOptions
    key_path: Path | None = None
    password: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Route:
    hops: tuple[Hop, ...]
    connect_timeout_sec: float
    keepalive_sec: float

    @property
    def last(self) -> Hop:
        return self.hops[-1]

    def __str__(self) -> str:
        proxies = proxies_before(self.hops)
        return f"{self.last} through {', '.join(proxies)}" if proxies else str(self.last)


def proxies_before(servers: Sequence[Server]) -> list[str]:
    """Describe the ProxyCommand and jump hosts between this machine and the last server."""
    command = servers[0].proxy_command
    return [*([f"the command `{command}`"] if command else []), *map(str, servers[:-1])]


def names_and_addresses(servers: Sequence[Server]) -> set[str]:
    return addresses_of(servers[-1].hostname, bool(proxies_before(servers)))


def addresses_of(hostname: str, proxied: bool) -> set[str]:
    """Return the name and its IP addresses. A name behind a proxy is not resolved, as its DNS may differ."""
    name = hostname.lower().rstrip(".")
    found = {name}
    with suppress(OSError, ValueError):
        for *_, socket_address in socket.getaddrinfo(name, None, flags=socket.AI_NUMERICHOST if proxied else 0):
            address = ipaddress.ip_address(socket_address[0])
            mapped = address.ipv4_mapped if isinstance(address, ipaddress.IPv6Address) else None
            found.add(str(mapped or address))
    return found


def servers_for(host: SshHost) -> tuple[Server, ...]:
    """Return the jump hosts and the host itself. Like `plan_route`, this can block, so call it in a thread."""
    name, hostname = host.ssh_alias or host.hostname, host.ssh_alias and host.hostname
    return _servers(look_up(name, host.user, host.port, hostname, bool(host.proxy_jump)), host.proxy_jump)


def plan_route(config: Config, host: SshHost) -> Route:
    servers = servers_for(host)

    def hop(server: Server, pinned: str | None = None, expected: str | None = None) -> Hop:
        direct = server is servers[0] and not server.proxy_command
        return Hop(
            **vars(server),
            policy=policy_for(config, server.options, pinned, expected, direct),
            connect_options=connect_options(server.options, direct),
        )

    *jumps, end = servers
    last = replace(
        hop(end, host.fingerprint, host.from_caller.fingerprint if host.from_caller else None),
        key_path=setting_path(config, host.key_path) if host.key_path else None,
        password=host.password,
    )
    return Route((*map(hop, jumps), last), host.connect_timeout_sec, host.keepalive_sec)


def _servers(options: SshConfig, jumps: str | None, depth: int = 1) -> tuple[Server, ...]:
    """Return the route that ends at the host with these options. Without `jumps`, they name its jump hosts."""
    jumps, command = (jumps, None) if jumps else options.proxy()
    server = Server(options.hostname, options.port, options.user, options, command)
    if not jumps or jumps == "none":
        return (server,)
    if depth == MAX_HOPS:
        raise QuayError("config_invalid", f"ProxyJump {jumps} loops, or makes more than {MAX_HOPS} hops.")
    earlier, _, nearest = jumps.rpartition(",")
    try:
        jump = Address.parse(nearest.strip())
    except ValueError as error:
        raise QuayError("config_invalid", f"The jump host {nearest!r} is invalid: {error}.") from error
    jump_options = look_up(jump.host, jump.user, jump.port, ignore_proxy=bool(earlier))
    return (*_servers(jump_options, earlier, depth + 1), server)
