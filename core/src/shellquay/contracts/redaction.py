"""Finding secrets. Core does the masking, so that redactors combine in any order."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, TypeVar, cast

from shellquay.contracts.actions import CommandAction

MASK_PREFIX = "[quay-redacted:"
CONTEXT_BYTES = 64 * 1024
T = TypeVar("T")


class _MaskedText(str):
    __slots__ = ()


class _MaskedList(list[Any]):
    __slots__ = ()


class _MaskedDict(dict[Any, Any]):
    __slots__ = ()


_MARKED: dict[type, type] = {str: _MaskedText, list: _MaskedList, dict: _MaskedDict}
_MARKS = tuple(_MARKED.values())


def mark_masked(value: T) -> T:
    """Mark a string, list or dict that dispatch is not to search: it is masked already, or is an id that we made.

    The strings that `Masker` returns have this mark. Anything that is built from a marked string loses it, but a
    list or dict keeps it, so don't change one afterwards.
    """
    marked = _MARKED.get(type(value))
    return cast(T, marked(value)) if marked else value


def is_masked(value: object) -> bool:
    return isinstance(value, _MARKS)


class Secret(NamedTuple):
    """The bytes `data[start:end]`, to be shown as `[quay-redacted:KIND:TAG]`."""

    start: int
    end: int
    kind: str


class WeakValue(bytes):
    """A secret value that also occurs in ordinary text, such as a word. It is masked only where it says so."""

    def is_secret_at(self, data: bytes, start: int, end: int) -> bool:
        """Whether to mask `data[start:end]`, which equals this value. Several threads may call this at once."""
        return True


class FoundSecrets(NamedTuple):
    spans: Sequence[Secret] = ()
    """To be masked in this text, besides what `Redactor.find` finds."""
    values: Sequence[bytes] = ()
    """To be masked from now on, wherever they appear."""


class FileRequest(NamedTuple):
    """Files for core to read from a command's host."""

    kind: Literal["file", "sudo", "glob", "some", "project"]
    """`file` is one file, or a folder's `folder_files`. `sudo` is the same, with `sudo -n` if it is unreadable.

    `glob` is a shell pattern, and `some` is one whose first 16 matches are enough. `project` is the `folder_files` of
    the folder, of the three above it, and of the rest up to its work tree's root. What `file`, `sudo` and `glob` find
    brings the `project` of its folder with it.
    """
    folder: str
    """An absolute path, `~`, or `.` for the folder that the command has ended in."""
    name: str = ""
    """Relative to the folder."""


class SecretSources:
    """Where one command may get secrets from. Override what you need."""

    files: Sequence[FileRequest] = ()
    """Read before the command, and again after it unless it is `safe`. The first ones win if a limit is reached."""
    files_after: Sequence[FileRequest] = ()
    """Read only after it."""
    folder_files: Sequence[str] = ()
    """Shell patterns without blanks, for the files to read in a folder."""
    streams: Collection[int] = ()
    """The streams to pass through `find_in_output`: 0 for stdout, and 1 for stderr."""
    hint: str = ""
    """For the command's result. It is read after each `find_in_output`."""
    partly_read: Container[str] = ()
    """Core fills this in: the paths of files that are too long to be read whole."""

    def find_in_output(self, stream: int, data: bytes, files: Mapping[str, Collection[bytes]]) -> FoundSecrets:
        """Gets a stream's whole lines, in order. `files` has the secret values of each file that was read."""
        return FoundSecrets()

    def values_in_file(self, path: str, data: bytes) -> Iterable[bytes]:
        """Pick the secrets that this command has put into a file."""
        return ()

    def values_in_variable(self, name: str, value: str) -> Iterable[bytes]:
        """Pick the secrets that this command has put into a variable. It is asked when the command has ended."""
        return ()


class Redactor(ABC):
    @abstractmethod
    def find(self, data: bytes) -> Iterable[Secret]:
        """Yield the secrets in `data`, in any order; they may overlap.

        `data` is a whole text, or a window of a long stream with `CONTEXT_BYTES` more on each side
        of the part that will be shown. It need not be valid UTF-8. Several threads may call this at once.
        """

    def secret_values(self, variables: Mapping[str, str]) -> Iterable[str | WeakValue]:
        """Pick the secrets among a shell's variables. Core masks those wherever they appear later."""
        return ()

    def values_in_masked(self, text: bytes, kind: str) -> Iterable[bytes]:
        """Pick the values to remember from a secret that is being masked in output. It may run on any thread."""
        return ()

    def find_in_file(self, path: str, data: bytes) -> FoundSecrets:
        """Pick the secrets of a host's file. `data` is its text in UTF-8, or the start of a long one."""
        return FoundSecrets()

    def sources(self, action: CommandAction) -> SecretSources | None:
        """Say where a command that is about to run may get secrets from. Does no I/O."""
        return None
