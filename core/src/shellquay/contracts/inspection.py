"""What a command does to files: as its text says, and as the host confirms before it is graded."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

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
    expendable: Literal["own", "cache", "temporary", "empty"] | None = None
    """Why it may not need a checkpoint. A whole cache folder, or an empty folder, is listed as one file."""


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
    covered: frozenset[str] = frozenset()
    """The files in `changes` that the command's checkpoint will hold."""
    unprotected: frozenset[str] = frozenset()
    """The paths that it deletes which don't exist yet, where nothing would protect a file that appeared meanwhile."""
    scripts: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The text of each script, Makefile or the like that it runs, by path, committed or not. It may hold secrets."""


@dataclass(frozen=True, slots=True)
class ShellState:
    """What a command line finds in the shell that runs it."""

    variables: Mapping[str, str] = field(default_factory=dict)
    functions: frozenset[str] = frozenset()
    """The names of its functions and aliases."""
    options: str = ""
    """Its options, as it prints them."""
    own_folders: tuple[str, ...] = ()
    """The temporary folders that the session has made."""
    exit_trap: str = ""
    """The action of its EXIT trap."""


class Query(NamedTuple):
    """A question about an absolute path on the host.

    | Kind | Finds |
    |---|---|
    | `folder` | the folder, and the work trees around it |
    | `path` | what is at the path, following symlinks |
    | `file` | the same, with the file's details |
    | `entry` | what is at the path, not following a last symlink |
    | `tree` | the same, with all files in it |
    | `copy`, `move` | what copying or moving the path would replace; `arguments` are the target, and `into` or `onto` |
    | `move` | also the target's folder, as a last file, if it is expendable |
    | `find` | as `tree`, for each path that `find` selects with `arguments` in this folder |
    | `changed` | files under git's pathspecs `arguments[1:]` that differ from HEAD or the revision `arguments[0]` |
    | `tracked`, `untracked` | such files under git's pathspecs `arguments` |
    | `revision` | the folder, if `arguments[0]` names a commit there |
    | `program` | the first executable file among the path and `arguments`, following symlinks |
    | `source` | the first file among the path and `arguments`, with its text and its committed text |
    """

    kind: Literal[
        "folder", "path", "file", "entry", "tree", "copy", "move", "find",
        "changed", "tracked", "untracked", "revision", "program", "source",
    ]  # fmt: skip
    path: str
    arguments: tuple[str, ...] = ()
    is_pattern: bool = False
    """Whether the path is a shell pattern, which may match several."""


@dataclass(frozen=True, slots=True)
class Found:
    """One path in the answer to a `Query`."""

    path: str
    """With symlinks resolved."""
    existing: Literal["file", "folder", "other"] | None
    """A path in a folder that the user can't enter is `other`, with None for `files`."""
    files: tuple[FileInfo, ...] | None = ()
    """None if they can't all be listed."""
    text: str | None = None
    """The start of a `source` file, unless it is a binary or belongs to an installed package."""
    committed: str | None = None
    """The same, from the last commit."""


Facts = Mapping[Query, tuple[Found, ...] | None]
"""The host's answers. None is an answer that it could not give."""
