"""The keys to offer to one server, from files and from ssh-agent."""

import asyncio
import copy
import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh
from asyncssh import SSHCertificate, SSHKeyPair

from shellquay import QuayError
from shellquay_ssh.connect_options import allows_user_certificates
from shellquay_ssh.route import Hop

DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
_UNREADABLE = (OSError, ValueError)


@dataclass
class _KeyFiles:
    keys: list[SSHKeyPair] = field(default_factory=list)
    public_only: list[bytes] = field(default_factory=list)
    """Public keys and certificates that only an agent can sign with."""
    certificates: list[SSHCertificate] = field(default_factory=list)


@asynccontextmanager
async def keys_for(hop: Hop) -> AsyncIterator[list[SSHKeyPair]]:
    """Yield the keys to offer. Servers allow few attempts, so those configured for this host come first, or alone."""
    if hop.password is not None and hop.key_path is None:
        yield []
        return
    files = await asyncio.to_thread(_load, hop)
    only = hop.key_path is not None or hop.options.enabled("IdentitiesOnly")
    async with _agent_keys(hop, wanted=bool(files.public_only or not only)) as agent_keys:
        keys = [*files.keys, *_agent_keys_for_files(files, agent_keys)]
        if not only:
            offered = {key.public_data for key in keys}
            keys += [key for key in agent_keys if key.public_data not in offered]
        if hop.key_path and not keys:
            raise QuayError("auth_failed", _why_unusable(hop.key_path, bool(files.public_only), hop))
        yield [key for key in keys if allows_user_certificates(hop.options) or not _is_certificate(key)]


def exposed_keys(hop: Hop) -> list[Path]:
    """Return the private key files that ssh would ignore, because other users can access them."""
    if hop.key_path or sys.platform == "win32":
        return []
    exposed = []
    for path in _key_paths(hop):
        with suppress(OSError):
            status = path.stat()
            if status.st_uid == os.getuid() and status.st_mode & 0o077 and b"PRIVATE KEY" in path.read_bytes():
                exposed.append(path)
    return exposed


def _key_paths(hop: Hop) -> list[Path]:
    if hop.key_path:
        return [hop.key_path]
    if hop.options.all("IdentityFile"):
        return hop.options.paths_in("IdentityFile")
    return [Path.home() / ".ssh" / name for name in DEFAULT_KEYS]


def _is_certificate(key: SSHKeyPair) -> bool:
    return b"-cert-" in key.algorithm


def _load(hop: Hop) -> _KeyFiles:
    files, paths, exposed = _KeyFiles(), _key_paths(hop), exposed_keys(hop)
    for path in [*hop.options.paths_in("CertificateFile"), *(Path(f"{path}-cert.pub") for path in paths)]:
        with suppress(*_UNREADABLE):
            files.certificates.append(asyncssh.read_certificate(path))
    for path in paths:  # An IdentityFile can be a certificate, whose key is in another one or in the agent.
        with suppress(*_UNREADABLE):
            files.certificates.append(asyncssh.read_certificate(path))
            files.public_only.append(files.certificates[-1].public_data)
    for path in paths:
        try:
            for key in asyncssh.load_keypairs([path], certlist=files.certificates):
                # Only an agent can ask for a security key to be touched.
                if path in exposed or key.algorithm.startswith(b"sk-"):
                    files.public_only.append(key.public_data)
                else:
                    files.keys.append(key)
        except _UNREADABLE:
            # An encrypted key in OpenSSH's format contains its public key unencrypted.
            for public in (path, Path(f"{path}.pub")):
                with suppress(*_UNREADABLE):
                    files.public_only.append(asyncssh.read_public_key(public).public_data)
                    break
    return files


def _agent_keys_for_files(files: _KeyFiles, agent_keys: list[SSHKeyPair]) -> list[SSHKeyPair]:
    plain = [key for key in agent_keys if key.public_data in files.public_only]
    certified = []
    for key in plain:
        for certificate in files.certificates:
            if certificate.key.public_data == key.public_data:
                certified.append(copy.copy(key))
                certified[-1].set_certificate(certificate)
    return certified + plain


@asynccontextmanager
async def _agent_keys(hop: Hop, wanted: bool) -> AsyncIterator[list[SSHKeyPair]]:
    (socket,) = hop.options.all("IdentityAgent") or ["SSH_AUTH_SOCK"]
    if not wanted or socket == "none":
        yield []
        return
    if socket == "SSH_AUTH_SOCK" or socket.startswith("$"):
        socket = os.environ.get(socket.removeprefix("$"), "")
    else:
        socket = str(hop.options.paths_in("IdentityAgent")[0])
    agent = asyncssh.SSHAgentClient(socket)
    try:
        agent_keys: list[SSHKeyPair] = []
        with suppress(*_UNREADABLE):
            agent_keys += await agent.get_keys()
        yield agent_keys
    finally:
        agent.close()


def _why_unusable(path: Path, public_only: bool, hop: Hop) -> str:
    if public_only:
        cause = (
            "is encrypted or only a public key, and no ssh-agent holds it. The operator can load it with "
            "ssh-add, and must pass SSH_AUTH_SOCK on to this server"
        )
    elif os.path.exists(path):
        cause = "can't be read as a private key. If it is encrypted, it needs its .pub file and ssh-add"
    else:
        cause = "doesn't exist"
    return f"Can't log in to {hop}: the key file {path.name} {cause}."
