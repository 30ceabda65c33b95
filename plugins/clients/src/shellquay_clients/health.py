"""The `doctor` checks that each client can still start the server and the hook."""

import os
import re
import shlex
import shutil
import socket
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from shellquay import Health, QuayError
from shellquay_clients import jsonc, toml
from shellquay_clients.catalogue import CLIENTS, McpClient, copilot_folder
from shellquay_clients.config_file import ConfigFile
from shellquay_clients.entries import is_shellquay_entry
from shellquay_clients.hook.command import parse_words
from shellquay_clients.hook_files import HOOKS, HookFormat
from shellquay_clients.hook_trial import why_it_fails
from shellquay_clients.installed_hook import InstalledHook
from shellquay_clients.launcher import is_temporary

_CORRECT_FILE = "Correct the file, so that the client can read it."
_OFF_SWITCHES: dict[str, tuple[Mapping[str, Callable[[], Path]], tuple[str, ...], bool]] = {
    "claude-code": (HOOKS["claude-code"].files, ("disableAllHooks",), True),
    "codex": (CLIENTS["codex"].files, ("features", "hooks"), False),
    "copilot": ({"user": lambda: copilot_folder() / "settings.json"}, ("disableAllHooks",), True),
    "gemini": (HOOKS["gemini"].files, ("hooksConfig", "enabled"), False),
}


async def check_registrations() -> list[Health]:
    found = _distinct(each for client in CLIENTS.values() for each in _check_entries(client))
    return found or [Health("clients", "ok", "not registered with any client; use `shellquay install`")]


async def check_hooks() -> list[Health]:
    if sys.platform == "win32":
        return []
    homes: set[Path] = set()
    found = {hooks.client: list(_check_hooks(hooks, homes)) for hooks in HOOKS.values()}
    for name in (name for name, checks in found.items() if not checks):
        if any(each.status == "ok" for each in _check_entries(CLIENTS[name])):
            message = f"none, so the client's own shell is not guarded; `shellquay install {name}` adds it"
            found[name] = [Health(f"hook {name}", "ok", message)]
    results = _distinct(each for checks in found.values() for each in checks)
    for home in sorted(filter(Path.is_dir, homes)):
        if cause := await why_it_fails(home):
            message = f"with the home folder {home}, it denies every command: {cause}"
            results.append(Health("hook", "failed", message, "Correct that, or run `shellquay uninstall CLIENT`."))
    return results


def _distinct(found: Iterable[Health]) -> list[Health]:
    """Clients share files, and in the home folder the project and user scopes do."""
    by_message: dict[str, Health] = {}
    for each in found:
        by_message.setdefault(each.message, each)
    return list(by_message.values())


def _check_entries(client: McpClient, is_deprecated: bool = False) -> Iterator[Health]:
    subject = f"client {client.name}"
    for scope in client.files:
        try:
            file = client.read(scope)
        except QuayError as error:
            yield Health(subject, "warning", error.message, _CORRECT_FILE)
            continue
        for name, entry in file.entries.items():
            if is_shellquay_entry(entry):
                fix = f"Run: shellquay install {client.name} --scope {scope} --name {shlex.quote(name)} --force"
                found = _check_program(subject, f"{name} in {file.path}", entry["command"], fix)
                if is_deprecated and found.status == "ok":
                    found = Health(subject, "warning", f"{name} is in {file.path}, which is deprecated", fix)
                yield found
    if client.deprecated:
        yield from _check_entries(client.deprecated, is_deprecated=True)


