"""Takes the secrets out of a file's text, and puts them back.

In between, each secret is a placeholder of three surrogate characters, which no caller's text can hold. So searching
and replacing see only what the caller sees: they can't match part of a secret, or confirm a guess.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate

from shellquay import MASK_PREFIX, QuayError, Secret, printable, shorten
from shellquay_files.encoding import UNDECODABLE

Find = Callable[[bytes], list[Secret]]
PLACEHOLDER = re.compile("[\ud800-\ud8ff][\ud900-\ud9ff][\uda00-\udaff]")
_MASK_LIKE = re.compile(re.escape(MASK_PREFIX) + r"[\w.:-]*\]?")
# Command output is searched without these, and the rules count on that.
_INVISIBLE = re.compile(rb"\r(?=\n)|\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\(B)")


def to_utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def from_utf8(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def find_secrets(data: bytes, find: Find) -> list[Secret]:
    """Search as if there were no carriage returns or colour codes, and give the offsets in `data`."""
    plain = _INVISIBLE.sub(b"", data) if b"\x1b" in data else data.replace(b"\r\n", b"\n")
    secrets = find(plain)
    if len(plain) == len(data) or not secrets:
        return secrets
    gaps = [match.span() for match in _INVISIBLE.finditer(data)]
    removed = [0, *accumulate(end - start for start, end in gaps)]
    places = [start - before for (start, _), before in zip(gaps, removed, strict=False)]
    return [
        Secret(start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)], kind)
        for start, end, kind in secrets
    ]


class FileSecrets:
    """The secrets of one version of one file."""

    def __init__(self, text: str, find: Find, mask_of: Callable[[bytes, str], bytes]) -> None:
        self.values: dict[str, bytes] = {}
        """By placeholder."""
        self._masks: dict[str, str] = {}
        data, parts, done = to_utf8(text), [], 0
        placeholders: dict[bytes, str] = {}
        for start, end, kind in find_secrets(data, find):
            if (value := data[start:end]) not in placeholders:
                number = len(placeholders).to_bytes(3)
                new = "".join(chr(0xD800 + 256 * at + byte) for at, byte in enumerate(number))
                placeholders[value], self.values[new] = new, value
                self._masks[new] = mask_of(value.replace(b"\r\n", b"\n"), kind).decode()
            parts += [from_utf8(data[done:start]), placeholders[value]]
            done = end
        self.hidden = "".join(parts) + from_utf8(data[done:]) if parts else text
        """The text, with placeholders."""

    def shown(self, hidden: str) -> str:
        """As the caller sees it."""
        if hidden.isascii():
            return hidden
        return UNDECODABLE.sub("\ufffd", PLACEHOLDER.sub(lambda match: self._masks[match[0]], hidden))

    def restored(self, hidden: str) -> bytes:
        """With the real values, as UTF-8."""
        return b"".join(piece for piece, _ in self.pieces(hidden))

    def pieces(self, hidden: str) -> Iterator[tuple[bytes, re.Match[str] | None]]:
        """The parts of the restored text, each with its placeholder if it is a secret."""
        done = 0
        for match in PLACEHOLDER.finditer(hidden) if self.values else ():
            yield to_utf8(hidden[done : match.start()]), None
            yield self.values[match[0]], match
            done = match.end()
        yield to_utf8(hidden[done:]), None

    def with_placeholders(self, text: str, *, to_write: bool) -> str:
        """A caller's text with placeholders for this file's masks. Text `to_write` may have no other masks."""

        def resolve(match: re.Match[str]) -> str:
            mask = match[0]
            # A mask's kind depends on what the server knew when it was read, so only its tag counts.
            meanings = [*self._by_tag.get(_tag(mask), ()), *([mask] if mask in self._literal else ())]
            if len(meanings) == 1 or not (meanings or to_write):
                return meanings[0] if meanings else mask
            problem = (
                "could stand for two different texts in this file. Use edit_file, and leave it out of old and new"
                if meanings
                else "stands for no secret that is now in this file. A mask can only be written back to the file that "
                "it was read from. To put a secret elsewhere, ask the user"
            )
            raise QuayError("redacted_text_refused", f"Nothing was written: {shorten(printable(mask), 80)} {problem}.")

        return _MASK_LIKE.sub(resolve, text)

    @cached_property
    def _by_tag(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for placeholder, mask in self._masks.items():
            found[_tag(mask)].append(placeholder)
        return found

    @cached_property
    def _literal(self) -> set[str]:
        """Text in the file that only looks like a mask."""
        return set(_MASK_LIKE.findall(self.hidden))


def _tag(mask: str) -> str:
    return mask.rpartition(":")[2]
