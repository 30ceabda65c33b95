"""Credentials, ~/.ssh/config, proxies and unusual hosts."""

import json
import logging
import shutil
import subprocess
import sys

import pytest

from shellquay import QuayError, run_script
from shellquay.protocol.dispatch import Dispatcher
from support.sshd import free_port, make_key

pytestmark = pytest.mark.anyio

PROXY = """
import os, socket, sys, threading
print("chatter", file=sys.stderr, flush=True)
link = socket.create_connection((sys.argv[1], int(sys.argv[2])))
def send():
    while data := os.read(0, 65536):
        link.sendall(data)
threading.Thread(target=send, daemon=True).start()
while data := link.recv(65536):
    os.write(1, data)
"""


def block(alias, server, *more):
    lines = ["HostName 127.0.0.1", f"Port {server.port}", f"User {server.user}", f"IdentityFile {server.key_path}"]
    return f"Host {alias}\n" + "".join(f"  {line}\n" for line in (*more, *lines))


async def home_of(client, host):
    result = await client.call("exec", host=host, command="pwd")
    return result.get("error") or result["stdout"].strip()


def encrypt(key):
    subprocess.run(["ssh-keygen", "-qp", "-N", "long enough", "-a", "1", "-f", key], check=True)


async def test_a_password_logs_in_and_reaches_no_log(quay, server, caplog):
    caplog.set_level(logging.DEBUG, "shellquay")
    quay.configure("ssh", "approve", "audit", "classify")
    async with quay.client(answer=True) as client:
        wrong = await client.call("session_create", host=server.address, password="not " + server.password)
        assert wrong["error"] == "auth_failed"
        session = await client.session(host="127.0.0.1", port=server.port, user=server.user, password=server.password)
        assert (await client.run(session, "pwd"))["stdout"].strip() == str(server.home)
        assert await home_of(client, server.address) == "auth_failed"
    stored = b"".join(file.read_bytes() for file in quay.home.rglob("*") if file.is_file())
    assert b"connect to" in stored
    assert server.password not in f"{stored}{caplog.text}{client.prompts}{wrong}"


async def test_a_password_cannot_stand_in_the_settings(server, connect_host):
    for keys in ({"password": "x"}, {"from_caller": {"password": "x"}}):
        with pytest.raises(QuayError) as refusal:
            await connect_host(server.host(**keys))
        assert refusal.value.code == "config_invalid"


@pytest.mark.parametrize("named", [True, False])
async def test_the_agent_signs_for_an_encrypted_key_and_is_not_forwarded(server, connect_host, agent, dot_ssh, named):
    agent(server.key_path)
    encrypt(server.key_path)
    (server.folder / "client_key.pub").unlink()
    (dot_ssh / "config").write_text("ForwardAgent yes\nRemoteCommand false\nRequestTTY force\nSetEnv LANG=x\n")
    host = await connect_host(server.host() if named else server.host(key_path=None))
    assert (await run_script(host, 'echo "[$SSH_AUTH_SOCK$SSH_TTY]"')).stdout == b"[]\n"


async def test_a_full_agent_does_not_use_up_the_attempts(quay, server, connect_host, agent, dot_ssh):
    for number in range(7):
        make_key(quay.work / f"key{number}")
        agent(quay.work / f"key{number}")
    with pytest.raises(QuayError) as refusal:
        await connect_host(server.host(key_path=None))
    assert refusal.value.code == "auth_failed"
    (dot_ssh / "config").write_text(f"IdentityFile /no/such/key\nIdentityFile {server.key_path}\n")
    await connect_host(server.host(key_path=None))
    assert "Accepted publickey" in server.log()


@pytest.mark.parametrize("in_agent", [False, True])
async def test_a_certificate_beside_the_key(quay, start_sshd, connect_host, agent, in_agent):
    make_key(quay.work / "ca")
    server = start_sshd(config=f"TrustedUserCAKeys {quay.work}/ca.pub\nAuthorizedKeysFile none")
    if in_agent:
        agent(server.key_path)
        encrypt(server.key_path)
    sign = ["ssh-keygen", "-qs", quay.work / "ca", "-I", "test", "-n", server.user, f"{server.key_path}.pub"]
    subprocess.run(sign, check=True)
    await connect_host(server.host())
    assert "ED25519-CERT" in server.log()


