"""Sorting a program's output into stdout and stderr. The engine sends both in frames of up to 32 KiB."""

import struct
from collections.abc import Callable

from aiodocker.stream import Message

_HEADER = struct.Struct(">BxxxL")


class Frames:
    """aiodocker's own parser copies each byte three times, and makes a message of each frame."""

    def __init__(self, deliver: Callable[[Message, int], None]) -> None:
        self._deliver = deliver
        self._header = b""
        self._stream = self._left = 0

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        rest = memoryview(data)
        pieces: list[memoryview] = []
        while rest:
            if self._left:
                pieces.append(piece := rest[: self._left])
                rest, self._left = rest[len(piece) :], self._left - len(piece)
                continue
            missing = _HEADER.size - len(self._header)
            self._header, rest = self._header + rest[:missing], rest[missing:]
            if len(self._header) == _HEADER.size:
                stream, self._left = _HEADER.unpack(self._header)
                if stream != self._stream:
                    self._pass_on(pieces)
                self._header, self._stream = b"", stream
        self._pass_on(pieces)
        return False, b""

    def _pass_on(self, pieces: list[memoryview]) -> None:
        if data := b"".join(pieces):
            self._deliver(Message(self._stream, data), len(data))
        pieces.clear()
