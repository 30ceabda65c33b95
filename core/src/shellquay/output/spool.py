"""A stream's bytes in bounded memory: all of a short one, and the head and tail of a long one.

A spool holds unmasked bytes. Each window is masked when it is read, with context on both sides. That way a secret
is recognised even if the window cuts through it, and output that nobody reads is never searched.
"""

from collections import deque

from shellquay.contracts.redaction import CONTEXT_BYTES

KEPT_AT_EACH_END = 8 * 1024 * 1024
OPENING_BYTES = 8 * 1024
_SMALL_CHUNK = 32 * 1024


class Spool:
    def __init__(self, before: bytes = b"", *, verbatim: bool = False, keep: int = KEPT_AT_EACH_END) -> None:
        self.total = 0
        self.verbatim = verbatim
        """Whether it looked binary, and so was not cleaned."""
        self.opening = b""
        """The first bytes of the whole stream, of which this spool may be a later part."""
        self._before = before
        self._keep = keep
        self._newlines = 0
        self._lookahead = 0
        """Bytes stored past the end, as context for masking. They belong to the spool that continues this one."""
        self._head = bytearray()
        self._tail: deque[bytes] = deque()
        self._tail_bytes = 0

    @property
    def lines(self) -> int:
        return self._newlines + (self.total > 0 and self.raw(self.total - 1, self.total) != b"\n")

    @property
    def memory(self) -> int:
        return len(self._before) + len(self._head) + self._tail_bytes

    @property
    def gap(self) -> tuple[int, int] | None:
        """The start and end offsets of the part that was dropped, if any."""
        dropped = len(self._head) + self._tail_bytes < self.total + self._lookahead
        return (self._keep, self.total - self._keep) if dropped else None

    def append(self, data: bytes) -> None:
        if len(self.opening) < OPENING_BYTES:
            self.opening += data[: OPENING_BYTES - len(self.opening)]
        self.total += len(data)
        self._newlines += data.count(b"\n")
        if (room := self._keep + CONTEXT_BYTES - len(self._head)) > 0:
            self._head += data[:room]
            data = data[room:]
        if not data:
            return
        self._tail_bytes += len(data)
        if self._tail and len(self._tail[-1]) + len(data) < _SMALL_CHUNK:
            data = self._tail.pop() + data
        self._tail.append(data)
        while self._tail_bytes - len(self._tail[0]) >= self._keep + 2 * CONTEXT_BYTES:
            self._tail_bytes -= len(self._tail.popleft())

    def extend(self, other: "Spool") -> None:
        """Append another spool's stream. What that one dropped becomes part of this one's gap."""
        newlines, total = self._newlines + other._newlines, self.total + other.total
        self.append(bytes(other._head))
        if other.gap:
            self._tail.clear()
            self._tail_bytes, self._keep = 0, min(self._keep, other._keep)
        for chunk in other._tail:
            self.append(chunk)
        self._newlines, self.total = newlines, total

    def split(self, held: int) -> "Spool":
        """End this spool `held` bytes early, and return the one that continues it."""
        moved = self.raw(self.total - held, self.total)
        self.total -= held
        self._lookahead = held
        self._newlines -= moved.count(b"\n")
        following = Spool(self.context_before(self.total), verbatim=self.verbatim, keep=self._keep)
        following.append(moved)
        following.opening = self.opening
        return following

    def shrink(self, keep: int) -> None:
        """Free memory by keeping only `keep` bytes at each end of a finished stream."""
        stored = self.total + self._lookahead
        if keep < self._keep and stored > 2 * (keep + 2 * CONTEXT_BYTES):
            tail = self.raw(stored - keep - 2 * CONTEXT_BYTES, stored)
            self._head = self._head[: keep + CONTEXT_BYTES]
            self._tail, self._tail_bytes, self._keep = deque([tail]), len(tail), keep

    def raw(self, start: int, end: int) -> bytes:
        """The unmasked bytes of a range, which may extend into the gap by at most `CONTEXT_BYTES`."""
        parts = []
        at = self.total + self._lookahead
        for chunk in reversed(self._tail):
            if at <= start:
                break
            at -= len(chunk)
            if at < end:
                parts.append(chunk[max(0, start - at) : end - at])
        parts.append(bytes(self._head[start:end]))
        return b"".join(reversed(parts))

    def context_before(self, offset: int) -> bytes:
        return (self._before + self.raw(max(0, offset - CONTEXT_BYTES), offset))[-CONTEXT_BYTES:]

    def context_after(self, offset: int) -> bytes:
        return self.raw(offset, offset + CONTEXT_BYTES)
