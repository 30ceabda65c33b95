"""The `text` filter of `history`."""

import re

from shellquay import QuayError
from shellquay_audit import records
from shellquay_audit.records import Record

SEARCHED_FIELDS = frozenset({"command", "stdout", "stderr", "message"})
MAX_CHARS = 4000


class TextSearch:
    """Finds literal text in any case.

    The text is never masked or quoted in an error. Either would turn a correct guess into the mask of the secret.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_CHARS:
            raise QuayError("invalid_arguments", f"text can have at most {MAX_CHARS:,} characters.")
        self._folded = text.casefold()
        # Stored lines are ASCII, in which the two cases of any other letter are unrelated escape sequences.
        self._literal = max((_stored(run) for run in re.split(r"[^\x00-\x7f]", text)), key=len)
        self._pattern = None if text.isascii() else re.compile(b"".join(map(_any_case, text)))

    def may_be_in(self, lines: bytes) -> bool:
        lowered = lines.lower()
        return self._literal in lowered and (self._pattern is None or self._pattern.search(lowered) is not None)

    def matches(self, entry: Record) -> bool:
        return any(self._folded in entry.get(name, "").casefold() for name in SEARCHED_FIELDS)


def _stored(text: str) -> bytes:
    return records.encode(text)[1:-1].lower()


def _any_case(character: str) -> bytes:
    forms = {_stored(form) for form in (character, character.lower(), character.upper(), character.casefold())}
    return b"(?:%b)" % b"|".join(map(re.escape, sorted(forms)))
