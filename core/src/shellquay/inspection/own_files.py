"""Remembers the files that a session has visibly made."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice

from shellquay.inspection.probe import Probe

_MAX_ENTRIES = 20_000
_MAX_TEMPORARY_FOLDERS = 50


class OwnFiles:
    """Files are known by their version, so one that anybody changes is no longer found here."""

    def __init__(self) -> None:
        self.entries: dict[str, None] = {}
        """The versions of files, and the paths of folders, oldest first."""
        self.temporary_folders: tuple[str, ...] = ()

    def add(self, probe: Probe, variables: Mapping[str, str], *, only_temporary: bool) -> None:
        """Take in all that the probe has listed."""
        for found in (found for answer in probe.facts.values() for found in answer or ()):
            is_temporary = probe.user.is_temporary(found.path, variables)
            if found.existing is None or found.files is None or (only_temporary and not is_temporary):
                continue
            self.entries |= {probe.versions.get(file.path, file.path): None for file in found.files}
            if found.existing == "folder":
                self.entries[found.path] = None
                if is_temporary and found.path not in self.temporary_folders:
                    self.temporary_folders = (*self.temporary_folders, found.path)[-_MAX_TEMPORARY_FOLDERS:]
        if (excess := len(self.entries) - _MAX_ENTRIES) > 0:
            self.entries = dict.fromkeys(islice(self.entries, excess, None))


def made_by_mktemp(names: Sequence[str], texts: Iterable[str], cwd: str) -> set[str]:
    """The paths that a command's `mktemp`s made, found in its output and its new variables."""
    if not names:
        return set()
    pattern = re.compile(rf"(?:.*/)?(?:{'|'.join(names)})")
    paths = {posixpath.join(cwd, text) for text in texts if pattern.fullmatch(text)}
    # With more matches than that, the command has also listed somebody else's.
    return paths if len(paths) <= len(names) else set()
