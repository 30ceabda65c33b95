"""Finds out how an account's login runs commands, if it runs them at all.

sshd passes a command to the login shell, which reads its start-up files first. Those files, a ForceCommand or a
key's `command=` can replace the shell, exit or consume stdin, and the exit status shows none of that.
"""

import asyncio
import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Literal

from shellquay import Host, QuayError, printable, shorten
from shellquay_ssh.channels import Handshake, Program
from shellquay_ssh.pool import Pool, RequestRefused
from shellquay_ssh.quoting import POSIX_SHELLS, as_input, for_any_shell
from shellquay_ssh.settings import SshHost

# What is requested when the real command goes to stdin. It runs only if the start-up files have changed.
PLACEHOLDER_COMMAND = "exit 1"
MIN_STDIN_WAIT_SEC = 3
_COMMAND_RAN = "shellquay-command-ran"
_FIX = "Limit that to interactive shells, for example with `case $- in *i*) ... ;; esac`."
# How the command lines of network devices reject a command. Many of them exit with 0 regardless.
_CLI_REJECTION = re.compile(
    r"invalid (input|autocommand|command)|(unknown|unrecognized) (command|action)|bad command name"
    r"|syntax error, expecting",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Login:
    mode: Literal["command", "stdin", "native", "unusable"]
    """How to start a program.

    command: the login shell runs the command in the SSH request, as usual.
    stdin: the request's command is ignored, but a shell reads commands from stdin.
    native: the host runs commands, but has no POSIX shell.
    unusable: there is no way; `problem` says why.
    """
    posix_quoting: bool = False
    """Whether the login shell parses quotes as sh does."""
    problem: str = ""


async def probe(pool: Pool, host: Host, settings: SshHost) -> Login:
    """Send one script as the command and another on stdin, and see which of them runs."""
    timeout_sec = settings.connect_timeout_sec
    answer = Handshake()
    stdin = as_input(answer.script("stdin"))
    # The command reports the login shell, and the length of its input to show whether anything else has read some.
    command = for_any_shell("IFS= read -r line; " + answer.script("${#line} $SHELL") + f"; echo {_COMMAND_RAN}")
    try:
        async with _running(pool, host, answer, command, stdin) as program, asyncio.timeout(timeout_sec):
            started = time.monotonic()
            program.close()
            await answer.settled.wait()
            if answer.payload == "stdin":  # If that shell was started without exec, the command runs after it.
                await answer.finished.wait()
    except RequestRefused:
        return Login("native")
    except TimeoutError:
        raise timeout_error(host, answer, timeout_sec) from None
    if answer.payload is None:
        return Login("native") if settings.native_commands else await _probe_native(pool, host, timeout_sec)
    if answer.payload == "stdin" and _COMMAND_RAN not in answer.output:
        # A shell that has already answered once should not need much longer the second time.
        wait_sec = min(MIN_STDIN_WAIT_SEC + 5 * (time.monotonic() - started), timeout_sec)
        return await _probe_open_stdin(pool, host, wait_sec)
    length, _, shell = answer.payload.partition(" ")
    if length != str(stdin.index(b"\n")):
        cause = "a start-up file such as ~/.bashrc reads stdin, or starts a program that does"
        return _unusable(host, f"{cause}, and would consume the commands. {_FIX}")
    return Login("command", posix_quoting=shell.rpartition("/")[2] in POSIX_SHELLS)


def early_exit_error(host: Host, answer: Handshake) -> QuayError:
    """The error for a login that ended before it ran our script."""
    return QuayError(
        "unsupported_shell",
        f"Nothing ran on {host.address}: the login exited with status {answer.exit_code} without running the "
        f"command.{_quoted_output(answer)} Either a start-up file such as ~/.bashrc exits or execs another program, "
        "or the account has no shell, or ForceCommand or the key's command= option ignores the command.",
    )


def timeout_error(host: Host, answer: Handshake, timeout_sec: float) -> QuayError:
    return QuayError(
        "connection_failed",
        f"Logged in to {host.address}, but the command did not start in {timeout_sec:g} s.{_quoted_output(answer)} "
        "A start-up file such as ~/.bashrc or a forced command may be waiting, or the connection may have stalled.",
    )


async def _probe_open_stdin(pool: Pool, host: Host, wait_sec: float) -> Login:
    """Check that the shell runs a line while stdin is still open, since the program needs stdin after it."""
    answer = Handshake()
    async with _running(pool, host, answer, PLACEHOLDER_COMMAND, as_input(answer.script())):
        with suppress(TimeoutError):
            await asyncio.wait_for(answer.settled.wait(), wait_sec)
    if answer.payload is not None:
        return Login("stdin")
    return _unusable(
        host,
        "a start-up file such as ~/.bashrc, or a forced command, replaces the login shell with one that runs nothing "
        f"until its input ends, as `exec fish` does. {_FIX}",
    )


async def _probe_native(pool: Pool, host: Host, timeout_sec: float) -> Login:
    """Tell a host that has a command language of its own from one that ignores commands."""
    answer, word = Handshake(), f"shellquay{secrets.token_hex(4)}"
    async with _running(pool, host, answer, f"echo {word}") as program:
        program.close()
        try:
            await asyncio.wait_for(answer.finished.wait(), timeout_sec)
        except TimeoutError:
            raise timeout_error(host, answer, timeout_sec) from None
    echoed = word in map(str.strip, answer.output.splitlines())
    rejected = _CLI_REJECTION.search(answer.output) or (answer.exit_code and word in answer.output)
    if echoed or rejected:
        return Login("native")
    advice = "If this is a device with a command line of its own, the operator can set native_commands = true for it."
    return Login("unusable", problem=f"{early_exit_error(host, answer).message} {advice}")


@asynccontextmanager
async def _running(
    pool: Pool, host: Host, answer: Handshake, command: str, stdin: bytes = b""
) -> AsyncIterator[Program]:
    program = await pool.open(lambda connection: Program(connection, answer, host), command=command)
    try:
        program.send(stdin)
        yield program
    finally:
        program.abort()
    if answer.error:
        raise answer.error


def _unusable(host: Host, cause: str) -> Login:
    return Login("unusable", problem=f"Nothing ran on {host.address}: {cause}")


def _quoted_output(answer: Handshake) -> str:
    last_lines = " ".join(" ".join(answer.output.splitlines()[-3:]).split())
    return f' It printed "{shorten(printable(last_lines), 300)}".' if last_lines else ""
