"""`shellquay host` and `shellquay connect`, with a transport that exists only here."""

import asyncio
import json
import tomllib
from argparse import ArgumentParser
from concurrent.futures import ThreadPoolExecutor

import pytest

from shellquay import COMMAND_MARKER, QuayError, Settings, hookimpl
from shellquay.plugins import installed_plugins
from shellquay.transports.registration import RegistrableTransport
from shellquay_hosts import shellquay_commands
from shellquay_hosts.config_file import change_host

WRITTEN = """\
# Mine.
approval_mode = "ask-writes"  # careful

[hosts.one]  # the first
transport = "berth"
pier = 1  # by the crane
flag = "red"
deny = ["reboot"]  # never

# About two.
[hosts.two]
transport = "berth"
pier = 2
"""


class Pier(Settings):
    pier: int
    flag: str = ""


class Berth(RegistrableTransport):
    name = "berth"
    host_settings = Pier

    @hookimpl
    def shellquay_transports(self):
        return [self]

    def address(self, host):
        return f"pier {host.settings.section(Pier).pier}"

    async def open(self, host, argv, receiver):
        raise QuayError("connection_failed", "Nothing runs here.")

    def add_options(self, options):
        options.add_argument("pier", nargs="?", type=int)

    async def register(self, registration):
        pier = registration.options.pier or int(registration.operator.ask("Which pier", "PIER"))
        if pier == 13:
            raise QuayError("connection_failed", "Pier 13 has sunk.")
        return {"pier": pier}

    def removed(self, host, operator):
        operator.say(f"Untie {host.address}.")


@pytest.fixture
def config(quay, monkeypatch):
    quay.configure(Berth())
    monkeypatch.setenv("SHELLQUAY_DISABLED_PLUGINS", json.dumps(list(installed_plugins())))
    file = quay.home / "config.toml"
    file.write_text(WRITTEN)
    return file


@pytest.fixture
def shellquay(quay, config):
    def run(name, *argv):
        (command,) = [each for each in shellquay_commands() if each.name == name]
        runtime, parser = quay.runtime(), ArgumentParser()
        command.configure(parser, runtime)
        return asyncio.run(command.run(runtime, parser.parse_args(argv)))

    return run


def hosts_in(file):
    return tomllib.loads(file.read_text(encoding="utf-8-sig")).get("hosts", {})


@pytest.mark.parametrize(("mark", "newline"), [("", "\n"), ("\ufeff", "\r\n")])
def test_add_appends_and_keeps_every_byte(shellquay, config, mark, newline):
    config.write_text(mark + WRITTEN, newline=newline)
    assert shellquay("host", "add", "db.eu", "--label", 'the "db"\n[x]', "3") == 0
    added = '\n[hosts."db.eu"]\ntransport = "berth"\npier = 3\nlabel = "the \\"db\\"\\n[x]"\n'
    assert config.read_bytes() == (mark + WRITTEN + added).replace("\n", newline).encode()


def test_add_makes_a_private_file(shellquay, config):
    config.unlink()
    assert shellquay("host", "add", "new", "3", "--approval-mode", "read-only") == 0
    assert hosts_in(config) == {"new": {"transport": "berth", "pier": 3, "approval_mode": "read-only"}}
    assert config.stat().st_mode & 0o777 == 0o600


def test_a_failed_or_repeated_add_writes_nothing(shellquay, config):
    with pytest.raises(QuayError, match="has sunk"):
        shellquay("host", "add", "new", "13")
    with pytest.raises(QuayError, match="--force replaces it"):
        shellquay("host", "add", "one", "3")
    assert config.read_text() == WRITTEN


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "Give NAME"),
        (["new"], "Give PIER"),
        (["../key", "3"], "letters, digits"),
        (["local", "3"], "built in"),
        (["one", "3", "--force"], "Give --yes"),
    ],
)
def test_without_a_terminal_a_missing_answer_is_wrong_usage(shellquay, config, capsys, argv, cause):
    assert shellquay("host", "add", *argv) == 2
    assert cause in capsys.readouterr().err
    assert config.read_text() == WRITTEN


def test_force_keeps_the_policy_and_the_comments(shellquay, config):
    assert shellquay("host", "add", "one", "3", "--force", "--yes") == 0
    assert config.read_text() == WRITTEN.replace("pier = 1", "pier = 3").replace('flag = "red"\n', "")


def test_remove_keeps_the_next_hosts_comment(shellquay, config, capsys):
    assert shellquay("host", "remove", "one") == 0
    assert "Untie pier 1." in capsys.readouterr().err
    assert list(hosts_in(config)) == ["two"]
    assert "# careful\n" in config.read_text()
    assert config.read_text().endswith(WRITTEN[WRITTEN.index("# About two") :])
    with pytest.raises(QuayError, match="Did you mean two"):
        shellquay("host", "remove", "tow")


