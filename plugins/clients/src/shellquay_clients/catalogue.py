"""The supported MCP clients, and where each one stores its list of servers."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from shellquay_clients import jsonc, toml
from shellquay_clients.config_file import ConfigFile, Syntax


@dataclass(frozen=True)
class McpClient:
    name: str
    title: str
    program: str | None
    """The name of the client's executable, if it has one."""
    files: Mapping[str, Callable[[], Path]]
    """For each scope, a function that returns the path of the configuration file."""
    key: str = "mcpServers"
    syntax: Syntax = jsonc
    extra: Mapping[str, Any] = field(default_factory=dict)
    """Keys that this client needs in a server entry, in addition to the command."""
    managed_by_cli: bool = False
    """If true, shellquay only reads the client's files, and changes them through the client's own command."""
    deprecated: "McpClient | None" = None
    """Other files that the client still reads, in their own format."""

    def read(self, scope: str, file: Path | None = None) -> ConfigFile:
        section = ["projects", main_checkout().as_posix(), self.key] if scope == "local" else [self.key]
        return ConfigFile(file or self.files[scope](), self.syntax, section)

    def detected(self) -> bool:
        file = (self.deprecated or self).files["user"]()
        evidence = file if file.parent == Path.home() else file.parent
        return os.path.exists(evidence) or bool(self.program and shutil.which(self.program))


def _folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or default).expanduser().absolute()


def _application_data() -> Path:
    if sys.platform == "darwin":
        return Path.home() / "Library/Application Support"
    if sys.platform == "win32":
        return _folder("APPDATA", "~/AppData/Roaming")
    return _folder("XDG_CONFIG_HOME", "~/.config")


def _claude_desktop() -> Path:
    folder = _application_data() / "Claude"
    if sys.platform == "win32":
        packaged = _folder("LOCALAPPDATA", "~/AppData/Local").glob("Packages/Claude_*/LocalCache/Roaming/Claude")
        folder = min(packaged, default=folder)
    return folder / "claude_desktop_config.json"


def _claude_code() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json"


def main_checkout() -> Path:
    """Return the folder that Claude Code files a project under. All of a repository's work trees share it."""
    here = Path.cwd()
    root = next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)
    try:
        git_folder = root / (root / ".git").read_text().removeprefix("gitdir:").strip()
        common = (git_folder / (git_folder / "commondir").read_text().strip()).resolve()
    except (OSError, ValueError):
        return root  # It is not a linked work tree.
    return common.parent if common.name == ".git" else common


def claude_folder() -> Path:
    return _folder("CLAUDE_CONFIG_DIR", "~/.claude")


def copilot_folder() -> Path:
    return _folder("COPILOT_HOME", "~/.copilot")


def _user_and_project(user_folder: Callable[[], Path], project_folder: str, file: str) -> dict[str, Callable[[], Path]]:
    return {"user": lambda: user_folder() / file, "project": lambda: Path.cwd() / project_folder / file}


def codex_files(file: str) -> dict[str, Callable[[], Path]]:
    return _user_and_project(lambda: _folder("CODEX_HOME", "~/.codex"), ".codex", file)


def cursor_files(file: str) -> dict[str, Callable[[], Path]]:
    return _user_and_project(lambda: Path.home() / ".cursor", ".cursor", file)


GEMINI_FILES = _user_and_project(lambda: _folder("GEMINI_CLI_HOME", "~") / ".gemini", ".gemini", "settings.json")

_COPILOT = McpClient(
    "copilot",
    "Copilot CLI",
    "copilot",
    {"user": lambda: copilot_folder() / "mcp-config.json", "project": lambda: Path.cwd() / ".mcp.json"},
    extra={"type": "stdio", "tools": ["*"]},
)
_VSCODE_MCP_JSON = McpClient(
    "vscode",
    "VS Code",
    "code",
    _user_and_project(lambda: _application_data() / "Code/User", ".vscode", "mcp.json"),
    key="servers",
    extra={"type": "stdio"},
)
# Codex passes a server only a few variables, and Gemini removes those whose names suggest a secret.
_FOR_CODEX = [
    "SSH_AUTH_SOCK",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "DOCKER_TLS",
    "DOCKER_TLS_VERIFY",
    "DOCKER_CERT_PATH",
    "XDG_RUNTIME_DIR",
    "KUBECONFIG",
]
_FOR_GEMINI = {name: f"${name}" for name in ("SSH_AUTH_SOCK", "DOCKER_CERT_PATH")}

CLIENTS = {
    client.name: client
    for client in (
        McpClient(
            "claude-code",
            "Claude Code",
            "claude",
            {"user": _claude_code, "project": lambda: Path.cwd() / ".mcp.json", "local": _claude_code},
            managed_by_cli=True,
        ),
        McpClient("claude-desktop", "Claude Desktop", None, {"user": _claude_desktop}),
        McpClient("codex", "Codex", "codex", codex_files("config.toml"), "mcp_servers", toml, {"env_vars": _FOR_CODEX}),
        McpClient("cursor", "Cursor", "cursor", cursor_files("mcp.json")),
        McpClient("gemini", "Gemini CLI", "gemini", GEMINI_FILES, extra={"env": _FOR_GEMINI}),
        replace(_COPILOT, name="vscode", title="VS Code", program="code", deprecated=_VSCODE_MCP_JSON),
        _COPILOT,
    )
}
