"""Takes the secrets out of a file's text, and puts them back.

In between, each secret is a placeholder of four surrogate characters, which no caller's text can hold. So searching
and replacing see only what the caller sees: they can't match part of a secret, or confirm a guess.
"""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import accumulate

from shellquay import MASK_PREFIX, QuayError, Secret, printable, shorten
from shellquay_files.encoding import UNDECODABLE
from shellquay_files.margins import realigned

Find = Callable[[bytes], list[Secret]]
# A fixed first character makes the search ten times as fast.
_FIRST = "\udb00"
PLACEHOLDER = re.compile(_FIRST + "[\ud800-\ud8ff][\ud900-\ud9ff][\uda00-\udaff]")
_MASK_LIKE = re.compile(re.escape(MASK_PREFIX) + r"[\w.:-]*\]?")
# A real mask, also one that was cut short. Other text, such as `[quay-redacted:KIND:TAG]`, only describes one.
_REAL_MASK = re.compile(re.escape(MASK_PREFIX) + r"[a-z][a-z0-9_.-]*(?::[0-9a-f]*)?\]?|.*:[0-9a-f]{6}\]?")
_PREFIX_CHARS = 300
# Command output is searched without these, and the rules count on that.
_INVISIBLE = re.compile(rb"\r(?=\n)|\x1b(?:\[[0-?]{0,40}[ -/]{0,4}[@-~]|\(B)")


def to_utf8(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def from_utf8(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def find_secrets(data: bytes, find: Find) -> list[Secret]:
    """Search as if there were no carriage returns or colour codes, and give the offsets in `data`."""
    plain = _INVISIBLE.sub(b"", data) if b"\x1b" in data else data.replace(b"\r\n", b"\n")
    secrets = find(plain.replace(b"\r", b"\n"))
    if len(plain) == len(data) or not secrets:
        return secrets
    gaps = [match.span() for match in _INVISIBLE.finditer(data)]
    removed = [0, *accumulate(end - start for start, end in gaps)]
    places = [start - before for (start, _), before in zip(gaps, removed, strict=False)]
    return [
        Secret(start + removed[bisect_right(places, start)], end + removed[bisect_left(places, end)], kind)
        for start, end, kind in secrets
    ]


def without_overlaps(secrets: list[Secret]) -> list[Secret]:
    result: list[Secret] = []
    for each in sorted(secrets):
        if result and each.start < result[-1].end:
            result[-1] = result[-1]._replace(end=max(each.end, result[-1].end))
        else:
            result.append(each)
    return result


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
                new = _FIRST + "".join(chr(0xD800 + 256 * at + byte) for at, byte in enumerate(number))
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
        return b"".join(piece for piece, _ in self.pieces(hidden, self.values))

    def pieces(self, hidden: str, values: Mapping[str, bytes]) -> Iterator[tuple[bytes, bool]]:
        """The parts of the text with `values` put in, and whether each is a secret."""
        done = 0
        for match in PLACEHOLDER.finditer(hidden) if values else ():
            yield to_utf8(hidden[done : match.start()]), False
            value = values[match[0]]
            yield self._aligned(value, match) if b"\n" in value else value, True
            done = match.end()
        yield to_utf8(hidden[done:]), False

    def with_placeholders(self, text: str, *, to_write: bool) -> str:
        """A caller's text with placeholders for this file's masks. Text `to_write` may have no other masks."""

        def resolve(match: re.Match[str]) -> str:
            mask = match[0]
            # A mask's kind depends on what the server knew when it was read, so only its tag counts.
            meanings = [*self._by_tag.get(_tag(mask), ()), *([mask] if mask in self._literal else ())]
            if len(meanings) == 1 or not (meanings or (to_write and _REAL_MASK.fullmatch(mask))):
                return meanings[0] if meanings else mask
            problem = (
                "could stand for two different texts in this file. Use edit_file, and leave it out of old and new"
                if meanings
                else "stands for no secret that is now in this file. A mask can only be written back to the file that "
                "it was read from. To put a secret elsewhere, ask the user"
            )
            raise QuayError("redacted_text_refused", f"Nothing was written: {shorten(printable(mask), 80)} {problem}.")

        return _MASK_LIKE.sub(resolve, text)

    def check_none_replaced_by_text(self, edited: str) -> None:
        """Text that only looks like a mask must not take a secret's place."""
        if edited.count(MASK_PREFIX) > self.hidden.count(MASK_PREFIX) and (
            lost := Counter(PLACEHOLDER.findall(self.hidden)) - Counter(PLACEHOLDER.findall(edited))
        ):
            problem = f"text that is no real mask would replace {self._masks[next(iter(lost))]}"
            raise QuayError("redacted_text_refused", f"Nothing was written: {problem}. Copy each mask exactly.")

    def _aligned(self, value: bytes, match: re.Match[str]) -> bytes:
        """A secret of several lines, for the place where it now stands."""
        prefix, earlier = _prefix(match), self._prefixes[match[0]]
        if prefix in earlier:
            return value
        if (aligned := realigned(value, next(iter(earlier)), prefix)) is None:
            raise QuayError(
                "redacted_text_refused",
                f"Nothing was written: {self._masks[match[0]]} stands for several lines, and it is unclear how the "
                "others should start. Keep the text before it on its line, or ask the user to make this change.",
            )
        return aligned

    @cached_property
    def _prefixes(self) -> dict[str, dict[str, None]]:
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for match in PLACEHOLDER.finditer(self.hidden):
            found[match[0]][_prefix(match)] = None
        return found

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


def _prefix(match: re.Match[str]) -> str:
    """The text before a placeholder on its line."""
    return match.string[max(0, match.start() - _PREFIX_CHARS) : match.start()].rpartition("\n")[2]


def _tag(mask: str) -> str:
    return mask.rpartition(":")[2]
