"""The places that every confined command on a host can write to."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from glob import glob
from string import Template

from shellquay import Host
from shellquay_confine import data
from shellquay_confine.landlock import CREATE, WRITE_FILE, Rule
from shellquay_confine.rules import allows, rules_for
from shellquay_confine.settings import ConfineSettings


@dataclass(frozen=True)
class _Tool:
    programs: frozenset[str]
    folders: list[str]
    files: list[str]
    add_only: list[str]


class WritablePlaces:
    """writable.toml and the `writable` setting, filled in with one host's variables."""

    def __init__(self, host: Host) -> None:
        self.variables = {**os.environ, **(host.login.variables if host.login else {}), **host.settings.env}
        """As the operator has set them. No command can change these."""
        self.home = self.variables.get("HOME") or os.path.expanduser("~")
        listed = data.load("writable")
        defaults = {name: Template(text).substitute(HOME=self.home) for name, text in listed["defaults"].items()}
        self._values = {"HOME": self.home, **defaults, **{name: text for name, text in self.variables.items() if text}}
        self._home_rules = rules_for([self.home])
        self._always = self._paths(listed["always"])
        self._tools = [
            _Tool(
                frozenset(tool["programs"].split()),
                *(self._paths(tool.get(kind, ())) for kind in ("folders", "files", "add_only")),
            )
            for tool in listed["tool"]
        ]
        self.configured = [self.expand_home(path) for path in host.settings.section(ConfineSettings).writable]

    def path(self, entry: str) -> str | None:
        """An entry with its variables filled in, unless one has no value or the result is not absolute."""
        with suppress(KeyError):
            if (path := Template(entry).substitute(self._values)).startswith("/"):
                return os.path.normpath(path)
        return None

    def expand_home(self, path: str) -> str:
        return self.home + path[1:] if path.partition("/")[0] == "~" else path

    def holds_home(self, path: str) -> bool:
        return any(allows(rules_for([path]), home) for _, _, home in self._home_rules)

    def rules(self) -> list[Rule]:
        paths = [match for path in self._always for match in (glob(path) if path.endswith("*") else [path])]
        paths += [path for tool in self._tools for path in (*tool.folders, *tool.files)]
        add_only = [path for tool in self._tools for path in tool.add_only]
        return rules_for([*paths, *self.configured]) + rules_for(add_only, CREATE | WRITE_FILE)

    def missing(self, programs: Collection[str], search_path: str | None = None) -> Iterator[tuple[str, bool]]:
        """What these programs and the installed ones lack, each with whether it is a folder."""
        installed = _installed(search_path or self.variables.get("PATH", os.defpath))
        for tool in self._tools:
            if not (tool.programs.isdisjoint(programs) and tool.programs.isdisjoint(installed)):
                paths = (*tool.folders, *tool.files, *tool.add_only)
                yield from ((path, path in tool.folders) for path in paths if not os.path.lexists(path))
        yield from ((path, True) for path in self.configured if not os.path.lexists(path))

    def _paths(self, entries: Iterable[str]) -> list[str]:
        """`TMPDIR=$HOME` must not make the whole home folder writable."""
        paths = ((entry, self.path(entry)) for entry in entries)
        return [path for entry, path in paths if path and (path == entry or not self.holds_home(path))]


def create_private(path: str, is_folder: bool) -> None:
    """Create a cache with its parents. If that fails, its tool could not have done it either."""
    with suppress(OSError):
        os.makedirs(path if is_folder else os.path.dirname(path), mode=0o700, exist_ok=True)
        if not is_folder:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def _installed(search_path: str) -> set[str]:
    found: set[str] = set()
    for folder in search_path.split(":"):
        with suppress(OSError, ValueError):
            found |= _known_programs_in(folder, os.stat(folder).st_mtime_ns) if folder.startswith("/") else set()
    return found


@lru_cache(maxsize=256)
def _known_programs_in(folder: str, modified: int) -> set[str]:
    known = {name for tool in data.load("writable")["tool"] for name in tool["programs"].split()}
    return known.intersection(os.listdir(folder))
