import json
import os
import textwrap

import pytest

from shellquay.testing import process_alive
from shellquay_doctor.organisation import check_organisation
from support.sshd import sshd, why_unavailable

PLUGIN = """\
import asyncio, os, sys, time
from shellquay import Health, QuayError, hookimpl

async def fine():
    return [Health("fine", "ok", "all is well")]

async def check():
{body}

@hookimpl
def shellquay_health_checks():
    return [fine, check]
"""


@pytest.fixture
def plugin(quay, monkeypatch):
    """Installs a plugin named trial for the commands that the test starts."""
    folder = quay.work / "site"

    def install(body="return []", more=""):
        (folder / "trial-1.dist-info").mkdir(parents=True)
        (folder / "trial-1.dist-info/METADATA").write_text("Name: trial\nVersion: 1\n")
        (folder / "trial-1.dist-info/entry_points.txt").write_text("[shellquay.plugins]\ntrial = trial\n")
        (folder / "trial.py").write_text(PLUGIN.format(body=textwrap.indent(body, "    ")) + textwrap.dedent(more))
        monkeypatch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)

    return install


def doctor(quay, *options):
    """The report's lines by subject; where a subject has several, the last."""
    done = quay.cli("doctor", "--json", *options)
    report = json.loads(done.stdout)
    assert done.returncode == any(line["status"] == "failed" for line in report)
    assert all(line["mend"] for line in report if line["status"] != "ok")
    return {line["subject"]: line for line in report}


def failures(report):
    return {subject: line["message"] for subject, line in report.items() if line["status"] == "failed"}


def test_a_default_setup_with_every_plugin_is_healthy(quay):
    quay.home.rmdir()
    report = doctor(quay)
    assert failures(report) == {}
    assert {report[each]["status"] for each in ("settings", "permissions", "host local")} == {"ok"}, report
    assert "answered a call" in report["MCP round trip"]["message"]  # On a busy machine it is a warning.


def test_each_host_is_tried_and_nothing_needs_approval(quay):
    hosts = {"odd": {"transport": "local", "shell": "/gone/sh"}, "far": {"transport": "pigeon"}}
    quay.configure("local", approval_mode="ask-all", hosts=hosts)
    report = doctor(quay)
    assert failures(report).keys() == {"host odd", "host far"}
    assert "/gone/sh" in report["host odd"]["message"]
    assert "pigeon transport is not installed" in report["host far"]["message"]


def test_a_login_shell_that_fails_is_a_warning(quay, monkeypatch):
    monkeypatch.setenv("SHELL", "/bin/sh")
    (quay.user_home / ".profile").write_text("exit 3")
    quay.configure("local", login_environment=True)
    finding = doctor(quay)["host local"]
    assert finding["status"] == "warning"
    assert "the login shell /bin/sh ended without reporting" in finding["message"]


@pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))
def test_remote_hosts_are_reached_unless_that_needs_approval(quay):
    with sshd() as server:
        wrong = server.host(fingerprint="SHA256:" + "A" * 43)
        quay.configure("ssh", hosts={"web": server.host(), "new": server.host(fingerprint=None), "wrong": wrong})
        report = doctor(quay)
    assert [report[f"host {name}"]["status"] for name in ("web", "new", "wrong")] == ["ok", "warning", "failed"]
    assert not any(server.known_hosts_line in file.read_text() for file in quay.user_home.rglob("known_hosts"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [("approval_mode = ", "Can't read"), ("aproval_mode = 'auto'", "approval_mode?"), ("[hosts.a]", "transport")],
)
def test_broken_settings_are_reported_once(quay, content, cause):
    (quay.home / "config.toml").write_text(content)
    report = doctor(quay)
    assert failures(report).keys() == {"settings"}
    assert cause in report["settings"]["message"]
    assert report["permissions"]["status"] == "ok"


def test_a_disabled_doctor_stays_disabled_after_a_failed_start(quay, plugin):
    (quay.home / "config.toml").write_text('disabled_plugins = ["doctor"]')
    plugin(more="import no_such_module")
    done = quay.cli("doctor")
    assert (done.returncode, done.stdout) == (1, "")
    assert "Plugin trial failed to load" in done.stderr


def test_a_plugin_that_cannot_load_is_named(quay, plugin):
    plugin(more="import no_such_module")
    assert "Plugin trial failed to load" in failures(doctor(quay))["settings"]


@pytest.mark.parametrize(
    ("folder", "file", "status"),
    [(0o700, 0o666, "ok"), (0o755, 0o644, "warning"), (0o755, 0o666, "failed"), (0o770, 0o600, "failed")],
)
def test_permissions(quay, folder, file, status):
    (quay.home / "config.toml").write_text("broken, so that the slower checks are left out")
    (quay.home / "config.toml").chmod(file)
    quay.home.chmod(folder)
    assert doctor(quay)["permissions"]["status"] == status


@pytest.mark.parametrize(
    ("body", "cause"), [("raise KeyError('lost')", "KeyError: 'lost'"), ("return ['fine']", "list of Health")]
)
def test_a_faulty_check_fails_alone(quay, plugin, body, cause):
    quay.configure("local")
    plugin(body)
    failed = failures(doctor(quay))
    assert failed.keys() == {"trial"}
    assert cause in failed["trial"]


@pytest.mark.parametrize(
    "body",
    ["await asyncio.sleep(600)", "time.sleep(600)", "await asyncio.to_thread(time.sleep, 600)"],
    ids=["waits", "blocks the loop", "leaves a thread"],
)
def test_a_check_that_hangs_does_not_hold_up_the_report(quay, plugin, body):
    quay.configure("local")
    plugin(body)
    report = doctor(quay, "--timeout", "0.2")
    assert "did not finish in 0.2 s" in failures(report)["trial"]
    assert report["fine"]["status"] == "ok"


def test_the_round_trip_notices_a_plugin_that_prints_into_the_protocol(quay, plugin):
    quay.configure("local")
    plugin(more="if 'doctor' not in sys.argv: print('hello', os.getpid(), flush=True)")
    message = failures(doctor(quay))["MCP round trip"]
    assert "not MCP: b'hello" in message
    assert not process_alive(message.split("hello ")[1].partition("\\")[0])


def test_the_round_trip_quotes_a_server_that_crashes(quay, plugin):
    quay.configure("local")
    plugin(more="if 'doctor' not in sys.argv: sys.exit('Traceback\\n  frame\\nOops: one\\ntwo')")
    assert failures(doctor(quay))["MCP round trip"].endswith("answered initialize. Oops: one two")


def test_the_plain_report_says_how_to_fix_and_keeps_text_as_text(quay, plugin):
    quay.configure("local")
    plugin(r'return [Health("disk", "failed", "full\x1b[2J", "Free some space.")]')
    done = quay.cli("doctor")
    assert [line.split() for line in done.stdout.splitlines()[-2:]] == [
        ["FAILED", "disk", r"full\x1b[2J"],
        ["->", "Free", "some", "space."],
    ]
    assert done.returncode == 1
    assert "1 failed" in done.stderr


def test_the_organisations_policy_is_reported_with_the_file_of_each_rule(quay):
    quay.policy_file.parent.mkdir()
    quay.policy_file.write_text('approval_mode = "ask-writes"\ndeny = ["curl"]')
    quay.policy_file.chmod(0o666)
    config = quay.home / "config.toml"
    config.write_text('approval_mode = "auto"')
    found = [(each.status, each.message) for each in check_organisation(quay.runtime())]
    assert ("ok", f"local: ask-writes mode, a deny list from {quay.policy_file}; auto mode from {config}") in found
    assert ("warning", f"local: {quay.policy_file} is stricter than your auto mode, and wins") in found
    assert ("warning", f"users other than root can change {quay.policy_file}") in found