def test_an_invalid_host_can_be_removed(shellquay, config):
    config.write_text(WRITTEN + "misspelt = 1\n")
    assert shellquay("host", "remove", "two") == 0
    assert list(hosts_in(config)) == ["one"]


@pytest.mark.parametrize(
    "text",
    [
        'hosts = { one = { transport = "berth", pier = 1 } }',
        '[hosts]\none = { transport = "berth", pier = 1 }',
        '[hosts]\none.transport = "berth"\none.pier = 1',
        'hosts.one.transport = "berth"\nhosts.one.pier = 1\n',
        '[hosts.one]\ntransport = "berth"\npier = 1\n[other]\n[hosts.one.nested]\nx = 1',
    ],
)
def test_every_way_to_spell_a_table_can_be_edited(tmp_path, text):
    file = tmp_path / "config.toml"
    file.write_text(text)
    change_host(file, "two", lambda old: {"pier": 2})
    change_host(file, "one", lambda old: {**old, "pier": 5})
    assert {name: table["pier"] for name, table in hosts_in(file).items()} == {"one": 5, "two": 2}
    change_host(file, "one", lambda old: None)
    assert hosts_in(file) == {"two": {"pier": 2}}


def test_parallel_writers_lose_nothing(config):
    with ThreadPoolExecutor(8) as writers:
        list(writers.map(lambda n: change_host(config, f"h{n}", lambda old: {"pier": n}), range(24)))
    assert len(hosts_in(config)) == 26


def test_list(shellquay, config, capsys):
    config.write_text(WRITTEN + '[hosts.far]\ntransport = "absent"\n')
    assert shellquay("host", "list", "--json") == 0
    one, _, far = json.loads(capsys.readouterr().out)
    assert one == {"host": "one", "transport": "berth", "address": "pier 1", "approval_mode": "ask-writes", "label": ""}
    assert "not installed" in far["address"]
    assert shellquay("host", "list") == 0
    assert capsys.readouterr().out.splitlines()[2].split() == ["two", "berth", "pier", "2", "ask-writes"]


@pytest.mark.parametrize("argv", [["host", "add", "new", "3"], ["host", "remove", "one"], ["connect", "one"]])
def test_an_agents_command_cannot_change_hosts_or_log_in(shellquay, config, monkeypatch, argv):
    monkeypatch.setenv(COMMAND_MARKER, "x")
    with pytest.raises(QuayError, match="your own terminal"):
        shellquay(*argv)
    assert config.read_text() == WRITTEN


def test_with_no_fitting_transport_add_says_so(quay):
    quay.configure()
    result = quay.cli("host", "add", "web")
    assert (result.returncode, result.stdout) == (1, "")
    assert "Install a plugin" in result.stderr


class ContainerKeys(Settings):
    container: str | int
    user: str | int | None = None


class Containers(Berth):
    """Several of these take --container and --user, each with its own type and one option of its own."""

    host_settings = ContainerKeys

    def __init__(self, name, kind):
        self.name, self._kind = name, kind

    def address(self, host):
        return str(host.settings.section(ContainerKeys).container)

    def add_options(self, options):
        options.add_argument("--container", type=self._kind, help=f"the {self.name}'s container")
        options.add_argument("--user", type=self._kind)
        options.add_argument(f"--{self.name}-only", action="store_true")

    async def register(self, registration):
        return {"container": registration.options.container, "user": registration.options.user}


@pytest.fixture
def sharing(quay, config):
    quay.configure(Containers("box", str), Containers("pod", int), hosts={"old": {"transport": "pod", "container": 1}})


@pytest.mark.parametrize(
    ("argv", "transport", "kind"),
    [
        (["new", "--transport", "pod"], "pod", int),
        (["new", "--transport=box"], "box", str),
        (["new", "--pod-only"], "pod", int),
        (["--box-only", "new"], "box", str),
        (["old", "--force", "--yes"], "pod", int),
    ],
)
def test_transports_can_share_option_names(shellquay, config, sharing, argv, transport, kind):
    assert shellquay("host", "add", "--container", "5", "--user", "7", *argv) == 0
    assert list(hosts_in(config).values())[-1] == {"transport": transport, "container": kind(5), "user": kind(7)}


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["--container", "5"], '"Transport (box, pod)" on. Give --transport'),
        (["--box-only", "--pod-only"], "No transport accepts these options"),
        (["--transport", "pod", "--box-only"], "For the pod transport: unrecognized arguments: --box-only"),
        (["--pod-only", "--user", "root"], "For the pod transport: argument --user: invalid int value"),
    ],
)
def test_options_that_fit_several_transports_or_none_are_wrong_usage(shellquay, sharing, capsys, argv, cause):
    assert shellquay("host", "add", "new", *argv) == 2
    assert cause in capsys.readouterr().err


def test_help_shows_each_transports_own_options(shellquay, sharing, capsys):
    with pytest.raises(SystemExit, match="0"):
        shellquay("host", "add", "--help")
    shown = capsys.readouterr().out
    assert all(text in shown for text in ("--force", "the box's container", "the pod's container"))
