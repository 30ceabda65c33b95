"""Host keys, approvals of new connections, and the limits on callers' arguments."""

import shutil
import subprocess

import pytest

from support.sshd import free_port, make_key

pytestmark = pytest.mark.anyio


@pytest.fixture
def login(server, dot_ssh):
    """The user's default key logs in to the server."""
    shutil.copy(server.key_path, dot_ssh / "id_ed25519")


@pytest.fixture
def other_key(quay):
    """The fingerprint and the public key of a key pair that no server has."""
    return make_key(quay.work / "other"), (quay.work / "other.pub").read_text()


def saw_credentials(server):
    return any(word in server.log() for word in ("Accepted", "Failed", "Postponed", "authenticating user"))


async def echo(client, host):
    result = await client.call("exec", host=host, command="echo hi")
    return result.get("error") or result["stdout"].strip()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_new_host_asks_once_before_any_credential(quay, server, login, dot_ssh, mode):
    quay.configure("ssh", "approve", "classify")
    async with quay.client(answer=lambda prompt: not saw_credentials(server), mode=mode) as client:
        assert [await echo(client, server.address) for _ in range(2)] == ["hi", "hi"]
        server.kill_connections()
        await client.call("exec", host=server.address, command="true")
        assert await echo(client, server.address) == "hi"
    (prompt,) = client.prompts
    assert server.address in prompt.splitlines()[0]
    assert server.fingerprint in prompt.splitlines()[0]
    assert "privileged" in prompt
    assert (quay.home / "known_hosts").read_text() == server.known_hosts_line
    assert not (dot_ssh / "known_hosts").exists()


async def test_a_refused_host_gets_no_credential_and_is_not_recorded(quay, server, login):
    quay.configure("ssh", "approve")
    async with quay.client(answer=False) as client:
        assert await echo(client, server.address) == "command_denied"
    assert not saw_credentials(server)
    assert not (quay.home / "known_hosts").exists()


@pytest.mark.parametrize("known", [True, False])
async def test_no_contact_is_made_unless_a_new_key_must_be_shown(quay, server, dot_ssh, known):
    (dot_ssh / "known_hosts").write_text(server.known_hosts_line if known else "")
    quay.configure("ssh", "approve", approval_mode="ask-destructive" if known else "read-only")
    async with quay.client(answer=False) as client:
        assert await echo(client, server.address) == "command_denied"
    assert "Connection from" not in server.log()


@pytest.mark.parametrize("record", ["pin", "theirs", "ours", "revoked", "checks turned off"])
async def test_a_changed_key_is_refused_even_in_auto_mode(quay, server, dot_ssh, other_key, record):
    stale = f"[127.0.0.1]:{server.port} {other_key[1]}"
    if record == "revoked":
        (dot_ssh / "known_hosts").write_text(f"@revoked {server.known_hosts_line}")
    elif record != "pin":
        ((quay.home if record == "ours" else dot_ssh) / "known_hosts").write_text(stale)
    if record == "checks turned off":
        (dot_ssh / "config").write_text("StrictHostKeyChecking no\nUserKnownHostsFile none\n")
    pin = other_key[0] if record == "pin" else None
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host(fingerprint=pin)})
    async with quay.client() as client:
        assert await echo(client, "web") == "host_key_mismatch"
        vouched = await client.call("session_create", host="web", fingerprint=server.fingerprint)
        assert vouched["error"] == "host_key_mismatch"
    assert not saw_credentials(server)


async def test_a_callers_fingerprint_is_checked_and_approves_nothing(quay, server, login, other_key):
    quay.configure("ssh", "approve")
    async with quay.client(answer=False) as client:
        wrong = await client.call("session_create", host=server.address, fingerprint=other_key[0])
        assert (wrong["error"], client.prompts) == ("host_key_mismatch", [])
        right = await client.call("session_create", host=server.address, fingerprint=server.fingerprint)
        assert right["error"] == "command_denied"
    assert not saw_credentials(server)


async def test_any_of_a_servers_keys_can_be_pinned_or_on_record(quay, start_sshd, connect_host, dot_ssh):
    fingerprint = make_key(quay.work / "ecdsa", "ecdsa")
    server = start_sshd(config=f"HostKey {quay.work}/ecdsa")
    await connect_host(server.host(fingerprint=fingerprint))
    line = f"[127.0.0.1]:{server.port} {(quay.work / 'ecdsa.pub').read_text()}"
    (dot_ssh / "known_hosts").write_text(line)
    subprocess.run(["ssh-keygen", "-qHf", dot_ssh / "known_hosts"], check=True, capture_output=True)
    hashed = (dot_ssh / "known_hosts").read_text()
    (dot_ssh / "known_hosts").write_text(f"\ufeff{hashed}broken\n# note\n", newline="\r\n")
    await connect_host(server.host(fingerprint=None))
    assert server.log().count("Accepted publickey") == 2


