"""`install`, `uninstall` and their doctor check, with a scratch home folder."""

import json
import os
import pty
import shutil
import stat
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from shellquay_clients.catalogue import CLIENTS
from shellquay_clients.health import check_registrations

pytestmark = pytest.mark.anyio

STRIPPED = ("SSH_AUTH_SOCK", "DOCKER_CERT_PATH")
OTHER = {"command": "other", "env": {"TOKEN": "not-for-the-screen"}}


@pytest.fixture(autouse=True)
def _scratch_clients(quay, monkeypatch):
    quay.configure("clients", "local")
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "COPILOT_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def cursor(quay):
    file = quay.user_home / ".cursor/mcp.json"
    file.parent.mkdir()
    file.write_text(json.dumps({"mcpServers": {"other": OTHER}}, indent=2))
    return file


def servers(file):
    return json.loads(file.read_text())["mcpServers"]


def succeed(quay, *argv):
    done = quay.cli(*argv)
    assert done.returncode == 0, done.stderr
    return done


@pytest.mark.skipif(sys.platform != "linux", reason="the paths are those of Linux")
@pytest.mark.parametrize(
    ("client", "scope", "path", "key", "extra"),
    [
        ("claude-desktop", "user", "~/.config/Claude/claude_desktop_config.json", "mcpServers", {}),
        ("cursor", "user", "~/.cursor/mcp.json", "mcpServers", {}),
        ("gemini", "project", ".gemini/settings.json", "mcpServers", {"env": {name: f"${name}" for name in STRIPPED}}),
        ("vscode", "user", "~/.copilot/mcp-config.json", "mcpServers", {"type": "stdio", "tools": ["*"]}),
        ("codex", "user", "~/.codex/config.toml", "mcp_servers", CLIENTS["codex"].extra),
    ],
)
def test_each_client_gets_its_own_entry_format(quay, client, scope, path, key, extra):
    assert succeed(quay, "install", client, "--scope", scope).stdout == ""
    file = Path(path).expanduser()
    entry = (tomllib if client == "codex" else json).loads(file.read_text())[key]["shellquay"]
    assert os.path.isabs(entry.pop("command"))
    assert entry == {"args": [], **extra}
    assert stat.S_IMODE(file.stat().st_mode) == 0o600


def test_the_paths_of_macos_and_windows(quay, monkeypatch):
    desktop, home = CLIENTS["claude-desktop"].files["user"], quay.user_home
    monkeypatch.setenv("APPDATA", str(home / "roaming"))
    monkeypatch.setenv("LOCALAPPDATA", str(home / "local"))
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        assert desktop().parent == home / "Library/Application Support/Claude"
        patch.setattr(sys, "platform", "win32")
        assert desktop().parent == home / "roaming/Claude"
        packaged = home / "local/Packages/Claude_abc/LocalCache/Roaming/Claude"
        packaged.mkdir(parents=True)
        assert desktop().parent == packaged


def test_the_mode_the_symlink_and_other_entries_stay_and_a_private_backup_is_made(quay, cursor):
    real = cursor.rename(quay.work / "dotfiles.json")
    cursor.symlink_to(real)
    real.chmod(0o640)
    before = real.read_bytes()
    done = succeed(quay, "install", "cursor")
    assert cursor.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert servers(real)["other"] == OTHER
    (backup,) = (quay.home / "backups").iterdir()
    assert (backup.read_bytes(), stat.S_IMODE(backup.stat().st_mode)) == (before, 0o600)
    assert str(backup) in done.stderr
    assert "already registered" in succeed(quay, "install", "cursor").stderr
    succeed(quay, "uninstall", "cursor")
    assert real.read_bytes() == before
    assert "not registered" in succeed(quay, "uninstall", "cursor").stderr
    assert len(list((quay.home / "backups").glob("*mcp.json*"))) == 2


def test_a_dry_run_changes_nothing_and_shows_no_other_entry(quay, cursor):
    before = cursor.read_bytes()
    shown = succeed(quay, "install", "cursor", "--dry-run").stdout
    assert str(cursor) in shown
    assert '"command"' in shown
    shown += succeed(quay, "uninstall", "cursor", "--name", "other", "--force", "--dry-run").stdout
    assert OTHER["env"]["TOKEN"] not in shown
    assert cursor.read_bytes() == before
    assert not (quay.home / "backups").exists()


def test_replacing_another_servers_entry_needs_force_and_drops_its_credentials(quay, cursor):
    for command in ("install", "uninstall"):
        refused = quay.cli(command, "cursor", "--name", "other")
        assert (refused.returncode, servers(cursor)) == (1, {"other": OTHER})
        assert "--force" in refused.stderr
    succeed(quay, "install", "cursor", "--name", "other", "--force")
    assert servers(cursor)["other"].keys() == {"command", "args"}


