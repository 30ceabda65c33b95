"""The stored format of an event: one line of JSON that ends with its `prev` and `hash` fields."""

import hashlib
import json
import re
from datetime import UTC, datetime
from typing import Any

from pydantic_core import PydanticSerializationError, SchemaValidator, ValidationError, core_schema, to_json

from shellquay import audit_time

Record = dict[str, Any]

VERSION = 1
"""Readers skip other versions, so this changes only if they would misread a record. Adding a field doesn't."""
CHAIN_START = b"0" * 64
INTERNAL_FIELDS = frozenset({"v", "server", "prev", "hash"})

# Quotes inside JSON strings are escaped, so a command or its output can't imitate these fields.
_HASH_FIELDS = re.compile(rb',"prev":"([0-9a-f]{64})(?=","hash":"([0-9a-f]{64})"}\r?\n?\Z)')
_HASH_FIELDS_BYTES = 152
_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def _validator() -> SchemaValidator:
    text, number = core_schema.str_schema(), core_schema.int_schema()
    required: dict[str, core_schema.CoreSchema] = {
        "v": core_schema.literal_schema([VERSION]),
        "time": core_schema.str_schema(pattern=r"^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]{12}Z$"),
        "pid": number,
        "server": core_schema.str_schema(pattern=r"^[0-9a-f]{1,32}$"),
        **dict.fromkeys(["event", "id", "principal", "client", "tool", "host", "prev", "hash"], text),
    }
    optional: dict[str, core_schema.CoreSchema] = {
        "reasons": core_schema.list_schema(text),
        **dict.fromkeys(["exit_code", "duration_ms", "through_file"], number),
        **dict.fromkeys(["session_id", "cwd", "command", "grade", "approved_by", "allowed_by", "outcome"], text),
        **dict.fromkeys(["error", "message", "stdout", "stderr"], text),
        **dict.fromkeys(["user", "machine", "refused_by", "follows", "expires"], text),
    }
    fields = {
        name: core_schema.typed_dict_field(schema, required=name in required)
        for name, schema in (required | optional).items()
    }
    schema = core_schema.typed_dict_schema(fields, extra_behavior="allow")
    return SchemaValidator(schema, core_schema.CoreConfig(strict=True, cache_strings="keys"))


_validate = _validator().validate_json


def timestamp(moment: datetime | None = None) -> str:
    return audit_time(moment or datetime.now(UTC))


def encode(value: object) -> bytes:
    """Encode as compact ASCII JSON, so that printing the log can't send control sequences to a terminal."""
    try:
        return to_json(value, ensure_ascii=True)
    except PydanticSerializationError:
        # Replace lone surrogates, which represent undecodable bytes. Strict JSON readers reject them.
        cleaned = json.dumps(value, ensure_ascii=False).encode(errors="replace")
        return to_json(json.loads(cleaned), ensure_ascii=True)


def add_hashes(encoded: bytes, previous: bytes) -> tuple[bytes, bytes]:
    """Add `prev` and `hash` to an encoded record. Return the finished line and its hash."""
    covered = b'%b,"prev":"%b"' % (encoded[:-1], previous)
    own = _digest(covered)
    return b'%b,"hash":"%b"}\n' % (covered, own), own


def stored_hashes(line: bytes) -> tuple[bytes, bytes] | None:
    """Return the `prev` and `hash` stored in a line, or None if it is incomplete. Works for every format version."""
    found = _HASH_FIELDS.search(line, max(0, len(line) - _HASH_FIELDS_BYTES))
    return (found[1], found[2]) if found else None


def bare(line: bytes) -> bytes:
    """Return a line without its line ending, and without a byte-order mark that an editor added."""
    return line.removeprefix(_BYTE_ORDER_MARK).rstrip(b"\r\n")


def compute_hash(line: bytes) -> bytes:
    return _digest(line[: line.rindex(b',"hash":"')].removeprefix(_BYTE_ORDER_MARK))


def parse(line: bytes) -> Record | None:
    """Return the record, or None if the line is incomplete, damaged or from a later format version."""
    try:
        record: Record = _validate(line.removeprefix(_BYTE_ORDER_MARK))
    except ValidationError:
        return None
    return record


def _digest(covered: bytes) -> bytes:
    return hashlib.sha256(covered).hexdigest().encode()
