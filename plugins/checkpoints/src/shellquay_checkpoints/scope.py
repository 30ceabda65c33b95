"""Which parts of a workspace a session's checkpoints cover."""

import hashlib
import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from shellquay import QuayError, shorten
from shellquay_checkpoints.paths import PLACEHOLDER, ROOT, STAGING_PREFIX, ancestors, depth, within

GENERATED_FOLDERS = (
    *("node_modules/", "bower_components/", ".pnpm-store/", ".venv/", "venv/", ".tox/", ".nox/"),
    *("build/", "dist/", "target/", ".next/", ".nuxt/", ".gradle/", ".terraform/"),
    *("__pycache__/", ".cache/", ".mypy_cache/", ".pytest_cache/", ".ruff_cache/", ".turbo/"),
)
CREDENTIALS = (
    *(".env", ".env.*", "!.env.example", "!.env.sample", "!.env.template"),
    *(".ssh", ".gnupg", ".aws", ".azure", ".kube", "**/.docker/config.json", "**/.config/gcloud"),
    *(".netrc", ".pgpass", ".my.cnf", ".npmrc", ".pypirc", ".git-credentials", ".vault-token"),
    *("id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", "*.pem", "*.key", "*.p12", "*.pfx", "*.jks"),
)
# .gitignore files are always stored, because a restore needs them to know what a checkpoint ignored. `.git` is
# matched in any case, because git refuses to store ".GIT" too.
_INTERNAL = (
    *("!.gitignore", f"!{PLACEHOLDER}", f"{PLACEHOLDER}/", f"{STAGING_PREFIX}*"),
    *(".shellquay", ".[gG][iI][tT]"),
)


@dataclass(frozen=True)
class Scope:
    paths: tuple[str, ...]
    patterns: tuple[str, ...]
    """Patterns in gitignore syntax. The last match wins, and they take precedence over .gitignore files."""

    @classmethod
    def of(cls, root: str, paths: Sequence[str], ignores: Sequence[str], private: Sequence[str]) -> "Scope":
        """Build a scope from a session's arguments. `private` lists the absolute paths of shellquay's own folders."""
        requested = {_workspace_path(root, path) for path in paths} or {ROOT}
        roots = tuple(sorted(path for path in requested if requested.isdisjoint(ancestors(path))))
        private_patterns = [_literal_pattern(inner) for path in private if (inner := relative_to(root, path))]
        return cls(
            roots,
            (
                *GENERATED_FOLDERS,
                *_include_only(roots),
                *CREDENTIALS,
                *_validate_ignores(ignores),
                *_INTERNAL,
                *private_patterns,
            ),
        )

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps([self.paths, self.patterns]).encode()).hexdigest()[:16]

    @property
    def options(self) -> list[str]:
        return [f"--exclude={pattern}" for pattern in self.patterns]

    def contains(self, path: str) -> bool:
        return self.paths == (ROOT,) or within(path, self.paths)

    def is_parent_of_scope(self, folder: str) -> bool:
        return any(folder in ancestors(path) for path in self.paths)


def relative_to(root: str, path: str) -> str | None:
    """Return an absolute path relative to `root`, or None if it is outside `root`."""
    if path == root:
        return ROOT
    prefix = root.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def _workspace_path(root: str, path: str) -> str:
    inner = relative_to(root, posixpath.normpath(posixpath.join(root, path)))
    if inner is None:
        raise QuayError("invalid_arguments", f"paths: {shorten(path, 100)!r} is outside the workspace.")
    return inner


def _validate_ignores(ignores: Sequence[str]) -> list[str]:
    """Check the caller's patterns. A `!` pattern may only re-include one of the `GENERATED_FOLDERS`."""
    added = []
    for pattern in ignores:
        if pattern.startswith("!"):
            if f"{pattern[1:].rstrip('/').rpartition('/')[2]}/" not in GENERATED_FOLDERS:
                raise QuayError(
                    "invalid_arguments",
                    f"checkpoint_ignores: {shorten(pattern, 100)!r} could include files that must not be stored. "
                    f"A pattern with ! can only name one of: {' '.join(GENERATED_FOLDERS)}",
                )
            pattern = pattern.rstrip("/") + "/"
        added.append(pattern)
    return added


def _include_only(paths: Sequence[str]) -> list[str]:
    """Return patterns that exclude everything except these paths and their parent folders."""
    parents = {folder for path in paths for folder in ancestors(path)}
    patterns = []
    for path in sorted({*parents, *paths}, key=lambda each: (depth(each), each)):
        if path != ROOT:
            patterns.append(f"!{_literal_pattern(path)}")
        if path in parents:
            patterns.append("/*" if path == ROOT else f"{_literal_pattern(path)}/*")
    return patterns


def _literal_pattern(path: str) -> str:
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path)
