"""`shellquay host add` and `shellquay connect`, as a script and on a terminal."""

import os
import pty
import select
import subprocess
import termios
import tomllib

import pytest

from support.sshd import free_port, make_key


@pytest.fixture
def hosts(quay):
    quay.configure("ssh", "approve")
    return lambda: tomllib.loads((quay.home / "config.toml").read_text()).get("hosts", {})


class TerminalUser:
    """Runs a command on its own terminal, and types into it."""

    def __init__(self, argv):
        self.master, self.slave = pty.openpty()
        termios.tcsetwinsize(self.master, (31, 97))
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *argv], stdin=self.slave, stdout=self.slave, stderr=self.slave
        )
        self.screen = ""
        self._seen = 0

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)

    def sees(self, text):
        while text not in self.screen[self._seen :]:
            assert select.select([self.master], [], [], 30)[0], f"no {text!r} in {self.screen!r}"
            self.screen += os.read(self.master, 65536).decode()
        self._seen = self.screen.index(text, self._seen) + len(text)

    def answers(self, question, answer):
        self.sees(question)
        os.write(self.master, f"{answer}\n".encode())


def test_the_wizard_installs_a_key_with_a_hidden_password(quay, start_sshd, hosts):
    server = start_sshd(ordinary_user=True)
    (server.home / ".ssh/authorized_keys").unlink()
    (server.home / ".ssh").rmdir()
    with TerminalUser(quay.argv("host", "add")) as user:
        user.answers("Name for the host: ", "web")
        user.answers("Address", "no good")
        user.answers("Address", f"127.0.0.1:{server.port}")
        user.answers("User [", server.user)
        user.sees(server.fingerprint)
        assert "Accepted" not in server.log()
        user.answers("Trust this key? [y/N] ", "y")
        user.answers("password, key or agent [password]: ", "")
        user.answers("Password of", server.password)
        user.sees("Registered web")
        assert user.process.wait() == 0
    assert hosts() == {"web": server.host(key_path="~/.shellquay/keys/web")}
    assert "Accepted publickey" in server.log()
    stored = "".join(file.read_text() for file in quay.home.rglob("*") if file.is_file())
    assert server.password not in user.screen + stored
    modes = [each.stat().st_mode & 0o777 for each in (quay.home / "keys/web", server.home / ".ssh/authorized_keys")]
    assert modes == [0o600, 0o600]
    assert quay.cli("run", "--yes", "--host", "web", "pwd").stdout.strip() == str(server.home)


def test_installing_twice_adds_one_line_and_keeps_the_others(quay, server, hosts):
    authorized = server.home / ".ssh/authorized_keys"
    before = authorized.read_text().strip()
    authorized.write_text(before)
    add = ["host", "add", "web", server.address, "--fingerprint", server.fingerprint, "--password-stdin"]
    assert quay.cli(*add, stdin=server.password + "\r\n").returncode == 0
    assert "shellquay-web" in quay.cli("host", "remove", "web").stderr
    assert quay.cli(*add, stdin=server.password).returncode == 0
    assert authorized.read_text() == f"{before}\n{(quay.home / 'keys/web.pub').read_text()}"


def test_nothing_is_written_unless_every_step_passes(quay, start_sshd, hosts):
    server = start_sshd(config="PubkeyAuthentication no")
    key = ["--key", str(server.key_path)]
    attempts = [
        ([f"127.0.0.1:{free_port()}", "--yes", *key], "", 1, "connection refused"),
        ([server.address, *key], "", 2, server.fingerprint),
        ([server.address, "--fingerprint", make_key(quay.work / "other"), *key], "", 1, "was expected"),
        ([server.address, "--yes", "--password-stdin"], "wrong", 1, "refused the password"),
        ([server.address, "--yes", "--password-stdin"], server.password, 1, "refused the key"),
    ]
    for argv, stdin, status, cause in attempts:
        result = quay.cli("host", "add", "web", *argv, stdin=stdin)
        assert (result.returncode, result.stdout, hosts()) == (status, "", {})
        assert cause in result.stderr


def test_from_ssh_config_through_a_jump_host(quay, start_sshd, hosts, dot_ssh, agent):
    jump, server = start_sshd(), start_sshd()
    agent(jump.key_path)
    (dot_ssh / "config").write_text(
        f"Host prod\n HostName 127.0.0.1\n Port {server.port}\n User {server.user}\n"
        f" IdentityFile {server.key_path}\n ProxyJump {jump.address}\n"
    )
    assert "no Host entry" in quay.cli("host", "add", "web", "--from-ssh-config", "prud").stderr
    result = quay.cli("host", "add", "web", "--from-ssh-config", "prod", "--yes")
    assert hosts() == {"web": server.host(ssh_alias="prod")}, result.stderr
    assert jump.fingerprint in result.stderr
    assert (quay.home / "known_hosts").read_text() == jump.known_hosts_line


def test_yes_does_not_overrule_known_hosts(quay, server, hosts, dot_ssh):
    make_key(quay.work / "old")
    (dot_ssh / "known_hosts").write_text(f"[127.0.0.1]:{server.port} {(quay.work / 'old.pub').read_text()}")
    add = ["host", "add", "web", server.address, "--key", str(server.key_path)]
    assert "known_hosts has another key" in quay.cli(*add, "--yes").stderr
    assert hosts() == {}
    assert quay.cli(*add, "--fingerprint", server.fingerprint).returncode == 0


def test_force_shows_both_fingerprints_and_needs_confirmation(quay, server, hosts):
    old = make_key(quay.work / "old")
    kept = {"approval_mode": "read-only", "keepalive_sec": 9}
    quay.configure("ssh", hosts={"web": server.host(fingerprint=old, **kept)})
    with TerminalUser(quay.argv("host", "add", "web", "--force")) as user:
        user.sees(f"old fingerprint: {old}")
        user.sees(f"new fingerprint: {server.fingerprint}")
        user.answers("[y/N] ", "")
        assert user.process.wait() == 1
    assert hosts()["web"]["fingerprint"] == old
    assert "Accepted" not in server.log()
    assert quay.cli("host", "add", "web", "--force", "--yes").returncode == 0
    assert hosts() == {"web": server.host(**kept)}


def test_connect_is_a_login_on_the_persons_terminal(quay, server):
    (server.home / ".bash_profile").write_text("PS1='ready> '\n")
    quay.configure("ssh", hosts={"web": server.host(approval_mode="read-only")})
    with TerminalUser(quay.argv("connect", "web")) as user:
        user.answers("ready> ", "stty size")
        user.sees("31 97")
        termios.tcsetwinsize(user.master, (40, 120))
        user.answers("ready> ", "sh -c 'until stty size | grep -q ^40; do :; done; echo $(stty size); read never'")
        user.sees("40 120")
        os.write(user.master, b"\x03")
        user.answers("ready> ", "exit 7")
        assert user.process.wait() == 7
        assert termios.tcgetattr(user.slave)[3] & termios.ECHO


def test_connect_holds_to_the_pinned_key(quay, server):
    quay.configure("ssh", hosts={"web": server.host(fingerprint=make_key(quay.work / "old"))})
    result = quay.cli("connect", "web", "--yes")
    assert result.returncode == 1
    assert "was expected" in result.stderr
    assert "Accepted" not in server.log()


def test_connect_takes_a_script_from_a_pipe(quay, server):
    quay.configure("ssh", hosts={"web": server.host()})
    result = quay.cli("connect", "web", stdin="pwd; echo oops >&2; false\n")
    assert (result.returncode, result.stdout, result.stderr) == (1, f"{server.home}\n", "oops\n")
