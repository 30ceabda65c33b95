"""The names of an SSH host's machine, for the host-name patterns of an organisation's policy."""

import ipaddress
import socket
from collections.abc import Collection, Sequence
from contextlib import suppress

from shellquay import DEFAULT_HOST, Host, Machine
from shellquay_ssh.settings import SshHost

_THIS_MACHINE = frozenset(["localhost", "127.0.0.1", "::1"])
_PORT = 22


def as_written(host: SshHost) -> Machine:
    return _machine([host.hostname], [host.ssh_alias or host.hostname], host.port or _PORT)


def look_up(host: SshHost) -> Machine:
    """This reads ~/.ssh/config and queries DNS, so call it in a thread."""
    from shellquay_ssh.route import names_and_addresses, proxies_before, servers_for

    servers = servers_for(host)
    names, aliases = names_and_addresses(servers), {host.hostname, host.ssh_alias or host.hostname}
    for address in () if proxies_before(servers) else names:
        with suppress(OSError, ValueError):
            name, others, _ = socket.gethostbyaddr(str(ipaddress.ip_address(address)))
            aliases.update([name, *others])
    return _machine(names, aliases, servers[-1].port)


def may_share_machine(host: SshHost, others: Sequence[Host]) -> Sequence[Host]:
    """Like `look_up`, call it in a thread."""
    from shellquay_ssh.candidates import at_address
    from shellquay_ssh.route import servers_for

    return at_address(others, servers_for(host))


def _machine(names: Collection[str], aliases: Collection[str], port: int) -> Machine:
    own, other = ({name.lower().rstrip(".") for name in each} for each in (names, aliases))
    # Another port on this machine is usually forwarded to somewhere else.
    if port == _PORT and own & _THIS_MACHINE:
        other.add(DEFAULT_HOST)
    return Machine(tuple(sorted(own)), tuple(sorted(other - own)), tuple(f"{name} {port}" for name in sorted(own)))
