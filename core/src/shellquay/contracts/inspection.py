"""What a command does to files: as its text says, and as the host confirms before it is graded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Change = Literal["create", "append", "overwrite", "delete"]
"""`create` makes a path and fails or does nothing if it exists. Only the last two lose data."""


@dataclass(frozen=True, slots=True)
class Workspace:
    """A folder that is saved before a command, and that a confined command may write to."""

    root: str
    """Absolute, with symlinks resolved."""
    git_folders: tuple[str, ...] = ()
    """Git's own and common folders, if it is a work tree."""


@dataclass(frozen=True, slots=True)
class FileInfo:
    """An existing file or symlink that a command could lose."""

    path: str
    size: int
    tracked: bool = False
    ignored: bool = False
    """By git. Outside a work tree, a file is neither tracked nor ignored."""


@dataclass(frozen=True, slots=True)
class ChangedPath:
    """A path that a command visibly changes, as found on the host."""

    change: Change
    path: str
    """Absolute, with variables, patterns and symlinks resolved as the command will meet them."""
    existing: Literal["file", "folder", "other"] | None
    makes_folder: bool = False
    """Whether the command makes a folder there if nothing exists."""
    files: tuple[FileInfo, ...] | None = ()
    """What the change would lose; None if that is unknown or too many to list."""
    excerpt: str = ""
    """The part of the command that changes it."""


@dataclass(frozen=True, slots=True)
class Inspection:
    """What the host said about a command, just before it was graded."""

    workspaces: tuple[Workspace, ...] = ()
    """One for each folder that the command runs in, where that has one."""
    changes: tuple[ChangedPath, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)
    """The shell's variables. They may hold secrets."""