async def test_each_failure_names_its_cause(quay, server, connect_host):
    make_key(quay.work / "stranger")
    make_key(quay.work / "locked")
    encrypt(quay.work / "locked")
    (quay.work / "junk").write_text("junk")
    cases = [
        ({"port": free_port()}, "connection_failed", "connection refused"),
        ({"key_path": str(quay.work / "stranger")}, "auth_failed", "refused the key"),
        ({"key_path": str(quay.work / "locked")}, "auth_failed", "ssh-add"),
        ({"key_path": str(quay.work / "junk")}, "auth_failed", "can't be read as a private key"),
        ({"key_path": "absent"}, "auth_failed", "doesn't exist"),
        ({"key_path": None}, "auth_failed", "neither ssh-agent nor"),
        ({"fingerprint": "MD5:00"}, "config_invalid", "43 characters"),
        ({"hostname": "me@web"}, "config_invalid", "no user or port"),
    ]
    for keys, code, cause in cases:
        with pytest.raises(QuayError, match=cause) as refusal:
            await connect_host(server.host(**keys))
        assert refusal.value.code == code


async def test_aliases_from_included_files_without_openssh(quay, start_sshd, dot_ssh, monkeypatch):
    first, second = start_sshd(), start_sshd()
    (dot_ssh / "config").write_text("Include conf.d/*\n" + block("two", second), newline="\r\n")
    (dot_ssh / "conf.d").mkdir()
    tuned = ["Ciphers aes256-ctr,unheard-of", "KexAlgorithms unheard-of,curve25519-sha256", "UseKeychain yes"]
    (dot_ssh / "conf.d/one").write_text(block("one", first, *tuned))
    monkeypatch.setenv("PATH", "")
    quay.configure("ssh", approval_mode="auto")
    async with quay.client() as client:
        assert [await home_of(client, name) for name in ("one", "two")] == [str(first.home), str(second.home)]


