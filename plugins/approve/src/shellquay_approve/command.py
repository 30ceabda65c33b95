"""`shellquay approve`: list and answer pending approval requests from a terminal."""

import json
import sys
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from dataclasses import asdict, replace

from shellquay import PendingApproval, QuayError, RememberedApproval, Runtime, Subcommand, shorten, table
from shellquay_approve.console import ConsoleApprover
from shellquay_approve.interactive import (
    APPROVED,
    REFUSED,
    REMEMBERED,
    answer_interactively,
    ask_password,
    print_stderr,
    show,
    time_left,
)
from shellquay_approve.line_reader import LineReader


def _configure(parser: ArgumentParser, runtime: Runtime) -> None:
    modes = parser.add_mutually_exclusive_group()
    modes.add_argument("--list", action="store_true", help="list the open requests, and exit")
    modes.add_argument("--yes", metavar="ID", help="approve one request, and exit; needs a terminal")
    modes.add_argument("--no", metavar="ID", help="refuse one request, and exit")
    modes.add_argument("--remembered", action="store_true", help="list the remembered approvals, and exit")
    modes.add_argument("--revoke", metavar="ID", help="end a remembered approval, or all of them with `all`, and exit")
    parser.add_argument("--remember", action="store_true", help="with --yes: remember the approval for an hour")
    parser.add_argument("--reason", metavar="TEXT", help="with --no: tell the agent why")
    parser.add_argument("--json", action="store_true", help="list them as JSON")


async def _approve(runtime: Runtime, arguments: Namespace) -> int:
    if (arguments.remember and arguments.yes is None) or (arguments.reason is not None and arguments.no is None):
        print_stderr("shellquay: --remember goes with --yes, and --reason with --no.")
        return 2
    console = ConsoleApprover(runtime.config)
    requests = await console.peek()
    for pid in console.servers.unresponsive_pids:
        print_stderr(
            f"The server with pid {pid} isn't responding. "
            "If its client is suspended, resume it and use another terminal."
        )
    if arguments.remembered:
        _list_remembered(await console.remembered(), arguments.json)
    elif arguments.revoke is not None:
        await _revoke(console, arguments.revoke)
    elif arguments.list or (arguments.json and arguments.yes is arguments.no is None):
        _list(runtime, requests, arguments.json)
    elif arguments.no is not None:
        _report(arguments.no, await console.refuse(arguments.no, arguments.reason or ""), REFUSED)
    elif not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise QuayError("approval_unavailable", "Approving needs a person at a terminal. Run this command in one.")
    elif arguments.yes is not None:
        request = next((each for each in requests if each.id == arguments.yes), None)
        if request is None:
            raise _not_open(arguments.yes)
        return await _say_yes(console, request, remember=arguments.remember)
    else:
        await console.pending()  # This tells servers that a console is open, so calls wait for it.
        print_stderr("Requests for approval appear here. Ctrl-C quits.")
        try:
            await answer_interactively(console, LineReader())
        except EOFError:
            print_stderr("")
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
            rows.append([each.id, time_left(each.expires_at), where.removeprefix("Host: "), action])
        print(table(rows))
    else:
        print_stderr("No request is waiting.")


def _list_remembered(remembered: list[RememberedApproval], as_json: bool) -> None:
    if as_json:
        print(json.dumps([asdict(each) for each in remembered]))
    elif remembered:
        rows = [[each.id, time_left(each.expires_at), each.principal, each.covers, each.action] for each in remembered]
        print(table([["ID", "EXPIRES IN", "PRINCIPAL", "COVERS", "FROM"], *rows]))
    else:
        print_stderr("No approval is remembered.")


async def _revoke(console: ConsoleApprover, which: str) -> None:
    ids = [each.id for each in await console.remembered()] if which == "all" else [which]
    for each in ids:
        if not await console.revoke(each):
            problem = f"No approval {shorten(each, 40)!r} is remembered. See `shellquay approve --remembered`."
            raise QuayError("invalid_arguments", problem)
    print_stderr(f"Revoked {', '.join(ids)}." if ids else "No approval is remembered.")


async def _say_yes(console: ConsoleApprover, request: PendingApproval, *, remember: bool) -> int:
    if remember and not request.remember:
        raise QuayError("invalid_arguments", f"Request {request.id} can't be remembered. Leave out --remember.")
    if request.password_prompt:
        show(request, 0)
        with suppress(EOFError):
            return 0 if await ask_password(console, LineReader(), request) else 1
        return 1
    if remember:
        _report(request.id, await console.remember(request.id), f"{REMEMBERED}\nIt covers {request.remember}.")
    else:
        _report(request.id, await console.answer(request.id, True), APPROVED)
    return 0


def _report(request_id: str, taken: bool, outcome: str) -> None:
    if not taken:
        raise _not_open(request_id)
    print_stderr(outcome)


def _not_open(request_id: str) -> QuayError:
    problem = f"No request {shorten(request_id, 40)!r} is open. See `shellquay approve --list`."
    return QuayError("invalid_arguments", problem)


COMMAND = Subcommand("approve", "answer pending approvals", _approve, _configure)
