"""`shellquay doctor`: what is wrong, and how to fix it."""

import json
import os
import sys
import threading
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path

from shellquay import Application, Health, QuayError, Subcommand, table

GRACE_SEC = 3
"""How long past the timeout the event loop gets to report and clean up, before a thread takes over."""


def _configure(parser: ArgumentParser, runtime: Application | None) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument(
        "--timeout", type=_seconds, default=30, metavar="SECONDS", help="give up on a check after this (30)"
    )


def _seconds(text: str) -> float:
    if not (text.replace(".", "", 1).isdecimal() and 0 < float(text) <= 3600):
        raise ArgumentTypeError("give a number of seconds, above 0 and up to 3600")
    return float(text)


async def _doctor(runtime: Application, arguments: Namespace) -> int:
    from shellquay_doctor.runner import CheckRunner

    runner = CheckRunner(runtime, arguments.timeout)
    statuses: list[int] = []
    reporting = threading.Lock()

    def report_once() -> int:
        with reporting:
            if not statuses:
                statuses.append(_report(runner.findings(), _masking(runtime), arguments.json))
            return statuses[0]

    # A check may block the loop, ignore cancellation or leave a thread behind. The command must still end.
    watchdog = threading.Timer(arguments.timeout + GRACE_SEC, lambda: os._exit(report_once()))
    watchdog.daemon = True
    watchdog.start()
    await runner.run()
    return report_once()


def _report_failed_start(error: QuayError, home: Path, argv: list[str]) -> int:
    """Report that the plugins can't be loaded, and run the checks that need none."""
    from shellquay_doctor.setup import cannot_start, check_permissions

    parser = ArgumentParser(prog="shellquay doctor", description=COMMAND.help, allow_abbrev=False)
    _configure(parser, None)
    return _report([cannot_start(error.message), *check_permissions(home)], str, parser.parse_args(argv).json)


def _masking(runtime: Application) -> Callable[[str], str]:
    try:
        return runtime.masker.text
    except QuayError:
        return str


def _report(found: list[Health], mask: Callable[[str], str], as_json: bool) -> int:
    found = [replace(each, message=mask(each.message), mend=mask(each.mend)) for each in found]
    found = found or [Health("settings", "failed", "a plugin hangs at start-up", "Find it with disabled_plugins.")]
    counts = Counter(each.status for each in found)
    if as_json:
        print(json.dumps([asdict(each) for each in found]), flush=True)
    else:
        rows = []
        for each in found:
            rows.append([each.status.replace("failed", "FAILED"), each.subject, each.message])
            if each.mend and each.status != "ok":
                rows.append(["", "", f"-> {each.mend}"])
        print(table(rows), flush=True)
        print(f"{counts['ok']} ok, {counts['warning']} with a warning, {counts['failed']} failed.", file=sys.stderr)
    return int(counts["failed"] > 0)


COMMAND = Subcommand("doctor", "say what is wrong, and how to fix it", _doctor, _configure, _report_failed_start)
