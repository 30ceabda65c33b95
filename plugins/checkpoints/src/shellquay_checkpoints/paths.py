"""Paths in a workspace. They are relative, the workspace is ".", and stray bytes are surrogates."""

import unicodedata
from collections.abc import Container, Iterator

ROOT = "."
PLACEHOLDER = ".shellquay-folder"
STAGE_PREFIX = ".shellquay-restore-"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or ROOT


def ancestors(path: str) -> Iterator[str]:
    """Nearest first, down to the workspace."""
    while path != ROOT:
        path = parent(path)
        yield path


def within(path: str, tops: Container[str]) -> bool:
    return path in tops or any(each in tops for each in ancestors(path))


def depth(path: str) -> int:
    return 0 if path == ROOT else path.count("/") + 1


def placeholder_of(folder: str) -> str:
    return PLACEHOLDER if folder == ROOT else f"{folder}/{PLACEHOLDER}"


def folder_marked_by(path: str) -> str | None:
    return parent(path) if path.rpartition("/")[2] == PLACEHOLDER else None


def folded(path: str) -> str:
    """Equal for the names that some file systems, such as macOS's, take for one."""
    return unicodedata.normalize("NFC", path).casefold()
