"""Secret values that the server has seen, such as those of a shell's variables."""

import base64
import json
from bisect import bisect
from collections.abc import Collection, Iterator, Sequence
from os.path import commonprefix
from urllib.parse import quote_from_bytes
from weakref import WeakSet

from shellquay.contracts.redaction import Secret, WeakValue
from shellquay.regexes import regex

MIN_BYTES = 4
MAX_VALUES = 4096
# A longer value is kept in pieces, so that a window which holds only part of it is still masked.
PIECE_BYTES = 512
MAX_PIECES = 256
# A truncated value is recognised by this many bytes of its start or end.
END_BYTES = 8
_INDEX_SIZE_RATIO = 16

# What can follow a truncated value: nothing, a column's padding, a quote, an ellipsis, or a pager's mark at the edge.
_CUT = regex(rb"""\Z|[\s\0"'\xe2\xa6]|\.\.|[<>+$~*](?!\S)""")
# pytest can shorten a value twice, which leaves a part of its middle.
_AFTER_ELLIPSIS = regex(rb"""\.\.\.((?:(?!\.\.\.)[^\s"']){4,512}+)""")
_WORDS = regex(rb"[\W_]*+(?:(?:[a-z]{5,}+\d|(?:[A-Z][a-z]{2,}+){2,}+|[A-Z]?[a-z]++|[A-Z]++|\d++)(?:[\W_]++|\Z))*+")


class Holder:
    """Values that are not forgotten while this object lives."""

    def __init__(self) -> None:
        self.values: dict[str, Collection[bytes]] = {}
        """By the name of their variable, or the path of their file."""


class KnownValues:
    """The values that a `Holder` has, and at least the latest `limit` others."""

    KIND = "known-value"

    def __init__(self, limit: int | None = None) -> None:
        self._limit = limit or MAX_VALUES
        self._values: dict[bytes, list[bytes]] = {}
        """The forms of each value, least recently added first."""
        self._holders: WeakSet[Holder] = WeakSet()
        self._forget_at = self._limit
        self._unindexed: dict[bytes, list[bytes]] = {}
        self._indexes: tuple[Index, ...] = ()
        """Largest first. New values go into a small one, so that adding a value doesn't rebuild them all."""

    def holder(self) -> Holder:
        self._holders.add(holder := Holder())
        return holder

    def add(self, value: bytes) -> None:
        for piece in _pieces(value):
            forms = self._values.pop(piece, None)
            # A value that one source gives as weak and another doesn't is masked everywhere.
            if forms is None or (isinstance(forms[0], WeakValue) and not isinstance(piece, WeakValue)):
                self._unindexed.pop(piece, None)
                forms = self._unindexed[piece] = _forms(piece)
            self._values[piece] = forms
        if len(self._values) > self._forget_at:
            self._forget()

    def _forget(self) -> None:
        """This rebuilds the index, so it is done for many values at a time."""
        groups = [group for holder in self._holders for group in holder.values.values()]
        held = {piece for group in groups for value in group for piece in _pieces(value)}
        if forgotten := [piece for piece in self._values if piece not in held][: -self._limit]:
            for piece in forgotten:
                del self._values[piece]
            self._indexes, self._unindexed = (), dict(self._values)
        self._forget_at = len(self._values) * 5 // 4

    def indexes(self) -> "Sequence[Index]":
        """A snapshot of the values, which another thread may search with while more are added."""
        if values := self._unindexed:
            kept = list(self._indexes)
            while kept and len(kept[-1].values) < _INDEX_SIZE_RATIO * len(values):
                values = kept.pop().values | values
            self._indexes, self._unindexed = (*kept, Index(values)), {}
        return self._indexes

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


