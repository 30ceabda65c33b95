"""Searches the audit log for actions, newest first.

Each action is listed once: at the position of its result record or, if it has no result yet, of its intent record.
A pending request is listed only until another record follows it.
"""

import asyncio
import re
import zlib
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from shellquay import QuayError
from shellquay_audit import records
from shellquay_audit.files import LogFiles, lines_backward
from shellquay_audit.index import INDEXED_FIELDS, Index, Summary, pairing_key, request_key
from shellquay_audit.records import Record
from shellquay_audit.servers import ServerRegistry
from shellquay_audit.text_search import TextSearch

UNFINISHED = ("running", "unknown")
Position = tuple[int, int]
"""A file number and an offset in that file."""


@dataclass(frozen=True)
class Filter:
    equal: dict[str, str] = field(default_factory=dict)
    """The required value of each field to filter on. The keys are among `INDEXED_FIELDS`."""
    since: str | None = None
    until: str | None = None
    text: TextSearch | None = None

    def matches(self, entry: Record) -> bool:
        return (
            self._overlaps(entry["time"], entry["time"])
            and self.equal.items() <= entry.items()
            and (self.text is None or self.text.matches(entry))
        )

    def may_match(self, summary: Summary, with_intents: bool) -> bool:
        """Return False if a file's summary shows that the file contains no match."""
        if not self._overlaps(summary.earliest, summary.latest):
            return False
        wanted = [(INDEXED_FIELDS.index(name), value) for name, value in self._stored().items()]
        wants_intents = self.equal.get("outcome") in UNFINISHED
        return any(
            (not wants_intents or "unknown" in kind if kind[-1] else with_intents)
            and all(kind[n] == value for n, value in wanted)
            for kind in summary.kinds
        )

    def may_be_in(self, lines: bytes) -> bool:
        """Return False if stored lines can't contain a match, so that most lines can be skipped unparsed."""
        return all(part in lines for part in self._substrings) and (self.text is None or self.text.may_be_in(lines))

    @cached_property
    def _substrings(self) -> list[bytes]:
        return [records.encode({name: value})[1:-1] for name, value in self._stored().items()]

    def _stored(self) -> dict[str, str]:
        stored = {name: value for name, value in self.equal.items() if name != "outcome" or value not in UNFINISHED}
        return stored | {"outcome": "pending"} if stored.get("outcome") == "expired" else stored

    def _overlaps(self, earliest: str, latest: str) -> bool:
        return latest >= (self.since or "") and earliest <= (self.until or "~")


@dataclass(frozen=True)
class _Cursor:
    log_end: Position
    """Where the log ended when the first page was read."""
    end: Position
    """Where the line of the next entry ends."""
    check: str
    """A checksum of that line's last bytes, which are part of its hash. It detects a changed file."""

    def __str__(self) -> str:
        return ".".join([*(f"{part:x}" for part in (*self.log_end, *self.end)), self.check])

    @classmethod
    def read(cls, text: str, files: LogFiles) -> "_Cursor":
        if not re.fullmatch(r"([0-9a-f]{1,10}\.){4}[0-9a-f]{8}", text):
            raise QuayError("invalid_arguments", "cursor must be the next_cursor of an earlier page.")
        *parts, check = text.split(".")
        log_end_number, log_end_size, number, end = (int(part, 16) for part in parts)
        if check != _checksum(files, (number, end)):
            message = "The log file that this cursor points into is gone or changed. Start without a cursor."
            raise QuayError("history_cursor_stale", message)
        return cls((log_end_number, log_end_size), (number, end), check)


def _checksum(files: LogFiles, end: Position) -> str:
    number, offset = end
    return f"{zlib.crc32(files.read(number, max(0, offset - 32), 32), 1):08x}"


