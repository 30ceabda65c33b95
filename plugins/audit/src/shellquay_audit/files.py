"""The numbered files of the log, and reading their lines in either direction.

A file is only ever appended to and keeps its name, so a number and an offset name a line for good.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

BLOCK_BYTES = 64 * 1024
"""How much a reader takes on between two turns of the event loop."""

_NAME = re.compile(r"audit-([0-9]{8})\.jsonl")


class LogFiles:
    def __init__(self, home: Path) -> None:
        self.folder = home / "audit"

    def path(self, number: int) -> Path:
        return self.folder / f"audit-{number:08}.jsonl"

    def numbers(self) -> list[int]:
        """Oldest first."""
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

    def forward(self, number: int, start: int = 0) -> Iterator[list[bytes]]:
        """Batches of lines with their line ends. Only the last line can lack one."""
        with suppress(FileNotFoundError), open(self.path(number), "rb", buffering=BLOCK_BYTES) as file:
            file.seek(start)
            while lines := file.readlines(BLOCK_BYTES):
                # Another server may be half-way through a line. Its rest must not pass for a new one.
                cut = next((n for n, line in enumerate(lines, 1) if line[-1] != 10), 0)
                yield lines[:cut] if cut else lines
                if cut:
                    return

    def blocks_backward(self, number: int, end: int, size: int = BLOCK_BYTES) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines before `end`, last first, each with its offset."""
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
    """The lines of a block, last first, each with its offset."""
    end = len(block)
    while end:
        start = block.rfind(b"\n", 0, end - 1) + 1
        yield offset + start, block[start:end]
        end = start