class Index:
    def __init__(self, values: dict[bytes, list[bytes]]) -> None:
        from ahocorasick_rs import BytesAhoCorasick

        self.values = values
        forms = [form for forms in values.values() for form in forms]
        self._weak = {number: form for number, form in enumerate(forms) if isinstance(form, WeakValue)}
        strong = (forms[0] for forms in values.values() if not isinstance(forms[0], WeakValue))
        self._forwards = sorted(value for value in strong if len(value) > END_BYTES)
        self._backwards = sorted(value[::-1] for value in self._forwards)
        heads = {value[:END_BYTES] for value in self._forwards}
        tails = {value[-END_BYTES:] for value in self._forwards}
        self._first_head, self._first_tail = len(forms), len(forms) + len(heads)
        self._search = BytesAhoCorasick([*forms, *heads, *tails]).find_matches_as_indexes

    @classmethod
    def of(cls, values: Collection[bytes]) -> "Index":
        return cls({piece: _forms(piece) for value in values for piece in _pieces(value)})

    def find(self, data: bytes) -> list[Secret]:
        matches = self._search(data, overlapping=True)
        return [Secret(start, end, KnownValues.KIND) for start, end in self._spans(data, matches)] if matches else []

    def _spans(self, data: bytes, matches: list[tuple[int, int, int]]) -> Iterator[tuple[int, int]]:
        whole = [
            (start, end)
            for number, start, end in matches
            if number < self._first_head
            and (number not in self._weak or self._weak[number].is_secret_at(data, start, end))
        ]
        yield from whole
        starts, ends = {start for start, _ in whole}, {end for _, end in whole}
        for number, start, end in matches:
            if number >= self._first_tail:
                before = b"" if end in ends else data[max(0, end - 2 * PIECE_BYTES) : end]
                if before and (length := _cut_length(before[::-1], self._backwards, -1)):
                    yield end - length, end
            elif number >= self._first_head:
                after = b"" if start in starts else data[start : start + 2 * PIECE_BYTES]
                if after and (length := _cut_length(after, self._forwards, 1)):
                    yield start, start + length
                    if (more := _AFTER_ELLIPSIS.match(after, length)) and self._continues(after[:length], more[1]):
                        yield start + more.start(1), start + more.end(1)

    def _continues(self, head: bytes, part: bytes) -> bool:
        """Whether `part` is further on in the value that starts with `head`."""
        at = bisect(self._forwards, head)
        return any(value.startswith(head) and part in value[len(head) :] for value in self._forwards[at : at + 1])


def _cut_length(text: bytes, values: list[bytes], direction: int) -> int:
    """How much of one of the sorted values `text` starts with, if it is truncated there and is not ordinary words."""
    at = bisect(values, text)
    nearest = values[max(0, at - 1) : at + 1]
    length, value = max((len(commonprefix([text, value])), value) for value in nearest)  # noqa: RUF071
    # The character that marks the truncation can happen to equal the value's next byte.
    if not (_CUT.match(text, length) or _CUT.match(text, length - 1)):
        return 0
    if not _WORDS.fullmatch(text[:length][::direction]):
        return length
    # Ordinary words need a longer match: `shop-production` may be a host's name as well as a password's start.
    inside_word = value[length - 1 : length + 1].isalnum()
    return length if length >= 10 and (inside_word or 4 * length >= 3 * len(value)) else 0


def _pieces(value: bytes) -> list[bytes]:
    """The last piece takes the remainder, so that none is short enough to match by chance."""
    if isinstance(value, WeakValue) and MIN_BYTES <= len(value) <= PIECE_BYTES:
        return [value]
    # Cleaning has removed carriage returns from the output that is searched.
    value = value.replace(b"\r\n", b"\n").strip()
    if len(value) < MIN_BYTES:
        return []
    starts = range(0, max(1, len(value) - PIECE_BYTES + 1), PIECE_BYTES)
    return [value[start : None if start == starts[-1] else start + PIECE_BYTES] for start in starts[:MAX_PIECES]]


def _forms(value: bytes) -> list[bytes]:
    """The value, and how JSON, a traceback, a URL, `set -x` and `base64` would print it."""
    text = value.decode(errors="replace")
    forms = {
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
    if 12 <= len(value) <= 128 and not isinstance(value, WeakValue):
        # After other text, as in `user:password`, the groups of three bytes can start in two more places.
        forms |= {base64.b64encode(bytes(at) + value)[at + 1 : (at + len(value)) * 4 // 3] for at in (1, 2)}
    return [value, *(forms - {value})]
