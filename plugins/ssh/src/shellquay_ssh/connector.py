"""Opens one connection, hop by hop. Each hop's host key is checked before it is sent any credential."""

import asyncio
import logging
import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import asyncssh
from asyncssh import SSHClientConnection, SSHKey, SSHKeyPair

from shellquay import QuayError, shorten
from shellquay_ssh.connect_options import CERTIFICATE_SUFFIX, FASTEST_CIPHERS, allows_login, host_key_algorithms
from shellquay_ssh.credentials import exposed_keys, keys_for
from shellquay_ssh.hostkeys import HostKeyPolicy
from shellquay_ssh.revocation import RevocationList, revocation_lists
from shellquay_ssh.route import Hop, Route

# Below this level, asyncssh logs commands and their input.
logging.getLogger("asyncssh").setLevel(logging.WARNING)

# sshd's MaxStartups drops connections once ten logins are in progress, including those of other clients.
PARALLEL_LOGINS = 4
RETRY_PAUSES_SEC = (0.1, 0.4, 1.0)
MISSED_KEEPALIVES = 3
# Packets larger than the usual 32 KiB take less CPU time for each byte.
MAX_PACKET_BYTES = 1 << 17
# The default for a connection's channels, which SFTP uses. The pool gives programs a smaller window.
TRANSFER_WINDOW_BYTES = 1 << 23
# How long a connection counts as congested after the last packet of a flood.
CONGESTION_SEC = 1.0
FASTEST_CIPHERS_FIRST = f"^{','.join(FASTEST_CIPHERS)}"


class UnknownHostKey(QuayError):
    """A server presented a key, and none is on record for it. It was sent no credential."""

    def __init__(self, hop: Hop, key: SSHKey) -> None:
        super().__init__(
            "connection_failed",
            f"The host key of {hop} is not trusted yet ({key.get_fingerprint()}). "
            "The operator can pin it with `shellquay host add`.",
        )
        self.hop = hop
        self.key = key


class Connection(asyncssh.SSHClient):
    """One SSH connection. It validates the server's host key, and tracks the connection's state."""

    ssh: SSHClientConnection

    def __init__(self, policy: HostKeyPolicy, revoked: Sequence[RevocationList] = ()) -> None:
        self._policy = policy
        self._revoked = revoked
        self._revocation_checked = not revoked
        self.refusal: str | None = None
        """Why the host key is refused, whatever else is on record."""
        self.presented_key: SSHKey | None = None
        self.lost: str | None = None
        """Why the connection ended, or None while it is open."""
        self.on_lost: list[Callable[[], None]] = []
        self.transfers = 0
        """How many transfers it has been given."""
        self._congested_until = 0.0

    @property
    def congested(self) -> bool:
        return time.monotonic() < self._congested_until

    def mark_congested(self) -> None:
        self._congested_until = time.monotonic() + CONGESTION_SEC

    def connection_made(self, conn: SSHClientConnection) -> None:
        if not self._revoked:
            return
        validate = conn.validate_server_host_key

        def validate_unless_revoked(key_data: bytes, sig: bytes) -> SSHKey:
            with suppress(ValueError):  # A malformed key stays unchecked, and so is not accepted.
                self._revocation_checked = False
                if any(each.revokes(key_data) for each in self._revoked):
                    self.refusal = "is revoked by RevokedHostKeys"
                    raise asyncssh.HostKeyNotVerifiable(self.refusal)
                self._revocation_checked = True
            return validate(key_data, sig)

        # asyncssh's callbacks don't get the certificate, which can be revoked by its serial number or ID.
        conn.validate_server_host_key = validate_unless_revoked  # type: ignore[method-assign]

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        self.presented_key = key
        if self._policy.conflicts_at(addr, port, key):
            self.refusal = f"is not the one on record for its address {addr} (CheckHostIP)"
        return self._revocation_checked and not self.refusal and self._policy.accepts(key)

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        return self._revocation_checked and key in self._policy.authorities

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = describe(exc)
        for callback in self.on_lost:
            callback()

    def close(self) -> None:
        self.ssh.close()

    def abort(self) -> None:
        """Close at once, and discard anything that is unsent."""
        self.lost = self.lost or "it was closed"
        self.ssh.abort()


