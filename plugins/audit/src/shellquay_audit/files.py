"""The numbered files of the audit log, and how to read their lines forwards and backwards.

Files are append-only and never renamed, so a file number and an offset identify a line permanently.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 64 * 1024
"""How much to read before yielding to the event loop."""

_TAIL_BYTES = 40
_NAME = re.compile(r"audit-([0-9]{8})\.jsonl")


class LogFiles:
    def __init__(self, home: Path) -> None:
        self.folder = home / "audit"

    def path(self, number: int) -> Path:
        return self.folder / f"audit-{number:08}.jsonl"

    def numbers(self) -> list[int]:
        """Return the numbers of the existing files, oldest first."""
        try:
            names = os.listdir(self.folder)
        except FileNotFoundError:
            return []
        return sorted(int(found[1]) for name in names if (found := _NAME.fullmatch(name)))

    def size(self, number: int) -> int:
        try:
            return self.path(number).stat().st_size
        except FileNotFoundError:
            return 0

    def read(self, number: int, start: int, count: int) -> bytes:
        with suppress(FileNotFoundError), open(self.path(number), "rb", buffering=0) as file:
            file.seek(start)
            return file.read(count)
        return b""

    def tail(self, number: int, end: int) -> str:
        """Return the bytes just before `end`, in hexadecimal. At the end of a line they are part of its hash."""
        return self.read(number, max(0, end - _TAIL_BYTES), min(end, _TAIL_BYTES)).hex()

    def forward(self, number: int, start: int = 0) -> Iterator[list[bytes]]:
        """Yield batches of lines, including their newlines. Only the last line can lack a newline."""
        with suppress(FileNotFoundError), open(self.path(number), "rb", buffering=BLOCK_BYTES) as file:
            file.seek(start)
            while lines := file.readlines(BLOCK_BYTES):
                # Another server may be in the middle of writing a line. Stop there, or the rest of that line would be
                # read as a new one.
                cut = next((n for n, line in enumerate(lines, 1) if line[-1] != 10), 0)
                yield lines[:cut] if cut else lines
                if cut:
                    return

    def blocks_backward(self, number: int, end: int, size: int = BLOCK_BYTES) -> Iterator[tuple[int, bytes]]:
        """Yield `(offset, block)` for blocks of whole lines, from `end` back to the start of the file."""
        with suppress(FileNotFoundError), open(self.path(number), "rb", buffering=0) as file:
            span = size
            while end > 0:
                start = max(0, end - span)
                file.seek(start)
                block = file.read(end - start)
                skip = block.find(b"\n", 0, -1) + 1 if start else 0
                if start and not skip:
                    span *= 4
                    continue
                end, span = start + skip, size
                yield end, block[skip:]


def lines_backward(offset: int, block: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield `(offset, line)` for each line of a block, last line first."""
    end = len(block)
    while end:
        start = block.rfind(b"\n", 0, end - 1) + 1
        yield offset + start, block[start:end]
        end = start
