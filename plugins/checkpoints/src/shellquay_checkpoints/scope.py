"""Which parts of a workspace a session's checkpoints cover."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from shellquay import FileInfo, QuayError, shorten
from shellquay_checkpoints.paths import PLACEHOLDER, ROOT, STAGING_PREFIX, ancestors, depth, within
from shellquay_checkpoints.settings import MAX_IGNORED_FILE

DEPENDENCIES_AND_CACHES = (
    *("node_modules/", "bower_components/", ".pnpm-store/", ".venv/", "venv/", ".tox/", ".nox/", "site-packages/"),
    *(".pixi/", ".eggs/", "__pypackages__/", ".next/", ".nuxt/", ".svelte-kit/", ".gradle/", ".terraform/"),
    *("__pycache__/", ".cache/", ".mypy_cache/", ".pytest_cache/", ".ruff_cache/", ".hypothesis/", ".turbo/"),
    *(".parcel-cache/", ".angular/", ".dart_tool/", ".stack-work/", ".zig-cache/", ".ccache/", ".direnv/"),
)
# These names are also used for source code, so they are left out only where git ignores them. In a folder that is
# ignored as a whole, snapshot.sh saves them anyway, which `covered_by_default` doesn't count on.
BUILD_FOLDERS = (
    *("build/", "dist/", "target/", "vendor/", "_build/", ".build/", "deps/", "obj/", "Pods/", "DerivedData/"),
    *("dist-newstyle/", "CMakeFiles/", "htmlcov/", ".yarn/"),
)
GENERATED_FOLDERS = (*DEPENDENCIES_AND_CACHES, *BUILD_FOLDERS)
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
    patterns_for_ignored: tuple[str, ...] | None = None
    """A small file that git ignores is covered too, unless it matches these. With None, no ignored file is."""
    narrowing_patterns: tuple[str, ...] = ()
    """A file that git tracks is always covered, unless it matches these."""

    @classmethod
    def of(
        cls, root: str, paths: Sequence[str], ignores: Sequence[str], private: Sequence[str], copies_ignored: bool
    ) -> "Scope":
        """Build a scope from a session's arguments. `private` lists the absolute paths of shellquay's own folders."""
        requested = {workspace_path(root, path) for path in paths} or {ROOT}
        roots = tuple(sorted(path for path in requested if requested.isdisjoint(ancestors(path))))
        private_patterns = [literal_pattern(inner) for path in private if (inner := relative_to(root, path))]
        included, excluded = _include_only(roots), (*validate_ignores(ignores), *_INTERNAL, *private_patterns)
        narrowing = (*included, *excluded)
        if copies_ignored:
            return cls(roots, (*DEPENDENCIES_AND_CACHES, *narrowing), (*GENERATED_FOLDERS, *narrowing), narrowing)
        return cls(roots, (*DEPENDENCIES_AND_CACHES, *included, *CREDENTIALS, *excluded), None, narrowing)

    def contains(self, path: str) -> bool:
        return self.paths == (ROOT,) or within(path, self.paths)

    def is_parent_of_scope(self, folder: str) -> bool:
        return any(folder in ancestors(path) for path in self.paths)


def covered_by_default(path: str, file: FileInfo, copies_ignored: bool) -> bool:
    """Return whether a scope that no argument narrows includes the file, which is at `path` in the workspace."""
    if _matches(path.lower(), (".git", ".shellquay*")):
        return False
    if file.tracked:
        return True
    if file.ignored:
        return copies_ignored and file.size <= MAX_IGNORED_FILE and not _matches(path, GENERATED_FOLDERS)
    return not _matches(path, DEPENDENCIES_AND_CACHES) and (copies_ignored or not _matches(path, CREDENTIALS))


def _matches(path: str, patterns: Sequence[str]) -> bool:
    """Match this module's own patterns, none of which is anchored."""
    matched = False
    for pattern in patterns:
        name = pattern.removeprefix("!").removeprefix("**/")
        subject = f"/{path}" if name.endswith("/") else f"/{path}/"
        if fnmatchcase(subject, f"*/{name.rstrip('/')}/*"):
            matched = not pattern.startswith("!")
    return matched


def relative_to(root: str, path: str) -> str | None:
    """Return an absolute path relative to `root`, or None if it is outside `root`."""
    if path == root:
        return ROOT
    prefix = root.rstrip("/") + "/"
    return path.removeprefix(prefix) if path.startswith(prefix) else None


def workspace_path(root: str, path: str, argument: str = "paths") -> str:
    inner = relative_to(root, posixpath.normpath(posixpath.join(root, path)))
    if inner is None:
        raise QuayError("invalid_arguments", f"{argument}: {shorten(path, 100)!r} is outside the workspace.")
    return inner


def validate_ignores(ignores: Sequence[str]) -> list[str]:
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
            patterns.append(f"!{literal_pattern(path)}")
        if path in parents:
            patterns.append("/*" if path == ROOT else f"{literal_pattern(path)}/*")
    return patterns


def literal_pattern(path: str) -> str:
    return "/" + re.sub(r"[\\*?\[]", r"\\\g<0>", path)
