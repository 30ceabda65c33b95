"""Splits an exec's output into stdout and stderr. The engine multiplexes both, in frames of up to 32 KiB."""

import struct
from collections.abc import Callable
from typing import NamedTuple

STDOUT_STREAM, STDERR_STREAM = 1, 2
_HEADER = struct.Struct(">BxxxL")


class Message(NamedTuple):
    stream: int
    data: bytes


class FrameParser:
    """Joins consecutive frames of one stream into one message, and copies each byte only once."""

    def __init__(self, deliver: Callable[[Message], None]) -> None:
        self._deliver = deliver
        self._header = b""
        self._stream = self._remaining = 0

    def feed(self, data: bytes) -> None:
        rest = memoryview(data)
        pieces: list[memoryview] = []
        while rest:
            if self._remaining:
                pieces.append(piece := rest[: self._remaining])
                rest, self._remaining = rest[len(piece) :], self._remaining - len(piece)
                continue
            missing = _HEADER.size - len(self._header)
            self._header, rest = self._header + rest[:missing], rest[missing:]
            if len(self._header) == _HEADER.size:
                stream, self._remaining = _HEADER.unpack(self._header)
                if stream != self._stream:
                    self._flush(pieces)
                self._header, self._stream = b"", stream
        self._flush(pieces)

    def _flush(self, pieces: list[memoryview]) -> None:
        if data := b"".join(pieces):
            self._deliver(Message(self._stream, data))
        pieces.clear()
