"""What a command visibly needs beyond the writable places.

Landlock allows access to a file, or to everything under a folder. Adding, replacing or removing a name takes access
to the folder that holds it. Without a person's yes, that is only given to programs that touch nothing else.
"""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass

from shellquay import Action, ChangedPath, Command, Grade, ShellState
from shellquay_confine import data
from shellquay_confine.landlock import CREATE, EVERYTHING, REMOVE_FILE, REMOVE_FOLDER, WRITE_FILE, Rule
from shellquay_confine.new_places import CreatedPlaces, NewPlace, new_place
from shellquay_confine.remotes import pushed_to
from shellquay_confine.rules import allows, is_within, parents


@dataclass(frozen=True)
class Need:
    path: str
    access: int
    asks: bool
    """Whether only a person can allow it."""
    change: ChangedPath | None = None


class Needs:
    """Sorts a command's changes into places to create for it, and access to give it."""

    def __init__(self, action: Action, rules: Collection[Rule], shell: ShellState, created: CreatedPlaces) -> None:
        self.new_places: list[NewPlace] = []
        self.access: list[Need] = []
        self._script = script = action.script
        self._shell = shell
        self._created = created
        changes = script.inspection.changes if script.inspection else ()
        self._deleted = {change.path for change in changes if change.change == "delete"}
        self._flagged = {
            place for each in action.verdict.findings if each.grade >= Grade.PRIVILEGED for place in each.places or ()
        }
        self._commands = {command.text: command for command in reversed(script.commands)}
        self._new_folders: set[str] = set()
        whole = {path for access, _, path in rules if access == EVERYTHING}
        installed = {each.path for each in script.commands if _is_installed(each.path, shell, whole)}
        # A computed argument might name any file, unless the inspection has resolved it.
        resolved = {change.excerpt for change in changes}
        self._plain = data.consists_of(script, ("file_programs", "readers"), shell.functions, installed) and all(
            not command.computed or command.text in resolved or data.is_listed(command, "readers")
            for command in script.commands
        )
        for change in changes:
            if not is_within(os.path.dirname(change.path), whole):
                self.access += (need for need in self._of(change) if not allows(rules, need.path, need.access))
        for place in self._flagged - {change.path for change in changes}:
            if os.path.exists(place) and not is_within(place, whole):
                self.access.append(Need(place, EVERYTHING, asks=True))
        for path, command in pushed_to(script):
            if not is_within(path, whole):
                asks = not data.consists_of(script, ("git", "readers"), shell.functions)
                self.access.append(
                    Need(path, EVERYTHING, asks, ChangedPath("append", path, "folder", excerpt=command.text))
                )

    def _of(self, change: ChangedPath) -> Iterator[Need]:
        command = self._commands.get(change.excerpt)
        if is_within(change.path, self._new_folders) or (command and data.is_listed(command, "change_metadata")):
            return
        if not os.path.lexists(change.path):
            yield from self._to_create(change, command) if change.change != "delete" else ()
        elif change.change == "delete":
            yield from self._to_delete(change, command)
        elif is_within(change.path, self._deleted):
            top = min(self._deleted.intersection([change.path, *parents(change.path)]), key=len)
            yield Need(os.path.dirname(top), EVERYTHING, not self._plain, change)
        elif os.path.isdir(change.path):
            yield from self._to_fill(change, command)
        elif change.change != "create" and not (command and command.program == "touch"):
            yield from self._to_write(change, command)

    def _to_create(self, change: ChangedPath, command: Command | None) -> Iterator[Need]:
        parent = os.path.dirname(change.path)
        while not os.path.lexists(parent):
            parent = os.path.dirname(parent)
        stays = change.path not in self._deleted
        if stays and (place := new_place(change, command, self._script, self._shell)):
            self.new_places.append(place)
            self._new_folders.update([place.path] if place.is_folder else [])
        elif stays and not self._plain and command and command.program in ("ln", "mv", "mkfifo"):
            yield Need(parent, CREATE, False, change)
        else:
            yield Need(parent, EVERYTHING, not self._plain, change)

    def _to_delete(self, change: ChangedPath, command: Command | None) -> Iterator[Need]:
        path, parent = change.path, os.path.dirname(change.path)
        asks = not (self._plain and self._is_passed(change))
        if command and "mv" in (command.program, *command.args[:1]):
            yield Need(parent, EVERYTHING, asks, change)
        elif os.path.isdir(path) and not os.path.islink(path):
            yield Need(parent, REMOVE_FOLDER, False, change)
            yield Need(path, EVERYTHING, asks, change)
        else:
            yield Need(parent, REMOVE_FILE, asks, change)

    def _to_fill(self, change: ChangedPath, command: Command | None) -> Iterator[Need]:
        if command and (command.program == "rmdir" or "worktree" in command.args):
            yield Need(os.path.dirname(change.path), REMOVE_FOLDER, False, change)
        if _is_empty(change.path):
            yield Need(change.path, EVERYTHING, False, change)
        elif change.change != "create" and not (command and command.program == "rmdir"):
            yield Need(change.path, EVERYTHING, not (self._plain and self._is_passed(change)), change)

    def _to_write(self, change: ChangedPath, command: Command | None) -> Iterator[Need]:
        asks = not self._is_passed(change)
        if command and not data.is_listed(command, "write_in_place"):
            yield Need(os.path.dirname(change.path), EVERYTHING, asks or not self._plain, change)
        else:
            yield Need(change.path, EVERYTHING if change.change == "overwrite" else WRITE_FILE, asks, change)

    def _is_passed(self, change: ChangedPath) -> bool:
        """Whether it is for the classifier to have a person asked. It has looked at what the change would lose."""
        if is_within(change.path, self._flagged) or (change.change, change.existing) == ("overwrite", "file"):
            return True
        if change.files:
            return all(file.expendable for file in change.files)
        return change.files is not None and change.path in self._created


def _is_installed(written: str, shell: ShellState, writable: Collection[str]) -> bool:
    """Whether a program's path, such as ~/.cargo/bin/cargo, is in a `bin` folder that confined commands can't write."""
    path = re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/)", lambda home: shell.variables.get("HOME", home[0]), written)
    if not (os.path.isabs(path) and os.path.dirname(path).endswith("/bin") and os.path.isfile(path)):
        return False
    return not is_within(os.path.realpath(path), writable)


def _is_empty(folder: str) -> bool:
    with suppress(OSError), os.scandir(folder) as entries:
        return next(entries, None) is None
    return False
