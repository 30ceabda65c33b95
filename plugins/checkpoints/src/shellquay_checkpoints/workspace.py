"""A session's workspace folder on a host, and the location of its checkpoint repository."""

import hashlib
import json
import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from shellquay import Host, QuayError, printable
from shellquay_checkpoints import script
from shellquay_checkpoints.paths import PLACEHOLDER, STAGING_PREFIX
from shellquay_checkpoints.scope import Scope, relative_to
from shellquay_checkpoints.settings import CheckpointSettings, WorkspaceArguments

_STAT = {"gnu": "stat -c '%f %u %g %s %i %Z %n//'", "bsd": "stat -f '%Xp %u %g %z %i %c %N//'"}


@dataclass(frozen=True)
class Workspace:
    host: Host
    root: str
    store: str
    scope: Scope
    stat: str
    """The `stat` command line for this host, in GNU or BSD syntax."""

    @property
    def settings(self) -> CheckpointSettings:
        return self.host.settings.section(CheckpointSettings)

    async def run(
        self, library: str, *lines: str, work: str | None = None, timeout_sec: float | None = None
    ) -> list[str]:
        """Run shell lines for this workspace. Runs with the same `work` id share one temporary folder."""
        variables = {
            "root": self.root,
            "store": self.store,
            "work": f"{self.store}/work/{work or new_work_id()}",
            "scope": self.scope.key,
            "stat": self.stat,
            "placeholder": PLACEHOLDER,
            "staging_prefix": STAGING_PREFIX,
        }
        lines = lines if library == "locate" else ("open_store", *lines)
        timeout_sec = timeout_sec or self.settings.checkpoint_timeout_sec
        return await script.run(self.host, library, variables, lines, timeout_sec)


def new_work_id() -> str:
    return os.urandom(8).hex()


async def locate(
    host: Host, cwd: str, folder: str, arguments: WorkspaceArguments, server_home: Path
) -> tuple[Workspace, bool]:
    """Resolve the caller's workspace path on the host. Return the workspace, and whether the host has git."""
    home = server_home.as_posix() if host.transport.name == "local" else "~/.shellquay"
    storage = host.settings.section(CheckpointSettings).checkpoint_dir or f"{home}/checkpoints"
    # Any host could be this same machine (SSH to localhost, say), so the server's folder is excluded on all of
    # them.
    find = script.command("locate", cwd, folder, storage, home, server_home.as_posix())
    *found, stat_variant = await script.run(host, "locate", {}, [find], timeout_sec=30)
    root, *private = (posixpath.normpath(path or "/") for path in found)
    _refuse_private(root, private)
    key = hashlib.sha256(json.dumps([host.name, root]).encode()).hexdigest()[:20]
    scope = Scope.of(root, arguments.paths, arguments.checkpoint_ignores, private)
    workspace = Workspace(host, root, posixpath.join(private[0], key), scope, _STAT[stat_variant])
    kind, git_version = await workspace.run("locate", "inspect")
    if kind not in ("folder", "deleted"):
        problem = "is not a folder" if kind else "doesn't exist"
        raise QuayError("invalid_arguments", f"workspace: {printable(root)} {problem} on {host.name}.")
    return workspace, bool(git_version)


def _refuse_private(root: str, private: Sequence[str]) -> None:
    parts = root.lower().split("/")
    if ".git" in parts or ".shellquay" in parts or any(relative_to(folder, root) for folder in private):
        raise QuayError(
            "invalid_arguments",
            f"workspace: {printable(root)} belongs to git or to shellquay, and a restore never writes there.",
        )
