"""A command that starts this server, from any folder and with any PATH, after this process has gone."""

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
        return _through_uv()
    if script := shutil.which(os.path.join(sysconfig.get_path("scripts"), "shellquay")):
        return [script]
    # Without -P, files in the client's working folder could stand in for our imports.
    return [sys.executable, "-P", "-m", "shellquay"]


def is_temporary(environment: Path) -> bool:
    """Whether it is one that `uvx` or `pipx run` made in its cache, and may delete."""
    cache = environment.resolve().parent
    if re.fullmatch(r"(archive|builds|environments)-v\d+", cache.name):
        return True
    return cache.name.lower() in ("pipx", ".cache", "cache") and (cache / "CACHEDIR.TAG").exists()


def _through_uv() -> list[str]:
    """Have uv build the same environment again, from the same sources."""
    uv = shutil.which(os.environ.get("UV") or "uv")
    if uv is None:
        raise _not_lasting("uv is not installed to make it again")
    first, *others = _requirements()
    # A desktop client's PATH may lead to no Python that is new enough.
    python = Path(sys.executable).resolve()
    chosen = [] if python.is_relative_to(Path(sys.prefix).resolve()) else ["--python", str(python)]
    plugins = [word for requirement in others for word in ("--with", requirement)]
    return [os.path.abspath(uv), "tool", "run", *chosen, "--from", first, *plugins, "shellquay"]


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
        # No index can serve a local version, so one that has this name would be a stranger's.
        if "+" in distribution.version:
            raise _not_lasting(f"the source of {distribution.name} is unknown")
        return f"{name}=={distribution.version}"
    url = origin["url"]
    if vcs := origin.get("vcs_info"):
        url = f"{vcs['vcs']}+{url}@{vcs['commit_id']}"
    if folder := origin.get("subdirectory"):
        url += f"#subdirectory={folder}"
    return f"{name} @ {url}"


def _not_lasting(problem: str) -> QuayError:
    return QuayError(
        "config_invalid",
        f"shellquay is running from a temporary environment, and {problem}. Install it with "
        "`uv tool install` or `pipx install`, from the same path or git URL, and run this again.",
    )
