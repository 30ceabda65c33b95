"""The cost of recording, and of reading a log of a million entries (about 1 GB, in a scratch folder)."""

import argparse
import asyncio
import json
import os
import random
import subprocess
import time
from datetime import UTC, datetime, timedelta
from unittest import mock

from shellquay.assembly import Assembly
from shellquay_audit import records
from shellquay_audit.files import LogFiles
from support.stdio import SHELLQUAY, StdioServer, scratch_home
from support.timing import report, timed

START = datetime(2026, 1, 1, tzinfo=UTC)
YEAR = timedelta(days=365)


def action(n, chance):
    where = {"host": f"host{chance.randrange(8)}", "session_id": f"ses_{chance.randrange(64):012x}", "cwd": "/srv/app"}
    what = {"command": f"grep -c pattern{n} logs/app.log", "grade": "safe", "reasons": ["grep changes no files"]}
    if n % 50_000 == 7:
        what["grade"] = "destructive"
    intent = {"event": "intent", "id": f"{n:016x}", "principal": "owner", "client": "bench", "tool": "exec"}
    intent |= where | what
    ending = {"event": "result", "outcome": "ok", "duration_ms": 2, "exit_code": 0, "stdout": f"{n}\n" * 8}
    return intent, intent | ending


def write_log(home, entries):
    """A year of work, written faster than a server could, and without the summaries that one would keep."""
    files, chance, head, number, lines = LogFiles(home), random.Random(1), records.CHAIN_START, 1, []
    files.folder.mkdir()
    for n in range(entries):
        stamp = {"v": 1, "time": records.timestamp(START + YEAR * n / entries), "pid": 1, "server": "0"}
        for event in action(n, chance):
            line, head = records.add_hashes(records.encode(stamp | event), head)
            lines.append(line)
        if len(lines) >= 16_000 or n == entries - 1:
            files.path(number).write_bytes(b"".join(lines))
            number, lines = number + 1, []


async def time_the_sink():
    runtime = Assembly()
    (sink,), host = runtime.audit_sinks, runtime.hosts.registered()["local"]
    chance = random.Random(1)
    for name, count, extra in [
        ("a short command", 10_000, {}),
        ("4,000 characters of output", 2000, {"stdout": "output é\n" * 222, "stderr": "an error\n" * 222}),
        ("a 1 MiB command", 10, {"command": "echo 'x'\n" * (2**20 // 9)}),
    ]:
        events = [event | extra for n in range(count) for event in action(n, chance)]
        samples, cpu = [], time.process_time()
        for event in events:
            started = time.perf_counter()
            await sink.record(event, host)
            samples.append(time.perf_counter() - started)
        await runtime.close()
        each = (time.process_time() - cpu) / len(events) * 1e6
        report(f"record an event: {name}", samples, f"{each:.0f} µs of CPU with indexing")


def time_history(server):
    for name, filters in {
        "first page": {},
        "one host": {"host": "host3"},
        "until half a year ago": {"until": "2026-07-01"},
        "one day long ago": {"since": "2026-02-01", "until": "2026-02-01", "host": "host3"},
        "a match in 50,000": {"grade": "destructive"},
        "no match": {"outcome": "timed_out"},
        "common text": {"text": "GREP -c"},
        "text in the oldest entry": {"text": "pattern0 "},
        "text that is not ASCII, no match": {"text": "Жук"},
        "text in one month, no match": {"text": "kubectl", "since": "2026-12-01"},
    }.items():
        samples = timed(lambda _, filters=filters: server.call("history", **filters), 5)
        report(f"history: {name}", samples, f"{len(server.call('history', **filters)['entries'])} entries")
    cursor = server.call("history", until="2026-02-01")["next_cursor"]
    report("history: a page near the start", timed(lambda _: server.call("history", cursor=cursor), 5))


def time_commands_beside_a_search(server):
    session = server.call("session_create")["session_id"]
    began = time.perf_counter()
    search = server.send("tools/call", {"name": "history", "arguments": {"outcome": "timed_out"}})
    samples, searching = [], True
    while searching:
        started = time.perf_counter()
        arguments = {"session_id": session, "command": f"echo {len(samples)}"}
        server.send("tools/call", {"name": "session_exec", "arguments": arguments})
        if server.read()["id"] == search:
            searching = False
            server.read()
        samples.append(time.perf_counter() - started)
    report("history: no match, with every summary deleted", [time.perf_counter() - began])
    report("a command in another session meanwhile", samples)


def main(entries=1_000_000):
    with scratch_home() as (_, environment), mock.patch.dict(os.environ, environment, clear=True):
        asyncio.run(time_the_sink())
    with scratch_home() as (home, environment):

        def command(*argv):
            return subprocess.run([*SHELLQUAY, *argv], env=environment, capture_output=True, check=True).stdout

        report("shellquay history: empty log", timed(lambda _: command("history"), 3))
        write_log(home / ".shellquay", entries)
        with StdioServer(env=environment) as server:
            time_commands_beside_a_search(server)
            time_history(server)
        report(f"shellquay history: {entries:,} entries", timed(lambda _: command("history"), 3))
        report("shellquay history: a match in 50,000", timed(lambda _: command("history", "--grade=destructive"), 3))
        found = {}
        samples = timed(lambda _: found.update(json.loads(command("audit", "verify", "--json"))))
        report("shellquay audit verify", samples, f"{found['records']:,} records")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=1_000_000)
    main(parser.parse_args().entries)
