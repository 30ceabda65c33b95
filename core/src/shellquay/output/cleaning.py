"""Stripping escape sequences from a terminal's output, where a carriage return always redraws the line.

A command's output may be a file instead, so it goes through `rendering`.
No sequence spans a newline, so cleaning whole lines gives the same result however the input was split.
"""

import re

from shellquay.output.escapes import ESCAPE, unfinished_from

MAX_LINE_BYTES = 1024 * 1024

_TO_FIRST_COLUMN = re.compile(rb"\x1b\[[01]?G")
_REDRAWN = re.compile(rb"(?m)^[^\n]*\r(?=[^\r\n])")


def clean(data: bytes) -> bytes:
    """Clean a whole text."""
    data = _without_escapes(data)
    return _last_drawing(data).replace(b"\r", b"") if b"\r" in data else data


class Cleaner:
    """Cleans a stream. It holds back the last line, which a carriage return could still replace."""

    def __init__(self) -> None:
        self._line = bytearray()
        self._released = False

    def feed(self, data: bytes) -> bytes:
        cut = data.rfind(b"\n") + 1
        ready = b""
        if cut:
            ready = self._clean(b"".join((self._line, memoryview(data)[:cut])))
            self._line.clear()
            self._released = False
        self._line += memoryview(data)[cut:]
        if len(self._line) > MAX_LINE_BYTES:
            unfinished = self._take_unfinished()
            self._line[:] = _last_drawing(_without_escapes(bytes(self._line)), keep_return=self._released) + unfinished
            if len(self._line) > MAX_LINE_BYTES // 2:
                ready += self.release()
        return ready

    def peek(self) -> bytes:
        """What `release` would return."""
        line = bytes(self._line)
        return self._clean(line[: unfinished_from(line)])

    def release(self) -> bytes:
        """Return the unfinished last line now. If it is redrawn later, the new version starts a new line."""
        unfinished = self._take_unfinished()
        line = _without_escapes(bytes(self._line))
        self._line[:] = (b"\r" if line.endswith(b"\r") else b"") + unfinished
        text = self._clean(line)
        self._released = self._released or bool(text)
        return text

    def finish(self) -> bytes:
        text = self._clean(bytes(self._line))
        self._line.clear()
        return text

    def _clean(self, data: bytes) -> bytes:
        data = _without_escapes(data)
        redrawn = self._released and b"\r" in data and _REDRAWN.match(data)
        return b"\n" + clean(data) if redrawn else clean(data)

    def _take_unfinished(self) -> bytes:
        start = unfinished_from(self._line)
        unfinished = bytes(self._line[start:])
        del self._line[start:]
        return unfinished


def _without_escapes(data: bytes) -> bytes:
    if b"\x1b" not in data:
        return data
    return ESCAPE.sub(b"", _TO_FIRST_COLUMN.sub(b"\r", data) if b"G" in data else data)


def _last_drawing(data: bytes, keep_return: bool = False) -> bytes:
    data = data.replace(b"\r\n", b"\n")
    return _REDRAWN.sub(b"\r" if keep_return else b"", data) if b"\r" in data else data
