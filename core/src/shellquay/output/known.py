"""Secret values that the server has seen, such as those of a shell's variables."""

import base64
import json
from collections.abc import Callable
from urllib.parse import quote_from_bytes

from shellquay.contracts.redaction import Secret

MIN_BYTES = 4
MAX_VALUES = 4096
# A longer value is kept in pieces, so that a window which holds only part of it is still masked.
PIECE_BYTES = 512
MAX_PIECES = 256


class KnownValues:
    KIND = "known-value"

    def __init__(self) -> None:
        self._values: dict[bytes, list[bytes]] = {}
        """The forms of each value, least recently added first."""
        self._search: Callable[[bytes], list[tuple[int, int, int]]] | None = None

    def add(self, value: bytes) -> None:
        # Cleaning has removed carriage returns from the output that is searched.
        value = value.replace(b"\r\n", b"\n").strip()
        if len(value) < MIN_BYTES:
            return
        for piece in _pieces(value)[:MAX_PIECES]:
            forms = self._values.pop(piece, None)
            if forms is None:
                forms, self._search = _forms(piece), None
            self._values[piece] = forms
            if len(self._values) > MAX_VALUES:
                del self._values[next(iter(self._values))]

    def find(self, data: bytes) -> list[Secret]:
        if not self._values:
            return []
        if self._search is None:
            from ahocorasick_rs import BytesAhoCorasick, MatchKind

            forms = [form for forms in self._values.values() for form in forms]
            self._search = BytesAhoCorasick(forms, MatchKind.LeftmostLongest).find_matches_as_indexes
        matches = self._search(data)
        return [Secret(start, end, self.KIND) for _, start, end in matches] if matches else []

    def begun(self, data: bytes) -> int:
        """The length of the longest start of a known value that `data` ends with."""
        longest = 0
        for value in self._values:
            tail = data[1 - len(value) :]
            at = tail.find(value[:2])
            while at >= 0 and not value.startswith(tail[at:]):
                at = tail.find(value[:2], at + 1)
            if at >= 0:
                longest = max(longest, len(tail) - at)
        return longest


def _pieces(value: bytes) -> list[bytes]:
    """The last piece takes the remainder, so that none is short enough to match by chance."""
    starts = range(0, max(1, len(value) - PIECE_BYTES + 1), PIECE_BYTES)
    return [value[start : None if start == starts[-1] else start + PIECE_BYTES] for start in starts]


def _forms(value: bytes) -> list[bytes]:
    """The value, and how JSON, a traceback, a URL, `set -x` and `base64` would print it."""
    text = value.decode(errors="replace")
    forms = {
        value,
        json.dumps(text)[1:-1].encode(),
        repr(text)[1:-1].encode(),
        quote_from_bytes(value, safe="").encode(),
        value.replace(b"'", b"'\\''"),
    }
    if len(value) >= 9:
        # The last characters depend on what follows the value, and `base64` wraps its lines at 76.
        whole_groups = base64.b64encode(value[: len(value) // 3 * 3])
        forms |= {base64.b64encode(value), base64.b64encode(value + b"\n")}
        forms |= {line for at in range(0, len(whole_groups), 76) if len(line := whole_groups[at : at + 76]) >= 12}
    return list(forms)
