"""For a table of configurations, we log in exactly when the real `ssh` does."""

import base64
import shutil
import subprocess

import asyncssh
import pytest

from shellquay_ssh import revocation
from shellquay_ssh.route import plan_route
from shellquay_ssh.settings import SshHost

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")]

BASE = """
Host *
 HostName 127.0.0.1
 Port {port}
 User {user}
 IdentityFile {key}
 IdentityAgent none
 UserKnownHostsFile DIR/plain
 GlobalKnownHostsFile /dev/null
 UpdateHostKeys no
 KexAlgorithms curve25519-sha256
"""
# The configuration, and what our refusal says. None is a login.
TABLE = [
    ("# caf\udce9\nHost WEB\n Port 1", None),
    ("Match host=web\n UserKnownHostsFile DIR/changed", "was expected"),
    ('UserKnownHostsFile DIR/absent "${FOLDER}/a b-%n"', None),
    ("Host web\n ProxyJump %r@gate-%n", None),
    ("Host web\n ProxyCommand ssh -F ${FOLDER}/config -W %h:%p gate", None),
    ("Host web\n ProxyJump gate\nHost gate\n RevokedHostKeys DIR/host.pub", "is revoked"),
    ("RevokedHostKeys DIR/key.krl", "is revoked"),
    ("RevokedHostKeys DIR/absent", "can't be read"),
    ("RevokedHostKeys DIR/plain", "line 1 is not a public key"),
    ("RevokedHostKeys DIR/serial.krl\nUserKnownHostsFile DIR/authority DIR/plain", "is revoked"),
    ("RevokedHostKeys DIR/ca.pub\nUserKnownHostsFile DIR/authority", "is revoked"),
    ("RevokedHostKeys DIR/other.krl\nUserKnownHostsFile DIR/authority\nHostKeyAlias Named", None),
    ("StrictHostKeyChecking yes\nUserKnownHostsFile /dev/null", "forbids trusting"),
    ("CheckHostIP yes\nHostName localhost\nAddressFamily inet\nUserKnownHostsFile DIR/name DIR/changed", None),
    ("HostKeyAlgorithms -ssh-ed25519*", "Can't connect"),
    ("CASignatureAlgorithms rsa-sha2-512\nUserKnownHostsFile DIR/authority", "not allowed"),
    ("Ciphers aes128-cbc", "Can't connect"),
    ("PubkeyAuthentication no", "forbids keys"),
    ("PreferredAuthentications password", "forbids keys"),
    ("PubkeyAcceptedAlgorithms rsa-sha2-512", "refused every key"),
    ("BindInterface absent0", "has no address"),
    ("Compression yes\nRekeyLimit 1G 1h\nBindAddress 127.0.0.1", None),
    ("KnownHostsCommand /bin/false", "KnownHostsCommand"),
    ("Misspelt yes", "Bad configuration option"),
]


def write_key(path, kind="ssh-ed25519"):
    key = asyncssh.generate_private_key(kind)
    path.touch(0o600)
    key.write_private_key(path)
    key.write_public_key(f"{path}.pub")
    return key


def write_krl(path, specification, authority):
    subprocess.run(["ssh-keygen", "-qkf", path, "-s", authority, "-"], input=specification, text=True, check=True)


