"""Streams that were cut, kept in memory for a while so that they can be paged through."""

import asyncio
import secrets
from dataclasses import dataclass

from shellquay.contracts.calls import Result
from shellquay.errors import QuayError
from shellquay.output.masking import Masker
from shellquay.output.spool import Spool
from shellquay.output.windows import BASE64, as_base64, as_text, character_start, is_binary, read

KEPT_SEC = 600
MAX_BYTES = 64 * 1024 * 1024
MAX_STREAMS = 4096


@dataclass
class _Entry:
    spool: Spool
    owner: str
    memory: int
    expiry: asyncio.TimerHandle


class OutputStore:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._memory = 0

    def keep(self, spool: Spool, owner: str) -> str:
        """Store a stream and return an unguessable reference to it. The oldest streams are dropped to make room."""
        reference = f"out_{secrets.token_hex(16)}"
        expiry = asyncio.get_running_loop().call_later(KEPT_SEC, self._drop, reference)
        self._entries[reference] = _Entry(spool, owner, spool.memory, expiry)
        self._memory += spool.memory
        while self._memory > MAX_BYTES or len(self._entries) > MAX_STREAMS:
            self._drop(next(iter(self._entries)))
        return reference

    def get(self, reference: str, owner: str) -> Spool:
        entry = self._entries.get(reference)
        if entry is None or entry.owner != owner:
            raise QuayError(
                "output_expired",
                "That output is not kept. Cut output lasts 10 minutes, or until newer output needs the room. "
                "Run the command again with a budget, or send its output to a file.",
            )
        return entry.spool

    def release(self, owner: str | None) -> None:
        for reference in [name for name, entry in self._entries.items() if owner in (None, entry.owner)]:
            self._drop(reference)

    def _drop(self, reference: str) -> None:
        entry = self._entries.pop(reference)
        entry.expiry.cancel()
        self._memory -= entry.memory


async def page(spool: Spool, masker: Masker, cursor: int, size: int) -> Result:
    """About `size` bytes from `cursor` on, ending with a whole line where one is near."""
    if cursor > spool.total:
        raise QuayError("invalid_arguments", f"cursor: it is past the end, which is at {spool.total}.")
    gap = spool.gap
    if gap and gap[0] <= cursor < gap[1]:
        notice = f"\n[… {gap[1] - cursor} bytes were not kept …]\n"
        return {"chunk": notice, "next_cursor": gap[1], "total_bytes": spool.total, "gap": True}
    last = gap[0] if gap and cursor < gap[0] else spool.total
    end = min(last, cursor + size)
    encoding: str | None
    if spool.verbatim and is_binary(spool.raw(0, 64 * 1024) + spool.raw(cursor, end)):
        end = min(end, cursor + max(3, size // 4 * 3))
        chunk, encoding = as_base64(await read(spool, masker, cursor, end, exact=True)), BASE64
    else:
        if end < last:
            line_end = spool.raw(cursor, end).rfind(b"\n", size // 2) + 1
            end = cursor + line_end if line_end else character_start(spool, end)
        chunk, encoding = as_text(await read(spool, masker, cursor, end))
    result = {"chunk": chunk, "next_cursor": end if end < spool.total else None, "total_bytes": spool.total}
    return result | {"encoding": encoding} if encoding else result
