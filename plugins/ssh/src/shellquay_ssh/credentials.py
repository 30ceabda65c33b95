"""The keys to offer to one server, from files and from ssh-agent."""

import asyncio
import copy
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import asyncssh
from asyncssh import SSHCertificate, SSHKeyPair

from shellquay import QuayError
from shellquay_ssh.route import Hop

DEFAULT_KEYS = ("id_ed25519", "id_ecdsa", "id_rsa")
_UNREADABLE = (OSError, ValueError)


@dataclass
class _KeyFiles:
    keys: list[SSHKeyPair] = field(default_factory=list)
    public_only: list[bytes] = field(default_factory=list)
    """Public keys whose private key is encrypted or absent, so that only an agent can sign with them."""
    certificates: list[SSHCertificate] = field(default_factory=list)


@asynccontextmanager
async def keys_for(hop: Hop) -> AsyncIterator[list[SSHKeyPair]]:
    """Yield the keys to offer. Servers allow few attempts, so those configured for this host come first, or alone."""
    if hop.password is not None and hop.key_path is None:
        yield []
        return
    paths = [hop.key_path] if hop.key_path else hop.options.paths_in("IdentityFile")
    if not (paths or hop.options.all("IdentityFile")):
        paths = [Path.home() / ".ssh" / name for name in DEFAULT_KEYS]
    files = await asyncio.to_thread(_load, paths, hop.options.paths_in("CertificateFile"))
    only = hop.key_path is not None or hop.options.enabled("IdentitiesOnly")
    async with _agent_keys(hop, wanted=bool(files.public_only or not only)) as agent_keys:
        keys = [*files.keys, *_agent_keys_for_files(files, agent_keys)]
        if not only:
            offered = {key.public_data for key in keys}
            keys += [key for key in agent_keys if key.public_data not in offered]
        if hop.key_path and not keys:
            raise QuayError("auth_failed", _why_unusable(hop.key_path, bool(files.public_only), hop))
        yield keys


def _load(paths: list[Path], certificate_paths: list[Path]) -> _KeyFiles:
    files = _KeyFiles()
    for path in [*certificate_paths, *(Path(f"{path}-cert.pub") for path in paths)]:
        with suppress(*_UNREADABLE):
            files.certificates.append(asyncssh.read_certificate(path))
    for path in paths:
        try:
            keys = asyncssh.load_keypairs([path], certlist=files.certificates)
            # Only an agent can ask for a security key to be touched.
            files.public_only += [key.public_data for key in keys if key.algorithm.startswith(b"sk-")]
            files.keys += [key for key in keys if not key.algorithm.startswith(b"sk-")]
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