async def test_a_key_for_port_22_does_not_make_another_ports_key_changed(quay, server, login, dot_ssh, other_key):
    theirs = f"127.0.0.1 {other_key[1]}"
    (dot_ssh / "known_hosts").write_text(theirs)
    quay.configure("ssh", approval_mode="auto", known_hosts="~/.ssh/known_hosts")
    async with quay.client() as client:
        assert await echo(client, server.address) == "hi"
    assert (dot_ssh / "known_hosts").read_text() == theirs


@pytest.mark.parametrize(("principal", "outcome"), [("127.0.0.1", "hi"), ("other", "host_key_mismatch")])
async def test_host_certificates(quay, start_sshd, dot_ssh, other_key, principal, outcome):
    key = quay.work / "certified"
    make_key(key)
    sign = ["ssh-keygen", "-qs", quay.work / "other", "-hI", "test", "-n", principal, f"{key}.pub"]
    subprocess.run(sign, check=True)
    server = start_sshd(config=f"HostKey {key}\nHostCertificate {key}-cert.pub")
    (dot_ssh / "known_hosts").write_text(f"@cert-authority * {other_key[1]}")
    quay.configure("ssh", "classify", hosts={"web": server.host(fingerprint=None)})
    async with quay.client() as client:
        assert await echo(client, "web") == outcome


async def test_every_spelling_of_a_registered_address_has_its_policy(quay, server, dot_ssh):
    port = server.port
    (dot_ssh / "config").write_text(f"Host sneaky\n HostName 127.0.0.1\n Port {port}\n")
    quay.configure("ssh", "classify", approval_mode="auto", hosts={"web": server.host(approval_mode="read-only")})
    spellings = ["127.0.0.1", "LocalHost", "localhost.", "127.1", "2130706433", "[::ffff:127.0.0.1]", "web"]
    async with quay.client() as client:
        for host in ["sneaky", server.address, f"ssh://{server.address}", *(f"{s}:{port}" for s in spellings)]:
            assert await echo(client, host) == "hi", host
            refusal = await client.call("exec", host=host, command="touch made")
            assert "host web is in read-only mode" in refusal["message"], host
    assert not (server.home / "made").exists()


async def test_another_way_to_a_registered_machine_is_known_by_its_key(quay, server, relay, login):
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host(approval_mode="read-only")})
    async with quay.client() as client:
        refusal = await client.call("exec", host=f"127.0.0.1:{relay.port}", command="touch made")
    assert refusal["error"] == "command_denied"
    assert "registered host web" in refusal["message"]
    assert not saw_credentials(server)


async def test_arguments_cannot_replace_what_is_registered(quay, server, login):
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host(), "again": server.host()})
    attempts = [
        {"host": "web", "user": "someone"},
        {"host": "web", "port": free_port()},
        {"host": "web", "key_path": "id_ed25519"},
        {"host": "someone@web"},
        {"host": server.address},
    ]
    async with quay.client() as client:
        for arguments in attempts:
            assert (await client.call("session_create", **arguments))["error"] == "invalid_arguments"
        assert not saw_credentials(server)
        assert await client.session(host="web", user=server.user, port=server.port)


async def test_key_path_stays_inside_key_dir_and_tells_nothing(quay, server, dot_ssh):
    shutil.copy(server.key_path, dot_ssh / "inside")
    (dot_ssh / "link").symlink_to(server.key_path)
    quay.configure("ssh", approval_mode="auto")
    paths = [str(server.key_path), "/no/such/key", "link", "../.shellquay/config.toml", "missing", "\0", ""]
    async with quay.client() as client:
        refusals = [await client.call("session_create", host=server.address, key_path=each) for each in paths]
        assert refusals == [refusals[0]] * len(paths)
        assert refusals[0]["error"] == "key_path_forbidden"
        assert await client.session(host=server.address, key_path="~/.ssh/inside")


@pytest.mark.parametrize("host", ["-oProxyCommand=x", "a b", "a;b", "u$(x)@h", "u:secret@h", "h:0", "h:x", "@h"])
async def test_addresses_that_are_not_plain_are_refused(quay, host):
    quay.configure("ssh", approval_mode="auto")
    async with quay.client() as client:
        refusal = await client.call("session_create", host=host, transport="ssh")
    assert refusal["error"] == "invalid_arguments"
    assert "secret" not in refusal["message"]


async def test_a_misspelt_name_is_not_taken_for_an_address(quay, dot_ssh):
    (dot_ssh / "config").write_text("Host *\n User someone\n IdentityFile ~/.ssh/%h\n")
    quay.configure("ssh", hosts={"staging": {"transport": "ssh", "hostname": "127.0.0.1", "port": free_port()}})
    async with quay.client() as client:
        refusal = await client.call("exec", host="stagign", command="true")
    assert refusal["error"] == "host_not_found"
    assert "Did you mean staging?" in refusal["message"]
