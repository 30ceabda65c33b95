"""Making one connection: through each hop, checking its key before any credential goes to it."""

import asyncio
import logging
import os
import socket
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

import asyncssh
from asyncssh import SSHClientConnection, SSHKey, SSHKeyPair

from shellquay import QuayError, shorten
from shellquay_ssh.credentials import keys_for
from shellquay_ssh.hostkeys import Trust
from shellquay_ssh.route import Hop, Route

# Its lower levels hold commands and their input.
logging.getLogger("asyncssh").setLevel(logging.WARNING)

# sshd's MaxStartups begins to drop at ten logins in progress, and other clients count too.
PARALLEL_LOGINS = 4
RETRY_PAUSES_SEC = (0.1, 0.4, 1.0)
MISSED_KEEPALIVES = 3
_KEY_ALGORITHMS = (
    *("ssh-ed25519", "ecdsa-sha2-nistp256", "ecdsa-sha2-nistp384", "ecdsa-sha2-nistp521"),
    *("rsa-sha2-512", "rsa-sha2-256"),
)
_FASTEST_CIPHERS_FIRST = "^aes128-gcm@openssh.com,aes256-gcm@openssh.com"


class UnknownKey(QuayError):
    """A server showed a key while none was on record. It was sent no credential."""

    def __init__(self, hop: Hop, key: SSHKey) -> None:
        super().__init__(
            "connection_failed",
            f"The host key of {hop} is not trusted yet ({key.get_fingerprint()}). "
            "The operator can pin it with `shellquay host add`.",
        )
        self.hop = hop
        self.key = key


class Link(asyncssh.SSHClient):
    """One connection, and the judge of its server's key."""

    connection: SSHClientConnection

    def __init__(self, trust: Trust) -> None:
        self._trust = trust
        self.shown: SSHKey | None = None
        self.lost: str | None = None
        """Why the connection has ended."""
        self.on_lost: list[Callable[[], None]] = []

    def validate_host_public_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        self.shown = key
        return self._trust.accepts(key)

    def validate_host_ca_key(self, host: str, addr: str, port: int, key: SSHKey) -> bool:
        return key in self._trust.authorities

    def connection_lost(self, exc: Exception | None) -> None:
        self.lost = describe(exc)
        for callback in self.on_lost:
            callback()

    def close(self) -> None:
        self.connection.close()


class Dialer:
    def __init__(self) -> None:
        self._logins: defaultdict[tuple[str, int], asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(PARALLEL_LOGINS)
        )

    async def dial(self, route: Route) -> Link:
        link: Link | None = None
        for hop in route.hops:
            tunnel = link
            try:
                link = await self._reach(hop, tunnel, route)
            except BaseException:
                if tunnel:
                    tunnel.close()
                raise
            if tunnel:
                link.on_lost.append(tunnel.close)
        assert link is not None
        return link

    async def scan(self, route: Route) -> SSHKey:
        """The key that the last hop shows, of a type that is on record if it has one. It gets no login."""
        trust = route.last.trust
        blind = _Scan(trust.entry, trust.own_file, False, None, trust.keys, (), trust.revoked, trust.expected)
        last = replace(route.last, trust=blind, key_path=None, password="")
        try:
            await self.dial(replace(route, hops=(*route.hops[:-1], last)))
        except UnknownKey as unknown:
            if unknown.hop is last:
                return unknown.key
            raise
        raise AssertionError("a scan accepts no key")

    async def _reach(self, hop: Hop, tunnel: Link | None, route: Route) -> Link:
        try:
            async with (
                asyncio.timeout(route.connect_timeout_sec),
                self._logins[hop.hostname, hop.port],
                keys_for(hop) as keys,
            ):
                for pause in RETRY_PAUSES_SEC:
                    try:
                        return await _log_in(hop, keys, tunnel, route)
                    except _Dropped:
                        await asyncio.sleep(pause)
                return await _log_in(hop, keys, tunnel, route)
        except TimeoutError:
            raise _unreachable(hop, f"no answer in {route.connect_timeout_sec:g} s") from None
        except _Dropped:
            cause = "its ProxyCommand ended; run that by hand to see why" if hop.proxy_command else None
            raise _unreachable(hop, cause or "it hung up before showing its host key") from None
        except (OSError, asyncssh.Error, UnicodeError, OverflowError) as error:
            raise _unreachable(hop, describe(error)) from error
        except ValueError as error:
            raise QuayError("config_invalid", f"The SSH options for {hop} are invalid: {error}") from error