def _check_hooks(hooks: HookFormat, homes: set[Path]) -> Iterator[Health]:
    """Adds the home folder of each hook that looks right to `homes`."""
    subject = f"hook {hooks.client}"
    for scope in hooks.files:
        try:
            file = hooks.read(scope)
        except QuayError as error:
            yield Health(subject, "warning", error.message, _CORRECT_FILE)
            continue
        where, fix = f"the hook in {file.path}", f"Run: shellquay install {hooks.client} --scope {scope} --force"
        installed = hooks.find(file)
        faults = [fault for hook in installed if (fault := _hook_fault(hooks, file, hook, where, fix))]
        if installed and (missing := [each for each in hooks.events if all(hook.event != each for hook in installed)]):
            effect = "no command is checked" if hooks.events[0] in missing else "your edits may count as the agent's"
            faults.append(Health(subject, "warning", f"{where} lacks {' and '.join(missing)}, so {effect}", fix))
        if faults:
            yield max(faults, key=lambda each: each.status == "failed")
        elif installed:
            homes.update(hook.home for hook in installed)
            yield _check_program(subject, where, installed[0].program, fix)


def _hook_fault(hooks: HookFormat, file: ConfigFile, hook: InstalledHook, where: str, fix: str) -> Health | None:
    subject = f"hook {hooks.client}"
    if problem := _why_it_denies_all(hook):
        return Health(subject, "failed", f"{where} denies every command: {problem}", fix)
    if keys := hooks.repairs(file, hook):
        return Health(subject, "failed", f"{where} has a wrong {' and '.join(keys)} for {hook.event}", fix)
    if (found := _check_program(subject, where, hook.program, fix)).status != "ok":
        return found
    if switch := _switched_off(hooks.client):
        return Health(subject, "warning", f"{where} never runs, because of {switch}", "Remove that setting.")
    if hooks.client == "codex" and not _codex_trusts(file.path, hook):
        return Health(subject, "warning", f"{where} has not been trusted for {hook.event}", hooks.advice)
    return None


def _check_program(subject: str, what: str, program: str, fix: str) -> Health:
    starts = f"{what} starts {program}"
    if not os.path.isabs(program):
        return Health(subject, "warning", f"{starts}, which may not be on the client's PATH", fix)
    if not shutil.which(program):
        return Health(subject, "failed", f"{starts}, which is missing or not executable", fix)
    if is_temporary(Path(program).parent.parent):
        return Health(subject, "warning", f"{starts}, which is in a cache that may be deleted", fix)
    return Health(subject, "ok", starts)


def _why_it_denies_all(hook: InstalledHook) -> str:
    try:
        parse_words(hook.words)
        if hook.home.is_dir():
            with TemporaryDirectory(dir=hook.home) as folder, socket.socket(socket.AF_UNIX) as listener, chdir(folder):
                listener.bind("socket")
    except ValueError as error:
        return str(error)
    except OSError as error:
        return f"no socket can be made in {hook.home} ({error.strerror})"
    return ""


def _switched_off(client: str) -> str:
    """Return the setting, and its file, that turns off the client's hooks. Narrower scopes override wider ones."""
    files, keys, off = _OFF_SWITCHES.get(client, ({}, (), None))
    switch = ""
    for path in (find() for find in files.values()):
        with suppress(QuayError):
            data = ConfigFile(path, toml if path.suffix == ".toml" else jsonc, []).data
            if (value := _value_at(data, keys)) is not None:
                switch = f"{'.'.join(keys)} in {path}" if value is off else ""
    return switch


def _codex_trusts(hook_file: Path, hook: InstalledHook) -> bool:
    """Codex records each hook that the user has reviewed under its file, event and indexes."""
    event = re.sub(r"\B(?=[A-Z])", "_", hook.event).lower()
    with suppress(QuayError):
        key = f"{hook_file}:{event}:{hook.path[2]}:{hook.path[4]}"
        state = _value_at(CLIENTS["codex"].read("user").data, ("hooks", "state", key))
        return bool(_value_at(state, ["trusted_hash"])) and _value_at(state, ["enabled"]) is not False
    return False


def _value_at(data: Any, keys: Iterable[str]) -> Any:
    for key in keys:
        data = data.get(key) if isinstance(data, dict) else None
    return data
