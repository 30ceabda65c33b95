"""Checks of the organisation's policy file, and what it decides for each host."""

import os
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from shellquay import Application, Health, Host

_SUBJECT = "policy"


def check_organisation(runtime: Application) -> Iterator[Health]:
    file = runtime.config.policy_file
    if rules := runtime.config.settings.origin.organisation:
        yield Health(_SUBJECT, "ok", f"{file} is valid; users may set: {', '.join(rules.users_may_set) or 'no guard'}")
        yield from _check_permissions(file)
        for host in runtime.hosts.registered().values():
            yield from _check_host(host)
    else:
        yield Health(_SUBJECT, "ok", f"only your own settings apply; there is no {file}")


def _check_permissions(file: Path) -> Iterator[Health]:
    for path in () if sys.platform == "win32" else (file.parent, file):
        status = os.stat(path)
        if status.st_uid != 0 or status.st_mode & 0o022:
            quoted = shlex.quote(str(path))
            advice = f"As root, run: chown root {quoted}; chmod go-w {quoted}"
            yield Health(_SUBJECT, "warning", f"users other than root can change {path}", advice)


def _check_host(host: Host) -> Iterator[Health]:
    settings = host.settings
    origin = settings.origin
    if not (rules := origin.organisation):
        return
    demanded = [f"{' and '.join(rules.modes)} mode"]
    demanded += [what for what, entries in (("an allow list", rules.allow), ("a deny list", rules.deny)) if entries]
    parts = [f"{', '.join(demanded)} from {rules.file}"]
    own = {"approval_mode": f"{origin.user_mode} mode", "allow": "an allow list", "deny": "a deny list"}
    parts += [f"{what} from {origin.sources[key]}" for key, what in own.items() if key in origin.sources]
    yield Health(_SUBJECT, "ok", f"{host.name}: {'; '.join(parts)}")
    if "approval_mode" in origin.sources and origin.user_mode != settings.approval_mode:
        message = f"{host.name}: {rules.file} is stricter than your {origin.user_mode} mode, and wins"
        yield Health(_SUBJECT, "warning", message, "Set a stricter approval_mode or none, or ask an administrator.")