class _Scan(Trust):
    def accepts(self, key: SSHKey) -> bool:
        return False


class _Dropped(Exception):
    """The server hung up at once, as it does past MaxStartups."""


async def _log_in(hop: Hop, keys: list[SSHKeyPair], tunnel: Link | None, route: Route) -> Link:
    trust = hop.trust
    algorithms = _key_algorithms(hop)
    first: SSHKey | None = None
    while algorithms:
        link = Link(trust)
        try:
            link.connection = await _connect(hop, link, algorithms, keys, tunnel, route)
            return link
        except asyncssh.HostKeyNotVerifiable as error:
            if link.shown is None:
                # An untrusted certificate may hold a key that is on record by itself.
                if not (trust.keys and algorithms[0].endswith("-cert-v01@openssh.com")):
                    raise _mismatch(hop, f"was refused: {error.reason}") from None
                algorithms = [each for each in algorithms if "-cert-" not in each]
                continue
            first = first or link.shown
            if trust.fits(link.shown):
                if trust.known:
                    break
                raise UnknownKey(hop, link.shown) from None
            # A fingerprint doesn't say which of the server's keys it belongs to.
            algorithms = [each for each in algorithms if each.encode() not in link.shown.sig_algorithms]
        except asyncssh.KeyExchangeFailed:
            if first is None:
                raise
            break
        except (asyncssh.DisconnectError, ConnectionResetError, BrokenPipeError) as error:
            if isinstance(error, asyncssh.PermissionDenied) or "authentication failures" in str(error):
                raise _refused(hop, keys) from None
            if link.shown is None and isinstance(error, asyncssh.ConnectionLost | OSError):
                raise _Dropped from error
            raise
    assert first is not None
    missed = trust.expected if trust.expected not in (None, first.get_fingerprint()) else None
    wanted = missed or " or ".join(trust.fingerprints()) or "a certificate"
    raise _mismatch(hop, f"is {first.get_fingerprint()}, but {wanted} was expected")


def _key_algorithms(hop: Hop) -> list[str]:
    legacy = (hop.options.text("HostKeyAlgorithms") or "").lstrip("+^").split(",")
    plain = [*_KEY_ALGORITHMS, *(["ssh-rsa"] if "ssh-rsa" in legacy and legacy[0][0] != "-" else [])]
    on_record = {algorithm.decode() for key in hop.trust.keys for algorithm in key.sig_algorithms}
    plain.sort(key=lambda algorithm: algorithm not in on_record)
    certified = hop.trust.authorities and not hop.trust.expected
    return [*(f"{each}-cert-v01@openssh.com" for each in _KEY_ALGORITHMS if certified), *plain]


async def _connect(
    hop: Hop, link: Link, algorithms: Sequence[str], keys: list[SSHKeyPair], tunnel: Link | None, route: Route
) -> SSHClientConnection:
    options = asyncssh.SSHClientConnectionOptions(config=None, client_keys=None, x509_trusted_certs=None)
    options.config = hop.options
    return await asyncssh.connect(
        hop.hostname,
        hop.port,
        options=options,
        config=None,
        tunnel=tunnel.connection if tunnel else None,
        proxy_command=hop.proxy_command and _through_shell(hop.proxy_command),
        client_factory=lambda: link,
        known_hosts=([], [], hop.trust.revoked),
        server_host_key_algs=algorithms,
        username=hop.user,
        password=hop.password,
        client_keys=keys or None,
        client_certs=[],
        agent_path=None,
        agent_identities=None,
        agent_forwarding=False,
        gss_host=None,
        encryption_algs=() if hop.options.get("Ciphers") else _FASTEST_CIPHERS_FIRST,
        compression_algs=["none", "zlib@openssh.com"],
        keepalive_interval=route.keepalive_sec,
        keepalive_count_max=MISSED_KEEPALIVES,
    )


def _through_shell(command: str) -> Sequence[str] | str:
    """asyncssh would take what the command writes to stderr for the server's words."""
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
        f"The host key of {hop} {problem}. It was sent no credential. This can be an attack, so don't go "
        "around it. If the host was rebuilt, the operator can check the new key and pin it with "
        "`shellquay host add NAME --force`, or mend known_hosts.",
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
