"""A sandbox's settings, and the bwrap arguments that limit what it can access."""

import os
import sys
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, Field

from shellquay import QuayError, Settings

# Don't mount all of /: a read-only mount still allows connections to sockets in it, such as Docker's.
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


def bwrap_arguments(settings: SandboxHost, shellquay_home: Path) -> list[str]:
    """Return bwrap's arguments, ending with the Python interpreter to run inside. Later mounts cover earlier ones."""
    workspace, server_home, home = settings.workspace.resolve(), shellquay_home.resolve(), Path.home().resolve()
    for path in (settings.workspace, *settings.readable):
        real = path.resolve()
        if real.is_relative_to(server_home) or server_home.is_relative_to(real) or home.is_relative_to(real):
            message = f"Can't mount {path} in a sandbox: it would expose the home folder or {server_home}."
            raise QuayError("config_invalid", message)
        # A command could replace such a path with a symlink, and the next sandbox would mount the link's target.
        if any(parent.resolve().is_relative_to(workspace) for parent in path.parents):
            raise QuayError("config_invalid", f"{path} goes through the workspace. Remove it from the settings.")
    python = os.path.realpath(sys.executable)
    runtime_paths = [
        python,
        os.path.realpath(f"{sys.base_prefix}/{sys.platlibdir}"),
        os.path.realpath("/etc/resolv.conf"),
    ]
    hidden = [str(path) for path in (home, server_home) if path.is_dir() and any(map(path.is_relative_to, _SYSTEM))]
    options = [
        ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"],
        ["--share-net"] if settings.network else [],
        *(["--ro-bind-try", path, path] for path in _SYSTEM),
        ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"],
        *(["--tmpfs", path] for path in hidden),
        *(["--ro-bind-try", path, path] for path in runtime_paths),
        *(["--ro-bind", str(path), str(path)] for path in settings.readable),
        ["--bind", str(workspace), str(workspace), "--chdir", str(workspace), "--remount-ro", "/"],
        *(["--setenv", name, value] for name, value in (_ENVIRONMENT | settings.environment).items()),
    ]
    return [word for words in options for word in words] + ["--", python, "-I", "-S"]
