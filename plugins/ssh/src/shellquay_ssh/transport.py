"""The transport. Everything that needs asyncssh is imported on first use."""

from __future__ import annotations

import asyncio
import os
from argparse import Namespace
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shellquay import Arguments, Config, Host, QuayError
from shellquay.transports import Channel, Gate, Pty, Receiver, Target
from shellquay.transports.files import Files, FileTransport
from shellquay.transports.registration import Operator, Options, RegistrableTransport, Registration
from shellquay_ssh import options as command_line
from shellquay_ssh.addresses import Address
from shellquay_ssh.settings import SshArguments, SshHost, setting_path

if TYPE_CHECKING:
    from shellquay_ssh.remotes import Remote, Remotes


class SshTransport(FileTransport, RegistrableTransport):
    name = "ssh"
    host_settings = SshHost
    arguments = SshArguments

    def __init__(self, config: Config) -> None:
        self.config = config
        self._remotes: Remotes | None = None

    async def remotes(self) -> Remotes:
        if self._remotes is None:
            # The import takes long enough to stall other sessions.
            module = await asyncio.to_thread(import_module, "shellquay_ssh.remotes")
            self._remotes = self._remotes or module.Remotes(self.config)
        return self._remotes

    async def reach(self, host: Host, gate: Gate | None = None) -> Remote:
        return await (await self.remotes()).reach(host, gate)

    def address(self, host: Host) -> str:
        settings = host.settings.section(SshHost)
        return str(Address(settings.hostname, settings.user, settings.port))

    async def resolve(
        self, name: str | None, arguments: Arguments, registered: Sequence[Host], chosen: bool
    ) -> Target | None:
        if name is None:
            return None
        # The tool's other arguments must not count where ours are compared or hashed.
        ours = arguments.section(SshArguments)
        given = SshArguments.model_construct(**{key: getattr(ours, key) for key in SshArguments.model_fields})
        return await (await self.remotes()).resolve(name, given, registered, chosen)

    async def connect(self, host: Host, gate: Gate) -> None:
        await self.reach(host, gate)

    def has_posix_shell(self, host: Host) -> bool:
        return self._remotes is None or self._remotes.has_posix_shell(host)

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        from shellquay_ssh.channels import Program

        remote = await self.reach(host)
        command = _command(remote, host, argv)
        return (await remote.pool.open(lambda link: Program(receiver, remote.pool.lost), command=command))[1]

    async def open_native(self, host: Host, command: str, receiver: Receiver) -> Channel:
        from shellquay_ssh.channels import NativeCommand
        from shellquay_ssh.login import within_limit

        # With no command at all, the server would start an interactive login.
        command = within_limit(command or " ")
        pool = (await self.reach(host)).pool
        return (await pool.open(lambda link: NativeCommand(receiver, pool.lost), command=command))[1]

    async def open_pty(self, host: Host, argv: Sequence[str], rows: int, cols: int, receiver: Receiver) -> Pty:
        """An empty `argv` is a person's login, on their own kind of terminal."""
        from shellquay_ssh.channels import NAME_THE_TERMINAL, Terminal

        remote = await self.reach(host)
        _, terminal = await remote.pool.open(
            lambda link: Terminal(receiver, remote.pool.lost, host, named=bool(argv)),
            command=_command(remote, host, ["sh", "-c", NAME_THE_TERMINAL, "sh", *argv]) if argv else None,
            term_type=(not argv and os.environ.get("TERM")) or "xterm-256color",
            term_size=(cols, rows),
        )
        try:
            await terminal.wait_until_running()
        except BaseException:
            terminal.close()
            raise
        return terminal

    @asynccontextmanager
    async def files(self, host: Host) -> AsyncIterator[Files]:
        from shellquay_ssh.sftp import open_files

        async with open_files((await self.reach(host)).pool, host.address) as files:
            yield files

    def add_options(self, options: Options) -> None:
        command_line.add(options)

    def claims(self, options: Namespace) -> bool:
        return command_line.any_given(options)

    async def register(self, registration: Registration) -> Mapping[str, Any]:
        from shellquay_ssh.registering import register

        return await register(registration, self.config, await self.remotes())

    def removed(self, host: Host, operator: Operator) -> None:
        key_path = host.settings.section(SshHost).key_path
        if key_path and (key := setting_path(self.config, key_path)).parent == self.config.home / "keys":
            operator.say(
                f"Its key {key} is kept, and still logs in. To revoke it, delete the line that ends in "
                f"shellquay-{key.name} from ~/.ssh/authorized_keys on {host.address}."
            )

    def login_argv(self, host: Host) -> Sequence[str]:
        return super().login_argv(host) if host.settings.shell else []

    async def close(self) -> None:
        if self._remotes:
            await self._remotes.close()


def _command(remote: Remote, host: Host, argv: Sequence[str]) -> str:
    if not remote.login.posix:
        message = f"Host {host.name} has no POSIX shell. exec and transfers still work there."
        raise QuayError("unsupported_shell", message)
    return remote.login.command(argv)
