"""Files as people and their tools write them. We log in exactly when the real `ssh` does."""

import shutil
import subprocess

import asyncssh
import pytest

from shellquay_ssh.connect_options import host_key_algorithms
from shellquay_ssh.sshconfig import Query, SshConfig

pytestmark = [pytest.mark.anyio, pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")]


@pytest.fixture
def compare(quay, start_sshd, dot_ssh, try_login):
    """Returns a function that checks one configuration. Its `refusal` is what we say, or None for a login."""
    keys = {name: asyncssh.generate_private_key("ssh-ed25519") for name in ("ca", "signed")}
    for name, key in keys.items():
        (dot_ssh / name).touch(0o600)
        key.write_private_key(dot_ssh / name)
        key.write_public_key(dot_ssh / f"{name}.pub")
    server = start_sshd(shell="sh", config=f"TrustedUserCAKeys {dot_ssh}/ca.pub")
    keys["ca"].generate_user_certificate(keys["signed"], "id", principals=[server.user]).write_certificate(
        dot_ssh / "issued.pub"
    )
    shutil.copy(server.key_path, dot_ssh / "key")
    host = asyncssh.read_public_key(server.folder / "host_key.pub")
    texts = {"host": host, "other": keys["ca"]}
    texts = {name: key.export_public_key().decode().strip() for name, key in texts.items()}
    texts["certificate"] = keys["ca"].generate_host_certificate(host, "id").export_certificate().decode().strip()
    base = (
        f"\nHostName 127.0.0.1\nPort {server.port}\nUser {server.user}\nHostKeyAlias web\nBatchMode yes\n"
        "UserKnownHostsFile DIR/known\nGlobalKnownHostsFile /dev/null\nUpdateHostKeys no\nIdentitiesOnly yes\n"
        "KexAlgorithms curve25519-sha256\n"
    )
    quay.configure("ssh")
    config = quay.runtime().config

    async def compare(text="IdentityFile DIR/key", known="web {host}", refusal=None, ssh_agrees=True):
        (dot_ssh / "known").write_text(known.format(**texts) + "\n", "utf-8", "surrogateescape")
        (dot_ssh / "config").write_text((text + base).replace("DIR", str(dot_ssh)))
        if ssh_agrees:
            ssh = subprocess.run(["ssh", "-nF", dot_ssh / "config", "web", "exit"], capture_output=True)
            assert (ssh.returncode == 0) == (refusal is None), (text, known, ssh.stderr)
        outcome = await try_login(config)
        assert (refusal or "logged in") in outcome, (text, known)

    return compare


@pytest.mark.parametrize(
    ("known", "refusal"),
    [
        ("web {host}\n@revoked * {host} José", "was refused"),
        ("web {other} caf\udce9", "was expected"),
        ("web {host}\n@revoked WE* {host}", "was refused"),
        ("web {host}\n@revoked * {certificate}", "was refused"),
        ("# a\u2028web {host}", "not trusted yet"),
        (" WE?\t{host} José\r", None),
    ],
    ids=range(6),
)
async def test_known_hosts_lines(compare, known, refusal):
    await compare(known=known, refusal=refusal)


async def test_certificates(compare, dot_ssh, agent):
    await compare("IdentityFile DIR/issued.pub\nIdentityFile DIR/signed")
    plain_only = "IdentityFile DIR/signed\nCertificateFile DIR/issued.pub\nPubkeyAcceptedAlgorithms ssh-ed25519"
    await compare(plain_only, refusal="refused every key")
    shutil.copy(dot_ssh / "issued.pub", dot_ssh / "signed-cert.pub")
    agent(dot_ssh / "signed")
    await compare("IdentityFile DIR/issued.pub")


async def test_a_key_that_others_can_read_is_used_only_through_the_agent(compare, dot_ssh, agent):
    (dot_ssh / "key").chmod(0o640)
    await compare(refusal="other users can access key")
    (dot_ssh / "key").chmod(0o600)
    agent(dot_ssh / "key")
    (dot_ssh / "key").chmod(0o640)
    await compare()


async def test_lists_of_methods_and_algorithms(compare):
    await compare('IdentityFile DIR/key\nPreferredAuthentications "publickey, password"')
    await compare("KexAlgorithms sntrup761x25519-sha512@openssh.com", refusal="KexAlgorithms", ssh_agrees=False)


def test_dsa_host_keys_are_allowed_only_by_name():
    def allows(setting):
        return "ssh-dss" in host_key_algorithms(SshConfig(Query("web"), {"hostkeyalgorithms": [setting]}, ()))

    assert [allows(each) for each in ("+ssh-dss", "+ssh-rsa", "-ssh-rsa")] == [True, False, False]
