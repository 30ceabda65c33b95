"""Finding secrets. Core does the masking, so that redactors combine in any order."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, TypeVar, cast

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


class Redactor(ABC):
    @abstractmethod
    def find(self, data: bytes) -> Iterable[Secret]:
        """Yield the secrets in `data`, in any order; they may overlap.

        `data` is a whole text, or a window of a long stream with `CONTEXT_BYTES` more on each side
        of the part that will be shown. It need not be valid UTF-8. Several threads may call this at once.
        """

    def secret_values(self, variables: Mapping[str, str]) -> Iterable[str]:
        """Pick the secrets among a shell's variables. Core masks those wherever they appear later."""
        return ()
