"""Decoding UTF-16 and UTF-32 text that starts with a byte-order mark, anywhere in a stream.

Nothing marks the end of such text, as in `cat utf16.txt; echo done`. UTF-16 has a NUL byte in every ASCII character,
so it is taken to end where a run of bytes without a NUL reads as ordinary text.
"""

import codecs
from itertools import groupby
from typing import NamedTuple

from shellquay.regexes import regex

_ENCODINGS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_MARK = b"|".join(_ENCODINGS)
_BEGUN_MARK = rb"(?:\xff|\xfe|\0|\0\0\xfe?)\Z"
_PROBE_BYTES = 64
_MAX_FALSE_MARKS = 100
_UTF16 = rb"(?s)(?:(?:(?!.?(?:\xff\xfe|\xfe\xff))[^\0]{2}){0,15}+(?:[^\0]\0|\0[^\0])++)*+"
# Characters that certainly continue the text.
_CERTAIN = {
    "utf-32-le": rb"(?s)(?:(?!\0\0\0|\xff\xfe\0)..[\0-\x10]\0)*+",
    "utf-32-be": rb"(?s)(?:(?!\0{4}|\0\0\xfe\xff)\0[\0-\x10]..)*+",
    "utf-16-le": _UTF16,
    "utf-16-be": _UTF16,
}
_RUN = rb"(?:(?!\xff\xfe|\xfe\xff)[^\0])*+"
_NOT_TEXT = "[\0-\x06\x0e-\x1a\x1c-\x1f\x7f-\x9f\ud800-\uf8ff\ufffd-\uffff]"


class Piece(NamedTuple):
    data: bytes
    decoded: bool
    """Whether it was converted to UTF-8. Other pieces are unchanged."""


class ByteOrderDecoder:
    def __init__(self) -> None:
        self._pending = b""
        self._encoding: str | None = None
        self._after_newline = False
        self._false_marks = 0
        self._binary = False
        """Whether a NUL came outside of decoded text. In binary data, a mark is only a coincidence."""

    def feed(self, data: bytes, *, pause: bool = False, final: bool = False) -> list[Piece]:
        """Return what can be decided so far. With `pause`, that includes any complete line."""
        data, at, pieces = self._pending + data, 0, []
        while at < len(data):
            encoding = self._encoding
            if encoding:
                end = self._text_end(data, at, encoding, pause, final)
                piece = data[at:end].decode(encoding, "replace").encode()
                self._after_newline = piece.endswith(b"\n") if piece else self._after_newline
            else:
                piece, end = self._until_mark(data, at, pause, final)
            if piece:
                pieces.append(Piece(piece, encoding is not None))
            if end == at and encoding == self._encoding:
                break
            at = end
        self._pending = data[at:]
        # Binary data is recognised by what one piece holds.
        runs = groupby(pieces, key=lambda piece: piece.decoded)
        return [Piece(b"".join(piece.data for piece in run), decoded) for decoded, run in runs]

    def _until_mark(self, data: bytes, at: int, pause: bool, final: bool) -> tuple[bytes, int]:
        """Return the bytes to pass on unchanged, and the offset to go on from."""
        if self._binary:
            return data[at:], len(data)
        mark = regex(_MARK).search(data, at) if data.find(b"\xfe", at) >= 0 else None
        begun = mark or (
            None
            if final or (pause and data.endswith(b"\0"))
            else regex(_BEGUN_MARK).search(data, max(at, len(data) - 3))
        )
        end = begun.start() if begun else len(data)
        self._binary = data.find(b"\0", at, end) >= 0
        if not mark or end > at:
            return data[at:end], end
        encoding, probe = _ENCODINGS[mark[0]], data[mark.end() : mark.end() + _PROBE_BYTES]
        text = codecs.getincrementaldecoder(encoding)("replace").decode(probe)
        is_complete = final or len(probe) == _PROBE_BYTES
        if not is_complete and not (pause and (b"\n" in probe[1:] or len(text) > 3)):
            return b"", at
        # What follows may be short, and be followed by other output or another mark.
        first_line = text.partition("\n")[0].partition("\ufeff")[0].partition("\ufffe")[0]
        checked = first_line[:4] if first_line[:4].isascii() else first_line
        if regex(_NOT_TEXT).search(checked) or (b"\0" not in probe and not _is_wide(probe, text)):
            self._false_marks += 1
            self._binary = self._false_marks > _MAX_FALSE_MARKS
            return data[at : at + 1], at + 1
        self._encoding, self._after_newline = encoding, False
        return b"", mark.end()

    def _text_end(self, data: bytes, at: int, encoding: str, pause: bool, final: bool) -> int:
        """Return how far the data can be decoded, and leave the encoding if the text ends there."""
        certain = regex(_CERTAIN[encoding]).match(data, at)
        assert certain
        ahead = data[at : at + _PROBE_BYTES]
        if certain.end() > at:
            end = certain.end()
        elif "32" in encoding:
            if final or len(ahead) >= 4 or (pause and ahead[1:].endswith(b"\n") and b"\0" not in ahead):
                self._encoding = None
            return at
        else:
            end = at + self._uncertain_bytes(ahead, encoding, pause, final)
        if "16" in encoding and end > at and 0xD8 <= data[end - 1 - encoding.endswith("be")] <= 0xDB:
            # Keep the halves of a surrogate pair together.
            return end + 2 if end + 2 <= len(data) else end if final else end - 2
        return end

    def _uncertain_bytes(self, ahead: bytes, encoding: str, pause: bool, final: bool) -> int:
        """Decide whether UTF-16 goes on where it has no ASCII character. Return how many bytes to decode."""
        match = regex(_RUN).match(ahead)
        assert match
        run, rest = match[0], ahead[match.end() :]
        is_last = rest[:1] not in (b"", b"\0") or rest.startswith(codecs.BOM_UTF32_BE) or (final and not rest)
        if not (final or is_last or len(ahead) == _PROBE_BYTES or b"\0" in rest[:-3]):
            if pause and not rest and len(run) > 2 and run.endswith(b"\n") and _is_narrow(run):
                self._encoding = None
            return 0
        # Japanese kana and Indic letters consist of printable bytes, of which every second one is the same.
        high_bytes = run[encoding.endswith("le") :: 2]
        alike = max(map(high_bytes.count, b"0\t"))
        is_long = len(run) >= (8 if is_last else 32) and alike * 3 < len(high_bytes)
        is_own_line = final and not rest and (self._after_newline or len(run) % 2) and alike < len(high_bytes)
        is_other_text = (is_long or is_own_line or (is_last and run.endswith(b"\n"))) and _is_narrow(run)
        if is_other_text or len(ahead) < 2 or ahead.startswith(b"\0\0") or (is_last and not run):
            self._encoding = None
            return 0
        return 2


def _is_narrow(data: bytes) -> bool:
    """Whether it reads as UTF-8 text, apart from an incomplete last character."""
    text, used = codecs.utf_8_decode(data, "replace", False)
    return used > 0 and not regex(_NOT_TEXT).search(text)


def _is_wide(probe: bytes, text: str) -> bool:
    """Whether bytes without a NUL are UTF-16, and not other text after two stray bytes."""
    return not probe or (len(text) > 1 and not _is_narrow(probe) and b"\n" not in probe[-1:] and text.isprintable())
