"""`shellquay approve`: list and answer pending approval requests from a terminal."""

import asyncio
import json
import sys
import time
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import asdict, replace

from shellquay import PendingApproval, QuayError, Runtime, Subcommand, shorten, table
from shellquay_approve.console import ConsoleApprover
from shellquay_approve.line_reader import LineReader

POLL_SEC = 0.2
PAUSE_SEC = 2
"""The pause after a request disappears, so that a late answer to it isn't applied to the next request."""
MAX_PROMPT_SIZE = (15, 1000)
"""The most lines and characters that a prompt can have before a summary is printed below it."""
_ANSWERED = {True: "Approved. It runs once, now or when the agent repeats its call.", False: "Refused."}


def _configure(parser: ArgumentParser, runtime: Runtime) -> None:
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--list", action="store_true", help="list the open requests, and exit")
    modes.add_argument("--yes", metavar="ID", help="approve one request, and exit; needs a terminal")
    modes.add_argument("--no", metavar="ID", help="refuse one request, and exit")
    parser.add_argument("--json", action="store_true", help="list them as JSON")


async def _approve(runtime: Runtime, arguments: Namespace) -> int:
    console = ConsoleApprover(runtime.config)
    requests = await console.peek()
    for pid in console.servers.unresponsive_pids:
        _print_stderr(
            f"The server with pid {pid} isn't responding. "
            "If its client is suspended, resume it and use another terminal."
        )
    if arguments.list or (arguments.json and arguments.yes is arguments.no is None):
        _list(runtime, requests, arguments.json)
    elif arguments.no is not None:
        await _answer(console, arguments.no, False)
    elif not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise QuayError("approval_unavailable", "Approving needs a person at a terminal. Run this command in one.")
    elif wanting := [each for each in requests if each.id == arguments.yes and each.password_prompt]:
        _show(wanting[0], 0)
        with suppress(EOFError):
            return 0 if await _ask_password(console, LineReader(), wanting[0]) else 1
        return 1
    elif arguments.yes is not None:
        await _answer(console, arguments.yes, True)
    else:
        await console.pending()  # This tells servers that a console is open, so calls wait for it.
        _print_stderr("Requests for approval appear here. Ctrl-C quits.")
        try:
            await _answer_interactively(console, LineReader())
        except EOFError:
            _print_stderr("")
    return 0


def _list(runtime: Runtime, requests: list[PendingApproval], as_json: bool) -> None:
    """Print the pending requests. Secrets are masked, because the listing may be redirected to a file."""
    masked = [replace(each, prompt=runtime.masker.text(each.prompt)) for each in requests]
    if as_json:
        print(json.dumps([asdict(each) for each in masked]))
    elif masked:
        rows = [["ID", "EXPIRES IN", "WHERE", "ACTION"]]
        for each in masked:
            action, where, _ = each.prompt.split("\n", 2)
            action = f"[needs a password] {action}" if each.password_prompt else action
            rows.append([each.id, _time_left(each.expires_at), where.removeprefix("Host: "), action])
        print(table(rows))
    else:
        _print_stderr("No request is waiting.")


async def _answer(console: ConsoleApprover, request_id: str, approved: bool) -> None:
    if not await console.answer(request_id, approved):
        raise QuayError(
            "invalid_arguments",
            f"No request {shorten(request_id, 40)!r} is open. See `shellquay approve --list`.",
        )
    _print_stderr(_ANSWERED[approved])


async def _answer_interactively(console: ConsoleApprover, reader: LineReader) -> None:
    """Show each pending request in turn and send the answer, until the user quits."""
    while True:
        requests = await console.pending()
        if not requests:
            await reader.line(POLL_SEC)
            continue
        request = requests[0]
        _show(request, len(requests) - 1)
        try:
            if await (_ask_password if request.password_prompt else _ask_approval)(console, reader, request):
                continue
        except QuayError as error:
            _print_stderr(error.message)  # Keep running: other servers may still be responding.
        await asyncio.sleep(PAUSE_SEC)


def _show(request: PendingApproval, others: int) -> None:
    more = f"; {others} more waiting" if others else ""
    _print_stderr(
        f"\a\n--- Request {request.id}, expires in {_time_left(request.expires_at)}{more} ---\n{request.prompt}"
    )
    lines = request.prompt.split("\n")
    if len(lines) > MAX_PROMPT_SIZE[0] or len(request.prompt) > MAX_PROMPT_SIZE[1]:
        _print_stderr("\n".join(["--- Summary (scroll up for the full request) ---", *lines[:3]]))


async def _ask_approval(console: ConsoleApprover, reader: LineReader, request: PendingApproval) -> bool:
    """Ask, and send the answer. Return False if the request was closed first."""
    line = await _read_line(console, reader, request, "Run it? [y/N] ")
    approved = (line or "").strip().lower() in ("y", "yes")
    taken = line is not None and await console.answer(request.id, approved)
    _print_stderr(_ANSWERED[approved] if taken else _closed(request))
    return taken


async def _ask_password(console: ConsoleApprover, reader: LineReader, request: PendingApproval) -> bool:
    with reader.without_echo():
        password = await _read_line(console, reader, request, f"{request.password_prompt} (Enter alone refuses): ")
        if password is None:
            # The person may be halfway through it, and the rest must be neither shown nor taken for an answer.
            _print_stderr(f"{_closed(request)} Press Enter.")
            while await reader.line(POLL_SEC) is None:
                pass
            return False
    taken = await (console.send_password(request.id, password) if password else console.answer(request.id, False))
    sent = "\nSent. If sudo rejects it, a new request asks again." if password else "\nRefused."
    _print_stderr(sent if taken else _closed(request))
    return taken


def _closed(request: PendingApproval) -> str:
    return f"\nRequest {request.id} has expired, was withdrawn, or was answered elsewhere."


async def _read_line(console: ConsoleApprover, reader: LineReader, request: PendingApproval, prompt: str) -> str | None:
    """Return what the user types, or None if the request is closed first."""
    reader.discard()
    _print_stderr(prompt, end="")
    while (line := await reader.line(POLL_SEC)) is None:
        if all(each.id != request.id for each in await console.pending()):
            return None
    return line


def _time_left(expires_at: float) -> str:
    seconds = max(0, expires_at - time.time())
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def _print_stderr(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)


COMMAND = Subcommand("approve", "answer pending approvals", _approve, _configure)
