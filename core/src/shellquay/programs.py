"""Running a helper script on a host. It bypasses the pipeline, so it is never for a caller's command."""

import asyncio
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from shellquay.contracts.hosts import Host
from shellquay.errors import QuayError
from shellquay.kept_shells import KeptShell
from shellquay.transports import STDERR, STDOUT

# Whatever a login prints comes before this.
_START = b"\036shellquay\036"
_PRINT_START = r"printf '\036shellquay\036'; "


@dataclass(frozen=True)
class ScriptResult:
    exit_code: int | None
    stdout: bytes
    stderr: bytes


class _Collector:
    def __init__(self) -> None:
        self.streams = (bytearray(), bytearray())
        self.end: asyncio.Future[tuple[int | None, QuayError | None]] = asyncio.get_running_loop().create_future()

    def received(self, stream: int, data: bytes) -> None:
        self.streams[stream].extend(data)

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        if not self.end.done():
            self.end.set_result((exit_code, error))


def login_path_prefix(host: Host) -> str:
    """The start of a one-line script that is to find programs where the user's login shell would."""
    path = host.login.variables.get("PATH") if host.login else None
    return f"export PATH={shlex.quote(path)}; " if path and "\n" not in path else ""


async def run_script(
    host: Host,
    script: str,
    args: Sequence[str] = (),
    *,
    stdin: bytes = b"",
    timeout_sec: float = 30,
    kept_shell: bool = False,
) -> ScriptResult:
    """Run a POSIX sh script with `args` as `$1`..., and return all that it printed.

    Its stdin stays open until it ends, so it must know from the data where `stdin` stops.
    Raises `QuayError` if the link is lost or the time runs out.

    `kept_shell` saves opening a channel. It is for a script that is safe to run twice, starts from `/`, leaves no
    process behind, and has no NUL in `stdin`.
    """
    run = _in_kept_shell if kept_shell else _in_new_shell
    try:
        async with asyncio.timeout(timeout_sec):
            return await run(host, login_path_prefix(host) + script, args, stdin)
    except TimeoutError:
        raise QuayError("connection_failed", f"Host {host.name} did not answer in {timeout_sec:g} s.") from None


async def _in_kept_shell(host: Host, script: str, args: Sequence[str], stdin: bytes) -> ScriptResult:
    if shell := KeptShell.take_idle(host):
        try:
            return ScriptResult(*await shell.run(script, args, stdin))
        except QuayError:
            if shell.started:  # Otherwise it has probably ended, or lost its link, while it was idle.
                raise
    shell = await KeptShell.start(host)
    return ScriptResult(*await shell.run(script, args, stdin))


async def _in_new_shell(host: Host, script: str, args: Sequence[str], stdin: bytes) -> ScriptResult:
    collector = _Collector()
    channel = await host.transport.open(host, ["sh", "-c", _PRINT_START + script, "sh", *args], collector)
    try:
        if stdin:
            await channel.write(stdin)
        exit_code, error = await collector.end
    finally:
        channel.close()
    if error:
        raise error
    stdout = bytes(collector.streams[STDOUT]).partition(_START)[2]
    return ScriptResult(exit_code, stdout, bytes(collector.streams[STDERR]))
