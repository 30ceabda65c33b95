"""The logins that a server holds: getting each approved, connected and understood."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

from shellquay import Config, Host, QuayError
from shellquay.transports import Gate, Target
from shellquay_ssh import login
from shellquay_ssh.dialer import Dialer, Link, UnknownKey
from shellquay_ssh.directory import Directory
from shellquay_ssh.pool import Pool
from shellquay_ssh.route import Route, plan, way_to
from shellquay_ssh.settings import SshArguments, SshHost
from shellquay_ssh.targets import find_target

TARGET_CACHE_SEC = 30
# Callers that queued behind a failure share it, or each would wait, guess the password or ask again.
_SHARED_FAILURES = (
    "connection_failed",
    "auth_failed",
    "host_key_mismatch",
    "command_denied",
    "approval_pending",
)


class Remote:
    """One user on one server, with one credential."""

    route: Route

    def __init__(self, place: str, dialer: Dialer) -> None:
        self._dialer = dialer
        self.pool = Pool(place, self._dial)
        self.login = login.Login(posix=True)
        self.fingerprint = ""
        self.learnt = False
        self.preparing = asyncio.Lock()
        self.failure: QuayError | None = None
        self.callers = 0

    @property
    def ready(self) -> bool:
        return self.learnt and bool(self.pool.links)

    async def _dial(self) -> Link:
        link = await self._dialer.dial(self.route)
        if key := link.connection.get_server_host_key():
            self.fingerprint = key.get_fingerprint()
        return link


class Remotes:
    def __init__(self, config: Config) -> None:
        self._config = config
        self.dialer = Dialer()
        self._remotes: dict[tuple[Any, ...], Remote] = {}
        self._approved: set[tuple[str, str]] = set()
        self._directory = Directory(config, [])
        self._registered_keys: dict[str, str] = {}
        self._targets: dict[tuple[str, SshArguments, bool], Target] = {}
        self._targets_expire = 0.0

    async def resolve(self, name: str, given: SshArguments, registered: Sequence[Host], chosen: bool) -> Target | None:
        """Answers are kept for a moment, since each costs file reads and DNS."""
        if time.monotonic() > self._targets_expire or list(registered) != list(self._directory.hosts.values()):
            self._directory, self._targets = Directory(self._config, registered), {}
            self._targets_expire = time.monotonic() + TARGET_CACHE_SEC
        directory, targets, asked = self._directory, self._targets, (name, given, chosen)
        if asked not in targets:
            target = await asyncio.to_thread(find_target, self._config, name, given, directory, chosen)
            if target is None:
                return None
            if target.registered_as is None:
                self._registered_keys = await asyncio.to_thread(lambda: directory.fingerprints)
            targets[asked] = target
        return targets[asked]

    def has_posix_shell(self, host: Host) -> bool:
        remote = self._remotes.get(_identity(host))
        return remote is None or remote.login.posix

    async def reach(self, host: Host, gate: Gate | None = None) -> Remote:
        """Without a gate, only what needs no approval is reached."""
        identity = _identity(host)
        remote = self._remotes.get(identity)
        if remote is None:
            remote = self._remotes[identity] = Remote(host.address, self.dialer)
        if not remote.ready:
            remote.callers += 1
            try:
                await self._prepare_once(remote, host, gate)
            finally:
                remote.callers -= 1
                if not (remote.callers or remote.learnt or remote.pool.links):
                    self._remotes.pop(identity, None)
                    await remote.pool.close()
        self._refuse_second_name(host, remote.fingerprint)
        return remote

    async def close(self) -> None:
        remotes, self._remotes = self._remotes, {}
        await asyncio.gather(*(remote.pool.close() for remote in remotes.values()))

    async def _prepare_once(self, remote: Remote, host: Host, gate: Gate | None) -> None:
        earlier = remote.failure
        async with remote.preparing:
            if remote.ready:
                return
            failure = remote.failure
            # A key that is only new stopped a caller without a gate. This one may have it approved.
            if (
                failure
                and failure is not earlier
                and failure.code in _SHARED_FAILURES
                and not isinstance(failure, UnknownKey)
            ):
                raise failure
            remote.failure, remote.learnt = None, False
            try:
                await self._prepare(remote, host, gate)
            except QuayError as error:
                remote.failure = error
                raise

    async def _prepare(self, remote: Remote, host: Host, gate: Gate | None) -> None:
        settings = host.settings.section(SshHost)
        while not remote.learnt:
            route = remote.route = await asyncio.to_thread(plan, self._config, settings)
            approved = host.registered or _consent(route) in self._approved
            # A new key has to be fetched to be shown. Where the answer is sure to be no, nothing is.
            first = route.hops[0].trust
            if not approved and (
                first.known or first.keys or first.authorities or host.settings.approval_mode in ("deny", "read-only")
            ):
                await self._approve(route, gate, None)
            try:
                remote.login = await login.learn(remote.pool, host.address, settings.connect_timeout_sec)
                remote.learnt = True
            except UnknownKey as unknown:
                if unknown.hop is route.last:
                    self._refuse_second_name(host, unknown.key.get_fingerprint())
                await self._approve(route, gate, unknown)
                await asyncio.to_thread(unknown.hop.trust.remember, unknown.key)

    async def _approve(self, route: Route, gate: Gate | None, new: UnknownKey | None) -> None:
        if gate is None:
            raise new or QuayError("connection_failed", f"Connecting to {route} has not been approved.")
        text = f"connect to {route.last} over SSH"
        details = [f"Login: {_credential(route)}"]
        if way := way_to(route.hops):
            details.append(f"Through: {', '.join(way)}")
        if new:
            owner = "its" if new.hop is route.last else f"{new.hop.hostname}'s"
            text += f", trusting {owner} new host key {new.key.get_fingerprint()}"
            details.append(f"New host key of {new.hop}: {new.key.get_algorithm()} {new.key.get_fingerprint()}")
        await gate(text, "\n".join(details))
        self._approved.add(_consent(route))

    def _refuse_second_name(self, host: Host, fingerprint: str) -> None:
        """A machine has addresses that no look-up relates, but it shows the same key on all of them."""
        if not host.registered and (name := self._registered_keys.get(fingerprint)):
            raise QuayError(
                "command_denied",
                f"{host.address} has the host key of the registered host {name}, so it counts as that "
                f"machine. Use host {name!r}. If it is a clone, the operator can register it.",
            )


def _identity(host: Host) -> tuple[Any, ...]:
    return (host.registered, *host.settings.section(SshHost).identity())


def _consent(route: Route) -> tuple[str, str]:
    """A yes to sending a caller's password is no yes to sending the user's keys."""
    return str(route), str(route.last.key_path or _credential(route))


def _credential(route: Route) -> str:
    if route.last.key_path:
        return f"the key {route.last.key_path.name}"
    return "your keys from ssh-agent and ~/.ssh" if route.last.password is None else "a password from the caller"
