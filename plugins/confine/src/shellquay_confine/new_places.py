"""Creating a command's new file or folder before it starts, since a rule needs an existing path."""

import os
import re
import shlex
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from shellquay import ChangedPath, Command, Script, ShellState
from shellquay_confine import data
from shellquay_confine.rules import parents, rules_for

_REMEMBERED = 1000
_PLAIN_CP_OPTION = re.compile(r"-[aLPpRrv]+|--(?:archive|recursive|verbose)?")
_NOCLOBBER = re.compile(r"(?<!\+o )noclobber|set -\w*C")
# These options make a program fail, skip its work or lose a mode if the place is already there.
_MINDS_EXISTING = {
    "mkdir": re.compile(r"-\w*m|--mode"),
    "git": re.compile(r"bundle$"),  # It writes a lock file beside the bundle, and renames that.
    "wget": re.compile(r"-nc|--no-clobber"),
    "curl": re.compile(r"--no-clobber|--skip-existing|-z|--time-cond"),
}


@dataclass
class NewPlace:
    path: str
    is_folder: bool
    program: str
    option: str = ""
    """What `program` must be given, so that it behaves as if the place were not there yet."""
    _untouched_ns: int | None = None

    def create(self) -> bool:
        """If this fails, the command fails in the same way, and says why."""
        try:
            if self.is_folder:
                os.makedirs(self.path)
            else:
                # `go build` keeps the mode of a file that it finds.
                os.close(os.open(self.path, os.O_CREAT | os.O_EXCL, 0o777 if self.program == "go" else 0o666))
            # The file system's clock is coarse, so a write just after this might leave the time as it is.
            os.utime(self.path, (time.time() - 2,) * 2)
            self._untouched_ns = os.stat(self.path).st_mtime_ns
        except OSError:
            return False
        return True

    def remove_if_unused(self, *, ran: bool) -> None:
        """An empty folder is all that mkdir leaves, so there it shows nothing."""
        with suppress(OSError):
            found = os.lstat(self.path)
            if self.is_folder and self._untouched_ns and not (ran and self.program == "mkdir"):
                os.rmdir(self.path)
            elif found.st_mtime_ns == self._untouched_ns and not found.st_size and not self.is_folder:
                os.unlink(self.path)


class CreatedPlaces:
    """The latest places that were made for commands. A later command may add to one, or move it, without asking."""

    def __init__(self) -> None:
        self._inodes: dict[str, int] = {}

    def add(self, paths: Iterable[str]) -> None:
        self._inodes |= {path: inode for _, inode, path in rules_for(paths)}
        while len(self._inodes) > _REMEMBERED:
            del self._inodes[next(iter(self._inodes))]

    def __contains__(self, path: str) -> bool:
        enclosing = [each for each in (path, *parents(path)) if each in self._inodes]
        return any(self._inodes.get(each) == inode for _, inode, each in rules_for(enclosing))


def new_place(change: ChangedPath, command: Command | None, script: Script, shell: ShellState) -> NewPlace | None:
    """None if the command could notice that the place was made for it. No `command` stands for a redirection."""
    name = os.path.basename(change.path)
    if any(each.program in ("[", "[[", "test") and name in " ".join(each.args) for each in script.commands):
        return None
    program, args = (command.program, command.args) if command else ("", ())
    if program in _MINDS_EXISTING and any(map(_MINDS_EXISTING[program].match, args)):
        return None
    settings = " ".join([shell.options, *(each.text for each in script.commands if each.program in ("set", "setopt"))])
    if command is None and _NOCLOBBER.search(settings):
        return None
    option = ""
    if program == "mkdir":
        option = "" if {"-p", "--parents"}.intersection(args) else "-p"
    elif program == "cp" and all(_PLAIN_CP_OPTION.fullmatch(arg) for arg in args if arg.startswith("-")):
        option = "-T" if change.makes_folder else "-p"
    elif command and (not data.is_listed(command, "accept_empty")):
        return None
    # A shell function gives the option, and only a direct call by the command's own text goes through that.
    direct = (
        command and not command.wrappers and command.text.startswith(program) and command.text in script.source.text
    )
    return (
        NewPlace(change.path, change.makes_folder, program, option)
        if (direct and program not in shell.functions) or not option
        else None
    )


def shell_functions(places: Sequence[NewPlace]) -> dict[str, str]:
    """Bodies for mkdir and cp, which add the option to the call that fills one of the places."""
    checks: dict[str, list[str]] = {}
    for place in filter(lambda place: place.option, places):
        path = shlex.quote(place.path)
        test = f'[ "$__sq_x" -ef {path} ]'
        if place.program == "cp" and place.is_folder:
            test += f' && [ -z "$(command ls -A {path})" ]'
        elif place.program == "cp":
            test = f'{{ {test} || [ "$__sq_x" -ef {shlex.quote(os.path.dirname(place.path))} ]; }} && [ ! -s {path} ]'
        checks.setdefault(place.program, []).append(f'if {test}; then set -- {place.option} "$@"; break; fi;')
    return {name: f'for __sq_x do {" ".join(tests)} done; command {name} "$@"' for name, tests in checks.items()}
