"""`shellquay watch`: starts the full-screen viewer or the plain stream."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import AsyncIterator
from typing import Any

from shellquay import Application, AuditTrail, QuayError, Subcommand

VIEWER_BACKLOG = 5000
STREAM_BACKLOG = 20


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError("must be a whole number")
    return int(text)


def _configure(parser: ArgumentParser, runtime: Application) -> None:
    parser.add_argument("--follow", action="store_true", help="print a plain stream instead")
    parser.add_argument("--json", action="store_true", help="print the stream as JSON Lines")
    backlog = f"start with this many past events (default: {VIEWER_BACKLOG}; in a stream, {STREAM_BACKLOG})"
    parser.add_argument("--backlog", type=_count, metavar="N", help=backlog)


async def _watch(runtime: Application, arguments: Namespace) -> int:
    trail = next((sink for sink in runtime.audit_sinks if isinstance(sink, AuditTrail)), None)
    if trail is None:
        raise QuayError("audit_unavailable", "watch reads the audit log. Install and enable the audit plugin.")
    streaming = arguments.follow or arguments.json
    if not streaming and not (sys.stdin.isatty() and sys.stdout.isatty()):
        print("shellquay: the viewer needs a terminal. For a plain stream, add --follow.", file=sys.stderr)
        return 2
    default = STREAM_BACKLOG if streaming else VIEWER_BACKLOG
    events = trail.follow(default if arguments.backlog is None else arguments.backlog)
    try:
        return await (_stream(events, arguments.json) if streaming else _view(events, runtime))
    except BrokenPipeError:
        raise
    except OSError as error:
        raise QuayError("audit_unavailable", f"The audit log can't be read: {error}.") from error


async def _stream(events: AsyncIterator[dict[str, Any]], as_json: bool) -> int:
    from shellquay_watch.stream import plain_lines

    last_id = None
    async for event in events:
        lines = [json.dumps(event)] if as_json else plain_lines(event, follows_intent=event["id"] == last_id)
        print("\n".join(lines), flush=True)
        last_id = event["id"]
    return 0


async def _view(events: AsyncIterator[dict[str, Any]], runtime: Application) -> int:
    from shellquay_watch.app import WatchApp

    app = WatchApp(events, runtime.approval_queues)
    await app.run_async()
    if app.failure:
        raise app.failure
    return app.return_code or 0


COMMAND = Subcommand("watch", "follow the sessions of all running servers", _watch, _configure)
