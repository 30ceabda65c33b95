"""The start and end of a stream that is delivered in parts, in bounded memory."""

from shellquay.contracts.redaction import CONTEXT_BYTES
from shellquay.output.spool import Spool

READABLE_BYTES = 8 * 1024
"""How much of each end can be read with its full context for masking."""
_KEPT = READABLE_BYTES + CONTEXT_BYTES


class StreamEnds:
    """Like a spool, this holds unmasked bytes, so that a secret is found even if two parts each have half of it."""

    def __init__(self) -> None:
        self._head = self._tail = b""

    def add(self, part: Spool) -> None:
        for_head = min(_KEPT - len(self._head), part.total)
        self._head += part.raw(0, for_head)
        self._tail = (self._tail + part.raw(max(for_head, part.total - _KEPT), part.total))[-_KEPT:]

    def finish(self, last: Spool) -> Spool:
        """Return a spool that starts and ends like the whole stream, and free the memory held here."""
        if not self._head:
            return last
        self.add(last)
        whole = Spool(verbatim=last.verbatim)
        whole.append(self._head + self._tail)
        self._head = self._tail = b""
        return whole
