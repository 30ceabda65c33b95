"""The process that a client starts. Whatever goes wrong, it exits with 0 and prints one reply or nothing.

Clients take any other ending for permission, or for a reason to block every tool.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from typing import TYPE_CHECKING

from shellquay_clients.hook import connection
from shellquay_clients.hook.protocols import (
    CLIENTS,
    UNCHECKED,
    Answer,
    Caller,
    find_caller,
    parse_object,
    read_request,
    render,
)
from shellquay_clients.hook.results import is_after_command

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

DEADLINE_SEC = 20
"""Clients run the command when their own timeout passes, so this must be shorter."""
_REPORT_SEC = 2
_USAGE = f"usage: shellquay hook {{{','.join(CLIENTS)}}} [--home FOLDER]"
_HELP = f"""{_USAGE}

Guard a command of a client's own shell: read the client's JSON message on stdin, and print ask, deny or nothing.
After the command, the same hook records its end, and prints nothing.
`shellquay install CLIENT` sets the client up to run this."""


def main(words: list[str]) -> int:
    if words[-1:] in (["--help"], ["-h"]) or os.isatty(0):
        print(_HELP)
        return 0
    client = words[0] if words else ""
    caller: Caller | None = find_caller(client, {})
    has_run, deadline = False, time.time() + DEADLINE_SEC
    try:
        signal.signal(signal.SIGALRM, _time_out)
        signal.alarm(DEADLINE_SEC)
        try:
            payload = parse_object(sys.stdin.buffer.read())
            if has_run := is_after_command(payload):
                signal.alarm(_REPORT_SEC)
            caller = find_caller(client, payload)
            request = read_request(caller, payload) if caller else None
            answer = connection.ask(parse_words(words)[1], request, deadline) if request else Answer()
        finally:
            signal.alarm(0)
    except Exception as error:
        cause = str(error) or type(error).__name__
        answer = Answer("deny", UNCHECKED + cause)
    if caller and not has_run:
        print(render(caller, answer), end="")
    return 0


def parse_words(words: list[str]) -> tuple[str, str | None]:
    """Return the client and the home folder, from the words after `hook`. argparse would exit with 2."""
    match words:
        case [client] if client in CLIENTS:
            return client, None
        case [client, "--home", home] if client in CLIENTS and home:
            return client, home
    raise ValueError(f"the hook is installed with wrong arguments ({_USAGE})")


def _time_out(number: int, frame: object) -> None:
    raise connection.NoAnswer(f"there was no answer within {DEADLINE_SEC} s. Trying again starts a new server.")


def configure(parser: ArgumentParser, runtime: object) -> None:
    """With `run`, this makes it an ordinary subcommand too, so that `--help` lists it."""
    parser.add_argument("words", nargs="...", metavar="CLIENT")


async def run(runtime: object, arguments: Namespace) -> int:
    return main(arguments.words)
