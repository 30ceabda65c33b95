"""Registers with Claude Code through `claude mcp`. It rewrites its file often, so direct edits could be lost."""

import asyncio
import shutil
from contextlib import suppress

from shellquay import QuayError, shorten
from shellquay_clients.config_file import Entry

TIMEOUT_SEC = 60


def commands(name: str, scope: str, exists: bool, entry: Entry | None) -> list[list[str]]:
    """Return the command lines that set the entry, or that remove it if `entry` is None."""
    claude = shutil.which("claude")
    if claude is None:
        raise QuayError("config_invalid", "Claude Code's command, claude, is not on PATH. Install it first.")
    steps = [[claude, "mcp", "remove", name, "-s", scope]] if exists else []
    if entry is not None:
        variables = [word for key, value in entry.get("env", {}).items() for word in ("-e", f"{key}={value}")]
        steps.append(
            [claude, "mcp", "add", name, "-s", scope, *variables, "--", entry["command"], *entry.get("args", [])]
        )
    return steps


async def run(argv: list[str]) -> None:
    pipe = asyncio.subprocess.PIPE
    try:
        process = await asyncio.create_subprocess_exec(
            *argv, stdin=asyncio.subprocess.DEVNULL, stdout=pipe, stderr=pipe
        )
        try:
            out, err = await asyncio.wait_for(process.communicate(), TIMEOUT_SEC)
        finally:
            with suppress(ProcessLookupError):
                process.kill()
    except OSError as error:
        problem = str(error) or f"timed out after {TIMEOUT_SEC} s"
    else:
        if process.returncode == 0:
            return
        problem = (err or out).decode(errors="replace").strip() or f"exit status {process.returncode}"
    raise QuayError("config_invalid", f"`claude mcp {argv[2]}` failed: {shorten(problem, 500)}")