class Connector:
    def __init__(self) -> None:
        self._logins: defaultdict[tuple[str, int], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(PARALLEL_LOGINS)
        )

    async def connect(self, route: Route) -> Connection:
        connection: Connection | None = None
        for hop in route.hops:
            tunnel = connection
            try:
                connection = await self._connect_hop(hop, tunnel, route)
            except BaseException:
                if tunnel:
                    tunnel.close()
                raise
            if tunnel:
                connection.on_lost.append(tunnel.close)
        assert connection is not None
        return connection

    async def scan(self, route: Route) -> SSHKey:
        """Return the last hop's host key, without logging in to it. Key types that are on record are preferred."""
        policy = route.last.policy
        policy = _RejectAllKeys(
            policy.entry, policy.own_file, False, None, policy.keys, (), policy.revoked, policy.expected
        )
        last = replace(route.last, policy=policy, key_path=None, password="")
        try:
            await self.connect(replace(route, hops=(*route.hops[:-1], last)))
        except UnknownHostKey as unknown:
            if unknown.hop is last:
                return unknown.key
            raise
        raise AssertionError("a scan accepts no key")

    async def _connect_hop(self, hop: Hop, tunnel: Connection | None, route: Route) -> Connection:
        try:
            async with (
                asyncio.timeout(route.connect_timeout_sec),
                self._logins[hop.hostname, hop.port],
                keys_for(hop) as keys,
            ):
                for pause in RETRY_PAUSES_SEC:
                    try:
                        return await _log_in(hop, keys, tunnel, route)
                    except _DroppedEarly:
                        await asyncio.sleep(pause)
                return await _log_in(hop, keys, tunnel, route)
        except TimeoutError:
            raise _unreachable(hop, f"no answer in {route.connect_timeout_sec:g} s") from None
        except _DroppedEarly:
            cause = "its ProxyCommand ended; run that by hand to see why" if hop.proxy_command else None
            raise _unreachable(hop, cause or "it closed the connection before sending its host key") from None
        except (OSError, asyncssh.Error, UnicodeError, OverflowError) as error:
            raise _unreachable(hop, describe(error)) from error
        except ValueError as error:
            raise QuayError("config_invalid", f"The SSH options for {hop} are invalid: {error}") from error


class _RejectAllKeys(HostKeyPolicy):
    def accepts(self, key: SSHKey) -> bool:
        return False


class _DroppedEarly(Exception):
    """The server closed the connection at once, as sshd does above MaxStartups."""


async def _log_in(hop: Hop, keys: list[SSHKeyPair], tunnel: Connection | None, route: Route) -> Connection:
    policy = hop.policy
    algorithms = _key_algorithms(hop)
    if not algorithms:
        raise hop.options.invalid("HostKeyAlgorithms allows no kind of host key that can be checked")
    if policy.strict and not (policy.keys or policy.authorities):
        raise _not_on_record(hop)
    # Read for each connection, because a route is kept for as long as its account is in use.
    revoked = await asyncio.to_thread(revocation_lists, hop.options) if hop.options.text("RevokedHostKeys") else []
    first: SSHKey | None = None
    while algorithms:
        connection = Connection(policy, revoked)
        try:
            connection.ssh = await _connect(hop, connection, algorithms, keys, tunnel, route)
            return connection
        except asyncssh.HostKeyNotVerifiable as error:
            if connection.refusal:
                raise _mismatch(hop, connection.refusal) from None
            if connection.presented_key is None:
                # The certificate is not trusted, but the plain key in it may be on record.
                plain = [each for each in algorithms if not each.endswith(CERTIFICATE_SUFFIX)]
                if not (policy.keys and plain and plain != algorithms):
                    raise _mismatch(hop, f"was refused: {error.reason}") from None
                algorithms = plain
                continue
            first = first or connection.presented_key
            if policy.matches_fingerprints(connection.presented_key):
                if policy.known:
                    break
                raise _not_on_record(hop) if policy.strict else UnknownHostKey(hop, connection.presented_key) from None
            # A fingerprint doesn't say which of the server's keys it belongs to.
            algorithms = [each for each in algorithms if each.encode() not in connection.presented_key.sig_algorithms]
        except asyncssh.KeyExchangeFailed:
            if first is None:
                raise
            break
        except (asyncssh.DisconnectError, ConnectionResetError, BrokenPipeError) as error:
            if isinstance(error, asyncssh.PermissionDenied) or "authentication failures" in str(error):
                raise _refused(hop, keys) from None
            if connection.presented_key is None and isinstance(error, asyncssh.ConnectionLost | OSError):
                raise _DroppedEarly from error
            raise
    assert first is not None
    missed = policy.expected if policy.expected not in (None, first.get_fingerprint()) else None
    wanted = missed or " or ".join(policy.fingerprints()) or "a certificate"
    raise _mismatch(hop, f"is {first.get_fingerprint()}, but {wanted} was expected")


