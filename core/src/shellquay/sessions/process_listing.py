"""Sending signals on a host and listing its processes, over a separate channel."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from shellquay.contracts.hosts import Host, HostCache
from shellquay.errors import QuayError
from shellquay.programs import run_script
from shellquay.sessions.processes import LIST_PROCESSES, ProcessTable

_ANSWER_WITHIN_SEC = 15

Signals = list[tuple[str, int]]
"""Signal names with process ids, in the order of sending."""


@dataclass
class _Batch:
    signals: Signals = field(default_factory=list)
    shells: dict[int, int] = field(default_factory=dict)
    waiters: list[asyncio.Future[ProcessTable]] = field(default_factory=list)


@dataclass
class _Queue:
    waiting: _Batch = field(default_factory=_Batch)
    worker: asyncio.Task[None] | None = None


_queues: WeakKeyDictionary[HostCache, _Queue] = WeakKeyDictionary()


async def signal_and_list(host: Host, signals: Sequence[tuple[str, int]], shells: Mapping[int, int]) -> ProcessTable:
    """Send the signals, and then list the processes. `shells` maps shells to their supervisors.

    Requests for one host share a channel, so closing a hundred sessions costs a few listings and few descriptors.
    """
    queue = _queues.setdefault(host.cache, _Queue())
    table: asyncio.Future[ProcessTable] = asyncio.get_running_loop().create_future()
    queue.waiting.signals += signals
    queue.waiting.shells |= shells
    queue.waiting.waiters.append(table)
    if queue.worker is None:
        queue.worker = asyncio.create_task(_serve(host, queue))
    return await table


async def _serve(host: Host, queue: _Queue) -> None:
    try:
        while queue.waiting.waiters:
            batch, queue.waiting = queue.waiting, _Batch()
            outcome = await _send(host, batch)
            for waiter in batch.waiters:
                if not waiter.done():
                    waiter.set_exception(outcome) if isinstance(outcome, Exception) else waiter.set_result(outcome)
    finally:
        queue.worker = None


async def _send(host: Host, batch: _Batch) -> ProcessTable | Exception:
    kills = "".join(f"kill -{name} {pid}\n" for name, pid in batch.signals)
    shells = [f"{shell}:{supervisor}" for shell, supervisor in batch.shells.items()]
    try:
        listing = await run_script(
            host, kills + LIST_PROCESSES, shells, timeout_sec=_ANSWER_WITHIN_SEC, kept_shell=True
        )
    except Exception as error:
        return error
    table = ProcessTable.parse(listing.stdout)
    if not table.processes:
        return QuayError("unsupported_shell", f"Host {host.name} has neither /proc nor a `ps` to list processes with.")
    return table
