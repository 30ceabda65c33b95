"""Getting an argv through a login shell of any family, and learning which one a host has."""

import asyncio
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from shellquay import QuayError
from shellquay_ssh.channels import Program
from shellquay_ssh.pool import Pool, RequestRefused

# Linux passes at most 128 KiB in one argument, and the login shell gets the whole command as one.
MAX_COMMAND_BYTES = 127 * 1024
PROFILE_SEC = 5
_POSIX_SHELLS = {"sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"}
# csh takes `-l` only by itself, so the login shell gets its command on stdin.
_PROBE = r"""printf '\036%s\036%s\036%s\036' "$$" "$SHELL" "$PATH"
echo "exec /bin/sh -c 'echo \"login-path=\$PATH\"'" | "${SHELL:-sh}" -l 2>/dev/null"""


@dataclass(frozen=True)
class Login:
    posix: bool
    """Whether `sh` can be started at all."""
    quotes_as_sh: bool = False
    path: str | None = None
    """A login's PATH, where commands would otherwise get another."""

    def command(self, argv: Sequence[str]) -> str:
        path = f"PATH={_quote(self.path)}; export PATH; " if self.path else ""
        script = f"{path}exec {' '.join(map(_quote, argv))}"
        return within_limit(script if self.quotes_as_sh and script.isascii() else for_any_shell(script))


def for_any_shell(script: str) -> str:
    """Hand a script to sh in words that sh, fish and csh all read alike.

    They disagree on quotes, backslashes, newlines and `!` inside single quotes, so those travel as octal
    escapes. Old csh takes only short words.
    """
    data = script.encode(errors="surrogateescape")
    pieces = (data[start : start + 200] for start in range(0, len(data), 200))
    words = (re.sub(rb"[^ -~]|['\\!]", lambda hard: b"\\0%03o" % hard[0][0], piece) for piece in pieces)
    return """exec sh -c 'eval "$(printf %b "$@")"' sh """ + " ".join(f"'{word.decode()}'" for word in words)


def within_limit(command: str) -> str:
    """A longer packet would end the connection, with every session on it."""
    if len(command.encode()) > MAX_COMMAND_BYTES:
        message = f"SSH can start a program with at most {MAX_COMMAND_BYTES // 1024} KiB of arguments."
        raise QuayError("command_too_long", message)
    return command


def _quote(word: str) -> str:
    return "'" + word.replace("'", "'\"'\"'") + "'"


class _Transcript:
    def __init__(self) -> None:
        self.error: QuayError | None = None
        self._tail = b""
        self._ended = False
        self._changed = asyncio.Event()

    def received(self, stream: int, data: bytes) -> None:
        self._tail = (self._tail + data)[-(1 << 18) :]
        self._changed.set()

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        self._ended, self.error = True, error
        self._changed.set()

    async def find(self, pattern: bytes, timeout_sec: float) -> list[str] | None:
        """The groups of the first match; None if the program ended without one."""
        async with asyncio.timeout(timeout_sec):
            while not (match := re.search(pattern, self._tail)) and not self._ended:
                self._changed.clear()
                await self._changed.wait()
        if self.error:
            raise self.error
        return [group.decode(errors="surrogateescape") for group in match.groups()] if match else None


async def learn(pool: Pool, place: str, timeout_sec: float) -> Login:
    """Run the login's profile once, so that no later command has to."""
    try:
        transcript = await _start(pool, _PROBE)
        found = await transcript.find(rb"\x1e(\d+)\x1e([^\x1e]*)\x1e([^\x1e]*)\x1e", timeout_sec)
    except RequestRefused:
        found = None
    except TimeoutError:
        message = f"Logged in to {place}, but its start-up files did not finish in {timeout_sec:g} s."
        raise QuayError("connection_failed", message) from None
    if found is None:
        return Login(posix=False)
    process, shell, plain = found
    try:
        (path,) = await transcript.find(rb"login-path=([^\n]+)\n", PROFILE_SEC) or [plain]
    except TimeoutError:
        path = plain
        with suppress(QuayError):
            await _start(pool, f"kill -s KILL -- -{process}")
    folders = ":".join(dict.fromkeys(filter(None, f"{path}:{plain}".split(":"))))
    return Login(True, shell.rpartition("/")[2] in _POSIX_SHELLS, None if path == plain else folders)


async def _start(pool: Pool, script: str) -> _Transcript:
    transcript = _Transcript()
    _, program = await pool.open(lambda link: Program(transcript, pool.lost), command=for_any_shell(script))
    program.close()
    return transcript