def _key_algorithms(hop: Hop) -> list[str]:
    allowed = host_key_algorithms(hop.options)
    plain = [each for each in allowed if not each.endswith(CERTIFICATE_SUFFIX)]
    on_record = {algorithm.decode() for key in hop.policy.keys for algorithm in key.sig_algorithms}
    plain.sort(key=lambda algorithm: algorithm not in on_record)
    certified = hop.policy.authorities and not hop.policy.expected
    return [*(each for each in allowed if certified and each not in plain), *plain]


async def _connect(
    hop: Hop,
    connection: Connection,
    algorithms: Sequence[str],
    keys: list[SSHKeyPair],
    tunnel: Connection | None,
    route: Route,
) -> SSHClientConnection:
    return await asyncssh.connect(
        hop.hostname,
        hop.port,
        options=hop.connect_options,
        host_key_alias=hop.options.text("HostKeyAlias"),
        config=None,
        tunnel=tunnel.ssh if tunnel else None,
        proxy_command=hop.proxy_command and _through_shell(hop.proxy_command),
        client_factory=lambda: connection,
        known_hosts=([], [], hop.policy.revoked),
        server_host_key_algs=algorithms,
        username=hop.user,
        password=hop.password,
        client_keys=keys or None,
        client_certs=[],
        agent_path=None,
        agent_identities=None,
        agent_forwarding=False,
        gss_host=None,
        compression_algs=["none", "zlib@openssh.com"][:: -1 if hop.options.enabled("Compression") else 1],
        window=TRANSFER_WINDOW_BYTES,
        max_pktsize=MAX_PACKET_BYTES,
        keepalive_interval=route.keepalive_sec,
        keepalive_count_max=MISSED_KEEPALIVES,
    )


def _through_shell(command: str) -> Sequence[str] | str:
    """Run a ProxyCommand in the user's shell, without its stderr, which asyncssh would treat as the server's data."""
    shell = os.environ.get("SHELL") or "/bin/sh"
    return (
        command if os.name == "nt" else ["/bin/sh", "-c", 'exec "$@" 2>/dev/null', "sh", shell, "-c", f"exec {command}"]
    )


def describe(error: BaseException | None) -> str:
    if isinstance(error, socket.gaierror):
        return "its name doesn't resolve"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    if error is None or str(error) == "Connection lost":
        return "the other end closed it"
    return shorten(str(error) or type(error).__name__, 200)


def _unreachable(hop: Hop, cause: str) -> QuayError:
    message = f"Can't connect to {hop}: {cause}. Check the address, and that its SSH server is up."
    return QuayError("connection_failed", message)


def _mismatch(hop: Hop, problem: str) -> QuayError:
    return QuayError(
        "host_key_mismatch",
        f"The host key of {hop} {problem}. It was sent no credential. This can be an attack, so don't try "
        "to bypass it. If the host was rebuilt, the operator can check the new key and pin it with "
        "`shellquay host add NAME --force`, or fix known_hosts.",
    )


def _not_on_record(hop: Hop) -> QuayError:
    return QuayError(
        "host_key_mismatch",
        f"The host key of {hop} is not in known_hosts, and StrictHostKeyChecking forbids trusting a new one. It was "
        "sent no credential. The operator can add the key there, or pin it with `shellquay host add`.",
    )


def _refused(hop: Hop, keys: list[SSHKeyPair]) -> QuayError:
    if not allows_login(hop.options, hop.password is not None):
        cause = (
            f"needs a login, and the SSH configuration forbids {'keys' if hop.password is None else 'passwords'} for it"
        )
    elif hop.password is not None:
        cause = "refused the password"
    elif keys:
        cause = "refused the key" if hop.key_path else "refused every key from ssh-agent and ~/.ssh"
    else:
        cause = "needs a login, and neither ssh-agent nor ~/.ssh has a usable key"
    if hop.password is None and (exposed := exposed_keys(hop)):
        cause += f". As other users can access {exposed[0].name}, that key file was ignored: it needs `chmod 600`"
    advice = "Check the user name. The operator can set up a key with `shellquay host add`."
    return QuayError("auth_failed", f"{hop} {cause}. {advice}")
