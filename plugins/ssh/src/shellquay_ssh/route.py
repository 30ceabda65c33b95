"""The servers to log in to, in order, to reach a host."""

import getpass
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from shellquay import Config, QuayError
from shellquay_ssh.addresses import Address
from shellquay_ssh.hostkeys import Trust, trust_for
from shellquay_ssh.settings import SshHost, setting_path
from shellquay_ssh.sshconfig import SshConfig, look_up

MAX_HOPS = 8


@dataclass(frozen=True)
class Stop:
    """A server on the way, as the settings and ~/.ssh/config describe it."""

    hostname: str
    port: int
    user: str
    options: SshConfig
    proxy_command: str | None

    def __str__(self) -> str:
        return str(Address(self.hostname, self.user, self.port))


@dataclass(frozen=True)
class Hop(Stop):
    """A stop, with what it takes to log in there."""

    trust: Trust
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
        way = way_to(self.hops)
        return f"{self.last} through {', '.join(way)}" if way else str(self.last)


def way_to(stops: Sequence[Stop]) -> list[str]:
    """What lies between this machine and the last stop."""
    command = stops[0].proxy_command
    return [*([f"the command `{command}`"] if command else []), *map(str, stops[:-1])]


def trace(host: SshHost) -> tuple[Stop, ...]:
    """It reads files, as `plan` does: call both in a thread."""
    options = look_up(host.ssh_alias or host.hostname, host.user, host.port, host.ssh_alias and host.hostname)
    return _stops(options, host.hostname, host.proxy_jump)


def plan(config: Config, host: SshHost) -> Route:
    def hop(stop: Stop, pinned: str | None = None, expected: str | None = None) -> Hop:
        return Hop(**vars(stop), trust=trust_for(config, stop.options, stop.hostname, stop.port, pinned, expected))

    *jumps, end = trace(host)
    last = replace(
        hop(end, host.fingerprint, host.from_caller.fingerprint if host.from_caller else None),
        key_path=setting_path(config, host.key_path) if host.key_path else None,
        password=host.password,
    )
    return Route((*map(hop, jumps), last), host.connect_timeout_sec, host.keepalive_sec)


def _stops(options: SshConfig, name: str, jumps: str | None, depth: int = 1) -> tuple[Stop, ...]:
    """The stops that end with `name`. Without `jumps`, its own options say what comes before it."""
    jumps, command = (jumps, None) if jumps else options.proxy()
    user = options.text("User") or getpass.getuser()
    stop = Stop(options.text("Hostname") or name, int(options.text("Port") or 22), user, options, command)
    if not jumps or jumps == "none":
        return (stop,)
    if depth == MAX_HOPS:
        raise QuayError("config_invalid", f"ProxyJump {jumps} loops, or makes more than {MAX_HOPS} hops.")
    earlier, _, nearest = jumps.rpartition(",")
    try:
        jump = Address.parse(nearest.strip())
    except ValueError as error:
        raise QuayError("config_invalid", f"The jump host {nearest!r} is invalid: {error}.") from error
    return (*_stops(look_up(jump.host, jump.user, jump.port), jump.host, earlier, depth + 1), stop)
