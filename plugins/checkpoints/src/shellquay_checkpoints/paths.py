"""Helpers for workspace paths.

Paths are relative to the workspace, which is ".". Non-UTF-8 bytes are represented as surrogate escapes.
"""

import unicodedata
from collections.abc import Container, Iterator

ROOT = "."
PLACEHOLDER = ".shellquay-folder"
STAGING_PREFIX = ".shellquay-restore-"


def parent(path: str) -> str:
    return path.rpartition("/")[0] or ROOT


def ancestors(path: str) -> Iterator[str]:
    """Yield the parent, its parent and so on, ending with the workspace root."""
    while path != ROOT:
        path = parent(path)
        yield path


def within(path: str, roots: Container[str]) -> bool:
    return path in roots or any(each in roots for each in ancestors(path))


def depth(path: str) -> int:
    return 0 if path == ROOT else path.count("/") + 1


def placeholder_of(folder: str) -> str:
    return PLACEHOLDER if folder == ROOT else f"{folder}/{PLACEHOLDER}"


def folder_of_placeholder(path: str) -> str | None:
    return parent(path) if path.rpartition("/")[2] == PLACEHOLDER else None


def normalize_case(path: str) -> str:
    """Normalize a path so that names are equal if a case-insensitive file system, such as macOS's, treats them so."""
    return unicodedata.normalize("NFC", path).casefold()
