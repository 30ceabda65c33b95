"""Exporting a backlog to rsyslog and to an OTLP receiver, and what exporting costs a command."""

import argparse
import os
import resource
import subprocess
import tempfile
from pathlib import Path

from bench_audit import write_log

from support.log_receivers import OtlpReceiver, free_port, rsyslog
from support.stdio import SHELLQUAY, StdioServer, scratch_home
from support.timing import report, timed


def time_backlog(name, entries, **settings):
    with scratch_home(**settings) as (home, environment):
        write_log(home / ".shellquay", entries)
        cpu = sum(os.times()[2:4])
        samples = timed(
            lambda _: subprocess.run([*SHELLQUAY, "export"], env=environment, capture_output=True, check=True)
        )
        peak_mb = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
        cost = f"{sum(os.times()[2:4]) - cpu:.1f} s of CPU, at most {peak_mb:.0f} MB"
        report(f"shellquay export: {2 * entries:,} records to {name}", samples, cost)


def time_commands(name, **settings):
    with scratch_home(**settings) as (_, environment), StdioServer(env=environment) as server:
        session = server.call("session_create")["session_id"]
        samples = timed(lambda n: server.call("session_exec", session_id=session, command=f"echo {n}"), 1000)
        report(f"a command, {name}", samples)


def main(entries=100_000):
    with tempfile.TemporaryDirectory() as folder, rsyslog(Path(folder)) as syslog, OtlpReceiver() as collector:
        time_commands("no export")
        time_commands("collector up", export_otlp=collector.url)
        time_commands("collector down", export_otlp=f"http://127.0.0.1:{free_port()}")
        for count in (10, entries):
            time_backlog("rsyslog over TLS", count, export_syslog=syslog.urls["tls"], **syslog.tls)
            time_backlog("OTLP", count, export_otlp=collector.url)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, default=100_000)
    main(parser.parse_args().entries)
