"""The servers to log in to, in order, to reach a host."""

import getpass
from dataclasses import dataclass, field, replace
from pathlib import Path

from shellquay import Config, QuayError
from shellquay_ssh.addresses import Address
from shellquay_ssh.hostkeys import Trust, trust_for
from shellquay_ssh.settings import SshHost, setting_path
from shellquay_ssh.sshconfig import SshConfig, look_up

MAX_HOPS = 8


@dataclass(frozen=True)
class Hop:
    hostname: str
    port: int
    user: str
    options: SshConfig
    trust: Trust
    proxy_command: str | None = None
    key_path: Path | None = None
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return str(Address(self.hostname, self.user, self.port))


@dataclass(frozen=True)
class Route:
    hops: tuple[Hop, ...]
    connect_timeout_sec: float
    keepalive_sec: float

    @property
    def last(self) -> Hop:
        return self.hops[-1]

    @property
    def way(self) -> list[str]:
        """What lies between this machine and the host."""
        command = self.hops[0].proxy_command
        return [*([f"the command `{command}`"] if command else []), *map(str, self.hops[:-1])]

    def __str__(self) -> str:
        return f"{self.last} through {', '.join(self.way)}" if self.way else str(self.last)


def plan(config: Config, host: SshHost) -> Route:
    """It reads files: call it in a thread."""
    options = look_up(host.ssh_alias or host.hostname, host.user, host.port, host.ssh_alias and host.hostname)
    expected = host.from_caller.fingerprint if host.from_caller else None
    last = replace(
        _hop(config, options, host.hostname, host.fingerprint, expected),
        key_path=setting_path(config, host.key_path) if host.key_path else None,
        password=host.password,
    )
    return Route(_with_jumps(config, last, host.proxy_jump), host.connect_timeout_sec, host.keepalive_sec)


def _hop(config: Config, options: SshConfig, name: str, pinned: str | None = None, expected: str | None = None) -> Hop:
    hostname = options.text("Hostname") or name
    port = int(options.text("Port") or 22)
    trust = trust_for(config, options, hostname, port, pinned, expected)
    return Hop(hostname, port, options.text("User") or getpass.getuser(), options, trust)


def _with_jumps(config: Config, hop: Hop, jumps: str | None, depth: int = 1) -> tuple[Hop, ...]:
    """The hops that end with `hop`. Without `jumps`, its own options say what comes before it."""
    jumps, command = (jumps, None) if jumps else hop.options.proxy()
    if not jumps or jumps == "none":
        return (replace(hop, proxy_command=command),)
    if depth == MAX_HOPS:
        raise QuayError("config_invalid", f"ProxyJump {jumps} loops, or makes more than {MAX_HOPS} hops.")
    earlier, _, nearest = jumps.rpartition(",")
    try:
        address = Address.parse(nearest.strip())
    except ValueError as error:
        raise QuayError("config_invalid", f"The jump host {nearest!r} is invalid: {error}.") from error
    jump = _hop(config, look_up(address.host, address.user, address.port), address.host)
    return (*_with_jumps(config, jump, earlier, depth + 1), hop)
