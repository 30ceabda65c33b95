"""Edits JSON that may contain comments and trailing commas, changing as little of the text as possible.

Comments are replaced with spaces before parsing, so offsets from the standard parser are valid in the original text.
"""

import json
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from shellquay import regex

# These also match an unclosed string or comment. Otherwise the search would restart inside it, and take quadratic
# time.
_STRING = r'"(?:[^"\\]++|\\.)*+"?'
_COMMENT = rf"({_STRING})|//[^\r\n]*|/\*.*?\*/|(/\*.*)"
_TRAILING_COMMA = rf"({_STRING})|,(?=\s*[\]}}])"


class _Member(NamedTuple):
    key: str | int
    """In an array, the index."""
    start: int
    value_start: int
    end: int
    comma: int | None


def parse(text: str) -> Any:
    plain = _blank(_TRAILING_COMMA, _blank(_COMMENT, text))
    return json.loads(plain) if plain.strip() else {}


def put(text: str, path: Sequence[str | int], value: Any) -> str:
    """Set the value at `path`, creating any missing parent objects. An index past an array's end appends."""
    if not _blank(_COMMENT, text).strip():
        text = (text.rstrip() + "\n{}\n").lstrip()
    source = _Source(text)
    opening = source.root
    for depth, key in enumerate(path):
        member = source.find(opening, key)
        if member is None:
            for inner in reversed(path[depth + 1 :]):
                value = {inner: value}
            return source.append(opening, key, value)
        opening = member.value_start
    assert member is not None
    return text[:opening] + source.render(value, source.indent_at(member.start)) + text[member.end :]


def remove(text: str, path: Sequence[str | int]) -> str:
    """Remove the member at `path`, which must exist."""
    source = _Source(text)
    parent = value_start = source.root
    for key in path:
        member = source.find(value_start, key)
        assert member is not None
        parent, value_start = value_start, member.value_start
    assert member is not None
    members, _ = source.members(parent)
    before, after = text[: member.start], text[member.end :]
    if member.comma is not None:
        after = text[member.end : member.comma] + text[member.comma + 1 :]
    elif len(members) > 1 and (comma := members[-2].comma):
        before = before[:comma] + before[comma + 1 :]
    before = before.rstrip(" \t")
    return (before.removesuffix("\n") if after.startswith("\n") else before) + after


def _blank(pattern: str, text: str) -> str:
    return regex(pattern, re.S).sub(lambda found: found[0] if found.lastindex else re.sub(".", " ", found[0]), text)


class _Source:
    def __init__(self, text: str) -> None:
        self._text = text
        self._uncommented = _blank(_COMMENT, text)
        self._plain = _blank(_TRAILING_COMMA, self._uncommented)
        self.root = self._skip_whitespace(0)
        members, _ = self.members(self.root)
        self._indent_unit = (self.indent_at(members[0].start) if members else "") or "  "

    def members(self, opening: int) -> tuple[list[_Member], int]:
        """Return the members of the object or array at offset `opening`, and the offset of its closing bracket."""
        decode = json.JSONDecoder().raw_decode
        members: list[_Member] = []
        at = self._skip_whitespace(opening + 1)
        while self._plain[at] not in "}]":
            key, value_start = len(members), at
            if self._plain[opening] == "{":
                key, key_end = decode(self._plain, at)
                value_start = self._skip_whitespace(self._skip_whitespace(key_end) + 1)
            _, end = decode(self._plain, value_start)
            following = self._skip_whitespace(end)
            comma = following if self._uncommented[following] == "," else None
            members.append(_Member(key, at, value_start, end, comma))
            at = following if comma is None else self._skip_whitespace(comma + 1)
        return members, at

    def find(self, opening: int, key: str | int) -> _Member | None:
        found = [member for member in self.members(opening)[0] if member.key == key]
        if len(found) > 1:
            raise ValueError(f"the key {key} appears twice")
        return found[0] if found else None

    def append(self, opening: int, key: str | int, value: Any) -> str:
        text = self._text
        members, closing = self.members(opening)
        at = len(text[:closing].rstrip())
        last = members[-1] if members else None
        trailing = "," if last and last.comma else ""
        label = f"{json.dumps(key)}: " if isinstance(key, str) else ""
        if last and "\n" not in text[opening:closing]:
            added = f" {label}{json.dumps(value, ensure_ascii=False)}{trailing}"
        else:
            outer = self.indent_at(opening)
            indent = self.indent_at(last.start) if last else outer + self._indent_unit
            added = f"\n{indent}{label}{self.render(value, indent)}{trailing}"
            if "\n" not in text[at:closing]:
                added += f"\n{outer}"
        if last and not trailing:
            return text[: last.end] + "," + text[last.end : at] + added + text[at:]
        return text[:at] + added + text[at:]

    def render(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._indent_unit, ensure_ascii=False).replace("\n", f"\n{indent}")

    def indent_at(self, position: int) -> str:
        line = self._text[self._text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _skip_whitespace(self, position: int) -> int:
        found = regex(r"\S").search(self._uncommented, position)
        assert found
        return found.start()
