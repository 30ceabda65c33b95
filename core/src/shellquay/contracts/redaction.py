"""Finding secrets. Core does the masking, so that redactors combine in any order."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import NamedTuple

MASK_PREFIX = "[quay-redacted:"
CONTEXT_BYTES = 64 * 1024


class Secret(NamedTuple):
    """The bytes `data[start:end]`, to be shown as `[quay-redacted:KIND]`."""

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