async def test_we_log_in_when_ssh_does(quay, start_sshd, dot_ssh, monkeypatch, try_login):
    host, authority = write_key(dot_ssh / "host"), write_key(dot_ssh / "ca")
    certificate = authority.generate_host_certificate(host, "id", serial=7, principals=["127.0.0.1", "named"])
    certificate.write_certificate(dot_ssh / "host-cert.pub")
    server = start_sshd(shell="sh", config=f"HostKey {dot_ssh}/host\nHostCertificate {dot_ssh}/host-cert.pub")
    public, ca = (each.export_public_key().decode() for each in (host, authority))
    entry = f"[127.0.0.1]:{server.port}"
    known = {"plain": f"{entry} {public}", "a b-web": f"{entry} {public}", "changed": f"{entry} {ca}"}
    known |= {"authority": f"@cert-authority * {ca}", "name": f"[localhost]:{server.port} {public}"}
    for name, text in known.items():
        (dot_ssh / name).write_text(text)
    for name, text in {"key": f"key: {public}", "serial": "serial: 7", "other": "serial: 8"}.items():
        write_krl(dot_ssh / f"{name}.krl", text, dot_ssh / "ca.pub")
    monkeypatch.setenv("FOLDER", str(dot_ssh))
    quay.configure("ssh")
    config, base = quay.runtime().config, BASE.format(port=server.port, user=server.user, key=server.key_path)
    for text, refusal in TABLE:
        whole = f"{text}\n{base} BatchMode yes\n".replace("DIR", str(dot_ssh))
        (dot_ssh / "config").write_text(whole, errors="surrogateescape")
        ssh = subprocess.run(["ssh", "-nF", dot_ssh / "config", "web", "exit"], capture_output=True)
        assert (ssh.returncode == 0) == (refusal is None), (text, ssh.stderr)
        outcome = await try_login(config)
        assert (refusal or "logged in") in outcome, text


async def test_a_pinned_key_is_refused_once_it_is_revoked(quay, server, dot_ssh):
    (dot_ssh / "config").write_text("RevokedHostKeys ~/.ssh/revoked\nStrictHostKeyChecking yes\n")
    shutil.copy(server.folder / "host_key.pub", dot_ssh / "revoked")
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host()})
    async with quay.client() as client:
        assert (await client.call("exec", host="web", command="true"))["error"] == "host_key_mismatch"
        assert "Accepted" not in server.log()
        (dot_ssh / "revoked").write_text("# none\r\n")
        assert (await client.call("exec", host="web", command="true"))["exit_code"] == 0


def test_check_host_ip_refuses_another_key_for_the_address(quay, dot_ssh):
    key, other = (write_key(dot_ssh / name).convert_to_public() for name in "ab")
    (dot_ssh / "known_hosts").write_bytes(b"192.0.2.1 " + other.export_public_key())
    (dot_ssh / "config").write_text("CheckHostIP yes\n")
    quay.configure("ssh")
    policy = plan_route(quay.runtime().config, SshHost(hostname="web")).last.policy
    cases = [("192.0.2.1", key), ("192.0.2.1", other), ("192.0.2.2", key)]
    assert [policy.conflicts_at(address, 22, each) for address, each in cases] == [True, False, False]


def test_revocation_lists_mean_what_they_mean_to_ssh_keygen(tmp_path):
    authority, other = write_key(tmp_path / "ca"), write_key(tmp_path / "other")
    keys = [write_key(tmp_path / f"key{number}", "ecdsa-sha2-nistp256") for number in range(4)]
    files = [tmp_path / f"key{number}.pub" for number in range(4)]
    cases = [(authority, keys[3], "id", serial) for serial in (0, 1, 2, 3, 39, 41, 999, 1000, 9000, 9001, 2**40)]
    cases += [(authority, keys[3], "bad", 2), (other, keys[3], "bad", 1), (other, keys[1], "id", 2)]
    for number, (signer, key, key_id, serial) in enumerate(cases):
        files.append(tmp_path / f"{number}-cert.pub")
        signer.generate_host_certificate(key, key_id, serial=serial, principals=["a"]).write_certificate(files[-1])
    lines = [f"{kind}: {file.read_text()}" for kind, file in zip(("key", "sha1", "sha256"), files, strict=False)]
    lines += ["id: bad", *(f"serial: {each}" for each in (*range(1, 40, 2), "1000-9000", 2**40))]
    write_krl(tmp_path / "krl", "\n".join(lines), tmp_path / "ca.pub")
    printed = subprocess.run(["ssh-keygen", "-Qf", tmp_path / "krl", *files], capture_output=True, text=True).stdout
    data = (tmp_path / "krl").read_bytes()
    ours = [revocation._parse(data).revokes(base64.b64decode(file.read_text().split()[1])) for file in files]
    assert ours == [line.endswith("REVOKED") for line in printed.splitlines()]
    assert sum(ours) == 11
    with pytest.raises(ValueError, match="cut short"):
        revocation._parse(data[:-1])
