"""Reading the log as it grows."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from shellquay_audit import records
from shellquay_audit.files import LogFiles, lines_backward
from shellquay_audit.index import ENDS, STARTS, Index, subject
from shellquay_audit.locks import Presence
from shellquay_audit.records import Record

POLL_SEC = 0.1


async def follow(files: LogFiles, backlog: int) -> AsyncIterator[Record]:
    """Yield what is still going on from before the backlog, then the backlog, then each new event.

    What a stopped server left unfinished gets an ending, which is not stored.
    """
    presence = Presence(files.folder)
    number, offset = await _start_of_backlog(files, backlog)
    unfinished = {
        subject(record): record
        for record in await _unfinished_before(files, number, offset)
        if presence.running(record["server"])
    }
    for record in unfinished.values():
        yield _event(record)
    while True:
        # Both are looked at before reading, so that the last lines of a file or a server are not missed.
        stopped = {each for each in {r["server"] for r in unfinished.values()} if not presence.running(each)}
        numbers = files.numbers()
        if numbers and number > numbers[-1]:
            number, offset = numbers[0], 0  # The log was moved away, and a new one begun.
        for current in (each for each in numbers if each >= number):
            offset = min(offset, files.size(current)) if current == number else 0
            number = current
            for lines in files.forward(number, offset):
                for line in lines:
                    if line.endswith(b"\n") or number != numbers[-1]:
                        offset += len(line)
                        if new := _shown(line):
                            _track(unfinished, new)
                            yield _event(new)
                await asyncio.sleep(0)
        for ending in _endings(unfinished, stopped):
            yield _event(ending)
        await asyncio.sleep(POLL_SEC)


async def _start_of_backlog(files: LogFiles, backlog: int) -> tuple[int, int]:
    start = (0, 0)
    for number in reversed(files.numbers()):
        for block in files.blocks_backward(number, files.size(number)):
            for offset, line in lines_backward(*block):
                if not backlog and line.endswith(b"\n"):
                    return number, offset + len(line)
                start = (number, offset)
                backlog -= bool(backlog and _shown(line))
            await asyncio.sleep(0)
    return start


async def _unfinished_before(files: LogFiles, last_number: int, last_offset: int) -> list[Record]:
    index = Index(files)
    numbers = files.numbers()
    places: dict[str, tuple[int, int]] = {}
    for number in numbers:
        summary = await index.summary(number, growing=number == numbers[-1])
        for ended in summary.late:
            places.pop(ended, None)
        places |= {each: (number, offset) for each, offset in summary.unfinished.items()}
    earlier = sorted(place for place in places.values() if place < (last_number, last_offset))
    lines = (next(files.forward(*place), [b""])[0] for place in earlier)
    return [record for line in lines if (record := _shown(line))]


def _shown(line: bytes) -> Record | None:
    record = records.parse(line)
    return record if record and record["event"] in STARTS + ENDS else None


def _track(unfinished: dict[str, Record], record: Record) -> None:
    if record["event"] in STARTS:
        unfinished[subject(record)] = record
    else:
        unfinished.pop(subject(record), None)


def _endings(unfinished: dict[str, Record], stopped: set[str]) -> Iterator[Record]:
    # Last first, so that a command ends before its session.
    for key in reversed([key for key, record in unfinished.items() if record["server"] in stopped]):
        record = unfinished.pop(key) | {"message": "Its server stopped."}
        if record["event"] == "intent":
            yield record | {"event": "result", "outcome": "unknown"}
        else:
            yield record | {"event": "session_closed"}


def _event(record: Record) -> Record:
    return {name: value for name, value in record.items() if name not in records.BOOKKEEPING}
