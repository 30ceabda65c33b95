"""What kind of place a path is: a workspace, a cache, or a temporary folder."""

import fnmatch
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from posixpath import basename

from shellquay.contracts.inspection import Workspace

DEPENDENCY_FOLDERS = "node_modules bower_components .pnpm-store .venv venv site-packages .tox .nox .bundle Pods"
CACHE_FOLDERS = (
    f"{DEPENDENCY_FOLDERS} .nyc_output .eggs __pycache__ .cache .mypy_cache .pytest_cache .ruff_cache .hypothesis "
    ".next .nuxt .svelte-kit .angular .turbo .parcel-cache .vite .docusaurus .gradle .dart_tool .build .zig-cache "
    ".stack-work dist-newstyle DerivedData CMakeFiles"
)
"""Folders with these names are caches wherever they are, if git ignores them."""
BUILD_FOLDERS = (
    "build _build dist target out obj _site htmlcov coverage .output zig-out cmake-build-debug cmake-build-release "
    "storybook-static playwright-report test-results"
)
"""These hold build output if git ignores them, but not all that lies beside them."""
COPIED_FOLDERS = "_deps classes test-classes resources certifi"
"""In a build folder, these hold what the build has fetched or copied."""
CREDENTIAL_FILES = (
    ".env .env.* *.env .envrc .netrc .pgpass .my.cnf .npmrc .pypirc .git-credentials .vault-token "
    "id_rsa id_dsa id_ecdsa id_ed25519 *.pem *.key *.p12 *.pfx *.jks *.keystore"
)
"""A build doesn't make these again."""
INSTALLED = (
    *(f"*/{name}/*" for name in (*DEPENDENCY_FOLDERS.split(), "miniconda*", "anaconda*", "miniforge*", ".nvm")),
    *("/bin/*", "/sbin/*", "/usr/*bin/*", "/usr/lib*", "/usr/share/*", "/usr/local/lib*", "/etc/profile*"),
    *("/opt/homebrew/*", "/opt/conda/*", "/nix/*", "/snap/*"),
)
"""Shell patterns for the files of installed packages, which the agent did not write."""

_CACHE_NAMES = frozenset(CACHE_FOLDERS.split())
_COPIED_NAMES = frozenset(COPIED_FOLDERS.split())
_CREDENTIAL_FILE = re.compile("|".join(map(fnmatch.translate, CREDENTIAL_FILES.split())))
_PUBLIC_FILES = (".env.example", ".env.sample", ".env.template", "cacert.pem")
_BUILT_FILE = re.compile(
    r"\.egg-info/|(?:\.(?:py[co]|o|lo|class|gcda|gcno|tsbuildinfo)|/\.coverage|/coverage\.xml|/\.eslintcache"
    r"|/\.DS_Store)$"
)
_HOME = re.compile(r"/root|(?:/var|/usr|/export|/mnt/\w)?/(?:home|Users)(?:/[^/]+)?")
_SYSTEM_FOLDER = re.compile(
    r"(?:/private)?(?:/|/(?:s?bin|boot|dev|etc|lib\w*|media|mnt|nix|opt|private|proc|run|snap|srv|sys|tmp|usr|var"
    r"|Applications|Library|System|Volumes)|/usr/(?:local|src|share|lib\w*|s?bin)|/var/(?:lib|log|tmp|cache|www)"
    r"|/opt/homebrew|/dev/shm|/mnt/\w)"
)
_IN_SYSTEM_FOLDER = re.compile(
    r"(?:/private)?/(?:s?bin|boot|dev(?!/shm/)|etc|lib(?:32|64|x32)?|nix|proc|run|snap|sys|usr(?!/(?:local/)?src/)"
    r"|var(?!/(?:tmp|folders|www|home)/)|opt/homebrew|Applications|Library|System)/"
)
_SYNCED = r"Dropbox[^/]*|OneDrive[^/]*|Google ?Drive|iCloud ?Drive|Nextcloud|ownCloud|Box|pCloudDrive|MEGA|Sync|Seafile"
_DOCUMENTS = r"Desktop|Documents|Downloads|Pictures|Music|Movies|Videos"
_PERSONAL = re.compile(
    rf"(?:{_SYNCED}|Library/CloudStorage(?:/[^/]+(?:/My Drive)?)?|Library/Mobile Documents(?:/[^/]+)?)"
    rf"(?:/(?:{_DOCUMENTS}))?|{_DOCUMENTS}|(?-i:Library)",
    re.IGNORECASE,
)
_SETTINGS = re.compile(r"\.|Library/(?!CloudStorage/|Mobile Documents/)")
_TEMPORARY = re.compile(r"(?:/private)?(?:/tmp|/var/tmp|/var/folders|/dev/shm)(?=/)")


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def has_cache_name(path: str) -> bool:
    """Whether an ignored file is named like a compiled file, or lies in a cache. `path` starts at its work tree."""
    return not _CACHE_NAMES.isdisjoint(path.split("/")[:-1]) or bool(_BUILT_FILE.search(path))


