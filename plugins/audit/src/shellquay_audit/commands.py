"""`shellquay history` and `shellquay audit verify`."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from datetime import datetime
from typing import Any, get_args

from shellquay import Application, QuayError, Subcommand, printable, shorten, table


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError("must be a whole number above 0")
    return int(text)


def _configure_history(parser: ArgumentParser, runtime: Application) -> None:
    from shellquay_audit.query import GradeName, OutcomeName, make_filter

    def time_argument(text: str) -> str:
        try:
            make_filter(text, None, None)
        except QuayError as error:
            raise ArgumentTypeError(error.message.removeprefix("since: ")) from None
        return text

    parser.add_argument("--text", help="only actions with this text in their command, output or message, in any case")
    parser.add_argument("--host", help="only actions on this host")
    parser.add_argument("--since", type=time_argument, metavar="TIME", help="an age (2h, 7d), a date or a time")
    parser.add_argument("--until", type=time_argument, metavar="TIME", help="as --since; a date includes its day")
    parser.add_argument("--grade", choices=get_args(GradeName))
    parser.add_argument("--tool", help="only actions of this tool, such as upload")
    parser.add_argument("--outcome", choices=get_args(OutcomeName))
    parser.add_argument("--principal", help="only actions of this principal: owner, or a grant id")
    parser.add_argument("--limit", type=_positive, default=20, help="entries on a page (default: 20)")
    parser.add_argument("--cursor", help="continue after an earlier page")
    parser.add_argument("--json", action="store_true", help="print whole entries as JSON")


async def _history(runtime: Application, arguments: Namespace) -> int:
    from shellquay_audit.files import LogFiles
    from shellquay_audit.history import page
    from shellquay_audit.index import INDEXED_FIELDS
    from shellquay_audit.query import make_filter

    equal = {name: getattr(arguments, name) for name in INDEXED_FIELDS}
    wanted = make_filter(arguments.since, arguments.until, None, arguments.text, **equal)
    found = await page(LogFiles(runtime.home), wanted, arguments.limit, arguments.cursor)
    if arguments.json:
        print(json.dumps(found))
        return 0
    if found["entries"]:
        print(table([["TIME", "HOST", "GRADE", "OUTCOME", "COMMAND"], *map(_row, found["entries"])]))
    else:
        print("No entries.", file=sys.stderr)
    if found["skipped"]:
        print(f"Skipped {_count(found['skipped'], 'unreadable line')}.", file=sys.stderr)
    if found["next_cursor"]:
        print(f"For older entries, add: --cursor {found['next_cursor']}", file=sys.stderr)
    return 0


def _row(entry: dict[str, Any]) -> list[str]:
    time, outcome = entry["time"], entry.get("outcome", "")
    with suppress(ValueError, OverflowError, OSError):
        time = f"{datetime.fromisoformat(time).astimezone():%Y-%m-%d %H:%M:%S}"
    if outcome == "failed" and "exit_code" in entry:
        outcome = f"exit {entry['exit_code']}"
    elif "refused_by" in entry:
        outcome = f"refused by {shorten(entry['refused_by'], 40)}"
    command = entry.get("command", f"({entry['tool']}; not recorded)")
    return [time, shorten(entry["host"], 40), entry.get("grade", ""), outcome, shorten(command, 200)]


def _configure_audit(parser: ArgumentParser, runtime: Application) -> None:
    verify = parser.add_subparsers(required=True, metavar="ACTION").add_parser(
        "verify", help="check that no record was changed, removed or moved", allow_abbrev=False
    )
    verify.add_argument(
        "--from", dest="first", type=_positive, default=1, metavar="N", help="start at the file with this number"
    )
    verify.add_argument("--expect", metavar="HASH", help="a head hash from an earlier run that must still be present")
    verify.add_argument("--json", action="store_true", help="print JSON")


async def _verify(runtime: Application, arguments: Namespace) -> int:
    from shellquay_audit.files import LogFiles
    from shellquay_audit.verify import verify

    try:
        report = await verify(LogFiles(runtime.home), arguments.first, arguments.expect)
    except OSError as error:
        raise QuayError("audit_unavailable", f"The audit log can't be read: {error}.") from error
    if arguments.json:
        print(json.dumps({"ok": not report.problems, **vars(report)}))
    else:
        for problem in report.problems:
            print(printable(problem))
        torn = f"; skipped {_count(report.torn, 'torn line')}" if report.torn else ""
        counts = f"{_count(report.records, 'record')} in {_count(report.files, 'file')}{torn}"
        print(f"The chain is {'BROKEN' if report.problems else 'intact'}: {counts}.")
        if report.head:
            print(f"Head: {report.head}")
    return 1 if report.problems else 0


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


COMMANDS = [
    Subcommand("history", "list past actions, newest first", _history, _configure_history),
    Subcommand("audit", "verify the audit log", _verify, _configure_audit),
]
