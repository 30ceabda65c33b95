"""The SSH transport. Everything that needs asyncssh is imported on first use."""

from __future__ import annotations

import asyncio
import os
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from importlib import import_module
from typing import TYPE_CHECKING, Any

from shellquay import Arguments, Config, Host, Machine, QuayError
from shellquay.transports import Channel, Gate, Pty, Receiver, Target
from shellquay.transports.files import Files, FileTransport
from shellquay.transports.registration import Operator, Options, RegistrableTransport, Registration
from shellquay_ssh import machines
from shellquay_ssh import options as command_line
from shellquay_ssh.addresses import Address
from shellquay_ssh.settings import SshArguments, SshHost, setting_path

if TYPE_CHECKING:
    from shellquay_ssh.accounts import Account, Accounts


class SshTransport(FileTransport, RegistrableTransport):
    name = "ssh"
    host_settings = SshHost
    arguments = SshArguments

    def __init__(self, config: Config) -> None:
        self.config = config
        self._accounts: Accounts | None = None

    async def accounts(self) -> Accounts:
        if self._accounts is None:
            # The import takes long enough to stall other sessions.
            module = await asyncio.to_thread(import_module, "shellquay_ssh.accounts")
            self._accounts = self._accounts or module.Accounts(self.config)
        return self._accounts

    async def log_in(self, host: Host, gate: Gate | None = None) -> Account:
        return await (await self.accounts()).log_in(host, gate)

    def address(self, host: Host) -> str:
        settings = host.settings.section(SshHost)
        return str(Address(settings.hostname, settings.user, settings.port))

    def machine(self, host: Host) -> Machine:
        return machines.as_written(host.settings.section(SshHost))

    async def look_up_machine(self, host: Host) -> Machine:
        return await asyncio.to_thread(machines.look_up, host.settings.section(SshHost))

    async def may_share_machine(self, host: Host, others: Sequence[Host]) -> Sequence[Host]:
        return await asyncio.to_thread(machines.may_share_machine, host.settings.section(SshHost), others)

    async def resolve(
        self, name: str | None, arguments: Arguments, registered: Sequence[Host], chosen: bool
    ) -> Target | None:
        if name is None:
            return None
        given = arguments.section(SshArguments)
        return await (await self.accounts()).resolve(name, given, registered, chosen)

    async def connect(self, host: Host, gate: Gate) -> None:
        await self.log_in(host, gate)

    def has_posix_shell(self, host: Host) -> bool:
        return self._accounts is None or self._accounts.has_posix_shell(host)

    async def open(self, host: Host, argv: Sequence[str], receiver: Receiver) -> Channel:
        account = await self.log_in(host)
        from shellquay_ssh.programs import start_program

        return await start_program(account, host, argv, receiver)

    async def open_native(self, host: Host, command: str, receiver: Receiver) -> Channel:
        account = await self.log_in(host)
        from shellquay_ssh.programs import start_native

        if account.login.mode != "native":  # The login has changed since core asked.
            raise QuayError("unsupported_shell", account.login.problem or f"Host {host.name} has changed. Try again.")
        return await start_native(account, host, command, receiver)

    async def open_pty(self, host: Host, argv: Sequence[str], rows: int, cols: int, receiver: Receiver) -> Pty:
        """An empty `argv` is a person's own login, which gets their terminal type."""
        account = await self.log_in(host)
        from shellquay_ssh.programs import start_terminal

        term_type = (not argv and os.environ.get("TERM")) or "xterm-256color"
        return await start_terminal(account, host, argv, receiver, term_type=term_type, term_size=(cols, rows))

    @asynccontextmanager
    async def files(self, host: Host) -> AsyncIterator[Files]:
        account = await self.log_in(host)
        from shellquay_ssh.sftp_session import open_files

        async with open_files(account, host) as files:
            yield files

    def add_options(self, options: Options) -> None:
        command_line.add(options)

    async def register(self, registration: Registration) -> Mapping[str, Any]:
        from shellquay_ssh.registration import register

        return await register(registration, self.config, await self.accounts())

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
        if self._accounts:
            await self._accounts.close()
