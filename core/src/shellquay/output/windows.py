"""Reading masked parts of a spool."""

import base64
import codecs

from shellquay.contracts.redaction import CONTEXT_BYTES
from shellquay.output.escapes import ESCAPE
from shellquay.output.masking import Masker
from shellquay.output.spool import Spool

BASE64 = "base64"
BACKSLASH = "backslash"


async def read(spool: Spool, masker: Masker, start: int, end: int, *, exact: bool = False, more: bytes = b"") -> bytes:
    """Return a range followed by `more`, masked. A verbatim spool is made plain text first, unless `exact`."""
    if start == end and not more:
        return b""
    parts = [spool.context_before(start), spool.raw(start, end) + more, spool.context_after(end)]
    if len(parts[0]) == CONTEXT_BYTES:
        # Only a table's header says which of its columns are secret, however long the table is.
        parts[0] = spool.opening + b"\n" + parts[0]
    if spool.verbatim and not exact:
        parts = [_plain(part) for part in parts]
    return await masker.window_async(b"".join(parts), len(parts[0]), len(parts[0]) + len(parts[1]))


def _plain(data: bytes) -> bytes:
    """A window has too little context to tell what was redrawn, so every carriage return ends a line."""
    return ESCAPE.sub(b"", data).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def character_start(spool: Spool, offset: int) -> int:
    """The offset, moved back so that it splits no character."""
    return offset - unfinished_character(spool.raw(max(0, offset - 3), offset)) if offset < spool.total else offset


def unfinished_character(data: bytes) -> int:
    """How many bytes at the end are the start of a character."""
    tail = data[-3:]
    return len(tail) - codecs.utf_8_decode(tail, "ignore", False)[1]


def is_binary(data: bytes) -> bool:
    """Whether it has a NUL and is not UTF-8, ignoring an incomplete character at the end."""
    if b"\0" not in data:
        return False
    try:
        codecs.utf_8_decode(data, "strict", False)
    except UnicodeDecodeError:
        return True
    return False


def as_text(data: bytes) -> tuple[str, str | None]:
    """The text, and its `encoding` if it was not plain UTF-8."""
    try:
        return data.decode(), None
    except UnicodeDecodeError:
        return data.decode(errors="backslashreplace"), BACKSLASH


def as_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()
