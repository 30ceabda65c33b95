"""The supported MCP clients, and where each one stores its list of servers."""

import os
import shutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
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

    def read(self, scope: str, file: Path | None = None) -> ConfigFile:
        section = ["projects", _project_root().as_posix(), self.key] if scope == "local" else [self.key]
        return ConfigFile(file or self.files[scope](), self.syntax, section)

    def detected(self) -> bool:
        file = self.files["user"]()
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


def _project_root() -> Path:
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / ".git").exists()), here)


def _in_home_or_project(file: str) -> dict[str, Callable[[], Path]]:
    return {"user": lambda: Path.home() / file, "project": lambda: Path.cwd() / file}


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
        McpClient(
            "codex",
            "Codex",
            "codex",
            {"user": lambda: _folder("CODEX_HOME", "~/.codex") / "config.toml"},
            key="mcp_servers",
            syntax=toml,
            extra={"env_vars": ["SSH_AUTH_SOCK", "DOCKER_HOST"]},
        ),
        McpClient("cursor", "Cursor", "cursor", _in_home_or_project(".cursor/mcp.json")),
        McpClient("gemini", "Gemini CLI", "gemini", _in_home_or_project(".gemini/settings.json")),
        McpClient(
            "vscode",
            "VS Code",
            "code",
            {
                "user": lambda: _application_data() / "Code/User/mcp.json",
                "project": lambda: Path.cwd() / ".vscode/mcp.json",
            },
            key="servers",
            extra={"type": "stdio"},
        ),
    )
}
