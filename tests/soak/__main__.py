"""Put one server under long load and many faults, then kill servers at bad moments. Linux, as root, on loopback."""

import argparse
import asyncio
import statistics
import sys
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import psutil

from soak.client import require
from soak.crashes import CRASHES, during_a_settings_write
from soak.faults import FAULTS, ONE_OF_EACH
from soak.load import Load
from soak.rig import SESSIONS, rig
from support.dockerd import docker_missing
from support.sshd import why_unavailable

FLOODED_P99_MS = 50
SETTLE_WITHIN_SEC = 20
# Connections of a busy moment stay open for minutes, and bounded caches fill.
# A leak in each command or fault would be far beyond these.
SPARE_DESCRIPTORS, SPARE_PROCESSES, SPARE_CONNECTIONS, SPARE_MEGABYTES = 12, 4, 12, 30

_began = time.monotonic()


def say(text):
    print(f"{time.monotonic() - _began:6.1f} s  {text}", flush=True)


@dataclass
class Usage:
    descriptors: int
    processes: dict
    megabytes: float

    @property
    def programs(self):
        return Counter(each.partition(",")[0] for each in self.processes.values())

    def within(self, baseline):
        further = self.programs - baseline.programs
        return (
            self.descriptors <= baseline.descriptors + SPARE_DESCRIPTORS
            and further.pop("sshd", 0) <= SPARE_CONNECTIONS
            and further.total() <= SPARE_PROCESSES
            and not any(each.startswith("sleep,") for each in self.processes.values())
            and self.megabytes <= baseline.megabytes + SPARE_MEGABYTES
        )

    def __str__(self):
        return f"{self.descriptors} descriptors, {len(self.processes)} processes, {self.megabytes:.0f} MB"


async def usage_at_rest(load, baseline=None):
    process = psutil.Process(load.server.process.pid)
    deadline = time.monotonic() + SETTLE_WITHIN_SEC
    async with load.borrowing(load.workers):
        while True:
            usage = Usage(process.num_fds(), load.rig.processes(load.server), process.memory_info().rss / 2**20)
            if baseline is None or usage.within(baseline):
                say(f"{load.completed:,} commands: {usage}")
                return usage
            grown = f"from {baseline} to {usage}. Further processes: {dict(usage.programs - baseline.programs)}"
            require(time.monotonic() < deadline, f"the server grew {grown}")
            await asyncio.sleep(0.5)


async def disturb(load, commands, rounds):
    stretch = commands // (rounds + 1)
    await load.until(min(stretch, 2000))
    baseline = await usage_at_rest(load)
    for round_ in range(1, rounds + 1):
        await load.until(stretch * round_)
        for fault in FAULTS:
            say(f"{fault.__name__.replace('_', ' ')}: {await fault(load)}")
        usage = await usage_at_rest(load, baseline)
        if round_ == 1:
            baseline.megabytes = usage.megabytes  # The allocator keeps what the first burst of unread replies took.
    if load.completed < commands:
        await load.until(commands)
        await usage_at_rest(load, baseline)
    load.stopping = True


async def flood(load, host, count):
    """The p99 of one session's commands, in milliseconds, while another on its host prints without end."""
    flooder, other = load.on(host)[:2]
    job = await flooder.call("yes 'a line of a flood, with https://example.com/path in it'", wait_sec=0.2)
    require(job.get("running"), f"the flood did not start: {job}")
    samples = []
    for _ in range(count):
        started = time.perf_counter()
        await other.step(may_write=False)
        samples.append((time.perf_counter() - started) * 1000)
    killed = await load.server.call("job_kill", job_id=job["job_id"])
    require(killed.get("exit_code") == 130, f"the flood did not last: {killed}")
    await flooder.step()
    p99 = statistics.quantiles(samples, n=100, method="inclusive")[98]
    say(f"beside a flood on {host}: median {statistics.median(samples):.1f} ms, p99 {p99:.1f} ms")
    return p99


async def endure(hosts, options):
    async with hosts.server() as server:
        load = Load(hosts, server)
        await asyncio.gather(*(worker.open() for worker in load.workers))
        say(f"{len(load.workers)} sessions are open")
        async with asyncio.TaskGroup() as tasks:
            for worker in load.workers:
                tasks.create_task(worker.work(0.4 if options.short else 0))
            tasks.create_task(disturb(load, options.commands, options.rounds))
        slowest = max([await flood(load, host, 50 if options.short else 1000) for host in ONE_OF_EACH])
    ran = load.check_books()
    report = await hosts.verify_audit()
    require(not report["torn"], f"the audit log has torn lines: {report}")
    say(f"{ran:,} commands that write ran once each, and are among the {report['records']:,} records that verify")
    say(f"errors while a fault lasted: {dict(load.errors)}")
    return slowest


async def crash(hosts):
    interrupted = None
    for scenario in [*CRASHES, None]:
        async with hosts.server() as server:
            if interrupted:
                with suppress(StopAsyncIteration):
                    await interrupted.asend(server)
                say(f"SIGKILL {interrupted.__name__.replace('_', ' ')}: the next server found everything whole")
            if scenario:
                interrupted = scenario(hosts, server)
                await anext(interrupted)
            else:
                tries = await during_a_settings_write(hosts)
                result = await server.call("exec", host="after-the-crash", command="echo here")
                require(result.get("stdout") == "here\n", f"the host added after the crash: {result}")
                say(f"SIGKILL during a settings write (try {tries}): the settings are whole")
    await hosts.verify_audit()


async def soak(hosts, options):
    async with asyncio.timeout(options.minutes * 60):
        slowest = await endure(hosts, options)
        await crash(hosts)
    require(options.short or slowest < FLOODED_P99_MS, f"p99 beside a flood was {slowest:.0f} ms")
    say("passed")


def main():
    parser = argparse.ArgumentParser(prog="python -m soak", description=__doc__)
    parser.add_argument("--short", action="store_true", help="a small run for shared machines, which judges no timing")
    parser.add_argument("--commands", type=int, help="at least this many (default: 100000; short: 600)")
    parser.add_argument("--rounds", type=int, help="how often each fault happens (default: 5; short: 1)")
    parser.add_argument("--minutes", type=float, help="fail if it takes longer (default: 30; short: 5)")
    long_form, short_form = (100_000, 5, 30), (600, 1, 5)
    defaults = short_form if parser.parse_args().short else long_form
    parser.set_defaults(**dict(zip(("commands", "rounds", "minutes"), defaults, strict=True)))
    if reason := why_unavailable() or docker_missing():
        sys.exit(f"The soak can't run here: {reason}.")
    if parser.parse_args().short:
        SESSIONS.update({"local": 8, "ssh": 10, "docker": 4})  # Ten need a second SSH connection.
    with rig() as hosts:
        asyncio.run(soak(hosts, parser.parse_args()))


if __name__ == "__main__":
    main()
