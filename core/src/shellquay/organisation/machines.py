"""All the names of a host's machine, so that a policy for one of them holds under the others."""

import asyncio
import socket
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from shellquay.contracts.hosts import Host, Machine
from shellquay.errors import QuayError
from shellquay.organisation.policy import HostNames, OrganisationPolicy

_LOOK_UP_AGAIN_SEC = 300


class Machines:
    def __init__(self, policy: OrganisationPolicy, registered: Iterable[Host]) -> None:
        self._named_by_id: dict[tuple[str, str], set[str]] = {}
        self._named = [host for host in registered if policy.matches([host.name])]
        for host in self._named:
            for each in _machine(host).ids:
                self._named_by_id.setdefault((host.transport.name, each), set()).add(host.name)

    def names(self, host: Host) -> HostNames:
        machine = _machine(host)
        twins = (name for each in machine.ids for name in self._named_by_id.get((host.transport.name, each), ()))
        return HostNames(machine.names, {host.name, *machine.aliases, *twins})

    async def look_up(self, host: Host, learnt: Callable[[Host], None]) -> bool:
        """Learn about the host, and the registered ones that may be the same machine. False if that isn't due.

        `learnt` is called for each host whose names have changed.
        """
        if host.transport.is_local or time.monotonic() < host.cache.machine_expires:
            return False
        others = [each for each in self._named if each.transport is host.transport and each.cache is not host.cache]
        unknown = [each for each in others if each.cache.machine is None]
        if unknown:
            unknown = list(await host.transport.may_share_machine(host, unknown))
        await asyncio.gather(_look_up(host, learnt), *(_try_look_up(each, learnt) for each in unknown))
        host.cache.machine_expires = time.monotonic() + _LOOK_UP_AGAIN_SEC
        return True


def _machine(host: Host) -> Machine:
    if host.transport.is_local:
        return Machine((host.transport.name, "localhost", socket.gethostname()))
    return host.cache.machine or host.transport.machine(host)


async def _look_up(host: Host, learnt: Callable[[Host], None]) -> None:
    before = _machine(host)
    host.cache.machine = await host.transport.look_up_machine(host)
    if host.cache.machine != before:
        learnt(host)


async def _try_look_up(host: Host, learnt: Callable[[Host], None]) -> None:
    """Another host's fault doesn't stop this call."""
    with suppress(QuayError):
        await _look_up(host, learnt)
