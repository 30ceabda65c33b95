"""A summary of each log file, which lets readers skip most files and match start events to end events.

Summaries are only a cache. One that is missing, damaged or out of date is rebuilt or extended when it is needed.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pydantic_core import SchemaValidator, ValidationError, core_schema, to_json

from shellquay import write_atomically
from shellquay_audit import records
from shellquay_audit.files import LogFiles
from shellquay_audit.records import Record

INDEXED_FIELDS = ("principal", "host", "tool", "grade", "outcome")
START_EVENTS = ("intent", "session_opened")
END_EVENTS = ("result", "session_closed")

_VERSION = 2
_SAVE_BYTES = 256 * 1024


def pairing_key(record: Record) -> str:
    """Return the key that a start event shares with its end event."""
    if record["event"].startswith("session_"):
        return f"session {record['server']} {record.get('session_id')}"
    return f"action {record['id']}"


def request_key(record_id: str) -> str:
    """Return the key that a pending result, as a start event, shares with the record that follows it."""
    return f"request {record_id}"


@dataclass
class Summary:
    size: int = 0
    """How many bytes of the file are summarised. This always falls at the end of a line."""
    tail: str = ""
    """The last summarised bytes, in hexadecimal. They show whether the file has been replaced."""
    earliest: str = "~"
    latest: str = ""
    kinds: set[tuple[str, ...]] = field(default_factory=set)
    """Each combination of `INDEXED_FIELDS` values among the file's actions. An intent has an empty outcome."""
    unfinished: dict[str, int] = field(default_factory=dict)
    """The pairing key and offset of each start event whose end event is not in this file."""
    late: set[str] = field(default_factory=set)
    """The pairing key of each end event whose start event is not in this file."""
    unreadable: list[int] = field(default_factory=list)

    def add(self, line: bytes) -> None:
        offset = self.size
        self.size += len(line)
        record = records.parse(line)
        if record is None:
            if line.strip():
                self.unreadable.append(offset)
            return
        event, time = record["event"], record["time"]
        self.earliest, self.latest = min(self.earliest, time), max(self.latest, time)
        if event in ("intent", "result"):
            self.kinds.add(tuple([record.get(name, "") for name in INDEXED_FIELDS]))
        started_here = False
        if event in START_EVENTS:
            self.unfinished[pairing_key(record)] = offset
        elif event in END_EVENTS:
            started_here = self.unfinished.pop(pairing_key(record), None) is not None
            # A refusal or a request may have an intent too, if a checkpoint stopped it.
            if not started_here:
                self.late.add(pairing_key(record))
        if record.get("outcome") == "pending":
            self.unfinished[request_key(record["id"])] = offset
        if "follows" in record and not started_here:
            key = request_key(record["follows"])
            if self.unfinished.pop(key, None) is None:
                self.late.add(key)


def _validator() -> SchemaValidator:
    text, number = core_schema.str_schema(), core_schema.int_schema(ge=0, le=2**53)
    schemas: dict[str, core_schema.CoreSchema] = {
        "size": number,
        **dict.fromkeys(["tail", "earliest", "latest"], text),
        "kinds": core_schema.set_schema(core_schema.tuple_schema([text] * len(INDEXED_FIELDS))),
        "unfinished": core_schema.dict_schema(text, number),
        "late": core_schema.set_schema(text),
        "unreadable": core_schema.list_schema(number),
    }
    fields = {name: core_schema.typed_dict_field(schema) for name, schema in schemas.items()}
    return SchemaValidator(core_schema.typed_dict_schema(fields))


_validate = _validator().validate_json


class Index:
    def __init__(self, files: LogFiles) -> None:
        self._files = files

    def path(self, number: int) -> Path:
        return self._files.folder / ".index" / f"{number:08}.v{_VERSION}"

    async def summary(self, number: int, *, growing: bool) -> Summary:
        """Return an up-to-date summary. For a file that is still `growing`, small updates are not saved."""
        summary = self._load(number)
        before = summary.size
        await self.extend(summary, number)
        if summary.size - before > (_SAVE_BYTES if growing else 0):
            summary.tail = self._files.tail(number, summary.size)
            with suppress(OSError):
                self.path(number).parent.mkdir(mode=0o700, exist_ok=True)
                await asyncio.to_thread(write_atomically, self.path(number), to_json(vars(summary)))
        # A last line with no newline may still be being written, so it is added only after saving.
        await self.extend(summary, number, include_partial=True)
        return summary

    async def extend(self, summary: Summary, number: int, *, include_partial: bool = False) -> None:
        if self._files.size(number) <= summary.size:
            return
        for lines in self._files.forward(number, summary.size):
            for line in lines:
                if include_partial or line.endswith(b"\n"):
                    summary.add(line)
            await asyncio.sleep(0)

    def _load(self, number: int) -> Summary:
        try:
            summary = Summary(**_validate(self.path(number).read_bytes()))
        except (OSError, ValidationError):
            return Summary()
        return summary if summary.tail and summary.tail == self._files.tail(number, summary.size) else Summary()
