"""The line in `shellquay doctor`."""

import shutil

from shellquay import Health
from shellquay_checkpoints.script import INSTALL_GIT


async def check_git() -> list[Health]:
    """Only this machine is looked at. Any other host's answer comes from `session_create`."""
    if git := shutil.which("git"):
        return [Health("checkpoints", "ok", f"git is at {git}. Other hosts need their own.")]
    message = "This machine has no git, so local workspaces can't have checkpoints. Commands still run."
    return [Health("checkpoints", "warning", message, INSTALL_GIT)]
