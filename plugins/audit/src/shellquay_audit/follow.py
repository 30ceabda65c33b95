"""Follows the audit log as it grows, like `tail -f`."""

import asyncio
from collections.abc import AsyncIterator, Iterator

from shellquay_audit import records
from shellquay_audit.files import LogFiles, lines_backward
from shellquay_audit.index import END_EVENTS, START_EVENTS, Index, pairing_key
from shellquay_audit.records import Record
from shellquay_audit.servers import ServerRegistry

POLL_SEC = 0.1


async def follow(files: LogFiles, backlog: int) -> AsyncIterator[Record]:
    """Yield older sessions and actions that are still open, then the last `backlog` events, then new events.

    If a server stops without ending a session or action, an end event is generated for it. That event is not stored.
    """
    servers = ServerRegistry(files.folder)
    number, offset = await _start_of_backlog(files, backlog)
    unfinished = {
        pairing_key(record): record
        for record in await _unfinished_before(files, number, offset)
        if servers.is_running(record["server"])
    }
    for record in unfinished.values():
        yield _event(record)
    while True:
        # List stopped servers and files before reading, so that the last lines of either are not missed.
        stopped = {each for each in {r["server"] for r in unfinished.values()} if not servers.is_running(each)}
        numbers = files.numbers()
        if numbers and number > numbers[-1]:
            number, offset = numbers[0], 0  # The log was moved away and a new one was started.
        for current in (each for each in numbers if each >= number):
            offset = min(offset, files.size(current)) if current == number else 0
            number = current
            for lines in files.forward(number, offset):
                for line in lines:
                    if line.endswith(b"\n") or number != numbers[-1]:
                        offset += len(line)
                        if new := _parse_event(line):
                            _track(unfinished, new)
                            yield _event(new)
                await asyncio.sleep(0)
        for ending in _synthetic_end_events(unfinished, stopped):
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
                backlog -= bool(backlog and _parse_event(line))
            await asyncio.sleep(0)
    return start


async def _unfinished_before(files: LogFiles, last_number: int, last_offset: int) -> list[Record]:
    index = Index(files)
    numbers = files.numbers()
    positions: dict[str, tuple[int, int]] = {}
    for number in numbers:
        summary = await index.summary(number, growing=number == numbers[-1])
        for ended in summary.late:
            positions.pop(ended, None)
        positions |= {
            each: (number, offset) for each, offset in summary.unfinished.items() if not each.startswith("request")
        }
    earlier = sorted(position for position in positions.values() if position < (last_number, last_offset))
    lines = (next(files.forward(*position), [b""])[0] for position in earlier)
    return [record for line in lines if (record := _parse_event(line))]


def _parse_event(line: bytes) -> Record | None:
    record = records.parse(line)
    return record if record and record["event"] in START_EVENTS + END_EVENTS else None


def _track(unfinished: dict[str, Record], record: Record) -> None:
    if record["event"] in START_EVENTS:
        unfinished[pairing_key(record)] = record
    else:
        unfinished.pop(pairing_key(record), None)


def _synthetic_end_events(unfinished: dict[str, Record], stopped: set[str]) -> Iterator[Record]:
    # In reverse order, so that a command ends before its session does.
    for key in reversed([key for key, record in unfinished.items() if record["server"] in stopped]):
        record = unfinished.pop(key) | {"message": "Its server stopped."}
        if record["event"] == "intent":
            yield record | {"event": "result", "outcome": "unknown"}
        else:
            yield record | {"event": "session_closed"}


def _event(record: Record) -> Record:
    return {name: value for name, value in record.items() if name not in records.INTERNAL_FIELDS}
