"""The edits of one `install` or `uninstall`. All are checked before the first is made."""

import shlex
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from shellquay import printable
from shellquay_clients import claude_code
from shellquay_clients.config_file import ConfigFile


@dataclass(frozen=True)
class Edit:
    file: ConfigFile
    done: str
    planned: str
    """What a dry run prints. It has only our own keys, since the rest of the file may contain credentials."""
    content: Callable[[ConfigFile], bytes] | None = None
    """Returns the new content, given the file as any earlier edit has left it."""
    steps: Sequence[list[str]] = ()
    """Or the commands of Claude Code that make the edit."""


@dataclass
class Plan:
    edits: list[Edit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    delete_empty_in: Path | None = None
    """A project's folder, in which files and folders that the edits leave empty are deleted."""

    async def carry_out(self, backups: Path, dry_run: bool) -> None:
        for edit in self.edits:
            if edit.content:
                edit.content(edit.file)
                edit.file.check_writable()
        await (self._show() if dry_run else self._apply(backups))
        for note in self.notes:
            print_status(note)

    async def _show(self) -> None:
        for edit in self.edits:
            for step in edit.steps:
                print(printable(f"Would run: claude {shlex.join(step[1:6])}{' …' if step[6:] else ''}"))
            print(printable(edit.planned, keep="\n"))

    async def _apply(self, backups: Path) -> None:
        edited: set[Path] = set()
        for edit in self.edits:
            file = edit.file.read_again()
            if file.path not in edited and (backup := file.back_up(backups)):
                print_status(f"Backed up {file.path} to {backup}.")
            edited.add(file.path)
            if edit.content:
                file.write(edit.content(file))
            for step in edit.steps:
                await claude_code.run(step)
            print_status(edit.done)
        for file in {edit.file.path: edit.file for edit in self.edits}.values():
            self._delete_if_empty(file)

    def _delete_if_empty(self, file: ConfigFile) -> None:
        project, path = self.delete_empty_in, file.path
        if project and project in path.parents and not path.is_symlink() and file.read_again().is_empty:
            with suppress(OSError):  # A folder that has other files stays.
                path.unlink()
                for folder in path.parents[: path.parents.index(project)]:
                    folder.rmdir()


def print_status(text: str) -> None:
    print(printable(text), file=sys.stderr)