def test_force_updates_our_own_entry_and_keeps_what_the_user_added(quay):
    file = quay.work / "mine.json"
    old = {"command": "/gone/shellquay", "timeout": 9, "env": {"SHELLQUAY_MAX_SESSIONS": "3"}}
    file.write_text(json.dumps({"mcpServers": {"shellquay": old}}))
    succeed(quay, "install", "cursor", "--config", "mine.json", "--home", "team", "--force")
    entry = servers(file)["shellquay"]
    assert os.path.exists(entry["command"])
    assert entry["timeout"] == 9
    assert entry["env"] == old["env"] | {"SHELLQUAY_HOME": str(quay.work / "team")}
    assert quay.cli("uninstall", "cursor", "--config", "mine.json", "--home", "elsewhere").returncode == 1
    succeed(quay, "uninstall", "cursor", "--config", "mine.json", "--home", "team")
    assert servers(file) == {}


def test_a_home_folder_from_the_environment_is_recorded(quay, cursor):
    quay.cli("install", "cursor", env={"SHELLQUAY_HOME": str(quay.work / "team")})
    assert servers(cursor)["shellquay"]["env"] == {"SHELLQUAY_HOME": str(quay.work / "team")}


def test_a_broken_file_is_left_untouched_even_with_force(quay, cursor):
    cursor.write_text('{"mcpServers": {')
    refused = quay.cli("install", "cursor", "--force")
    assert (refused.returncode, cursor.read_text()) == (1, '{"mcpServers": {')
    assert f"Can't use {cursor}" in refused.stderr


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ([], "name a client"),
        (["codex", "--scope", "local"], "no local scope"),
        (["claude-code", "--config", "x"], "not --config"),
        (["cursor", "--name", "a b"], "letters, digits"),
    ],
)
def test_wrong_usage(quay, argv, cause):
    refused = quay.cli("install", *argv)
    assert refused.returncode == 2
    assert cause in refused.stderr


def test_a_terminal_is_offered_a_list_with_detected_clients_marked(quay, cursor):
    ours, theirs = pty.openpty()
    os.write(ours, b"99\n4\n")
    subprocess.run(quay.argv("install"), stdin=theirs, stderr=theirs, env=os.environ | {"PATH": ""}, check=True)
    shown = os.read(ours, 65536).decode()
    os.close(ours)
    os.close(theirs)
    assert [line.split()[1] for line in shown.splitlines() if "(detected)" in line] == ["cursor"]
    assert "shellquay" in servers(cursor)


@pytest.fixture
def claude_calls(quay, monkeypatch):
    """A fake `claude` command that records its arguments. The real one is not run."""
    program, log = quay.work / "bin/claude", quay.work / "calls"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\necho "$@" >> "{log}"\n[ "$3" != bad ] || {{ echo no >&2; exit 1; }}\n')
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(program.parent))
    return lambda: log.read_text().splitlines()


def test_claude_code_is_changed_only_through_its_command(quay, claude_calls):
    file = quay.user_home / ".claude.json"
    content = json.dumps({"projects": {str(quay.work): {"mcpServers": {"shellquay": {"command": "/a/shellquay"}}}}})
    file.write_text(content)
    (quay.work / ".git").mkdir()
    succeed(quay, "install", "claude-code", "--dry-run")
    succeed(quay, "install", "claude-code", "--home", "/team")
    succeed(quay, "install", "claude-code", "--scope", "local", "--force")
    assert [call.partition(" -- /")[0] for call in claude_calls()] == [
        "mcp add shellquay -s user -e SHELLQUAY_HOME=/team",
        "mcp remove shellquay -s local",
        "mcp add shellquay -s local",
    ]
    assert file.read_text() == content


def test_a_failing_or_missing_claude_is_reported(quay, claude_calls):
    assert "`claude mcp add` failed: no" in quay.cli("install", "claude-code", "--name", "bad").stderr
    assert "not on PATH" in quay.cli("install", "claude-code", env={"PATH": ""}).stderr


async def test_doctor_finds_registrations_that_cannot_start(quay, cursor):
    assert [(each.subject, each.status) for each in await check_registrations()] == [("clients", "ok")]
    entries = {
        "good": {"command": sys.executable, "args": ["-m", "shellquay"]},
        "gone": {"command": "/gone/shellquay"},
        "bare": {"command": "shellquay"},
        "stranger": {"command": "/gone/files", "args": ["/src/shellquay"]},
    }
    cursor.write_text(json.dumps({"mcpServers": entries}))
    found = await check_registrations()
    assert [each.status for each in found] == ["ok", "failed", "warning"]
    succeed(quay, *found[1].mend.split()[2:])
    assert (await check_registrations())[1].status == "ok"
    cursor.write_text("{")
    assert [each.status for each in await check_registrations()] == ["warning"]


@pytest.mark.skipif(not shutil.which("mcp-inspector"), reason="the MCP Inspector is not on PATH")
def test_a_real_client_starts_the_server_from_the_registration(quay, cursor):
    team = quay.work / "team"
    team.mkdir(mode=0o700)
    (team / "config.toml").write_text((quay.home / "config.toml").read_text() + '[hosts.local]\nlabel = "ours"\n')
    succeed(quay, "install", "cursor", "--home", str(team))
    inspector = ["mcp-inspector", "--cli", "--config", str(cursor), "--server", "shellquay"]
    called = subprocess.run(
        [*inspector, "--method", "tools/call", "--tool-name", "list_hosts"], capture_output=True, text=True
    )
    assert called.returncode == 0, called.stderr
    assert json.loads(called.stdout)["structuredContent"]["hosts"][0]["label"] == "ours"
