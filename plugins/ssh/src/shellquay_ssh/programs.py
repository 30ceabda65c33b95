"""Starts programs on a host, in the way that its login allows."""

import asyncio
from collections.abc import Sequence
from typing import Any, TypeVar

from shellquay import Host, QuayError
from shellquay.transports import Receiver
from shellquay_ssh.accounts import Account
from shellquay_ssh.channels import Handshake, NativeCommand, Program, Terminal
from shellquay_ssh.login import PLACEHOLDER_COMMAND, early_exit_error, timeout_error
from shellquay_ssh.quoting import as_input, check_length, for_any_shell, quote

ProgramT = TypeVar("ProgramT", bound=Program)


async def start_program(account: Account, host: Host, argv: Sequence[str], receiver: Receiver) -> Program:
    return await _start(Program, account, host, argv, Handshake(receiver))


async def start_native(account: Account, host: Host, command: str, receiver: Receiver) -> NativeCommand:
    # With no command at all, the server would start an interactive login.
    command = check_length(command or " ")
    return await account.pool.open(lambda connection: NativeCommand(connection, receiver, host), command=command)


async def start_terminal(
    account: Account, host: Host, argv: Sequence[str], receiver: Receiver, **request: Any
) -> Terminal:
    """An empty `argv` starts an ordinary interactive login."""
    if not argv:
        return await account.pool.open(lambda connection: Terminal(connection, receiver, host), **request)
    handshake = Handshake(receiver)
    terminal = await _start(Terminal, account, host, argv, handshake, "$(tty)", **request)
    if handshake.payload and handshake.payload.startswith("/"):
        terminal.device = handshake.payload
    return terminal


async def _start(
    kind: type[ProgramT],
    account: Account,
    host: Host,
    argv: Sequence[str],
    handshake: Handshake,
    payload: str = "",
    **request: Any,
) -> ProgramT:
    """Return only after the handshake. A shell that reads ahead would consume input that was sent before it."""
    login, timeout_sec = account.login, account.route.connect_timeout_sec
    if login.mode == "native":
        message = f"Host {host.name} has no POSIX shell. exec and transfers still work there."
        raise QuayError("unsupported_shell", message)
    if login.mode == "unusable":
        account.probed = False  # The next call checks again, in case the cause has been fixed.
        raise QuayError("unsupported_shell", login.problem)
    script = f"{handshake.script(payload)}; exec {' '.join(map(quote, argv))}"
    command = check_length(script if login.posix_quoting and script.isascii() else for_any_shell(script))
    program = await account.pool.open(
        lambda connection: kind(connection, handshake, host),
        command=PLACEHOLDER_COMMAND if login.mode == "stdin" else command,
        **request,
    )
    if login.mode == "stdin":
        program.send(as_input(script))
    try:
        async with asyncio.timeout(timeout_sec):
            await handshake.settled.wait()
    except TimeoutError:
        error = timeout_error(host, handshake, timeout_sec)
    except BaseException:
        program.abort()
        raise
    else:
        if handshake.payload is not None:
            return program
        error = handshake.error or early_exit_error(host, handshake)
    program.abort()
    account.probed = False
    raise error
