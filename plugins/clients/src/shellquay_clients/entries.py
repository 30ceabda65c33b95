"""Creates, recognises and updates shellquay's entry in a client's configuration file."""

from pathlib import Path, PureWindowsPath
from typing import Any, TypeGuard

from shellquay_clients.catalogue import McpClient
from shellquay_clients.config_file import Entry
from shellquay_clients.hook.connection import HOME_VARIABLE
from shellquay_clients.launcher import launch_command


def new_entry(client: McpClient, home: Path | None) -> Entry:
    command, *args = launch_command()
    environment = {**client.extra.get("env", {}), **({HOME_VARIABLE: str(home)} if home else {})}
    return {"command": command, "args": args, **client.extra, **({"env": environment} if environment else {})}


def is_shellquay_entry(entry: Any) -> TypeGuard[Entry]:
    if not isinstance(entry, dict) or not isinstance(entry.get("command"), str):
        return False
    # PureWindowsPath splits at both `/` and `\`, so this works for an entry from any system.
    program = PureWindowsPath(entry["command"]).name.lower().removesuffix(".exe")
    args = entry.get("args")
    return program == "shellquay" or (isinstance(args, list) and args[-1:] == ["shellquay"])


def entry_home(entry: Entry) -> Path:
    environment = entry.get("env")
    named = environment.get(HOME_VARIABLE) if isinstance(environment, dict) else None
    return Path(str(named)) if named else default_home()


def default_home() -> Path:
    return Path.home() / ".shellquay"


def merge_entry(old: Entry, new: Entry) -> Entry:
    """Return an existing shellquay entry updated from `new`, keeping the keys and variables that the user added."""
    merged = old | new
    if isinstance(old.get("env"), dict):
        # Other than the home folder, we set variables only to pass them on, so the user's own values win.
        ours = new.get("env", {})
        merged["env"] = old["env"] | {key: ours[key] for key in ours if key == HOME_VARIABLE or key not in old["env"]}
    if "tools" in old:
        merged["tools"] = old["tools"]
    if isinstance(old.get("env_vars"), list):
        added = [name for name in new.get("env_vars", []) if name not in old["env_vars"]]
        merged["env_vars"] = old["env_vars"] + added
    if "args" not in old and not new["args"]:
        del merged["args"]
    return merged


def starts_same_server(old: Entry, new: Entry) -> bool:
    """Return whether the entries differ at most in what the client needs besides, so that updating is harmless."""
    first, second = ((each["command"], each.get("args", []), entry_home(each)) for each in (old, new))
    return first == second
