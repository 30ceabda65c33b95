"""Collects the paths that a command line changes, and what each change would lose."""

from __future__ import annotations

import glob
import posixpath
from collections.abc import Iterable
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from shellquay import ChangedPath, Found
from shellquay_classify.grading.effects import Use
from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing.environment import Environment
from shellquay_classify.tracing.paths import TEMPORARY, Path, Questions, candidates, is_certain, is_stream, is_within
from shellquay_classify.tracing.result import Account

_MAX_REPLACED = 200


class Changes:
    def __init__(self, questions: Questions) -> None:
        self.all: list[ChangedPath] = []
        self.made_folders: set[str] = set()
        self.moves_files = False
        self._questions = questions
        self._created: dict[str, None] = {}
        self._origins: dict[str, str] = {}
        """For each path that the line has moved or linked something to, where that came from."""
        self._replaced: set[str] = set()
        """Paths that no longer hold what the host reported."""
        self._copied: set[str] = set()
        self._removed: list[Path] = []
        self._anything_replaced = False

    def at(self, shell: Environment, excerpt: str, account: Account | None = None) -> Changer:
        return Changer(self, self._questions, shell, excerpt, account or Account())

    def note_own(self, path: str) -> None:
        self._created[path] = None

    def created(self) -> tuple[str, ...]:
        """What is moved or linked into place is not the command's own work."""
        if self._anything_replaced:
            return ()
        paths = (path for path in self._created if not path.startswith(TEMPORARY))
        return tuple(path for path in paths if not self.is_replaced(Path(path)))

    def note_replaced(self, paths: Iterable[str] | None, origin: str | None = None) -> None:
        """Record where a move or link goes. None is anywhere."""
        self.moves_files = True
        for path in paths or ():
            self._replaced.add(path)
            if origin and len(self._origins) < _MAX_REPLACED:
                self._origins[path] = origin
        self._anything_replaced |= paths is None or len(self._replaced) > _MAX_REPLACED

    def note_removed(self, path: Path) -> None:
        self._removed.append(path)

    def was_removed(self, path: Path) -> bool:
        """Whether the line has deleted or moved away what was at the path, or above it."""
        parts = path.normal.split("/")
        return any(all(map(fnmatchcase, parts, each.normal.split("/"))) for each in self._removed[-_MAX_REPLACED:])

    def note_copied(self, path: str) -> None:
        self._copied.add(path)

    def is_replaced(self, path: Path) -> bool:
        """Whether something earlier on the line may have put other files, or a symlink, in the path's way."""
        if self._anything_replaced:
            return True
        parts = path.normal.split("/")
        same = fnmatchcase if path.is_pattern else str.__eq__
        if any(all(map(same, other.split("/"), parts)) for other in self._replaced):
            return True
        # A copied folder can hold symlinks, and a path two levels down can lead through one.
        through = len(parts) - (0 if path.absolute.endswith("/") else 1)
        return any("/".join(parts[:length]) in self._copied for length in range(2, through))

    def origin(self, path: str) -> str | None:
        """What the path held before the line moved or linked it there."""
        for target, source in self._origins.items():
            if is_within(path, target):
                return source + path[len(target) :]
        return None


