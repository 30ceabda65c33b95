"""Reading ~/.ssh/config."""

import shutil
import subprocess

import pytest

from shellquay import QuayError
from shellquay_ssh.sshconfig import is_alias, look_up

CONFIGS = [
    "Host web\n HostName=real.example\n Port = 2200\n User me # comment\n",
    "Host web\n HostName real\nMatch final host real\n Port 2201\n",
    "Match final\n Port 2202\nHost web\n Port 2203\n",
    "Match host final\n Port 2204\n",
    'Match exec "test final = final"\n Port 2205\n',
    "Host web\n ProxyJump a,b\n ProxyCommand nc %h %p\n",
    "Host web\n ProxyCommand sh -c 'nc \"$0\" 22' web | cat\n ProxyJump a\n",
    "Host web\n ProxyCommand none\nHost *\n ProxyJump a\n",
    "Host other\n Include HOME/extra\nHost web\n User me\n",
    'Include "HOME/ext*" HOME/absent # comment\n',
    "# caf\udce9\nHost web\n RemoteCommand false\n Port 2206\n",
]


@pytest.mark.skipif(not shutil.which("ssh"), reason="needs ssh")
@pytest.mark.parametrize("text", CONFIGS, ids=range(len(CONFIGS)))
def test_options_are_those_that_ssh_finds(dot_ssh, text):
    (dot_ssh / "config").write_text(text.replace("HOME", str(dot_ssh)) + "Host *\n", errors="surrogateescape")
    (dot_ssh / "extra").write_text("Port 2299\n")
    printed = subprocess.check_output(["ssh", "-G", "-F", dot_ssh / "config", "web"], text=True)
    expected = dict(line.split(" ", 1) for line in printed.splitlines())
    found = look_up("web")
    assert (found.text("Hostname") or "web", found.text("Port") or "22") == (expected["hostname"], expected["port"])
    assert found.text("User") == ("me" if "User me" in text else None)
    assert found.proxy() == (expected.get("proxyjump"), expected.get("proxycommand"))


def test_a_given_hostname_replaces_the_configured_one_in_tokens(dot_ssh):
    (dot_ssh / "config").write_text("Host web\n HostName old\n ProxyCommand nc %h %p\n")
    assert look_up("web", port=2200, hostname="new").proxy() == (None, "nc new 2200")


def test_only_options_that_count_make_a_name_an_alias(dot_ssh):
    (dot_ssh / "config").write_text("Host a\n Port 1\nHost b\n ForwardAgent yes\nHost *\n ProxyCommand nc %h %p\n")
    assert [is_alias(name) for name in "abc"] == [True, False, False]


@pytest.mark.parametrize(
    ("text", "cause"), [("\n# note\nPort many\n", "/.ssh/extra line 3"), ("Include extra", "loop")]
)
def test_errors_name_the_original_file(dot_ssh, text, cause):
    (dot_ssh / "config").write_text("Include extra\n")
    (dot_ssh / "extra").write_text(text)
    with pytest.raises(QuayError, match=cause):
        look_up("web")
