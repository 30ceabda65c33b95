"""Removing terminal escape sequences. No sequence spans a newline."""

from shellquay.regexes import regex

MAX_SEQUENCE_BYTES = 1024 * 1024
_NEARBY_BYTES = 4096

_AFTER_ESC = (
    rb"(?:\[[0-?]*+[ -/]*+[@-~]"  # CSI: colours and cursor movement
    rb"|[\]PX^_][^\x07\x1b\n]*+(?:\x07|\x1b\\)"  # OSC, DCS and other strings: titles and links
    rb"|[ -/]*+[0-~])?"
)
ESCAPE = regex(rb"\x1b" + _AFTER_ESC)
_NOT_MOVE_OR_ERASE = regex(rb"\x1b(?:\[[0-9;]*+m|(?!\[\d{0,4}+[A-GJK]|M)%b)" % _AFTER_ESC)
_UNFINISHED = regex(rb"\x1b(?:\[[0-?]*+[ -/]*+|[\]PX^_][^\x07\x1b\n]*+\x1b?|[ -/]*+)\Z")
_STRING_END = regex(rb"[\x07\x1b\n]")


def unfinished_from(data: bytes | bytearray, reach: int = _NEARBY_BYTES) -> int:
    """The offset of an incomplete sequence in the last `reach` bytes, or else the length of `data`."""
    # The last ESC may be the start of a string's terminator, so the one before it counts too.
    last = data.rfind(b"\x1b", max(0, len(data) - reach), len(data) - 1)
    match = _UNFINISHED.search(data, last if last >= 0 else max(0, len(data) - 1))
    return match.start() if match else len(data)


class EscapeFilter:
    """Removes all sequences from a stream except those that move the cursor or erase, which come out whole."""

    def __init__(self) -> None:
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> bytes:
        if _NEARBY_BYTES < len(self._unfinished) < MAX_SEQUENCE_BYTES and not _STRING_END.search(data):
            self._unfinished += data  # A long string, such as an image, is not scanned again for each chunk.
            return b""
        if self._unfinished:
            data = b"".join((self._unfinished, data))
        elif b"\x1b" not in data:
            return data
        end = unfinished_from(data, MAX_SEQUENCE_BYTES)
        self._unfinished = bytearray(data[end:])
        return _NOT_MOVE_OR_ERASE.sub(b"", data[:end])

    def finish(self) -> bytes:
        rest, self._unfinished = bytes(self._unfinished), bytearray()
        return _NOT_MOVE_OR_ERASE.sub(b"", rest)
