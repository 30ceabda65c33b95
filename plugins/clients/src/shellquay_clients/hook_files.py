"""Where each client keeps its hooks, and how to find, add and remove ours."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
from shellquay_clients.hook.command import DEADLINE_SEC
from shellquay_clients.installed_hook import IF_INSTALLED, InstalledHook, recognise
from shellquay_clients.launcher import launch_command

_TIMEOUT_SEC = DEADLINE_SEC + 10


@dataclass(frozen=True)
class HookFormat:
    client: str
    files: Mapping[str, Callable[[], Path]]
    events: tuple[str, ...]
    """The one before a command, and then those after it."""
    matcher: str | None
    timeout: Mapping[str, int]
    grouped: bool = True
    """Whether the event lists groups of hooks, with matchers. Otherwise it lists hooks, in a versioned file."""
    advice: str = ""
    """What the user must still do."""

    def read(self, scope: str, path: Path | None = None) -> ConfigFile:
        file = ConfigFile(path or self.files[scope](), jsonc, ["hooks"])
        for event in self.events:
            if not isinstance(file.entries.get(event, []), list):
                raise file.error(f"hooks.{event} is not a list")
        return file

    def find(self, file: ConfigFile) -> list[InstalledHook]:
        places: dict[tuple[str | int, ...], Any] = {}
        for event in self.events:
            for index, item in enumerate(file.entries.get(event, [])):
                if not self.grouped:
                    places["hooks", event, index] = item
                elif isinstance(item, dict) and isinstance(item.get("hooks"), list):
                    places |= {("hooks", event, index, "hooks", n): hook for n, hook in enumerate(item["hooks"])}
        return [found for path, hook in places.items() if (found := recognise(path, hook))]

    def argv(self, home: Path | None) -> list[str]:
        return [*launch_command(), "hook", self.client, *(["--home", str(home)] if home else [])]

    def command(self, scope: str, argv: list[str]) -> str:
        # Copilot's cloud agent runs a project's hooks too, and would deny every command for lack of our program.
        shared = self.client == "copilot" and scope == "project"
        return (IF_INSTALLED.format(shlex.quote(argv[0])) if shared else "") + shlex.join(argv)

    def adding(self, file: ConfigFile, event: str, command: str) -> list[Change]:
        changes = [] if self.grouped or "version" in file.data else [Change(["version"], 1)]
        item = self._item({"type": "command", "command": command, **self.timeout})
        if event not in file.entries:
            return [*changes, Change(["hooks", event], [item])]
        return [*changes, Change(["hooks", event, len(file.entries[event])], item)]

    def repairs(self, file: ConfigFile, hook: InstalledHook) -> dict[str, list[Change]]:
        """Return each key that keeps the hook from working, with the changes that correct it."""
        items = file.entries[hook.event]
        item, found = items[hook.path[2]], {}
        keys = item["hooks"][hook.path[4]] if self.grouped else item
        if keys.get("type", None if self.grouped else "command") != "command":
            found["type"] = [Change([*hook.path, "type"], "command")]
        for key, wanted in self.timeout.items():
            given = keys.get(key, wanted)
            if not isinstance(given, int | float) or given <= wanted * DEADLINE_SEC / _TIMEOUT_SEC:
                found[key] = [Change([*hook.path, key], wanted)]
        if not self._matches_shell(item.get("matcher")):
            found["matcher"] = [Change([*hook.path[:3], "matcher"], self.matcher)]
            if self.grouped and len(item["hooks"]) > 1:  # The matcher is other hooks' too.
                own = self._item(keys | {"type": "command", "command": hook.command, **self.timeout})
                found["matcher"] = [Change(hook.path, None), Change(["hooks", hook.event, len(items)], own)]
        return found

    def removing(self, file: ConfigFile, hooks: list[InstalledHook]) -> list[Change]:
        """Each hook takes with it the groups and lists that would be left empty."""
        paths: list[tuple[str | int, ...]] = []
        for event in self.events:
            items, own = file.entries.get(event, []), [hook for hook in hooks if hook.event == event]
            counts = Counter(int(hook.path[2]) for hook in own)
            emptied = {index for index in counts if not self.grouped or counts[index] == len(items[index]["hooks"])}
            if emptied and len(emptied) == len(items):
                paths.append(("hooks", event))
            else:  # From the end, so that the other indexes stay valid.
                paths += (hook.path[:3] if hook.path[2] in emptied else hook.path for hook in reversed(own))
        if self.grouped and paths and set(paths) == {("hooks", event) for event in file.entries}:
            return [Change(["hooks"], None)]
        return [Change(path, None) for path in dict.fromkeys(paths)]

    def _item(self, hook: dict[str, Any]) -> dict[str, Any]:
        matcher = {"matcher": self.matcher} if self.matcher else {}
        return {**matcher, "hooks": [hook]} if self.grouped else hook | matcher

    def _matches_shell(self, matcher: Any) -> bool:
        if matcher in (None, "", "*", ".*"):
            return True
        with suppress(re.error, TypeError):
            return bool(self.matcher and re.fullmatch(matcher, self.matcher.strip("^$").partition("|")[0]))
        return False


def is_hook_installed(client: str, folder: str) -> bool:
    """For the user, or for a project that the folder is in."""
    hooks = HOOKS[client]
    user = hooks.files["user"]()
    for path in (user, *(each / user.parent.name / user.name for each in (Path(folder), *Path(folder).parents))):
        with suppress(QuayError):
            if any(hook.event == hooks.events[0] for hook in hooks.find(hooks.read("user", path))):
                return True
    return False


_COPILOT = HookFormat(
    "copilot",
    {
        "user": lambda: copilot_folder() / "hooks/shellquay.json",
        "project": lambda: Path.cwd() / ".github/hooks/shellquay.json",
    },
    ("preToolUse", "postToolUse", "postToolUseFailure"),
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
        ("PreToolUse", "PostToolUse", "PostToolUseFailure"),
        "Bash|PowerShell|Monitor",
        {"timeout": _TIMEOUT_SEC},
    ),
    "codex": HookFormat(
        "codex",
        codex_files("hooks.json"),
        ("PreToolUse", "PostToolUse"),
        "^Bash$",
        {"timeout": _TIMEOUT_SEC},
        advice="Codex skips the hook until you trust each of its entries, with /hooks in Codex.",
    ),
    "cursor": HookFormat(
        "cursor",
        cursor_files("hooks.json"),
        ("beforeShellExecution", "afterShellExecution"),
        None,
        {"timeout": _TIMEOUT_SEC},
        grouped=False,
    ),
    "gemini": HookFormat(
        "gemini",
        GEMINI_FILES,
        ("BeforeTool", "AfterTool"),
        "^run_shell_command$",
        {"timeout": _TIMEOUT_SEC * 1000},
        advice="Gemini CLI runs hooks only in folders that you have trusted.",
    ),
    "copilot": _COPILOT,
    "vscode": _COPILOT,
}
