"""Parses a command line into a `Script`."""

from functools import partial

from shellquay import Script, Source
from shellquay_classify.syntax.grammar import syntax_tree
from shellquay_classify.syntax.reading import MISPARSED, Context, Reading
from shellquay_classify.syntax.tree import Walker
from shellquay_classify.syntax.word_ends import word_ends


def parse(source: Source) -> Script:
    reading = Reading(len(source.text), _walk)
    reading.script(source.text, Context(source.terminal))
    if reading.planted and any(command.program == "let" for command in reading.commands):
        reading.opaque("evaluated", reading.planted)
    unreadable = tuple(reading.unreadable.values())
    structure = ends = None
    # A lone surrogate has no UTF-8 form, so the parsed bytes would not be the ones that core sees.
    if reading.tree and reading.tree[0][:-1].decode() == source.text:
        structure = reading.structure.build()
        if MISPARSED.isdisjoint(reading.unreadable):
            ends = partial(word_ends, *reading.tree, reading.nested_scripts)
    return Script(source, tuple(reading.commands), unreadable, tuple(reading.redirects), structure, ends)


def _walk(reading: Reading, text: str, context: Context) -> None:
    data = text.encode(errors="replace") + b"\n"
    root, complete = syntax_tree(data)
    reading.tree = reading.tree or (data, root)
    if not complete:
        reading.opaque("size", text)
    elif root.has_error:
        reading.opaque("syntax", text)
    Walker(reading, data).statements([root], context)
