"""`shellquay connect`: an interactive login for a person, using the host's registered address and keys."""

import asyncio
import os
import signal
import sys
import threading
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress

from shellquay import Host, Principal, QuayError, Runtime, printable, refuse_agents
from shellquay.transports import STDERR, Channel
from shellquay.transports.registration import RegistrableTransport
from shellquay_hosts.operator import TerminalOperator, UsageError


class _TerminalOutput:
    def __init__(self) -> None:
        self.status: asyncio.Future[int] = asyncio.get_running_loop().create_future()

    def received(self, stream: int, data: bytes) -> None:
        output = sys.stderr.buffer if stream == STDERR else sys.stdout.buffer
        try:
            output.write(data)
            output.flush()
        except OSError:
            self.ended(None)

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        if self.status.done():
            return
        if error:
            self.status.set_exception(error)
        else:
            self.status.set_result(1 if exit_code is None else exit_code)


def configure(parser: ArgumentParser, runtime: Runtime) -> None:
    parser.add_argument("host", metavar="HOST")
    parser.add_argument("--yes", action="store_true", help="trust a new host without being asked")


async def run(runtime: Runtime, arguments: Namespace) -> int:
    refuse_agents("open a login that no policy covers")
    host = await runtime.hosts.resolve(Principal(), arguments.host)
    transport, operator = host.transport, TerminalOperator(arguments.yes)
    if not isinstance(transport, RegistrableTransport):
        raise QuayError("invalid_arguments", f"The {transport.name} transport offers no logins.")
    _check_organisation(host)

    async def gate(text: str, detail: str) -> None:
        for line in detail.splitlines():
            operator.say(line)
        operator.confirm(f"{text[:1].upper()}{text[1:]}?")

    try:
        await transport.connect(host, gate)
    except UsageError as error:
        print(f"shellquay connect: {printable(str(error))}", file=sys.stderr)
        return 2
    loop, output = asyncio.get_running_loop(), _TerminalOutput()
    with ExitStack() as stack:
        if sys.stdin.isatty():
            stack.enter_context(_raw_terminal())
            pty = await transport.open_pty(host, transport.login_argv(host), *_size(), output)
            with suppress(AttributeError, NotImplementedError):
                loop.add_signal_handler(signal.SIGWINCH, lambda: loop.create_task(pty.resize(*_size())))
            channel: Channel = pty
        else:
            channel = await transport.open(host, RegistrableTransport.login_argv(transport, host), output)
        stack.callback(channel.close)
        # A thread reads anything that stdin can be, on every system.
        threading.Thread(target=_pass_input, args=(channel, loop), daemon=True).start()
        return await output.status


def _check_organisation(host: Host) -> None:
    """Nothing checks what is typed into a login, so there is none where the organisation refuses any command."""
    rules = host.settings.origin.organisation
    if rules and (rules.fenced or {"deny", "read-only"}.intersection(rules.modes)):
        raise QuayError(
            "command_denied",
            f"The organisation's policy in {rules.file} restricts the commands on host {host.name}, "
            "and a login can't be checked against it. Use shellquay run.",
        )


def _size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(sys.stdout.fileno()) if sys.stdout.isatty() else (0, 0)
    return rows or 24, columns or 80


def _pass_input(channel: Channel, loop: asyncio.AbstractEventLoop) -> None:
    with suppress(OSError, QuayError, RuntimeError, CancelledError):
        while data := os.read(sys.stdin.fileno(), 1 << 16):
            asyncio.run_coroutine_threadsafe(channel.write(data), loop).result()
        loop.call_soon_threadsafe(channel.close)


@contextmanager
def _raw_terminal() -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    import termios
    import tty

    saved = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSADRAIN, saved)
