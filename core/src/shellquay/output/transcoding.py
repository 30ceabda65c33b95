"""Converting a host's output to UTF-8."""

import codecs
import re

# Undecodable bytes, and control characters that text does not contain.
_NOT_TEXT = re.compile("[\x01-\x06\x0e-\x1a\x1c-\x1f\x7f-\x9f\udc80-\udcff]")


class Transcoder:
    """Converts a stream in an ASCII-compatible, stateless encoding. Undecodable bytes pass through unchanged."""

    def __init__(self, encoding: str) -> None:
        self._decoder = codecs.getincrementaldecoder(encoding)("surrogateescape")

    def feed(self, data: bytes) -> bytes | None:
        """Return `data` as UTF-8, or None, without consuming it, if it is binary."""
        state = self._decoder.getstate()
        text = self._decoder.decode(data)
        # Any bytes are valid Latin-1, so being decodable is not enough to tell text from binary data.
        if b"\0" in data and not data.isascii() and _NOT_TEXT.search(text):
            self._decoder.setstate(state)
            return None
        return text.encode(errors="surrogateescape")

    def finish(self) -> bytes:
        """Return the bytes of an incomplete last character."""
        rest = self._decoder.getstate()[0]
        self._decoder.reset()
        return rest
