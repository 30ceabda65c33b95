"""Keeps each line's own end, LF or CRLF, while a text is edited with LF alone."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass

from shellquay_files.matching import occurrences

_ENDS = ("\n", "\r\n")
_END = re.compile("\r?\n")


@dataclass(frozen=True)
class Lines:
    text: str
    """With LF for every line end."""
    crlf: bytes
    """For each line end, 1 if it is CRLF."""

    @classmethod
    def of(cls, raw: str) -> "Lines":
        ends, crlf_ends = raw.count("\n"), raw.count("\r\n")
        if crlf_ends in (0, ends):
            return cls(raw.replace("\r\n", "\n"), bytes([crlf_ends > 0]) * ends)
        return cls(raw.replace("\r\n", "\n"), bytes(len(end) - 1 for end in _END.findall(raw)))

    @property
    def raw(self) -> str:
        if not self._is_mixed:
            return self.text.replace("\n", "\r\n") if 1 in self.crlf else self.text
        *lines, last = self.text.split("\n")
        return "".join(line + _ENDS[flag] for line, flag in zip(lines, self.crlf, strict=True)) + last

    def replaced(self, old: str, new: str) -> "Lines":
        text = self.text.replace(old, new)
        if not self._is_mixed:
            return Lines(text, (self.crlf[:1] or b"\0") * text.count("\n"))
        crlf, done, line, old_ends = bytearray(), 0, 0, old.count("\n")
        for start in occurrences(self.text, old, overlapping=False):
            first = line + self.text.count("\n", done, start)
            crlf += self.crlf[line:first]
            done, line = start + len(old), first + old_ends
            crlf += _ends_for(new, old, self.crlf[first:line], self.crlf[min(first, len(self.crlf) - 1)])
        return Lines(text, bytes(crlf + self.crlf[line:]))

    def rewritten(self, raw: str) -> "Lines":
        """A whole new text with these line ends. One that has CRLF is meant as it is."""
        if "\r\n" in raw or 1 not in self.crlf:
            return Lines.of(raw)
        return Lines(raw, _ends_for(raw, self.text, self.crlf, 2 * self.crlf.count(1) > len(self.crlf)))

    @property
    def _is_mixed(self) -> bool:
        return 0 in self.crlf and 1 in self.crlf


def _ends_for(new: str, old: str, old_crlf: bytes, default: int) -> bytes:
    """Lines keep their ends by position if their number stays, and otherwise by their text."""
    if new.count("\n") == len(old_crlf):
        return old_crlf
    by_text: defaultdict[str, deque[int]] = defaultdict(deque)
    for line, flag in zip(old.split("\n"), old_crlf, strict=False):
        by_text[line].append(flag)
    return bytes(flags.popleft() if (flags := by_text.get(line)) else default for line in new.split("\n")[:-1])
