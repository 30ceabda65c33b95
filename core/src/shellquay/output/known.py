"""Secret values that the server has seen, such as those of a shell's variables."""

from collections.abc import Iterator

from shellquay.contracts.redaction import Secret

MIN_BYTES = 4
MAX_VALUES = 2048


class KnownValues:
    KIND = "known-value"

    def __init__(self) -> None:
        self._values: dict[bytes, None] = {}

    def add(self, value: bytes) -> None:
        # Cleaning has removed carriage returns from the output that is searched.
        value = value.replace(b"\r\n", b"\n").strip()
        if len(value) < MIN_BYTES:
            return
        self._values.pop(value, None)
        self._values[value] = None
        if len(self._values) > MAX_VALUES:
            del self._values[next(iter(self._values))]

    def find(self, data: bytes) -> Iterator[Secret]:
        for value in self._values:
            at = data.find(value)
            while at >= 0:
                yield Secret(at, at + len(value), self.KIND)
                at = data.find(value, at + len(value))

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
