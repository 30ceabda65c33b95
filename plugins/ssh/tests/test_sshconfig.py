"""Looking hosts up in ssh_config, with and without OpenSSH."""

import shutil
import subprocess

import asyncssh
import pytest

from shellquay import Principal, QuayError
from shellquay_ssh import config_readers, sshconfig
from shellquay_ssh.registered import RegisteredHosts
from shellquay_ssh.route import plan_route, servers_for
from shellquay_ssh.settings import SshHost
from shellquay_ssh.sshconfig import is_alias, look_up

pytestmark = pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")

ROUTES = [
    ("Host web\n HostName=real.example\n Port = 2200\n User you # comment\n", "you@real.example:2200"),
    ("Host web\n HostName real\nMatch final host real\n Port 2201\n", "me@real:2201"),
    ("Match final\n Port 2202\nHost web\n Port 2203\n", "me@web:2203"),
    ('Match exec "test %h = web"\n Port 2205\n', "me@web:2205"),
    ("Host web\n ProxyJump a,you@b:2\n ProxyCommand nc %h %p\n", "me@a:22 you@b:2 me@web:22"),
    ("Host web\n ProxyJump %r@gate-%h\n", "me@gate-web:22 me@web:22"),
    ("Host web\n ProxyCommand nc %h %p 1%%\n ProxyJump a\n", "`nc web 22 1%` me@web:22"),
    ("Host web\n ProxyCommand none\nHost *\n ProxyJump a\n", "me@web:22"),
    ("Host other\n Include extra\n", "me@web:22"),
    ('Include "ext*" absent # comment\r\n', "me@web:2299"),
]


@pytest.fixture(params=["openssh", "asyncssh"])
def either_reader(request, monkeypatch):
    if request.param == "asyncssh":
        monkeypatch.setattr(sshconfig.shutil, "which", lambda name: None)


@pytest.fixture
def runs(monkeypatch):
    """The names that `ssh -G` was run for."""
    names, ask = [], sshconfig.ask_openssh
    monkeypatch.setattr(sshconfig, "ask_openssh", lambda ssh, query: names.append(query.name) or ask(ssh, query))
    return names


def route_to(name, **keys):
    servers = servers_for(SshHost(hostname=name, **keys))
    return " ".join([*(f"`{each.proxy_command}`" for each in servers if each.proxy_command), *map(str, servers)])


def test_both_readers_find_the_route(dot_ssh, either_reader):
    (dot_ssh / "extra").write_text("Port 2299\n")
    for text, route in ROUTES:
        (dot_ssh / "config").write_text(text + "Host *\n User me\n")
        assert route_to("web") == route, text


def test_a_given_hostname_replaces_the_configured_one_in_tokens(dot_ssh, either_reader):
    (dot_ssh / "config").write_text("Host web\n HostName old\n ProxyCommand nc %h %p\n")
    assert look_up("web", port=2200, hostname="new").proxy() == (None, "nc new 2200")


def test_a_saved_alias_keeps_the_match_block_that_named_it(dot_ssh):
    (dot_ssh / "config").write_text("Match host=web\n HostName real\n ProxyJump me@gate\n")
    assert route_to("real", ssh_alias="web", user="me", port=22) == "me@gate:22 me@real:22"


def test_only_options_that_count_make_a_name_an_alias(dot_ssh, either_reader):
    common = "Host *\n ProxyCommand nc %h %p\n UserKnownHostsFile ~/.ssh/%h\n"
    (dot_ssh / "config").write_text("Host a\n Port 1\nHost b\n ForwardAgent yes\n" + common)
    assert [is_alias(name) for name in "abcC"] == [True, False, False, False]


def test_errors_name_their_cause(dot_ssh, either_reader):
    (dot_ssh / "config").write_text("Include extra\n")
    cases = [
        ("\n#\nPort x\n", "/.ssh/extra line 3"),
        ("Include extra", "loop|recursive"),
        ("\ufeffHost a", "byte-order"),
    ]
    for text, cause in cases:
        (dot_ssh / "extra").write_text(text)
        with pytest.raises(QuayError, match=cause):
            look_up("web")


def test_without_openssh_a_restriction_that_cannot_be_read_refuses(dot_ssh, monkeypatch):
    monkeypatch.setenv("PATH", "")
    (dot_ssh / "config").write_text("Include extra\n")
    for line in ("RevokedHostKeys=/list", "  stricthostkeychecking yes", "KnownHostsCommand /bin/true"):
        (dot_ssh / "extra").write_text(line)
        with pytest.raises(QuayError, match="needs OpenSSH"):
            look_up("web")
    (dot_ssh / "extra").write_text("StrictHostKeyChecking no\nCheckHostIP  no\nRevokedHostKeys none\nPort 2")
    assert look_up("web").port == 2


def test_the_systems_file_comes_after_the_users(dot_ssh, monkeypatch):
    monkeypatch.setattr(config_readers, "SYSTEM_FILE", dot_ssh / "system")
    (dot_ssh / "system").write_text("Port 2\nUser you\n")
    (dot_ssh / "config").write_text("User me\nHost other\n")
    assert route_to("web") == "me@web:2"


def test_names_stay_text(quay, dot_ssh, runs):
    (dot_ssh / "config").write_text("ProxyCommand echo %r\n")
    for name in ("-V", "a b", "a;b", "$(a)", "a\nb"):
        with pytest.raises(QuayError, match="a host name is"):
            look_up(name)
    assert runs == []
    with pytest.raises(QuayError, match="shell would interpret"):
        route_to("web", user="domain\\me")


def test_answers_are_remembered_until_an_edit(dot_ssh, runs):
    folder = dot_ssh / "café d"
    folder.mkdir()
    (dot_ssh / "config").write_text('Include "café d/*"\n')
    assert [look_up("web").port for _ in range(3)] == [22] * 3
    for name, port in [("b", 1), ("b", 20), ("a", 300)]:
        (folder / name).write_text(f"Port {port}\n")
        assert [look_up("web").port for _ in range(3)] == [port] * 3
    assert len(runs) == 4


@pytest.mark.anyio
async def test_one_host_of_many_costs_few_runs(quay, dot_ssh, runs, monkeypatch):
    addresses = {f"n{number}": f"127.0.1.{number}" for number in range(200)}
    (dot_ssh / "config").write_text("".join(f"Host {name}\n HostName {ip}\n" for name, ip in addresses.items()))
    key = asyncssh.generate_private_key("ssh-ed25519").convert_to_public()
    (dot_ssh / "known_hosts").write_bytes(b"127.0.1.9 " + key.export_public_key())
    subprocess.run(["ssh-keygen", "-qHf", dot_ssh / "known_hosts"], check=True, capture_output=True)
    lookup = sshconfig.socket.getaddrinfo
    numeric = sshconfig.socket.AI_NUMERICHOST
    monkeypatch.setattr("socket.getaddrinfo", lambda name, port, **_: lookup(name, port, flags=numeric))
    quay.configure("ssh", hosts={f"web-{name}": {"transport": "ssh", "hostname": name} for name in addresses})
    runtime = quay.runtime()
    host = await runtime.hosts.resolve(Principal(), "127.0.1.7")
    hosts = list(runtime.hosts.registered().values())
    assert [host.name] == [each.name for each in await host.transport.may_share_machine(host, hosts)] == ["web-n7"]
    hop = plan_route(runtime.config, SshHost(hostname="127.0.2.1")).last
    assert RegisteredHosts(runtime.config, hosts).find_key_owner(key, hop) == "web-n9"
    assert set(runs) == {"127.0.1.7", "n7", "127.0.2.1", "n9"}
    await runtime.close()
