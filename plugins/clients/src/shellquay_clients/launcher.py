"""Builds the command that a client uses to start this server.

It must work from any folder, with any PATH, and after a temporary environment has been deleted.
"""

import importlib.metadata
import json
import os
import re
import shutil
import sys
import sysconfig
from pathlib import Path

from shellquay import QuayError


def launch_command() -> list[str]:
    if is_temporary(Path(sys.prefix)):
        return _uv_command()
    if script := shutil.which(os.path.join(sysconfig.get_path("scripts"), "shellquay")):
        return [script]
    # Without -P, Python files in the client's working folder could shadow the modules that shellquay imports.
    return [sys.executable, "-P", "-m", "shellquay"]


def is_temporary(environment: Path) -> bool:
    """Return whether this environment is in the cache of `uvx` or `pipx run`, and so may be deleted."""
    cache = environment.resolve().parent
    if re.fullmatch(r"(archive|builds|environments)-v\d+", cache.name):
        return True
    return cache.name.lower() in ("pipx", ".cache", "cache") and (cache / "CACHEDIR.TAG").exists()


def _uv_command() -> list[str]:
    """Return a uv command that recreates the current environment from the same sources."""
    uv = shutil.which(os.environ.get("UV") or "uv")
    if uv is None:
        raise _temporary_environment_error("uv, which could recreate it, is not installed")
    first, *others = _requirements()
    # Name the interpreter, because a desktop client's PATH may not include a recent enough Python.
    python = Path(sys.executable).resolve()
    python_option = [] if python.is_relative_to(Path(sys.prefix).resolve()) else ["--python", str(python)]
    plugins = [word for requirement in others for word in ("--with", requirement)]
    return [os.path.abspath(uv), "tool", "run", *python_option, "--from", first, *plugins, "shellquay"]


def _requirements() -> list[str]:
    entries = importlib.metadata.entry_points(group="shellquay.plugins")
    plugins = {entry.dist.name: entry.dist for entry in entries if entry.dist}
    try:
        main = importlib.metadata.distribution("shellquay")
    except importlib.metadata.PackageNotFoundError:
        main = importlib.metadata.distribution("shellquay-core")
    extras = sorted(entries.names.intersection(main.metadata.get_all("Provides-Extra", [])))
    included = {re.split(r"[^\w.-]", requirement)[0] for requirement in main.requires or []}
    others = [_requirement(plugins[name], []) for name in sorted(plugins.keys() - included)]
    return [_requirement(main, extras), *others]


def _requirement(distribution: importlib.metadata.Distribution, extras: list[str]) -> str:
    name = distribution.name + (f"[{','.join(extras)}]" if extras else "")
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if not origin:
        # Package indexes don't accept local versions (`+src`), so a package of this name there would be someone
        # else's.
        if "+" in distribution.version:
            raise _temporary_environment_error(f"the source of {distribution.name} is unknown")
        return f"{name}=={distribution.version}"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"{name} @ {url}"


def _temporary_environment_error(problem: str) -> QuayError:
    return QuayError(
        "config_invalid",
        f"shellquay is running from a temporary environment, and {problem}. Install it with "
        "`uv tool install` or `pipx install`, from the same path or git URL, and run this again.",
    )
