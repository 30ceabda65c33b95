"""Resolves paths from their text alone, because the files may be on another host."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterable

HOME = "/home/~"
"""Stands for any user's home folder."""
_HOME = re.compile(r"(?:~[\w.-]*|\$HOME|\$\{HOME[^}]{0,20}\}|/root|/(?:home|Users)/[^/.][^/]*)(?=/|$)")
_CURRENT_FOLDER = re.compile(r"(?:\$PWD|\$\{PWD\}|\$\(pwd\)|`pwd`)(?=/|$)")
_MAX_FOLDERS = 16
_MAX_FOLDER_CHARS = 1000


def normalize(path: str) -> str:
    if path[:1] == "$" and (match := _CURRENT_FOLDER.match(path)):
        path = "." + path[match.end() :]
    if path[:1] in ("~", "$") and (match := _HOME.match(path)):
        path = HOME + path[match.end() :]
    path = posixpath.normpath(path).replace("//", "/", 1)
    if path[0] == "/" and (match := _HOME.match(path)):
        return HOME + path[match.end() :]
    return path


class WorkingFolders:
    """Every folder that a command may be in. A `cd` can fail or be skipped, so it only adds to them."""

    def __init__(self, *folders: str) -> None:
        self.all = folders

    def after(self, targets: Iterable[str]) -> WorkingFolders:
        folders = self.all
        for target in targets:
            reached = [path for path in WorkingFolders(*folders).resolve(target) if len(path) <= _MAX_FOLDER_CHARS]
            folders = tuple(dict.fromkeys([*reached, *folders]))[:_MAX_FOLDERS]
        return WorkingFolders(*folders)

    def inside(self, targets: Iterable[str]) -> WorkingFolders:
        """Where a program works after options such as `-C`."""
        folders = self
        for target in targets:
            folders = WorkingFolders(*(path[:_MAX_FOLDER_CHARS] for path in folders.resolve(target)))
        return folders

    def resolve(self, path: str) -> list[str]:
        path = normalize(path)
        if path[0] in "/$":
            return [path]
        reached = (normalize(f"{folder}/{path}") for folder in self.all)
        return [each if each.startswith(("/", "..")) else f"./{each}" for each in reached]
