"""Which parts of a workspace a session's checkpoints cover."""

import hashlib
import json
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from shellquay import QuayError, shorten
from shellquay_checkpoints.paths import PLACEHOLDER, ROOT, STAGE_PREFIX, ancestors, depth, within

REBUILDABLE = (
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
# Ignore files are always held, because they say what a checkpoint left out. Git holds no ".GIT" either.
_OWN = (
    *("!.gitignore", f"!{PLACEHOLDER}", f"{PLACEHOLDER}/", f"{STAGE_PREFIX}*"),
    *(".shellquay", ".[gG][iI][tT]"),
)


@dataclass(frozen=True)
class Scope:
    paths: tuple[str, ...]
    patterns: tuple[str, ...]
    """In gitignore syntax. The last that matches wins, and all of them outrank .gitignore files."""

    @classmethod
    def of(cls, root: str, paths: Sequence[str], ignores: Sequence[str], private: Sequence[str]) -> "Scope":
        """`private` are the absolute paths of shellquay's own folders."""
        given = {_inside(root, path) for path in paths} or {ROOT}
        tops = tuple(sorted(path for path in given if given.isdisjoint(ancestors(path))))
        own = [_literal(inner) for path in private if (inner := relative_to(root, path))]
        return cls(tops, (*REBUILDABLE, *_only(tops), *CREDENTIALS, *_added(ignores), *_OWN, *own))

    @cached_property
    def key(self) -> str:
        return hashlib.sha256(json.dumps([self.paths, self.patterns]).encode()).hexdigest()[:16]

    @property
    def options(self) -> list[str]:
        return [f"--exclude={pattern}" for pattern in self.patterns]

    def contains(self, path: str) -> bool:
        return self.paths == (ROOT,) or within(path, self.paths)

    def leads_to(self, folder: str) -> bool:
        return any(folder in ancestors(path) for path in self.paths)


def relative_to(root: str, path: str) -> str | None:
    """An absolute path as seen from `root`, or None if it is outside."""
    if path == root:
        return ROOT
    prefix = root.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def _inside(root: str, path: str) -> str:
    inner = relative_to(root, posixpath.normpath(posixpath.join(root, path)))
    if inner is None:
        raise QuayError("invalid_arguments", f"paths: {shorten(path, 100)!r} is outside the workspace.")
    return inner


def _added(ignores: Sequence[str]) -> list[str]:
    """A caller may take back one of the rebuildable folders, and nothing else."""
    added = []
    for pattern in ignores:
        if pattern.startswith("!"):
            if f"{pattern[1:].rstrip('/').rpartition('/')[2]}/" not in REBUILDABLE:
                raise QuayError(
                    "invalid_arguments",
                    f"checkpoint_ignores: {shorten(pattern, 100)!r} would widen what is stored. "
                    f"A pattern with ! can only name one of: {' '.join(REBUILDABLE)}",
                )
            pattern = pattern.rstrip("/") + "/"
        added.append(pattern)
    return added


def _only(paths: Sequence[str]) -> list[str]:
    """Patterns that leave out everything but these paths and the way to them."""
    way = {folder for path in paths for folder in ancestors(path)}
    patterns = []
    for path in sorted({*way, *paths}, key=lambda each: (depth(each), each)):
        if path != ROOT:
            patterns.append(f"!{_literal(path)}")
        if path in way:
            patterns.append("/*" if path == ROOT else f"{_literal(path)}/*")
    return patterns


def _literal(path: str) -> str:
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path)
