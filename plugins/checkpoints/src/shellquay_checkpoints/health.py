"""The `shellquay doctor` check for git."""

import shutil

from shellquay import Health
from shellquay_checkpoints.script import INSTALL_GIT


async def check_git() -> list[Health]:
    """Check this machine only. For other hosts, `session_create` reports a missing git."""
    if git := shutil.which("git"):
        return [Health("checkpoints", "ok", f"git is at {git}. Other hosts need git installed too.")]
    message = "This machine has no git, so local workspaces can't have checkpoints. Commands still run."
    return [Health("checkpoints", "warning", message, INSTALL_GIT)]
