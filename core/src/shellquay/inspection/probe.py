"""Asks a host many questions about its files in one round trip, with probe.sh."""

import posixpath
import re
import secrets
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Literal

from shellquay.contracts.hosts import Host
from shellquay.contracts.inspection import FileInfo, Found, Query
from shellquay.inspection import places
from shellquay.inspection.places import UserFolders, WorkTree, has_cache_name, is_credential, is_within
from shellquay.programs import run_script

MAX_ENTRIES = 4000
"""How many paths one round trip looks at."""
MAX_TEXT_BYTES = 128 * 1024
_TYPES: dict[str, Literal["file", "folder", "other"] | None] = {"f": "file", "d": "folder", "o": "other", "-": None}
_USER_FOLDER = re.compile(r'XDG_\w+_DIR="(?:\$HOME(?=/))?([^"]+?)/?"')
_NOT_COMMITTED = "\0"


class ProbeFailed(Exception):
    """The host answered, but the script didn't finish."""


@dataclass
class _Listing:
    """The lines of the report that are about one path."""

    path: str
    existing: Literal["file", "folder", "other"] | None
    work_tree: str = ""
    entries: dict[str, str] = field(default_factory=dict)
    """The letter that the report gives each path in it."""
    destinations: dict[str, str] = field(default_factory=dict)
    """The same, for where a moved file would land. If that is expendable, the answer lists the target's folder."""
    complete: bool = True


