"""A workspace folder on a host, and where its checkpoints are stored."""

import hashlib
import json
import os
import posixpath
from collections.abc import Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from pathlib import Path, PurePosixPath

from shellquay import Host, QuayError, printable
from shellquay_checkpoints import script
from shellquay_checkpoints.paths import PLACEHOLDER, STAGING_PREFIX
from shellquay_checkpoints.scope import Scope, relative_to
from shellquay_checkpoints.settings import CheckpointSettings, WorkspaceArguments

_STAT = {
    "gnu": "stat -c '%f %u %g %s %i %.9Z %n//'",
    "busybox": "stat -c '%f %u %g %s %i %Z %n//'",
    "bsd": "stat -f '%Xp %u %g %z %i %Fc %N//'",
}


@dataclass(frozen=True)
class Storage:
    """The folder on a host that has a store for each workspace."""

    folder: str
    private: tuple[str, ...]
    """shellquay's own folders on the host, which no checkpoint covers."""
    stat: str
    """The `stat` command line for this host."""

    @classmethod
    async def locate(cls, host: Host, server_home: Path) -> "Storage":
        home = server_home.as_posix() if host.transport.is_local else "~/.shellquay"
        folder = host.settings.section(CheckpointSettings).checkpoint_dir or f"{home}/checkpoints"
        # Any host could be this same machine (SSH to localhost, say), so the server's folder is excluded on all of
        # them.
        find = script.command("locate", "/", folder, home, server_home.as_posix())
        *found, stat_variant = await script.run(host, "locate", {}, [find, "stat_variant"], timeout_sec=30)
        private = tuple(map(_normalized, found))
        return cls(private[0], private, _STAT[stat_variant])

    def is_private(self, root: str) -> bool:
        parts = root.lower().split("/")
        return ".git" in parts or ".shellquay" in parts or any(relative_to(folder, root) for folder in self.private)

    def workspace(self, host: Host, root: str, options: WorkspaceArguments | None = None) -> "Workspace":
        options = options or WorkspaceArguments()
        scope = Scope.of(root, options.paths, options.checkpoint_ignores, self.private, host.role == "development")
        return Workspace(host, root, self, scope)


@dataclass(frozen=True, eq=False)
class Workspace:
    host: Host
    root: str
    storage: Storage
    scope: Scope

    @property
    def settings(self) -> CheckpointSettings:
        return self.host.settings.section(CheckpointSettings)

    @cached_property
    def key(self) -> str:
        return store_key(self.host, self.root)

    @property
    def store(self) -> str:
        return posixpath.join(self.storage.folder, self.key)

    @cached_property
    def scope_key(self) -> str:
        """Equal for two snapshots only if they follow the same rules about what to store."""
        settings = self.settings
        limits = [settings.checkpoint_max_file_mb, settings.checkpoint_max_snapshot_mb]
        return digest([astuple(self.scope), limits, settings.checkpoint_max_total_mb])[:16]

    async def run(
        self, libraries: str, *lines: str, work: str | None = None, timeout_sec: float | None = None
    ) -> list[str]:
        """Run shell lines for this workspace. Runs with the same `work` id share one temporary folder."""
        variables = {
            "root": self.root,
            "storage": self.storage.folder,
            "store": self.store,
            "work": f"{self.store}/work/{work or new_id()}",
            "scope": self.scope_key,
            "copies_ignored": int(self.scope.patterns_for_ignored is not None),
            "stat": self.storage.stat,
            "placeholder": PLACEHOLDER,
            "staging_prefix": STAGING_PREFIX,
        }
        if libraries not in ("locate", "timeline"):
            lines = (
                script.define_with_patterns("with_patterns", self.scope.patterns),
                script.define_with_patterns("with_patterns_for_ignored", self.scope.patterns_for_ignored),
                script.define_with_patterns("with_narrowing_patterns", self.scope.narrowing_patterns),
                "open_store",
                *lines,
            )
        timeout_sec = timeout_sec or self.settings.checkpoint_timeout_sec
        return await script.run(self.host, libraries, variables, lines, timeout_sec)

    async def check(self) -> bool:
        """Refuse a folder that can't be a workspace. Return whether the host has git."""
        if self.storage.is_private(self.root):
            problem = "belongs to git or to shellquay, and a restore never writes there"
        else:
            kind, git_version = await self.run("locate", "inspect")
            if kind in ("folder", "deleted"):
                return bool(git_version)
            problem = ("is not a folder" if kind else "doesn't exist") + f" on {self.host.name}"
        raise QuayError("invalid_arguments", f"workspace: {printable(self.root)} {problem}.")


def new_id() -> str:
    return os.urandom(8).hex()


def digest(data: object) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def store_key(host: Host, root: str) -> str:
    return digest([host.name, root])[:20]


async def resolve(host: Host, cwd: str, paths: Sequence[str]) -> list[str]:
    """Make paths absolute and resolve their symlinks, as far as they exist."""
    *found, _ = await script.run(host, "locate", {}, [script.command("locate", cwd, *paths)], timeout_sec=30)
    return list(map(_normalized, found))


async def enclosing_root(host: Host, storage: Storage, folder: str, prefer_itself: bool = False) -> str | None:
    """Return the workspace that contains a resolved folder and has checkpoints. Of several, the last one used."""
    roots = {store_key(host, root): root for root in (folder, *map(str, PurePosixPath(folder).parents))}
    lines = [script.command("last_used", *roots)]
    (listing,) = await script.run(host, "locate", {"storage": storage.folder}, lines, timeout_sec=30)
    found = [roots[line.partition("/")[0]] for line in listing.split()]
    return folder if prefer_itself and folder in found else next(iter(found), None)


def _normalized(path: str) -> str:
    return posixpath.normpath(path or "/")
