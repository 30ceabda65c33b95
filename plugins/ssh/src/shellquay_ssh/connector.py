"""Opens one connection, hop by hop. Each hop's host key is checked before it is sent any credential."""

import asyncio
import logging
import os
import socket
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import asyncssh
from asyncssh import SSHClientConnection, SSHKey, SSHKeyPair

from shellquay import QuayError, shorten
from shellquay_ssh.credentials import keys_for
from shellquay_ssh.hostkeys import HostKeyPolicy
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
_KEY_ALGORITHMS = (
    *("ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"),
    *("rsa-sha2-512", "rsa-sha2-256"),
)
FASTEST_CIPHERS_FIRST = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"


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

    def __init__(self, policy: HostKeyPolicy) -> None:
        self._policy = policy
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

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        self.presented_key = key
        return self._policy.accepts(key)

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        return key in self._policy.authorities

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
    first: SSHKey | None = None
    while algorithms:
        connection = Connection(policy)
        try:
            connection.ssh = await _connect(hop, connection, algorithms, keys, tunnel, route)
            return connection
        except asyncssh.HostKeyNotVerifiable as error:
            if connection.presented_key is None:
                # The certificate is not trusted, but the plain key in it may be on record.
                if not (policy.keys and algorithms[0].endswith("-cert-v01@openssh.com")):
                    raise _mismatch(hop, f"was refused: {error.reason}") from None
                algorithms = [each for each in algorithms if "-cert-" not in each]
                continue
            first = first or connection.presented_key
            if policy.matches_fingerprints(connection.presented_key):
                if policy.known:
                    break
                raise UnknownHostKey(hop, connection.presented_key) from None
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
    legacy = (hop.options.text("HostKeyAlgorithms") or "").lstrip("+^").split(",")
    plain = [*_KEY_ALGORITHMS, *(["ssh-rsa"] if "ssh-rsa" in legacy and legacy[0][0] != "-" else [])]
    on_record = {algorithm.decode() for key in hop.policy.keys for algorithm in key.sig_algorithms}
    plain.sort(key=lambda algorithm: algorithm not in on_record)
    certified = hop.policy.authorities and not hop.policy.expected
    return [*(f"{each}-cert-v01@openssh.com" for each in _KEY_ALGORITHMS if certified), *plain]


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
        options=hop.options.connection_options,
        command=None,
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
        encryption_algs=() if hop.options.get("Ciphers") else FASTEST_CIPHERS_FIRST,
        compression_algs=["none", "zlib@openssh.com"],
        window=TRANSFER_WINDOW_BYTES,
        max_pktsize=MAX_PACKET_BYTES,
        keepalive_interval=route.keepalive_sec,
        keepalive_count_max=MISSED_KEEPALIVES,
    )


def _through_shell(command: str) -> Sequence[str] | str:
    """Run a ProxyCommand in sh, without its stderr, which asyncssh would treat as data from the server."""
    return command if os.name == "nt" else ["/bin/sh", "-c", f"exec 2>/dev/null; exec {command}"]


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


def _refused(hop: Hop, keys: list[SSHKeyPair]) -> QuayError:
    if hop.password is not None:
        cause = "refused the password"
    elif keys:
        cause = "refused the key" if hop.key_path else "refused every key from ssh-agent and ~/.ssh"
    else:
        cause = "needs a login, and neither ssh-agent nor ~/.ssh has a usable key"
    advice = "Check the user name. The operator can set up a key with `shellquay host add`."
    return QuayError("auth_failed", f"{hop} {cause}. {advice}")