async def page(
    files: LogFiles,
    wanted: Filter,
    limit: int,
    cursor: str | None = None,
    transform: Callable[[Record], Record] = lambda entry: entry,
    max_bytes: int | None = None,
    mask: Callable[[Record], Record] = lambda entry: entry,
) -> dict[str, Any]:
    """Return one page of `history`. It ends early once the entries, after `transform`, reach `max_bytes`.

    An entry must also match after `mask`. Otherwise its presence would confirm a guess at what was masked.
    """
    entries: list[Record] = []
    next_cursor, used = None, 0
    try:
        search = _Search(files, wanted, _Cursor.read(cursor, files) if cursor else None)
        async with aclosing(search.matches()) as matches:
            async for end, stored in matches:
                if not wanted.matches(entry := mask(stored)):
                    continue
                if len(entries) == limit or (max_bytes and used >= max_bytes):
                    next_cursor = str(_Cursor(search.log_end, end, _checksum(files, end)))
                    break
                hidden = records.INTERNAL_FIELDS | {"event"}
                entries.append(transform({name: value for name, value in entry.items() if name not in hidden}))
                used += len(records.encode(entries[-1])) if max_bytes else 0
    except OSError as error:
        raise QuayError("audit_unavailable", f"The audit log can't be read: {error}.") from error
    return {"entries": entries, "next_cursor": next_cursor, "skipped": search.skipped}


class _Search:
    def __init__(self, files: LogFiles, wanted: Filter, cursor: _Cursor | None) -> None:
        self.log_end = cursor.log_end if cursor else (0, 0)
        self.skipped = 0
        """The number of unreadable lines passed so far."""
        self._files = files
        self._index = Index(files)
        self._servers = ServerRegistry(files.folder)
        self._wanted = wanted
        self._cursor = cursor
        self._ended: set[str] = set()
        self._ended_after_first_page: set[str] = set()

    async def matches(self) -> AsyncGenerator[tuple[Position, Record]]:
        numbers = self._files.numbers()
        for number in reversed(numbers):
            summary = await self._index.summary(number, growing=number == numbers[-1])
            if self._cursor is None:
                self.log_end = max(self.log_end, (number, summary.size))
            elif number >= self.log_end[0]:
                await self._note_later_results(number, summary)
            start = self._cursor.end if self._cursor else self.log_end
            if number <= start[0]:
                end = start[1] if number == start[0] else summary.size
                unreadable = [offset for offset in summary.unreadable if offset < end]
                async with aclosing(self._matches_in(number, end, summary)) as found:
                    async for line_end, entry in found:
                        while unreadable and unreadable[-1] >= line_end:
                            unreadable.pop()
                            self.skipped += 1
                        yield (number, line_end), entry
                self.skipped += len(unreadable)
            self._ended |= summary.late
            await asyncio.sleep(0)

    async def _note_later_results(self, number: int, summary: Summary) -> None:
        """Track results written after the first page was read. No page has them, so their intents are listed."""
        if number == self.log_end[0]:
            summary = Summary(size=self.log_end[1])
            await self._index.extend(summary, number)
        self._ended_after_first_page |= summary.late

    async def _matches_in(self, number: int, end: int, summary: Summary) -> AsyncGenerator[tuple[int, Record]]:
        unfinished = (summary.unfinished.keys() - self._ended) | self._ended_after_first_page
        if not self._wanted.may_match(summary, any(each.startswith("action") for each in unfinished)):
            return
        for start, block in self._files.blocks_backward(number, end):
            if self._wanted.may_be_in(block):
                for offset, line in lines_backward(start, block):
                    if not self._wanted.may_be_in(line) or not (entry := records.parse(line)):
                        continue
                    if (outcome := self._outcome(entry, unfinished)) is not None:
                        entry["outcome"] = outcome
                        if self._wanted.matches(entry):
                            yield offset + len(line), entry
            await asyncio.sleep(0)

    def _outcome(self, record: Record, unfinished: set[str]) -> str | None:
        """Return the outcome to list a record with, or None if it is not listed."""
        if record["event"] == "intent" and (key := pairing_key(record)) in unfinished:
            if record["tool"] == "hook":
                return "unknown"  # The client may never have started it.
            running = key in self._ended_after_first_page or self._servers.is_running(record["server"])
            return "running" if running else "unknown"
        if record["event"] != "result":
            return None
        outcome: str = record.get("outcome", "")
        if outcome != "pending":
            return outcome
        if request_key(record["id"]) not in unfinished:
            return None
        return "expired" if record.get("expires", "~") <= records.timestamp() else "pending"
