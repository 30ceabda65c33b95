"""Where each client keeps its hooks, and how to find, add and remove ours."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from shellquay import QuayError
from shellquay_clients import jsonc
from shellquay_clients.catalogue import (
    GEMINI_FILES,
    claude_folder,
    codex_files,
    copilot_folder,
    cursor_files,
    main_checkout,
)
from shellquay_clients.config_file import Change, ConfigFile
from shellquay_clients.entries import default_home, is_shellquay_entry
from shellquay_clients.hook.command import DEADLINE_SEC
from shellquay_clients.launcher import launch_command

_TIMEOUT_SEC = DEADLINE_SEC + 10
_IF_INSTALLED = "[ ! -x {} ] || "


class InstalledHook(NamedTuple):
    path: tuple[str | int, ...]
    """Its place in the file."""
    command: str
    program: str
    words: list[str]
    """What follows `hook`."""

    @property
    def home(self) -> Path:
        return Path(self.words[-1]).expanduser() if self.words[-2:-1] == ["--home"] else default_home()


@dataclass(frozen=True)
class HookFormat:
    client: str
    files: Mapping[str, Callable[[], Path]]
    event: str
    matcher: str | None
    timeout: Mapping[str, int]
    grouped: bool = True
    """Whether the event lists groups of hooks, with matchers. Otherwise it lists hooks, in a versioned file."""
    advice: str = ""
    """What the user must still do."""

    def read(self, scope: str, path: Path | None = None) -> ConfigFile:
        file = ConfigFile(path or self.files[scope](), jsonc, ["hooks"])
        if not isinstance(file.entries.get(self.event, []), list):
            raise file.error(f"hooks.{self.event} is not a list")
        return file

    def find(self, file: ConfigFile) -> list[InstalledHook]:
        places: dict[tuple[str | int, ...], Any] = {}
        for index, item in enumerate(file.entries.get(self.event, [])):
            if not self.grouped:
                places["hooks", self.event, index] = item
            elif isinstance(item, dict) and isinstance(item.get("hooks"), list):
                places |= {("hooks", self.event, index, "hooks", n): hook for n, hook in enumerate(item["hooks"])}
        return [found for path, hook in places.items() if (found := _recognise(path, hook))]

    def command(self, scope: str, home: Path | None) -> str:
        argv = [*launch_command(), "hook", self.client, *(["--home", str(home)] if home else [])]
        # Copilot's cloud agent runs a project's hooks too, and would deny every command for lack of our program.
        shared = self.client == "copilot" and scope == "project"
        return (_IF_INSTALLED.format(shlex.quote(argv[0])) if shared else "") + shlex.join(argv)

    def adding(self, file: ConfigFile, command: str) -> list[Change]:
        hook, matcher = {"type": "command", "command": command, **self.timeout}, {"matcher": self.matcher}
        item = {**matcher, "hooks": [hook]} if self.grouped else hook | (matcher if self.matcher else {})
        changes = [] if self.grouped or "version" in file.data else [Change(["version"], 1)]
        if self.event not in file.entries:
            return [*changes, Change(["hooks", self.event], [item])]
        return [*changes, Change(["hooks", self.event, len(file.entries[self.event])], item)]

    def removing(self, file: ConfigFile, hooks: list[InstalledHook]) -> list[Change]:
        """Each hook takes with it the groups and lists that would be left empty."""
        items = file.entries.get(self.event, [])
        counts = Counter(int(hook.path[2]) for hook in hooks)
        emptied = {index for index in counts if not self.grouped or counts[index] == len(items[index]["hooks"])}
        if emptied and len(emptied) == len(items):
            return [Change(["hooks"] if self.grouped and len(file.entries) == 1 else ["hooks", self.event], None)]
        # From the end, so that the other indexes stay valid.
        paths = (hook.path[:3] if hook.path[2] in emptied else hook.path for hook in reversed(hooks))
        return [Change(path, None) for path in dict.fromkeys(paths)]


def _recognise(path: tuple[str | int, ...], hook: Any) -> InstalledHook | None:
    if not (isinstance(hook, dict) and isinstance(command := hook.get("command"), str)):
        return None
    with suppress(ValueError):
        words = shlex.split(command)
        guard = shlex.split(_IF_INSTALLED.format(shlex.quote(words[3]))) if words[3:] else []
        program, *rest = words[len(guard) :] if words[: len(guard)] == guard else words
        at = rest.index("hook")
        if is_shellquay_entry({"command": program, "args": rest[:at]}):
            return InstalledHook(path, command, program, rest[at + 1 :])
    return None


def is_hook_installed(client: str) -> bool:
    """For all of the user's projects. A project's own hooks run only if the user has trusted it."""
    try:
        return bool(HOOKS[client].find(HOOKS[client].read("user")))
    except QuayError:
        return False


_COPILOT = HookFormat(
    "copilot",
    {
        "user": lambda: copilot_folder() / "hooks/shellquay.json",
        "project": lambda: Path.cwd() / ".github/hooks/shellquay.json",
    },
    "preToolUse",
    "bash|powershell",
    {"timeoutSec": _TIMEOUT_SEC},
    grouped=False,
)
HOOKS = {
    "claude-code": HookFormat(
        "claude-code",
        {
            "user": lambda: claude_folder() / "settings.json",
            "project": lambda: Path.cwd() / ".claude/settings.json",
            "local": lambda: main_checkout() / ".claude/settings.local.json",
        },
        "PreToolUse",
        "Bash|PowerShell|Monitor",
        {"timeout": _TIMEOUT_SEC},
    ),
    "codex": HookFormat(
        "codex",
        codex_files("hooks.json"),
        "PreToolUse",
        "^Bash$",
        {"timeout": _TIMEOUT_SEC},
        advice="Codex skips the hook until you trust it, with /hooks in Codex.",
    ),
    "cursor": HookFormat(
        "cursor", cursor_files("hooks.json"), "beforeShellExecution", None, {"timeout": _TIMEOUT_SEC}, grouped=False
    ),
    "gemini": HookFormat(
        "gemini",
        GEMINI_FILES,
        "BeforeTool",
        "^run_shell_command$",
        {"timeout": _TIMEOUT_SEC * 1000},
        advice="Gemini CLI runs hooks only in folders that you have trusted.",
    ),
    "copilot": _COPILOT,
    "vscode": _COPILOT,
}
