"""From a command line to its `Script`."""

import time
from functools import cache

import tree_sitter
import tree_sitter_bash

from shellquay import Script, Source
from shellquay_classify.syntax.reading import Context, Reading
from shellquay_classify.syntax.tree import Walker

_CHUNK_BYTES = 1024
_GRACE_SEC = 0.1
_SEC_PER_BYTE = 4e-6


def parse(source: Source) -> Script:
    reading = Reading(len(source.text), _walk)
    reading.script(source.text, Context(source.terminal))
    if reading.planted and any(command.program == "let" for command in reading.commands):
        reading.opaque("evaluated", reading.planted)
    unreadable = tuple(reading.unreadable.values())
    return Script(source, tuple(reading.commands), unreadable, tuple(reading.redirects))


def _walk(reading: Reading, text: str, context: Context) -> None:
    data = text.encode(errors="replace") + b"\n"
    root = _tree(data).root_node
    if root.has_error:
        reading.opaque("syntax", text)
    if root.end_byte < len(data.rstrip()):
        reading.opaque("size", text)
    Walker(reading, data).statements([root], context)


def _tree(data: bytes) -> tree_sitter.Tree:
    """Parse in linear time. The grammar is quadratic on some input, which is then cut short."""
    if len(data) <= _CHUNK_BYTES:
        return _parser().parse(data)
    deadline = time.thread_time() + _GRACE_SEC + len(data) * _SEC_PER_BYTE

    def read(offset: int, _: tree_sitter.Point) -> bytes:
        return data[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    return _parser().parse(read)


@cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_bash.language()))
