"""The route to a host: the servers to log in to, in order."""

import getpass
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shellquay import Config, QuayError
from shellquay_ssh.addresses import Address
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


def servers_for(host: SshHost) -> tuple[Server, ...]:
    """Return the jump hosts and the host itself. Like `plan_route`, this reads files, so call it in a thread."""
    options = look_up(host.ssh_alias or host.hostname, host.user, host.port, host.ssh_alias and host.hostname)
    return _servers(options, host.hostname, host.proxy_jump)


def plan_route(config: Config, host: SshHost) -> Route:
    def hop(server: Server, pinned: str | None = None, expected: str | None = None) -> Hop:
        return Hop(
            **vars(server), policy=policy_for(config, server.options, server.hostname, server.port, pinned, expected)
        )

    *jumps, end = servers_for(host)
    last = replace(
        hop(end, host.fingerprint, host.from_caller.fingerprint if host.from_caller else None),
        key_path=setting_path(config, host.key_path) if host.key_path else None,
        password=host.password,
    )
    return Route((*map(hop, jumps), last), host.connect_timeout_sec, host.keepalive_sec)


def _servers(options: SshConfig, name: str, jumps: str | None, depth: int = 1) -> tuple[Server, ...]:
    """Return the route that ends at `name`. Without `jumps`, the host's own options name its jump hosts."""
    jumps, command = (jumps, None) if jumps else options.proxy()
    user = options.text("User") or getpass.getuser()
    server = Server(options.text("Hostname") or name, int(options.text("Port") or 22), user, options, command)
    if not jumps or jumps == "none":
        return (server,)
    if depth == MAX_HOPS:
        raise QuayError("config_invalid", f"ProxyJump {jumps} loops, or makes more than {MAX_HOPS} hops.")
    earlier, _, nearest = jumps.rpartition(",")
    try:
        jump = Address.parse(nearest.strip())
    except ValueError as error:
        raise QuayError("config_invalid", f"The jump host {nearest!r} is invalid: {error}.") from error
    return (*_servers(look_up(jump.host, jump.user, jump.port), jump.host, earlier, depth + 1), server)
