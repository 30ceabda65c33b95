"""`shellquay approve`."""

import asyncio
import json
import sys
import time
from argparse import ArgumentParser, Namespace
from dataclasses import asdict, replace

from shellquay import PendingApproval, QuayError, Runtime, Subcommand, shorten, table
from shellquay_approve.console import Console
from shellquay_approve.keyboard import Keyboard

POLL_SEC = 0.2
SETTLE_SEC = 2
"""A pause after a question vanishes, so that an answer meant for it can't land on the next one."""
FITS_ON_SCREEN = (15, 1000)
"""Lines and characters."""
_ANSWERED = {True: "Approved. It runs once, now or when the agent repeats its call.", False: "Refused."}


def _configure(parser: ArgumentParser, runtime: Runtime) -> None:
    instead = parser.add_mutually_exclusive_group()
    instead.add_argument("--list", action="store_true", help="list the open requests, and exit")
    instead.add_argument("--yes", metavar="ID", help="approve one request, and exit; needs a terminal")
    instead.add_argument("--no", metavar="ID", help="refuse one request, and exit")
    parser.add_argument("--json", action="store_true", help="list them as JSON")


async def _approve(runtime: Runtime, arguments: Namespace) -> int:
    console = Console(runtime.config)
    requests = await console.peek()
    for pid in console.servers.silent:
        _say(
            f"The server with pid {pid} doesn't reply. If its client is suspended, resume it and use another terminal."
        )
    if arguments.list or (arguments.json and arguments.yes is arguments.no is None):
        _list(runtime, requests, arguments.json)
    elif arguments.no is not None:
        await _answer(console, arguments.no, False)
    elif not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise QuayError("approval_unavailable", "Approving needs a person at a terminal, and this is not one.")
    elif arguments.yes is not None:
        await _answer(console, arguments.yes, True)
    else:
        await console.pending()  # From here on, calls wait for us.
        _say("Requests for approval appear here. Ctrl-C quits.")
        try:
            await _attend(console, Keyboard())
        except EOFError:
            _say("")
    return 0


def _list(runtime: Runtime, requests: list[PendingApproval], as_json: bool) -> None:
    """A listing may end up in a file, so secrets are masked."""
    masked = [replace(each, prompt=runtime.masker.text(each.prompt)) for each in requests]
    if as_json:
        print(json.dumps([asdict(each) for each in masked]))
    elif masked:
        rows = [["ID", "EXPIRES IN", "WHERE", "ACTION"]]
        for each in masked:
            action, where, _ = each.prompt.split("\n", 2)
            rows.append([each.id, _left(each.expires_at), where.removeprefix("Host: "), action])
        print(table(rows))
    else:
        _say("No request is waiting.")


async def _answer(console: Console, request_id: str, approved: bool) -> None:
    if not await console.answer(request_id, approved):
        raise QuayError(
            "invalid_arguments",
            f"No request {shorten(request_id, 40)!r} is open. See `shellquay approve --list`.",
        )
    _say(_ANSWERED[approved])


async def _attend(console: Console, keyboard: Keyboard) -> None:
    while True:
        requests = await console.pending()
        if not requests:
            await keyboard.line(POLL_SEC)
            continue
        request = requests[0]
        _show(request, len(requests) - 1)
        approved = await _decision(console, keyboard, request)
        try:
            if approved is not None and await console.answer(request.id, approved):
                _say(_ANSWERED[approved])
                continue
            _say(f"\nRequest {request.id} has expired, was withdrawn, or was answered elsewhere.")
        except QuayError as error:
            _say(error.message)  # One silent server must not end the console for the others.
        await asyncio.sleep(SETTLE_SEC)


def _show(request: PendingApproval, others: int) -> None:
    more = f"; {others} more waiting" if others else ""
    _say(f"\a\n--- Request {request.id}, expires in {_left(request.expires_at)}{more} ---\n{request.prompt}")
    lines = request.prompt.split("\n")
    if len(lines) > FITS_ON_SCREEN[0] or len(request.prompt) > FITS_ON_SCREEN[1]:
        _say("\n".join(["--- In short (scroll up for the whole) ---", *lines[:3]]))


async def _decision(console: Console, keyboard: Keyboard, request: PendingApproval) -> bool | None:
    """The person's answer, or None if the request closes first."""
    keyboard.discard()
    _say("Run it? [y/N] ", end="")
    while (line := await keyboard.line(POLL_SEC)) is None:
        if all(each.id != request.id for each in await console.pending()):
            return None
    return line.lower() in ("y", "yes")


def _left(expires_at: float) -> str:
    seconds = max(0, expires_at - time.time())
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def _say(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


COMMAND = Subcommand("approve", "answer pending approvals", _approve, _configure)
