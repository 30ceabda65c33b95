"""Telling a shell's reports from a command's output, in one byte stream.

A report is `\\036`, a nonce, a body and a NUL. Only a nonce that is expected counts, and only once. The
command never learns its nonce, so nothing that it prints can end it.
"""

import os
from collections.abc import Iterator
from typing import NamedTuple

NONCE_CHARS = 24
_START = b"\036"


class Report(NamedTuple):
    nonce: bytes
    body: bytes


def new_nonce() -> bytes:
    return os.urandom(NONCE_CHARS // 2).hex().encode()


class ReportReader:
    def __init__(self) -> None:
        self.expected: set[bytes] = set()
        self._undecided = b""
        self._nonce: bytes | None = None
        self._body = bytearray()

    def feed(self, data: bytes) -> Iterator[bytes | Report]:
        """Yield output and reports, in the order that they came."""
        if self._undecided:
            data, self._undecided = self._undecided + data, b""
        while data:
            if self._nonce is not None:
                body, ended, data = data.partition(b"\0")
                self._body += body
                if ended:
                    report, self._nonce = Report(self._nonce, bytes(self._body)), None
                    self._body.clear()
                    yield report
                continue
            start, self._nonce = self._find(data) if _START in data else (len(data), None)
            output, data = data[:start], data[start:]
            if self._nonce is None:
                data, self._undecided = b"", data
            else:
                self.expected.discard(self._nonce)
                data = data[1 + NONCE_CHARS :]
            if output:
                yield output

    def flush(self) -> bytes:
        """At the end of the stream, what looked like the start of a report was output after all."""
        output, self._undecided = self._undecided, b""
        return output

    def _find(self, data: bytes) -> tuple[int, bytes | None]:
        """Where the first report starts, or may start."""
        found = [(at, nonce) for nonce in self.expected if (at := data.find(_START + nonce)) >= 0]
        if found:
            return min(found)
        at = data.rfind(_START, -NONCE_CHARS)
        begun = at >= 0 and any(nonce.startswith(data[at + 1 :]) for nonce in self.expected)
        return (at if begun else len(data)), None
