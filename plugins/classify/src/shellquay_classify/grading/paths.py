"""Where a path may lead, judged from its text alone, because the files may be on another host."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

HOME = "/home/~"
"""Stands for any user's home folder."""
_HOME = re.compile(r"(?:~[\w.-]*|\$HOME|\$\{HOME[^}]{0,20}\}|/root|/(?:home|Users)/[^/.][^/]*)(?=/|$)")
_HERE = re.compile(r"(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=/|$)")
_MOST_FOLDERS = 16
_LONGEST_FOLDER = 1000


def normal(path: str) -> str:
    if path[:1] == "$" and (match := _HERE.match(path)):
        path = "." + path[match.end() :]
    if path[:1] in ("~", "$") and (match := _HOME.match(path)):
        path = HOME + path[match.end() :]
    path = posixpath.normpath(path).replace("//", "/", 1)
    if path[0] == "/" and (match := _HOME.match(path)):
        return HOME + path[match.end() :]
    return path


class Folders:
    """Every folder that a command may be in. A `cd` can fail or be skipped, so it only adds to them."""

    def __init__(self, *folders: str) -> None:
        self.all = folders

    def after(self, targets: Iterable[str]) -> Folders:
        folders = self.all
        for target in targets:
            reached = [path for path in Folders(*folders).resolve(target) if len(path) <= _LONGEST_FOLDER]
            folders = tuple(dict.fromkeys([*reached, *folders]))[:_MOST_FOLDERS]
        return Folders(*folders)

    def inside(self, targets: Iterable[str]) -> Folders:
        """Where a program works after options such as `-C`."""
        folders = self
        for target in targets:
            folders = Folders(*(path[:_LONGEST_FOLDER] for path in folders.resolve(target)))
        return folders

    def resolve(self, path: str) -> list[str]:
        path = normal(path)
        if path[0] in "/$":
            return [path]
        reached = (normal(f"{folder}/{path}") for folder in self.all)
        return [each if each.startswith(("/", "..")) else f"./{each}" for each in reached]
