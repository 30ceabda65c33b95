"""The hook's part of `install`, `uninstall` and `doctor`, and registration where clients differ."""

import json
import os
import shlex
import subprocess
import sys
import tomllib
from argparse import ArgumentParser
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from shellquay import QuayError
from shellquay_clients import health, jsonc
from shellquay_clients.catalogue import CLIENTS
from shellquay_clients.commands import COMMANDS
from shellquay_clients.health import check_hooks, check_registrations
from shellquay_clients.hook_files import HOOKS, is_hook_installed
from shellquay_clients.hook_trial import why_it_fails
from shellquay_clients.launcher import launch_command

pytestmark = pytest.mark.anyio

THEIRS = '{"type": "command", "command": "lint hook"}'
LAYOUTS = [
    '{\n  // mine\n  "theme": "x"\n}\n',
    '{"hooks": {"AfterAgent": []}}',
    '{"hooks": {"BeforeTool": [{"hooks": [THEIRS]}, 3, {"hooks": null}]}}',
    '{\r\n\t"hooks": {\r\n\t\t"BeforeTool": [\r\n\t\t\t// ] why\r\n\t\t\t{"hooks": [THEIRS]},\r\n\t\t],\r\n\t}\r\n}',
]


@pytest.fixture
def cli(quay, monkeypatch, capsys):
    for name in ("CODEX_HOME", "CLAUDE_CONFIG_DIR", "COPILOT_HOME", "GEMINI_CLI_HOME"):
        monkeypatch.delenv(name, raising=False)
    write("~/bin/claude", "#!/bin/sh\n").chmod(0o755)
    monkeypatch.setenv("PATH", f"{quay.user_home}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(health, "why_it_fails", AsyncMock(return_value=""))

    async def run(line):
        name, *words = shlex.split(line)
        (command,) = (each for each in COMMANDS if each.name == name)
        command.configure(parser := ArgumentParser(), None)
        assert await command.run(SimpleNamespace(config=SimpleNamespace(home=quay.home)), parser.parse_args(words)) == 0
        return "".join(capsys.readouterr())

    return run


def write(path, content):
    path = Path(path).expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return path


def read(path):
    return jsonc.parse(Path(path).expanduser().read_text())


def installed(client, scope="user"):
    return HOOKS[client].find(HOOKS[client].read(scope))


def grouped(events, matcher, timeout=30):
    hook = {"type": "command", "command": "CMD", "timeout": timeout}
    return {"hooks": {event: [{"matcher": matcher, "hooks": [hook]}] for event in events.split()}}


def listed(events, **keys):
    return {"version": 1, "hooks": {event: [{"type": "command", "command": "CMD", **keys}] for event in events.split()}}


CLAUDE = grouped("PreToolUse PostToolUse PostToolUseFailure", "Bash|PowerShell|Monitor")
COPILOT = listed("preToolUse postToolUse postToolUseFailure", timeoutSec=30, matcher="bash|powershell")


@pytest.mark.parametrize(
    ("words", "path", "expected"),
    [
        ("claude-code", "~/.claude/settings.json", CLAUDE),
        ("claude-code --scope local", ".claude/settings.local.json", CLAUDE),
        ("codex --scope project", ".codex/hooks.json", grouped("PreToolUse PostToolUse", "^Bash$")),
        ("cursor", "~/.cursor/hooks.json", listed("beforeShellExecution afterShellExecution", timeout=30)),
        ("gemini", "~/.gemini/settings.json", grouped("BeforeTool AfterTool", "^run_shell_command$", 30_000)),
        ("copilot", "~/.copilot/hooks/shellquay.json", COPILOT),
        ("vscode", "~/.copilot/hooks/shellquay.json", COPILOT),
    ],
)
async def test_each_client_gets_its_own_hook_format(cli, words, path, expected):
    assert "Would add a hook" in await cli(f"install {words} --dry-run")
    assert "hook" not in (await cli(f"install {words} --no-hook")).replace(str(Path.cwd().parent), "")
    assert "--no-hook" in await cli(f"install {words}")
    command = shlex.join([*launch_command(), "hook", words.split()[0].replace("vscode", "copilot")])
    expected = json.loads(json.dumps(expected).replace('"CMD"', json.dumps(command)))
    assert expected.items() <= read(path).items()
    assert "hook is already" in await cli(f"install {words}")
    assert "Removed the hook" in await cli(f"uninstall {words}")
    assert not read(path).get("hooks") if path.startswith("~") else not os.listdir()


@pytest.mark.parametrize("layout", LAYOUTS)
async def test_other_hooks_and_the_layout_stay_and_one_backup_is_made(cli, quay, layout):
    file = write(
        "~/.gemini/settings.json", layout.replace("THEIRS", THEIRS).replace("{", '{"mcpServers": {"a": {}},', 1)
    )
    before = file.read_bytes()
    await cli("install gemini")
    assert len(installed("gemini")) == 2
    assert [each.read_bytes() for each in (quay.home / "backups").iterdir()] == [before]
    await cli("uninstall gemini")
    assert file.read_bytes() == before


async def test_only_our_hook_leaves_a_shared_group(cli):
    ours, theirs = {"command": "/old/shellquay hook codex"}, json.loads(THEIRS)
    write("~/.codex/hooks.json", {"hooks": {"PreToolUse": [{"hooks": [ours, theirs, ours]}, {"hooks": [ours, ours]}]}})
    await cli("uninstall codex")
    assert read("~/.codex/hooks.json") == {"hooks": {"PreToolUse": [{"hooks": [theirs]}]}}


@pytest.mark.parametrize("text", ["{", '{"hooks": []}', '{"hooks": {"beforeShellExecution": {}}}', "[]"])
async def test_a_broken_hook_file_stops_every_edit(cli, quay, text):
    file = write("~/.cursor/hooks.json", text)
    with pytest.raises(QuayError, match=r"hooks\.json"):
        await cli("install cursor --force")
    assert (file.read_text(), list(file.parent.iterdir())) == (text, [file])


async def test_the_hook_belongs_to_one_home_folder(cli):
    await cli("install cursor --home '/a b'")
    assert "still uses /a b" in await cli("install cursor --name second")
    await cli("uninstall cursor --name second")
    assert [each.words for each in installed("cursor")] == [["cursor", "--home", "/a b"]] * 2
    await cli("uninstall cursor")
    assert installed("cursor") == []


async def test_copilots_project_hook_does_nothing_where_the_program_is_missing(cli, monkeypatch):
    monkeypatch.setattr("shellquay_clients.hook_files.launch_command", lambda: ["/gone away/shellquay"])
    await cli("install copilot --scope project")
    hook, *_ = installed("copilot", "project")
    done = subprocess.run(hook.command, shell=True, capture_output=True)
    assert (hook.program, done.returncode, done.stdout + done.stderr) == ("/gone away/shellquay", 0, b"")


async def test_doctor_finds_hooks_that_cannot_work(cli):
    async def check():
        (found,) = await check_hooks()
        return found

    await cli("install gemini --no-hook")
    assert "not guarded" in (await check()).message
    await cli("uninstall gemini")
    file = Path("~/.claude/settings.json").expanduser()
    for command in ("/gone/shellquay hook claude-code", f"{sys.executable} -m shellquay hook claude"):
        write(file, json.dumps(CLAUDE).replace("CMD", command))
        assert (await check()).status == "failed"
        await cli((await check()).mend.removeprefix("Run: shellquay "))
        assert (await check()).status == "ok"
    write(file, read(file) | {"disableAllHooks": True})
    assert "disableAllHooks" in (await check()).message
    file.unlink()
    await cli("install codex")
    assert "/hooks" in (await check()).mend


async def test_claude_code_files_a_work_tree_under_the_main_checkout(cli, quay, monkeypatch):
    identity = "-c user.name=a -c user.email=a@localhost"
    script = f"git init -q && git {identity} commit -qm a --allow-empty && git worktree add -q ../tree"
    subprocess.run(script, shell=True, check=True)
    entry = {"command": launch_command()[0], "args": launch_command()[1:]}
    write("~/.claude.json", {"projects": {str(quay.work): {"mcpServers": {"shellquay": entry}}}})
    monkeypatch.chdir("../tree")
    assert "already registered" in await cli("install claude-code --scope local")
    assert (quay.work / ".claude/settings.local.json").exists()
    assert "claude mcp remove" in await cli("uninstall claude-code --scope local --dry-run")


async def test_an_older_entry_gains_the_variables_that_its_client_withholds(cli, quay, monkeypatch):
    monkeypatch.setenv("GEMINI_CLI_HOME", str(quay.work / "g"))
    entry = {"command": launch_command()[0], "args": launch_command()[1:]}
    file = write("g/.gemini/settings.json", {"mcpServers": {"shellquay": entry | {"env": {"SSH_AUTH_SOCK": "/mine"}}}})
    await cli("install gemini")
    assert read(file)["mcpServers"]["shellquay"]["env"] == {
        "SSH_AUTH_SOCK": "/mine",
        "DOCKER_CERT_PATH": "$DOCKER_CERT_PATH",
    }
    keys = "".join(f"{key} = {json.dumps(value)}\n" for key, value in (entry | {"env_vars": ["MINE"]}).items())
    file = write(".codex/config.toml", f"[mcp_servers.shellquay]\n{keys}")
    await cli("install codex --scope project")
    assert {"MINE", "DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "XDG_RUNTIME_DIR", "KUBECONFIG"} < set(
        tomllib.loads(file.read_text())["mcp_servers"]["shellquay"]["env_vars"]
    )


async def test_vscodes_deprecated_entry_is_moved_or_removed(cli):
    entry = {"type": "stdio", "command": launch_command()[0], "args": launch_command()[1:], "env": {"A": "1"}}
    old = write(CLIENTS["vscode"].deprecated.files["project"](), {"servers": {"shellquay": entry}})
    assert [each.status for each in await check_registrations()] == ["warning"]
    await cli("install vscode --scope project")
    assert (read(old), read(".mcp.json")) == ({"servers": {}}, {"mcpServers": {"shellquay": entry | {"tools": ["*"]}}})
    assert "already registered" in await cli("install claude-code --scope project --no-hook")
    await cli("install vscode --config .vscode/mcp.json")
    assert "shellquay" in read(old)["servers"]
    assert "also serves Claude Code" in await cli("uninstall vscode --scope project")
    assert not os.listdir()


async def statuses():
    return [each.status for each in await check_hooks()]


@pytest.mark.parametrize(
    ("client", "old", "new"),
    [
        ("claude-code", "Bash|PowerShell|Monitor", "Edit"),
        ("claude-code", '"timeout": 30', '"timeout": 1'),
        ("gemini", "30000", "30"),
        ("gemini", "AfterTool", "Other"),
        ("copilot", "bash|powershell", "("),
        ("cursor", '"timeout": 30', '"timeout": "30", "matcher": "curl"'),
    ],
)
async def test_doctor_finds_broken_keys_and_force_repairs_them(cli, client, old, new):
    await cli(f"install {client}")
    file = HOOKS[client].files["user"]()
    write(file, file.read_text().replace(old, new))
    assert await statuses() in (["failed"], ["warning"])
    await cli(f"install {client} --force")
    assert await statuses() == ["ok"]


async def test_codex_must_trust_our_own_entries_and_other_hooks_keep_their_matcher(cli):
    theirs, ours = json.loads(THEIRS), {"type": "command", "command": "/old/shellquay hook codex"}
    file = write("~/.codex/hooks.json", {"hooks": {"PreToolUse": [{"matcher": "Edit", "hooks": [theirs, ours]}]}})
    config = write("~/.codex/config.toml", '[[hooks.Stop]]\nmatcher = ""\n')
    assert "has hooks too" in await cli("install codex --force")
    assert read(file)["hooks"]["PreToolUse"][0] == {"matcher": "Edit", "hooks": [theirs]}
    for key, status in [("pre_tool_use:0", "warning"), ("post_tool_use:0", "warning"), ("pre_tool_use:1", "ok")]:
        write(config, f'{config.read_text()}\n[hooks.state."{file}:{key}:0"]\ntrusted_hash = "x"\n')
        assert await statuses() == [status]


async def test_doctor_sends_a_command_through_the_hook(quay):
    quay.configure("clients", "classify")
    assert "local" in await why_it_fails(quay.home)
    assert not list(quay.home.glob("hook/*.sock"))


@pytest.mark.parametrize(
    ("text", "stays"), [("{} && ./audit.sh", True), ("./log.sh;{} 2>/dev/null", True), ("A='b c' {}", False)]
)
async def test_what_the_user_added_to_the_command_is_kept(cli, text, stays):
    hook = {"command": text.format("/old/shellquay hook cursor")}
    write("~/.cursor/hooks.json", {"version": 1, "hooks": {"beforeShellExecution": [hook]}})
    await cli("install cursor")
    command = shlex.join([*launch_command(), "hook", "cursor"])
    wanted = text.format(command)
    assert [each.command for each in installed("cursor")] == [wanted, command if stays else wanted]
    assert ("does more than" in await cli("uninstall cursor")) == stays
    assert [each.command for each in installed("cursor")] == [wanted] * stays
    await cli("uninstall cursor --force")
    assert not installed("cursor")


async def test_uninstall_needs_neither_valid_settings_nor_a_valid_hook_file(cli, quay):
    await cli("install cursor --no-hook")
    write("~/.cursor/hooks.json", "{")
    write(quay.home / "config.toml", "deny = [")
    done = quay.cli("uninstall", "cursor")
    assert (done.returncode, "hooks.json" in done.stderr, read("~/.cursor/mcp.json")) == (0, True, {"mcpServers": {}})


async def test_a_projects_cursor_hook_counts_and_a_file_with_a_comment_stays(cli, quay):
    file = write(".cursor/mcp.json", "// mine\n{}")
    await cli("install cursor --scope project")
    assert is_hook_installed("cursor", str(quay.work / "src"))
    await cli("uninstall cursor --scope project")
    assert list(file.resolve().parent.iterdir()) == [file.resolve()]