class Probe:
    """What one command's inspection has learnt about the host."""

    def __init__(self, host: Host, variables: Mapping[str, str], own: Container[str] = ()) -> None:
        """`own` holds the versions of the files that the session has made, and the paths of its folders."""
        self.facts: dict[Query, tuple[Found, ...] | None] = {}
        self.work_trees: dict[Query, list[WorkTree]] = {}
        self.user = UserFolders()
        self.versions: dict[str, str] = {}
        """For each listed file, a text that changes when its contents do, and stays when it is renamed."""
        self._host = host
        self._variables = variables
        self._own = own
        self._sizes: dict[str, int] = {}
        self._tagged: set[str] = set()
        self._build_folders: set[str] = set()
        self._git_status: dict[str, str] = {}
        self._readable_trees: set[str] = set()
        self._texts: dict[str, str] = {}

    @property
    def text_chars(self) -> int:
        """How much text of scripts has been read."""
        return sum(map(len, self._texts.values()))

    async def ask(self, queries: Sequence[Query]) -> None:
        separator = secrets.token_hex(12)
        encoding = self._host.settings.encoding
        # On stdin, paths are neither read by a login shell nor limited in size.
        script = self._script(queries, separator).encode(encoding, "surrogateescape")
        result = await run_script(self._host, "exec sh -s", stdin=script, kept_shell=True)
        report, *sections = result.stdout.decode(encoding, "surrogateescape").split(separator)
        home, *answers = report.split("\nQ\n")
        if sections[-1:] != ["end\n"] or len(answers) != len(queries) + 1:
            raise ProbeFailed
        self._read_home(home.split("\n"))
        for section in sections:
            self._read_section(*section.split("\n", 1))
        for query, answer in zip(queries, answers, strict=False):
            self.facts[query] = self._read_answer(query, answer.split("\n"))

    def _script(self, queries: Sequence[Query], separator: str) -> str:
        settings = {
            "separator": separator,
            "cache_names": places.CACHE_FOLDERS,
            "build_names": places.BUILD_FOLDERS,
            "copied_names": places.COPIED_FOLDERS,
            "credentials": places.CREDENTIAL_FILES,
            "installed": "\n".join(places.INSTALLED),
            "max_entries": str(MAX_ENTRIES),
            "max_bytes": str(MAX_TEXT_BYTES),
        }
        home = shlex.quote(self._variables["HOME"]) if self._variables.get("HOME", "")[:1] == "/" else '"$HOME"'
        calls = [f"describe_home {home}"]
        for kind, path, arguments, is_pattern in queries:
            function = ["matches", kind] if is_pattern else [f"query_{kind}"]
            calls.append(shlex.join([*function, path, *arguments]))
        # With the braces, a script that is cut short in transit is a syntax error.
        return "\n".join(
            [
                "{",
                *(f"{name}={shlex.quote(value)}" for name, value in settings.items()),
                _library(),
                "answer() {",
                *(f"{call}\nprintf '.\\nQ\\n'" for call in calls),
                'echo .\n}\nprint_report "$(answer)"\nsection end\nexit\n} </dev/null 2>/dev/null\n',
            ]
        )

    def _read_home(self, lines: list[str]) -> None:
        for line in lines:
            if line[:1] in _TYPES:
                self.user.home = line[1:]
            elif line[:1] == "L":
                self.user.add_link(*line[1:].split("/", 1))
            elif match := _USER_FOLDER.match(line, 1):
                self.user.personal.add(self.user.home + match[1] if "$HOME" in line else match[1])

    def _read_section(self, heading: str, body: str) -> None:
        kind, path = heading[0], heading[1:]
        if kind in "XH":
            self._texts[heading] = body
        elif kind == "G" and body.endswith("ok"):
            self._readable_trees.add(path)
            self._git_status |= {f"{path}/{entry[2:]}": entry[0] for entry in body.split("\0")[:-1]}
        elif kind == "S":
            for size, version, file in re.findall(r"^(\d+) ([^/\n]+)/(/.*)$", body, re.MULTILINE):
                self._sizes[file], self.versions[file] = int(size), f"{size} {version}"

    def _read_answer(self, query: Query, lines: list[str]) -> tuple[Found, ...] | None:
        listings: list[_Listing] = []
        trees = self.work_trees[query] = []
        for kind, path in ((line[0], line[1:]) for line in lines if line):
            if kind in _TYPES:
                # After a missing folder, `..` leads to a place that has not been looked at.
                listings.append(_Listing(posixpath.normpath(path), _TYPES[kind], complete="/../" not in f"{path}/"))
            elif kind == "T":
                self._tagged.add(path)
            elif kind == "B":
                self._build_folders.add(path)
            elif kind == "?" and not listings:
                return None
            elif kind == "?":
                listings[-1].complete = False
            elif kind == "R" and listings:
                listings[-1].work_tree = path
            elif kind in "IN":
                listings[-1].destinations[path] = kind
            elif kind in "FEC":
                listings[-1].entries[path] = kind
            elif kind == "W":
                trees.append(WorkTree(path))
            elif kind in "GMS":
                (trees[-1].submodules if kind == "S" else trees[-1].git_folders).append(path)
        return tuple(map(self._found, listings))

    def _found(self, listing: _Listing) -> Found:
        complete = listing.complete and all(
            kind != "F" or path in self.versions for path, kind in listing.entries.items()
        )
        committed = self._texts.get(f"H{listing.path}", _NOT_COMMITTED)
        return Found(
            listing.path,
            listing.existing,
            tuple(self._files(listing)) if complete else None,
            self._texts.get(f"X{listing.path}"),
            None if committed == _NOT_COMMITTED else committed,
        )

    def _files(self, listing: _Listing) -> Iterator[FileInfo]:
        tree = listing.work_tree
        in_project = bool(tree) and not self.user.is_too_wide(tree)
        for path, kind in listing.entries.items():
            if kind == "C":
                deployed = in_project and self._host.role == "server"
                yield FileInfo(path, 0, ignored=bool(tree), expendable=None if deployed else "cache")
                continue
            if kind == "E":
                yield FileInfo(path, 0, expendable="own" if path in self._own else "empty")
                continue
            temporary = not in_project and self.user.is_temporary(path, self._variables)
            known = tree in self._readable_trees and is_within(path, tree)
            status = self._git_status.get(path)
            file = FileInfo(path, self._sizes[path], known and status not in (None, "?"), known and status is None)
            if self.versions[path] in self._own and (temporary or not is_git_data(path)):
                file = replace(file, expendable="own")
            elif not file.tracked and not is_git_data(path) and self._is_cache(file, tree if in_project else ""):
                file = replace(file, expendable="cache")
            elif temporary:
                file = replace(file, expendable="temporary")
            yield file
        for path, kind in listing.destinations.items():
            if not in_project and self.user.is_temporary(path, self._variables):
                yield FileInfo(posixpath.dirname(listing.path), 0, expendable="temporary")
            elif self._is_cache(FileInfo(path, 0, ignored=kind == "I"), tree if in_project else ""):
                yield FileInfo(posixpath.dirname(listing.path), 0, expendable="cache")

    def _is_cache(self, file: FileInfo, tree: str) -> bool:
        if tree and self._host.role == "server":  # There, build output is what is deployed.
            return False
        build = max((folder for folder in self._build_folders if is_within(file.path, folder)), key=len, default="")
        if tree and file.ignored and has_cache_name(file.path.removeprefix(tree)):
            return True
        if build and is_credential(file.path.removeprefix(build)):
            return False
        if tree and file.ignored and build.startswith(f"{tree}/"):
            return True
        return any(is_within(file.path, folder) for folder in self._tagged)


def is_git_data(path: str) -> bool:
    return "/.git/" in f"{path.lower()}/"


@cache
def _library() -> str:
    lines = Path(__file__).with_name("probe.sh").read_text().splitlines()
    return "\n".join(line.lstrip("\t") for line in lines if line and not line.startswith("#"))
