"""Checks of the settings, and of the folder that holds them."""

import os
import shlex
import stat
import sys
from pathlib import Path

from shellquay import Application, Health, QuayError
from shellquay_doctor.organisation import check_organisation


def check_settings(runtime: Application) -> list[Health]:
    try:
        warnings = runtime.check()
    except QuayError as error:
        return [cannot_start(error.message)]
    except Exception as error:
        return [cannot_start(f"a plugin failed at start-up: {type(error).__name__}: {error}")]
    file = runtime.config.file
    advice = f"If that is not intended, change {file}, or install or enable the plugin."
    return [
        Health("settings", "ok", f"{file} is valid" if file.exists() else f"defaults; there is no {file}"),
        Health("plugins", "ok", ", ".join(sorted(runtime.config.plugins)) or "none"),
        *(Health("settings", "warning", warning, advice) for warning in warnings),
        *check_organisation(runtime),
    ]


def cannot_start(problem: str) -> Health:
    advice = "No server can start until this is fixed. Then run doctor again, to check the rest."
    return Health("settings", "failed", problem, advice)


def check_permissions(home: Path) -> list[Health]:
    """Whoever can write here sets the policy; whoever can read here sees the keys and the audit log."""
    if sys.platform == "win32" or not os.path.isdir(home):
        return []
    folder, status = shlex.quote(str(home)), home.stat()
    mode = stat.S_IMODE(status.st_mode)
    if status.st_uid != os.geteuid():
        advice = f"Set SHELLQUAY_HOME to a folder of your own, or run: chown -R {os.geteuid()} {folder}"
        return [Health("permissions", "failed", f"{home} belongs to another user", advice)]
    advice = f"Run: chmod 700 {folder}"
    if not os.access(home, os.R_OK | os.W_OK | os.X_OK):
        return [Health("permissions", "failed", f"you can't write to {home}", advice)]
    if mode & 0o022:
        return [Health("permissions", "failed", f"other users can write to {home} (mode {mode:o})", advice)]
    file = Path(os.path.realpath(home / "config.toml"))
    if os.path.exists(file) and file.stat().st_mode & 0o022 and file.parent.stat().st_mode & 0o011:
        advice = f"Run: chmod 600 {shlex.quote(str(file))}"
        return [Health("permissions", "failed", f"other users can write to {file}", advice)]
    if mode & 0o077:
        return [Health("permissions", "warning", f"other users can look into {home} (mode {mode:o})", advice)]
    return [Health("permissions", "ok", f"{home} is private")]