async def test_a_broken_ssh_config_is_named(quay, dot_ssh):
    (dot_ssh / "config").write_text("Host web\n Port many\n")
    quay.configure("ssh", approval_mode="auto")
    async with quay.client() as client:
        assert "config line 2" in (await client.call("exec", host="web", command="true"))["message"]
        (dot_ssh / "config").write_text("Host loop\n ProxyJump back\nHost back\n ProxyJump loop\n")
        assert "loops" in (await client.call("exec", host="loop", command="true"))["message"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_each_jump_hosts_key_is_shown_before_it_gets_a_credential(quay, start_sshd, dot_ssh, mode):
    servers = outer, inner, target = start_sshd(), start_sshd(), start_sshd()
    blocks = block("outer", outer), block("inner", inner), block("deep", target, "ProxyJump outer,inner")
    (dot_ssh / "config").write_text("".join(blocks))
    quay.configure("ssh", "approve", "classify")

    def unseen(prompt):
        (shown,) = [each for each in servers if each.fingerprint in prompt]
        return "Accepted" not in shown.log()

    async with quay.client(answer=unseen, mode=mode) as client:
        assert await home_of(client, "deep") == str(target.home)
    assert len(client.prompts) == 3


async def test_a_changed_key_on_a_jump_host_is_refused(quay, start_sshd, dot_ssh, connect_host):
    jump, target = start_sshd(), start_sshd()
    (dot_ssh / "config").write_text(block("jump", jump))
    (dot_ssh / "known_hosts").write_text(target.known_hosts_line.replace(str(target.port), str(jump.port), 1))
    with pytest.raises(QuayError) as refusal:
        await connect_host(target.host(proxy_jump="jump"))
    assert refusal.value.code == "host_key_mismatch"
    assert "Accepted" not in jump.log()


async def test_proxy_command_runs_in_a_shell(quay, server, dot_ssh):
    (quay.work / "proxy.py").write_text(PROXY)
    command = f"ProxyCommand {sys.executable} $(echo {quay.work})/proxy.py %h %p"
    (dot_ssh / "config").write_text(block("piped", server, command) + block("dead", server, "ProxyCommand false"))
    quay.configure("ssh", approval_mode="auto")
    async with quay.client() as client:
        assert await home_of(client, "piped") == str(server.home)
        assert "its ProxyCommand ended" in (await client.call("exec", host="dead", command="pwd"))["message"]


@pytest.mark.parametrize("shell", ["bash", "fish", "tcsh"])
async def test_banners_and_chatty_start_up_files_stay_out_of_results(quay, start_sshd, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    (quay.work / "banner").write_text("Keep out\n")
    server = start_sshd(shell=shell, config=f"Banner {quay.work}/banner")
    (server.home / ".config/fish").mkdir(parents=True)
    for name in (".bashrc", ".bash_profile", ".tcshrc", ".config/fish/config.fish"):
        (server.home / name).write_text("echo hello; sh -c 'echo warning >&2'\n")
    (quay.work / "file").write_text("sent")
    quay.configure("ssh", "transfers", approval_mode="auto", hosts={"web": server.host()})
    async with quay.client() as client:
        created = await client.call("session_create", host="web")
        assert created["shell"].endswith("bash")
        assert (await client.call("upload", host="web", local_path="file", remote_path="file"))["bytes"] == 4
        once = await client.call("exec", host="web", command="cat file")
        for result in (once, await client.run(created["session_id"], "cat file")):
            assert (result["stdout"], result["stderr"]) == ("sent", "")


async def test_a_host_with_no_posix_shell_takes_opaque_commands_only(quay, start_sshd):
    shell = quay.work / "appliance"
    shell.write_text('#!/bin/sh\n[ "$2" = "ls" ] && echo flash: && exit\necho "% Invalid input: $2"; exit 9\n')
    shell.chmod(0o755)
    quay.configure("ssh", "approve", "classify", hosts={"router": start_sshd(shell=str(shell)).host()})
    async with quay.client(answer=True) as client:
        assert (await client.call("session_create", host="router"))["error"] == "unsupported_shell"
        result = await client.call("exec", host="router", command="ls")
        assert (result["stdout"].strip(), result["exit_code"]) == ("flash:", 0)
        assert "opaque" in client.prompts[0]


async def test_a_host_without_sftp_says_so(quay, start_sshd):
    server = start_sshd(config="Subsystem sftp /no/such/program")
    quay.configure("ssh", "transfers", approval_mode="auto", hosts={"web": server.host()})
    async with quay.client() as client:
        refusal = await client.call("download", host="web", remote_path=".ssh", local_path="copy")
    assert refusal["error"] == "transfer_failed"
    assert "no SFTP" in refusal["message"]


def test_doctor_checks_every_host(quay, server):
    stranger = make_key(quay.work / "stranger")
    hosts = {
        "good": server.host(),
        "down": server.host(port=free_port()),
        "changed": server.host(fingerprint=stranger),
        "locked-out": server.host(key_path=str(quay.work / "stranger")),
        "new": server.host(fingerprint=None),
        "exposed": server.host(key_path=shutil.copyfile(server.key_path, quay.work / "copy").as_posix()),
    }
    (quay.work / "copy").chmod(0o644)
    quay.configure("ssh", hosts=hosts)
    checks = {check["subject"]: check for check in json.loads(quay.cli("doctor", "--json").stdout)}
    found = [checks[f"host {name}"] for name in hosts]
    assert [check["status"] for check in found] == ["ok", "failed", "failed", "failed", "warning", "ok"]
    assert all(check["mend"] for check in found[1:-1])
    assert server.fingerprint in checks["SSH login good"]["message"]
    assert checks["SSH login exposed"]["mend"].startswith("chmod 600")
    assert not (quay.home / "known_hosts").exists()


def test_loading_the_plugin_does_not_import_asyncssh():
    subprocess.run(
        [sys.executable, "-c", "import shellquay_ssh, sys; assert 'asyncssh' not in sys.modules"], check=True
    )


def test_its_arguments_fit_their_share_of_the_tool_list(quay):
    def listing_bytes(*plugins):
        quay.configure(*plugins)
        runtime = quay.runtime()
        (tool,) = [each for each in Dispatcher(runtime, runtime.tools).listing() if each["name"] == "session_create"]
        return len(json.dumps(tool, separators=(",", ":")))

    assert 0 < listing_bytes("ssh") - listing_bytes() <= 480
