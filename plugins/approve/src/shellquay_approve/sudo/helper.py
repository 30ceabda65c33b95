"""The server's end of `helper.sh`, which passes a password to the system's sudo when that asks for one."""

from __future__ import annotations

import asyncio
import os
import re
import secrets
import shlex
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from shellquay import Host, QuayError
from shellquay.transports import STDOUT, Channel

ANSWER_WITHIN_SEC = 30


@dataclass(frozen=True)
class Prompt:
    """A sudo process that is waiting for a password."""

    askpass_pid: int
    sudo_pid: int
    text: str


@dataclass
class Probe:
    """How a sudo command of our own went."""

    prompts: list[str] = field(default_factory=list)
    output: list[str] = field(default_factory=list)
    exit_code: int = 1


class Helper:
    """Get one from `start`."""

    sudo: str
    user: str
    _machine: str
    _folder: str
    _channel: Channel

    def __init__(self, host: Host) -> None:
        self.host = host
        self._token = secrets.token_hex(16)
        self._lines: asyncio.Queue[bytes | QuayError | None] = asyncio.Queue()
        self._partial = b""

    @classmethod
    async def start(cls, host: Host) -> Helper | None:
        """None where there is nothing to do, as for root or without sudo, or the helper can't work."""
        helper = cls(host)
        async with helper._in_time():
            helper._channel = await host.transport.open(host, ["/bin/sh", "-c", _script(), "shellquay"], helper)
            try:
                await helper._channel.write(f"{helper._token} {secrets.token_hex(12)}\n".encode())
                while event := await helper._event():
                    if event[0] == "ready":
                        helper.sudo, helper._machine, helper.user, helper._folder = _fields(event[1])
                        return helper
            except BaseException:
                helper.close()
                raise
        helper.close()
        return None

    @property
    def public_names(self) -> set[str]:
        """The names of the user, of root and of the host, whole and in parts, as any output may show them."""
        names = f"root {self.user} {self._machine} {self.host.name} {self.host.address}".casefold()
        return {self.user.casefold(), *re.findall(r"[\w.-]+", names), *re.findall(r"[\w-]+", names)}

    def function(self, patterns: list[str]) -> str:
        """A `sudo` function. Only arguments that match one of the shell patterns lead to the password.

        With -k, sudo neither uses nor leaves a timestamp. The backslashes keep aliases out.
        """
        variables = f"SUDO_ASKPASS={shlex.quote(self._folder)}/askpass SHELLQUAY_SUDO_TOKEN={self._token}"
        return (
            f"({{ \\set +x; }} 2>/dev/null; IFS=' '; case \"$*\" in {'|'.join(patterns)}) "
            f'\\export {variables} && \\exec {self.sudo} -k -A "$@";; *) \\command sudo "$@";; esac)'
        )

    async def probe(self, option: str, password: bytes | None = None) -> Probe:
        """Run sudo with one option and no command. It gets the password once at most."""
        probe = Probe()
        async with self._in_time():
            await self._channel.write(f"run {option}\n".encode())
            while event := await self._event():
                kind, text = event
                if kind == "end":
                    probe.exit_code = int(text)
                    return probe
                if kind == "out":
                    probe.output.append(text)
                elif prompt := self._prompt(event):
                    await self.answer(prompt, None if probe.prompts else password)
                    probe.prompts.append(prompt.text)
        raise QuayError("sudo_unavailable", f"The process that talks to sudo on host {self.host.name} has ended.")

    async def prompts(self) -> AsyncIterator[Prompt]:
        while event := await self._event():
            if prompt := self._prompt(event):
                yield prompt

    async def answer(self, prompt: Prompt, password: bytes | None) -> None:
        """Without a password, that sudo process is ended."""
        pid = prompt.askpass_pid
        await self._channel.write(b"yes %d\n%b\n" % (pid, password) if password else b"no %d\n" % pid)

    def close(self) -> None:
        self._channel.close()

    def received(self, stream: int, data: bytes) -> None:
        if stream == STDOUT:
            *lines, self._partial = (self._partial + data).split(b"\n")
            for line in lines:
                self._lines.put_nowait(line)

    def ended(self, exit_code: int | None, error: QuayError | None = None) -> None:
        self._lines.put_nowait(error)

    async def _event(self) -> tuple[str, str] | None:
        line = await self._lines.get()
        if isinstance(line, bytes):
            kind, _, text = os.fsdecode(line).partition(" ")
            return kind, text
        self._lines.put_nowait(line)
        if line:
            raise line
        return None

    def _prompt(self, event: tuple[str, str]) -> Prompt | None:
        """Only the action's own `sudo` function has the token. Nothing else gets an answer."""
        words = event[1].split(" ", 3)
        if event[0] == "ask" and len(words) == 4 and words[0] == self._token and "".join(words[1:3]).isdecimal():
            return Prompt(int(words[1]), int(words[2]), words[3])
        return None

    @asynccontextmanager
    async def _in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(ANSWER_WITHIN_SEC):
                yield
        except TimeoutError:
            message = f"sudo on host {self.host.name} did not answer in {ANSWER_WITHIN_SEC} s."
            raise QuayError("sudo_unavailable", message) from None


def _fields(ready: str) -> tuple[str, str, str, str]:
    """sudo's path, the machine's name, the user and the folder. The last two may have spaces in them."""
    sudo, machine, rest = ready.split(" ", 2)
    user, _, folder = rest.partition(" /")
    return sudo, machine, user, f"/{folder}"


@cache
def _script() -> str:
    return files(__package__).joinpath("helper.sh").read_text()
