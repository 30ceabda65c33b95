"""What a sandbox can reach."""

import os
import sys
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from shellquay import QuayError, Settings

# Not all of /: a read-only mount doesn't stop a connection to a socket in it, such as Docker's.
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt"]
_ENVIRONMENT = {"PATH": "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin", "HOME": "/tmp", "LANG": "C.UTF-8"}


def _absolute(path: Path) -> Path:
    if not (path := path.expanduser()).is_absolute():
        raise ValueError("give an absolute path, or one that starts with ~/")
    return path


class SandboxHost(Settings):
    workspace: Annotated[Path, AfterValidator(_absolute)]
    readable: list[Annotated[Path, AfterValidator(_absolute)]] = Field(default_factory=list)
    network: bool = False
    environment: dict[str, str] = Field(default_factory=dict)


def bwrap_arguments(keys: SandboxHost, own_folder: Path) -> list[str]:
    """They end with the Python that runs inside. A later mount lies over an earlier one."""
    workspace, own, home = keys.workspace.resolve(), own_folder.resolve(), Path.home().resolve()
    for path in (keys.workspace, *keys.readable):
        real = path.resolve()
        if real.is_relative_to(own) or own.is_relative_to(real) or home.is_relative_to(real):
            message = f"A sandbox can't be given {path}: that would show it the home folder or {own}."
            raise QuayError("config_invalid", message)
        # A command could make such a path a link to anywhere, for the next sandbox to follow.
        if any(parent.resolve().is_relative_to(workspace) for parent in path.parents):
            raise QuayError("config_invalid", f"{path} is reached through the workspace. Leave it out.")
    python = os.path.realpath(sys.executable)
    shown = [python, os.path.realpath(f"{sys.base_prefix}/{sys.platlibdir}"), os.path.realpath("/etc/resolv.conf")]
    hidden = [str(path) for path in (home, own) if path.is_dir() and any(map(path.is_relative_to, _SYSTEM))]
    options = [
        ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"],
        ["--share-net"] if keys.network else [],
        *(["--ro-bind-try", path, path] for path in _SYSTEM),
        ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"],
        *(["--tmpfs", path] for path in hidden),
        *(["--ro-bind-try", path, path] for path in shown),
        *(["--ro-bind", str(path), str(path)] for path in keys.readable),
        ["--bind", str(workspace), str(workspace), "--chdir", str(workspace), "--remount-ro", "/"],
        *(["--setenv", name, value] for name, value in (_ENVIRONMENT | keys.environment).items()),
    ]
    return [word for words in options for word in words] + ["--", python, "-I", "-S"]
