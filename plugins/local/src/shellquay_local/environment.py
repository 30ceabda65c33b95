"""What the server's children inherit from it."""

import os
import sys
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from shellquay import COMMAND_MARKER, original_descriptor_limit


def child_environment() -> dict[str, str]:
    """The server's own settings can hold credentials, so commands don't inherit them."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("SHELLQUAY_")}
    path = inherited.get("PATH", os.defpath)
    if own := _own_tool_folder():
        path = os.pathsep.join(folder for folder in path.split(os.pathsep) if os.path.realpath(folder) != own)
    return {**inherited, "PATH": path, COMMAND_MARKER: "helper"}


def with_original_limit(argv: Sequence[str]) -> list[str]:
    """The server raises its limit on open files, but programs that use select() fail under a high one."""
    if (limit := original_descriptor_limit()) is None:
        return [*argv]
    # A `preexec_fn` would make every start slower.
    if [*argv[:2]] == ["sh", "-c"]:
        return ["sh", "-c", f"ulimit -Sn {limit}; {argv[2]}", *argv[3:]]
    return ["sh", "-c", f'ulimit -Sn {limit}; exec "$@"', "sh", *argv]


@cache
def _own_tool_folder() -> str | None:
    """uvx puts the environment that it made for shellquay first on PATH. Its python3 is of no use to commands."""
    prefix = Path(sys.prefix).resolve()
    installed_as_tool = (prefix / "uv-receipt.toml").exists()
    in_cache = any(
        folder.name.startswith(("archive-v", "environments-v", "builds-v"))
        and (folder.parent / "CACHEDIR.TAG").exists()
        for folder in prefix.parents
    )
    return str(prefix / "bin") if installed_as_tool or in_cache else None