def is_credential(path: str) -> bool:
    """Whether a file may be the only copy of a secret. `path` starts at its build folder."""
    *folders, name = path.split("/")
    copied = not (_COPIED_NAMES.isdisjoint(folders) and _CACHE_NAMES.isdisjoint(folders))
    return not copied and name not in _PUBLIC_FILES and bool(_CREDENTIAL_FILE.match(name))


@dataclass
class WorkTree:
    root: str
    git_folders: list[str] = field(default_factory=list)
    submodules: list[str] = field(default_factory=list)


@dataclass
class UserFolders:
    """The folders of the account that runs a command."""

    home: str = "/"
    personal: set[str] = field(default_factory=set)
    """Folders such as Documents that have another name or place."""

    def add_link(self, name: str, target: str) -> None:
        if _PERSONAL.fullmatch(name):
            self.personal.add(target)

    def is_temporary(self, path: str, variables: Mapping[str, str]) -> bool:
        """Whether the path is in a temporary or cache folder. A home folder doesn't become one by lying in /tmp."""
        named = (variables.get(name, "").rstrip("/") for name in ("TMPDIR", "XDG_CACHE_HOME"))
        for folder in (*named, f"{self.home}/.cache", f"{self.home}/Library/Caches"):
            # A variable that names a folder of any other kind says nothing about the files in it.
            fits = re.search("te?mp|cache", basename(folder), re.IGNORECASE) and not is_within(self.home, folder)
            if fits and path.startswith(folder + "/"):
                return True
        return bool(_TEMPORARY.match(path)) and not (_TEMPORARY.match(self.home) and is_within(path, self.home))

    def is_too_wide(self, folder: str) -> bool:
        """Whether a folder holds so much more than one project that it is never a workspace."""
        return (
            is_within(self.home, folder)
            or folder in self.personal
            or any(pattern.fullmatch(folder) for pattern in (_HOME, _SYSTEM_FOLDER))
            or bool(_PERSONAL.fullmatch(self._from_home(folder)))
        )

    def workspace(self, folder: str, trees: Sequence[WorkTree], *, any_folder: bool) -> Workspace | None:
        """The workspace of a folder that lies in `trees`, innermost first. With `any_folder`, it needs no work tree."""
        chosen = None
        for tree in trees:
            if self.is_too_wide(tree.root):
                break
            if chosen is None or chosen.root in tree.submodules:
                chosen = tree
        if chosen:
            return Workspace(chosen.root, tuple(chosen.git_folders))
        in_system = _IN_SYSTEM_FOLDER.match(folder) and not self._from_home(folder)
        unfit = in_system or _SETTINGS.match(self._from_home(folder)) or self.is_too_wide(folder)
        return Workspace(folder) if any_folder and not unfit else None

    def _from_home(self, folder: str) -> str:
        """The path from this or another user's home folder, or an empty string."""
        if self.home != "/" and is_within(folder, self.home):
            return folder[len(self.home) + 1 :]
        match = _HOME.match(folder)
        return folder[match.end() + 1 :] if match and folder[match.end() :].startswith("/") else ""