class Changer:
    """Records the changes of one command."""

    def __init__(
        self, changes: Changes, questions: Questions, shell: Environment, excerpt: str, account: Account
    ) -> None:
        self.shell = shell
        self.account = account
        self.ask = questions.ask
        self._changes = changes
        self._excerpt = excerpt

    def paths(self, word: str) -> list[Path]:
        """The paths that a word may name. The account notes any doubt about them."""
        if is_stream(word):
            return []
        found = candidates(word, self.shell)
        if self.shell.file:  # In a script, only literal paths count.
            self.account.computed |= isinstance(word, Computed) or not found
            return [] if isinstance(word, Computed) else found
        if word and not (found and is_certain(word, self.shell) and self.shell.in_order):
            self.account.complete = False
        return found

    def add(self, change: Any, found: Found, *, loses: bool = True, makes_folder: bool = False) -> None:
        if found.existing == "other":  # a device or a socket
            self.account.complete = False
        if makes_folder:
            self._changes.made_folders.add(found.path)
        makes_folder = found.existing is None and found.path in self._changes.made_folders
        files = found.files if loses else ()
        changed = ChangedPath(change, found.path, found.existing, makes_folder, files, self._excerpt)
        if not found.path.startswith(TEMPORARY):
            self.account.changes.append(changed)
            self._changes.all.append(changed)

    def answers(self, kind: str, path: Path, *arguments: str) -> tuple[Found, ...]:
        found = self.ask(kind, path, *arguments)
        if found is None:
            self.account.complete = False
        return found or ()

    def delete(self, word: str, *, follow: bool = False) -> None:
        for path in self.paths(word):
            self.lose("delete", path, self.answers("file" if follow else "tree", path))
            self._changes.note_removed(path)

    def lose(self, change: str, path: Path, found: tuple[Found, ...]) -> None:
        """Record that the files found at or below a path will be lost."""
        self.check_not_replaced(path, found)
        start = self.answers("path", Path(path.fixed_part)) if path.is_pattern else ()
        if start and not found:  # The program then gets the pattern itself.
            found = (Found(posixpath.join(start[0].path, posixpath.basename(path.normal)), None),)
        elif start and any(each.files is None for each in found):
            found = (replace(start[0], files=None),)
        for each in found:
            self.add(change, each)

    def check_not_replaced(self, path: Path, found: tuple[Found, ...]) -> None:
        """Note a doubt if the path, as written or resolved, may not hold what the host reported."""
        resolved = [Path(each.path) for each in found]
        if path.is_pattern and self._changes.moves_files:
            rest = path.absolute[len(glob.escape(path.fixed_part)) :]
            starts = self.answers("path", Path(path.fixed_part))
            resolved += [Path(f"{glob.escape(each.path)}/{rest}", True) for each in starts]
        if any(map(self._changes.is_replaced, [path, *resolved])):
            self.account.complete = False

    def write(self, does: str, word: str) -> None:
        """Record a write: `overwrite`, `modify`, `create`, `create-folder`, or `fill` for adding files to a folder."""
        paths = self.paths(word)
        is_folder = does in ("create-folder", "fill")
        for path in paths:
            if is_folder:
                self._changes.made_folders.add(path.normal)
            for found in self.answers("path" if is_folder else "file", path):
                if found.existing is None and (path != paths[0] or not self._is_definite(word)):
                    continue  # Nothing may be created for a mere guess.
                self._write(does, found)

    def _write(self, does: str, found: Found) -> None:
        if does == "overwrite" and self._changes.is_replaced(Path(found.path)):
            self.account.complete = False
            if origin := self._changes.origin(found.path):
                for earlier in self.answers("file", Path(origin)):
                    self.add("overwrite", earlier)
        if found.existing is None or (found.files and all(file.expendable == "own" for file in found.files)):
            self._changes.note_own(found.path)
        if does == "overwrite":
            self.add("overwrite", found)
        else:
            creates = does == "create-folder" or (found.existing is None and does != "modify")
            makes_folder = does in ("create-folder", "fill")
            self.add("create" if creates else "append", found, loses=False, makes_folder=makes_folder)

    def _is_definite(self, word: str) -> bool:
        return not isinstance(word, Computed) and self.shell.in_order

    def transfer(self, use: Use) -> list[tuple[str, str]]:
        """Record a copy, move or link. Return the paths that get another file's contents, and those files."""
        does, options = use.effect.does, use.call.options
        sources, target = use.transfer()
        targets = self.paths(target) if target else []
        if does != "copy" and not (targets and target and is_certain(target, self.shell)):
            self._changes.note_replaced(None)
        onto = use.call.command.program != "rsync" and options.has(["-T", "--no-target-directory"])
        onto |= does == "link" and options.has(["-n", "-h", "--no-dereference"])
        # After `rm link`, the target is no longer the folder that the host reported.
        if does != "copy" and any(self._changes.was_removed(path) for path in targets):
            self._changes.note_replaced(path.normal for path in targets)
        pairs = []
        for source in sources:
            origins = candidates(source, self.shell)
            if does == "move":
                for path in self.paths(source):
                    for found in self.answers("entry", path):
                        self.add("delete", found, loses=False)
                    self._changes.note_removed(path)
            for path in targets:
                for origin in origins or [Path("/unknown/\1")]:
                    pairs += self._transfer_one(use, source, origin, path, onto=onto)
        return pairs

    def _transfer_one(self, use: Use, source: str, origin: Path, target: Path, *, onto: bool) -> list[tuple[str, str]]:
        does = use.effect.does
        if target.is_pattern:
            self.account.complete = False
            self._changes.note_replaced(() if does == "copy" else None)
            return []
        kind = "copy" if does == "copy" else "move"
        replaces_folder_link = does != "copy" and onto and self._is_folder(target)
        is_folder = does != "link" and self._is_folder(origin)
        pairs = []
        answers = self.answers(kind, origin, target.absolute, "onto" if onto else "into")
        if origin.is_pattern and not answers:  # An earlier command may yet make the sources.
            answers = self.answers("path", target)
        to_expendable = False
        for found in answers:
            # The answer for a move lists the target's folder if what lands there is expendable.
            if found.files and found.files[-1].path == posixpath.dirname(found.path):
                found, to_expendable = replace(found, files=found.files[:-1]), True
            if found.path.endswith("/\1"):  # The name of the source is unknown.
                found = Found(posixpath.dirname(found.path), "folder")
            came_from = None if origin.is_pattern else origin.absolute
            if does == "link" and use.call.options.has(["-s", "--symbolic"]) and came_from:
                came_from = posixpath.join(posixpath.dirname(found.path), source)
            if found.existing is None and is_folder:
                self._changes.made_folders.add(found.path)
            self._write("modify" if use.keeps_contents and found.existing else "overwrite", found)
            if does != "copy":
                self._changes.note_replaced([found.path], came_from)
                if found.existing == "file" and replaces_folder_link:
                    # It replaces a symlink to a folder, so paths no longer lead where the host said.
                    self._changes.note_replaced(None)
            elif is_folder:
                self._changes.note_copied(found.path)
            pairs += [(found.path, came_from)] if came_from else []
        if to_expendable and does == "move":
            self._discard(origin)
        return pairs

    def _discard(self, path: Path) -> None:
        """Files that are moved to where later commands may lose them unasked are as good as overwritten."""
        earlier = self._changes.origin(path.normal)
        for each in (path, Path(earlier)) if earlier else (path,):
            for found in self.answers("tree", each):
                if found.existing:
                    self.add("overwrite", found)

    def _is_folder(self, path: Path) -> bool:
        return any(found.existing == "folder" for found in self.ask("path", path) or ())
