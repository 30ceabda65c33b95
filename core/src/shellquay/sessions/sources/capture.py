"""A capture for a stream that is secret because of the command that prints it."""

from collections.abc import AsyncGenerator, Callable

from shellquay.output.capture import Capture, Part
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern

_MAX_PENDING_BYTES = 1024 * 1024


class FilteringCapture(Capture):
    """Masks lines before they are stored. It does so as late as it can, when the most is known about them."""

    def __init__(self, masker: Masker, plain: Capture, encoding: str, mask: Callable[[bytes], bytes]) -> None:
        """It takes the place of `plain`, with all that that has received."""
        super().__init__(masker, plain.part.wanted, encoding=encoding)
        self.pause, self.on_data = plain.pause, plain.on_data
        self._mask = mask
        self._pending = bytearray()
        self.absorb(plain)

    def feed(self, data: bytes) -> None:
        self._pending += data
        self.received += len(data)
        if self.on_data or len(self._pending) > _MAX_PENDING_BYTES:
            self._store_lines()

    def absorb(self, other: Capture) -> None:
        if other.received:
            other.finish()
            spool = other.part.spool
            self.feed(spool.raw(0, spool.gap[0] if spool.gap else spool.total))

    def finish(self) -> None:
        self._store_pending(len(self._pending))
        super().finish()

    def take(self) -> Part:
        self._store_lines()
        return super().take()

    def searches(self, pattern: Pattern) -> AsyncGenerator[bool | None, None]:
        self._store_lines()
        return super().searches(pattern)

    def _store_lines(self) -> None:
        lines = self._pending.rfind(b"\n") + 1
        self._store_pending(lines if len(self._pending) - lines < _MAX_PENDING_BYTES // 2 else len(self._pending))

    def _store_pending(self, length: int) -> None:
        if length:
            data, self._pending = bytes(self._pending[:length]), self._pending[length:]
            self.received -= length
            super().feed(self._mask(data))
