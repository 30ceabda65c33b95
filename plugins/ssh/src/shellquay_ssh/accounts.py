"""The SSH accounts in use: approving each, connecting to it, and probing its login."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from asyncssh import SSHKey

from shellquay import Config, Host, QuayError
from shellquay.transports import Gate, Target
from shellquay_ssh import login
from shellquay_ssh.connector import Connection, Connector, UnknownHostKey
from shellquay_ssh.pool import IDLE_SEC, Pool
from shellquay_ssh.registered import RegisteredHosts
from shellquay_ssh.route import Route, plan_route, proxies_before
from shellquay_ssh.settings import SshArguments, SshHost
from shellquay_ssh.sshconfig import config_version
from shellquay_ssh.targets import find_target

TARGET_CACHE_SEC = 30
# Calls that were waiting for a failed login get its error. Otherwise each would wait, try the password or ask again.
_SHARED_FAILURES = (
    "connection_failed",
    "auth_failed",
    "host_key_mismatch",
    "command_denied",
    "approval_pending",
)


class Account:
    """One user on one server, with one credential."""

    route: Route

    def __init__(self, address: str, connector: Connector) -> None:
        self._dialer = connector
        self.pool = Pool(address, self._connect)
        self.login = login.Login("command")
        self.host_key: SSHKey | None = None
        self.probed = False
        self.preparing = asyncio.Lock()
        self.failure: QuayError | None = None
        self.callers = 0
        self.prints_before_sftp = False
        """Whether a start-up file has been found to print into the SFTP stream."""
        self._transfer_connections: dict[Connection, asyncio.TimerHandle | None] = {}
        """Each idle one has the timer that will close it."""

    @property
    def fingerprint(self) -> str:
        return self.host_key.get_fingerprint() if self.host_key else ""

    @property
    def ready(self) -> bool:
        return self.probed and bool(self.pool.connections)

    @asynccontextmanager
    async def transfer_connection(self) -> AsyncIterator[Connection]:
        """Yield a connection for one transfer alone: an idle one from an earlier transfer, or else a new one."""
        timers = self._transfer_connections
        connection = next((each for each, idle in timers.items() if idle and not each.lost), None)
        if connection is None:
            new = connection = await self._connect()
            new.on_lost.append(lambda: self._stop_timer(timers.pop(new, None)))
        self._stop_timer(timers.get(connection))
        timers[connection] = None
        connection.transfers += 1
        try:
            yield connection
        finally:
            if connection.lost:
                timers.pop(connection, None)
            else:
                timers[connection] = asyncio.get_running_loop().call_later(IDLE_SEC, connection.abort)

    async def close(self) -> None:
        connections = list(self._transfer_connections)
        for connection in connections:
            connection.close()
        await asyncio.gather(self.pool.close(), *(connection.ssh.wait_closed() for connection in connections))

    @staticmethod
    def _stop_timer(timer: asyncio.TimerHandle | None) -> None:
        if timer:
            timer.cancel()

    async def _connect(self) -> Connection:
        connection = await self._dialer.connect(self.route)
        if key := connection.ssh.get_server_host_key():
            self.host_key = key
        return connection


class Accounts:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.connector = Connector()
        self._accounts: dict[tuple[Any, ...], Account] = {}
        self._approved: set[tuple[str, str]] = set()
        self._registered = RegisteredHosts(config, [])
        self._config_version = 0
        self._targets: dict[tuple[str, SshArguments, bool], Target] = {}
        self._targets_expire = 0.0

    async def resolve(self, name: str, given: SshArguments, registered: Sequence[Host], chosen: bool) -> Target | None:
        """Results are cached briefly, because each needs file reads and DNS lookups."""
        version = await asyncio.to_thread(config_version)
        if (
            time.monotonic() > self._targets_expire
            or version != self._config_version
            or list(registered) != list(self._registered.hosts.values())
        ):
            self._config_version = version
            self._registered, self._targets = RegisteredHosts(self._config, registered), {}
            self._targets_expire = time.monotonic() + TARGET_CACHE_SEC
        directory, targets, asked = self._registered, self._targets, (name, given, chosen)
        if asked not in targets:
            target = await asyncio.to_thread(find_target, self._config, name, given, directory, chosen)
            if target is None:
                return None
            targets[asked] = target
        return targets[asked]

    def has_posix_shell(self, host: Host) -> bool:
        account = self._accounts.get(_identity(host))
        return account is None or account.login.mode != "native"

    async def log_in(self, host: Host, gate: Gate | None = None) -> Account:
        """Return the host's account, connected. Without a gate, a connection that needs approval fails."""
        identity = _identity(host)
        account = self._accounts.get(identity)
        if account is None:
            account = self._accounts[identity] = Account(host.address, self.connector)
        if not account.ready:
            account.callers += 1
            try:
                await self._prepare_once(account, host, gate)
            finally:
                account.callers -= 1
                if not (account.callers or account.probed or account.pool.connections):
                    self._accounts.pop(identity, None)
                    await account.close()
        await self._refuse_registered_key(host, account.route, account.host_key)
        return account

    async def close(self) -> None:
        accounts, self._accounts = self._accounts, {}
        await asyncio.gather(*(account.close() for account in accounts.values()))

    async def _prepare_once(self, account: Account, host: Host, gate: Gate | None) -> None:
        earlier = account.failure
        async with account.preparing:
            if account.ready:
                return
            failure = account.failure
            # An unknown key fails a call that has no gate, but this call may be able to get it approved.
            if (
                failure
                and failure is not earlier
                and failure.code in _SHARED_FAILURES
                and not isinstance(failure, UnknownHostKey)
            ):
                raise failure
            account.failure, account.probed = None, False
            try:
                await self._prepare(account, host, gate)
            except QuayError as error:
                account.failure = error
                raise

    async def _prepare(self, account: Account, host: Host, gate: Gate | None) -> None:
        settings = host.settings.section(SshHost)
        while not account.probed:
            route = account.route = await asyncio.to_thread(plan_route, self._config, settings)
            approved = host.registered or _approval_key(route) in self._approved
            # Ask before connecting, unless the question has to show a new key. In the modes that always refuse,
            # no contact is made even then.
            first = route.hops[0].policy
            if not approved and (
                first.known or first.keys or first.authorities or host.settings.approval_mode in ("deny", "read-only")
            ):
                await self._approve(route, gate, None)
            try:
                account.login = await login.probe(account.pool, host, settings)
                account.probed = True
            except UnknownHostKey as unknown:
                if unknown.hop is route.last:
                    await self._refuse_registered_key(host, route, unknown.key)
                await self._approve(route, gate, unknown)
                await asyncio.to_thread(unknown.hop.policy.remember, unknown.key)

    async def _approve(self, route: Route, gate: Gate | None, new: UnknownHostKey | None) -> None:
        if gate is None:
            raise new or QuayError("connection_failed", f"Connecting to {route} has not been approved.")
        text = f"connect to {route.last} over SSH"
        details = [f"Login: {_credential(route)}"]
        if proxies := proxies_before(route.hops):
            details.append(f"Through: {', '.join(proxies)}")
        if new:
            owner = "its" if new.hop is route.last else f"{new.hop.hostname}'s"
            text += f", trusting {owner} new host key {new.key.get_fingerprint()}"
            details.append(f"New host key of {new.hop}: {new.key.get_algorithm()} {new.key.get_fingerprint()}")
        await gate(text, "\n".join(details))
        self._approved.add(_approval_key(route))

    async def _refuse_registered_key(self, host: Host, route: Route, key: SSHKey | None) -> None:
        """Refuse another address of a registered host. DNS may not link the two, but the host key is the same."""
        registered = self._registered
        if host.registered or key is None:
            return
        if key not in registered.key_owners:
            await asyncio.to_thread(registered.find_key_owner, key, route.last)
        if name := registered.key_owners[key]:
            raise QuayError(
                "command_denied",
                f"{host.address} has the host key of the registered host {name}, so it counts as that "
                f"machine. Use host {name!r}. If it is a clone, the operator can register it.",
            )


def _identity(host: Host) -> tuple[Any, ...]:
    return (host.registered, *host.settings.section(SshHost).identity())


def _approval_key(route: Route) -> tuple[str, str]:
    """Include the credential: approving a caller's password must not approve the user's keys."""
    return str(route), str(route.last.key_path or _credential(route))


def _credential(route: Route) -> str:
    if route.last.key_path:
        return f"the key {route.last.key_path.name}"
    return "your keys from ssh-agent and ~/.ssh" if route.last.password is None else "a password from the caller"
