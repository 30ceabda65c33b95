"""What a command visibly needs beyond the writable places.

Landlock allows access to a file, or to everything under a folder. Adding, replacing or removing a name takes access
to the folder that holds it. Without a person's yes, that is only given to programs that touch nothing else.
"""

import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from shellquay import Action, ChangedPath, Command, Grade
from shellquay_confine import data
from shellquay_confine.landlock import CREATE, EVERYTHING, REMOVE_FILE, REMOVE_FOLDER, WRITE_FILE, Rule
from shellquay_confine.new_places import NewPlace, new_place
from shellquay_confine.rules import allows, is_within

_NOT_A_FILE = re.compile(r"/dev/(?:std(?:in|out|err)$|fd/|tcp/|udp/)")


@dataclass(frozen=True)
class Need:
    path: str
    access: int
    asks: bool
    """Whether only a person can allow it."""
    change: ChangedPath | None = None


class Needs:
    def __init__(
        self, action: Action, rules: Collection[Rule], functions: Collection[str], *, only_file_programs: bool
    ) -> None:
        self.new_places: list[NewPlace] = []
        self.access: list[Need] = []
        self._script = script = action.script
        self._changes = script.inspection.changes if script.inspection else ()
        self._deleted = {change.path for change in self._changes if change.change == "delete"}
        self._flagged = {
            place for each in action.verdict.findings if each.grade >= Grade.PRIVILEGED for place in each.places or ()
        }
        self._commands = {command.text: command for command in reversed(script.commands)}
        self._functions = functions
        self._only_file_programs = only_file_programs
        self._new_folders: set[str] = set()
        whole = {path for access, _, path in rules if access == EVERYTHING}
        for change in self._changes:
            if not (is_within(os.path.dirname(change.path), whole) or _NOT_A_FILE.match(change.path)):
                self.access += (need for need in self._of(change) if not allows(rules, need.path, need.access))
        for place in self._flagged - {change.path for change in self._changes}:
            if os.path.exists(place) and not is_within(place, whole):
                self.access.append(Need(place, EVERYTHING, asks=True))

    def _of(self, change: ChangedPath) -> Iterator[Need]:
        path, parent = change.path, os.path.dirname(change.path)
        command = self._commands.get(change.excerpt)
        program = command.program if command else ""
        if is_within(parent, self._new_folders):
            return
        if not os.path.lexists(path):
            yield from self._to_create(change, command) if change.change != "delete" else ()
            return
        # A flagged change is asked about, unless it is waived. Of the others, the classifier has passed the overwrites.
        expendable = bool(change.files) and all(file.expendable for file in change.files or ())
        passed = is_within(path, self._flagged) or expendable
        passed = passed or (change.change == "overwrite" and change.existing == "file")
        asks_for_parent = not (passed and self._only_file_programs)
        if change.change == "delete" and program == "mv":
            yield Need(parent, EVERYTHING, asks_for_parent, change)
        elif change.change == "delete" and os.path.isdir(path) and not os.path.islink(path):
            yield Need(parent, REMOVE_FOLDER, False, change)
            yield from [Need(path, EVERYTHING, asks_for_parent, change)] if program != "rmdir" else ()
        elif change.change == "delete":
            yield Need(parent, REMOVE_FILE, asks_for_parent, change)
        elif is_within(path, self._deleted):
            top = min((each for each in self._deleted if is_within(path, [each])), key=len)
            yield Need(os.path.dirname(top), EVERYTHING, not self._only_file_programs, change)
        elif change.change == "create":
            yield from [Need(path, WRITE_FILE, not self._only_file_programs, change)] if program == "touch" else ()
        elif os.path.isdir(path):
            yield Need(path, EVERYTHING, asks_for_parent, change)
        elif change.change == "append":
            yield Need(path, WRITE_FILE, not expendable, change)
        elif command is None or program in data.programs("write_in_place"):
            yield Need(path, EVERYTHING, not passed, change)
        else:
            yield Need(parent, EVERYTHING, asks_for_parent, change)

    def _to_create(self, change: ChangedPath, command: Command | None) -> Iterator[Need]:
        parent = os.path.dirname(change.path)
        while not os.path.lexists(parent):
            parent = os.path.dirname(parent)
        temporary = change.path in self._deleted
        if not temporary and (place := new_place(change, command, self._script, self._functions)):
            self.new_places.append(place)
            self._new_folders.update([place.path] if place.is_folder else [])
        elif not (temporary or self._only_file_programs) and command and command.program in ("ln", "mv"):
            yield Need(parent, CREATE, False, change)
        else:
            yield Need(parent, EVERYTHING, not self._only_file_programs, change)
