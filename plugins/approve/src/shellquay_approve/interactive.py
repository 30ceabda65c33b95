"""Showing requests on a terminal, and reading the person's answers."""

import asyncio
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from shellquay import PendingApproval, QuayError
from shellquay_approve.console import ConsoleApprover
from shellquay_approve.line_reader import LineReader

POLL_SEC = 0.2
PAUSE_SEC = 2
"""The pause after a request disappears, so that a late answer to it isn't applied to the next request."""
MAX_PROMPT_SIZE = (15, 1000)
"""The most lines and characters that a prompt can have before a summary is printed below it."""
APPROVED = "Approved. It runs once, now or when the agent repeats its call."
REMEMBERED = "Approved and remembered for an hour. `shellquay approve --remembered` lists it, and --revoke ends it."
REFUSED = "Refused."
# Only a line that starts with "n" or "no" is passed on, so that a password typed here by mistake is not.
_WITH_REASON = re.compile(r"no?[,:]?\s+(.+)", re.IGNORECASE)


async def answer_interactively(console: ConsoleApprover, reader: LineReader) -> None:
    """Show each pending request in turn and send the answer, until the user quits."""
    while True:
        requests = await console.pending()
        if not requests:
            await reader.line(POLL_SEC)
            continue
        request = requests[0]
        show(request, len(requests) - 1)
        try:
            if request.password_prompt:
                await ask_password(console, reader, request)
                continue
            if await _ask_approval(console, reader, request):
                continue
        except QuayError as error:
            print_stderr(error.message)  # Keep running: other servers may still be responding.
        await asyncio.sleep(PAUSE_SEC)


def show(request: PendingApproval, others: int) -> None:
    more = f"; {others} more waiting" if others else ""
    print_stderr(
        f"\a\n--- Request {request.id}, expires in {time_left(request.expires_at)}{more} ---\n{request.prompt}"
    )
    if request.remember:
        print_stderr(f"  r         approves, and for an hour also allows {request.remember}")
    if not request.password_prompt:
        print_stderr("  n REASON  refuses, and tells the agent why")
    lines = request.prompt.split("\n")
    if len(lines) > MAX_PROMPT_SIZE[0] or len(request.prompt) > MAX_PROMPT_SIZE[1]:
        print_stderr("\n".join(["--- Summary (scroll up for the full request) ---", *lines[:3]]))


async def _ask_approval(console: ConsoleApprover, reader: LineReader, request: PendingApproval) -> bool:
    """Ask, and send the answer. Return False if the request was closed first."""
    line = await _read_line(console, reader, request, "Run it? [y/N] ")
    word = (line or "").strip().lower()
    if line is None:
        taken, outcome = False, ""
    elif word in ("y", "yes"):
        taken, outcome = await console.answer(request.id, True), APPROVED
    elif word in ("r", "remember") and request.remember:
        taken, outcome = await console.remember(request.id), REMEMBERED
    elif word in ("r", "remember"):
        print_stderr("This one can't be remembered.")
        return await _ask_approval(console, reader, request)
    else:
        reason = _WITH_REASON.fullmatch(line.strip())
        taken, outcome = await console.refuse(request.id, reason[1] if reason else ""), REFUSED
    print_stderr(outcome if taken else _closed(request))
    return taken


async def ask_password(console: ConsoleApprover, reader: LineReader, request: PendingApproval) -> bool:
    with reader.without_echo():
        password = await _read_line(console, reader, request, f"{request.password_prompt} (Enter alone refuses): ")
        if password is None:
            print_stderr(_closed(request))
            await _discard_late_password(console, reader)
            return False
    taken = await (console.send_password(request.id, password) if password else console.answer(request.id, False))
    sent = "\nSent. If sudo rejects it, a new request asks again." if password else "\nRefused."
    print_stderr(sent if taken else _closed(request))
    return taken


async def _discard_late_password(console: ConsoleApprover, reader: LineReader) -> None:
    """The person may be halfway through it, and the rest must be neither shown nor taken for an answer."""
    with _key_by_key():
        typed = await reader.line(PAUSE_SEC)
    if typed:
        reader.discard()
        print_stderr("What you typed is discarded. Press Enter.")
        while await reader.line(POLL_SEC) is None:
            await console.pending()  # Servers take a console that doesn't poll for closed.


@contextmanager
def _key_by_key() -> Iterator[None]:
    """Have the terminal hand over an unfinished line."""
    if sys.platform == "win32":
        raise NotImplementedError("`without_echo` has refused already")
    import termios

    terminal = sys.stdin.fileno()
    usual, by_key = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    by_key[3] &= ~termios.ICANON
    by_key[6][termios.VMIN], by_key[6][termios.VTIME] = 1, 0
    termios.tcsetattr(terminal, termios.TCSANOW, by_key)
    try:
        yield
    finally:
        with suppress(termios.error):
            termios.tcsetattr(terminal, termios.TCSANOW, usual)


def _closed(request: PendingApproval) -> str:
    return f"\nRequest {request.id} has expired, was withdrawn, or was answered elsewhere."


async def _read_line(console: ConsoleApprover, reader: LineReader, request: PendingApproval, prompt: str) -> str | None:
    """Return what the user types, or None if the request is closed first."""
    reader.discard()
    print_stderr(prompt, end="")
    while (line := await reader.line(POLL_SEC)) is None:
        if all(each.id != request.id for each in await console.pending()):
            return None
    return line


def time_left(expires_at: float) -> str:
    seconds = max(0, expires_at - time.time())
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"


def print_stderr(text: str, end: str = "\n") -> None:
    print(text, end=end, file=sys.stderr, flush=True)
