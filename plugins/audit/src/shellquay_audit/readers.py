"""Named readers, such as an exporter, that go through the log once and keep their position across processes."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from shellquay import write_atomically
from shellquay_audit import records
from shellquay_audit.files import LogFiles
from shellquay_audit.locks import try_lock

VERSION = 1
_HEAD_BYTES = 80


class Position(NamedTuple):
    file: int = 0
    offset: int = 0
    tail: str = ""
    """The bytes before `offset`, which show whether the file has been cut or replaced."""
    head: str = ""
    """The file's first bytes, which hold a time. They tell a file that was cut from one of a new log."""


class Readers:
    """Whenever a position is in doubt it moves back, so that records are read twice rather than not at all."""

    def __init__(self, files: LogFiles) -> None:
        self._files = files
        self._folder = files.folder / ".readers"

    def path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def add(self, name: str) -> None:
        """An empty file stands for the start of the log. Creating it can't overwrite another process's position."""
        if not self.path(name).exists():
            self._files.folder.mkdir(mode=0o700, exist_ok=True)
            self._folder.mkdir(mode=0o700, exist_ok=True)
            self.path(name).touch(mode=0o600)

    def oldest_needed(self) -> dict[str, int]:
        """Return the number of the first file that each reader still needs."""
        needed = {path.stem: 0 for path in self._folder.glob("*.json")}
        for name in needed:
            with suppress(OSError):
                needed[name] = self._load(name).file
        return needed

    def unread_bytes(self, name: str) -> int:
        return sum(self._files.size(number) - start for number, start in self._unread(name))

    async def read_on(self, name: str, max_bytes: int, take: Callable[[list[bytes]], Awaitable[None]]) -> bool | None:
        self.add(name)
        lock = os.open(self._folder / f"{name}.lock", os.O_RDWR | os.O_CREAT, 0o600)
        try:
            if not try_lock(lock):
                return None
            lines, end = self._next_batch(name, max_bytes)
            if end is None:
                return False
            if lines:
                await take(lines)
            stored = json.dumps({"version": VERSION, **end._asdict()}).encode()
            await asyncio.to_thread(write_atomically, self.path(name), stored)
            return True
        finally:
            os.close(lock)

    def _next_batch(self, name: str, max_bytes: int) -> tuple[list[bytes], Position | None]:
        batch: list[bytes] = []
        unread, end, size = self._unread(name), None, 0
        for number, offset in unread:
            for line in (line for lines in self._files.forward(number, offset) for line in lines):
                if not line.endswith(b"\n") and number == unread[-1][0]:
                    break  # It may still be being written.
                offset, size = offset + len(line), size + len(line)
                end = number, offset
                if records.stored_hashes(line):
                    batch.append(records.bare(line))
                if size >= max_bytes:
                    break
            if size >= max_bytes:
                break
        return batch, end and Position(*end, self._files.tail(*end), self._head(end[0]))

    def _unread(self, name: str) -> list[tuple[int, int]]:
        """Return the number of each file that may hold unread records, and the offset at which they start."""
        position, numbers = self._load(name), self._files.numbers()
        if position.file not in numbers or position.head != self._head(position.file):
            # The file was archived or deleted. The log may even have started again, so all that is left is unread.
            return [(number, 0) for number in numbers]
        intact = position.tail == self._files.tail(position.file, position.offset)
        later = [(number, 0) for number in numbers if number > position.file]
        return [(position.file, position.offset if intact else 0), *later]

    def _head(self, number: int) -> str:
        return self._files.read(number, 0, _HEAD_BYTES).hex()

    def _load(self, name: str) -> Position:
        try:
            stored = json.loads(self.path(name).read_bytes())
        except (FileNotFoundError, ValueError):
            return Position()
        match stored:
            case {"version": int(version)} if version > VERSION:
                raise OSError(f"{self.path(name)} was written by a later release of shellquay")
            case {"file": int(file), "offset": int(offset), "tail": str(tail), "head": str(head)} if 0 < offset < 2**53:
                return Position(file, offset, tail, head)
        return Position()
