"""Finds where words end and substitutions start, so that a mask in a command can't hide anything that would run.

Every metacharacter counts, unless the tree shows that it is quoted. Quoted text that is itself a script is
unquoted and parsed in turn, and its offsets are mapped back to the source.
"""

import re
from collections.abc import Iterator

from tree_sitter import Node

from shellquay import regex
from shellquay_classify.options import names
from shellquay_classify.syntax.grammar import syntax_tree

_MAX_LEVEL = 6
_MAX_SEARCHED_BYTES = 200_000_000
_METACHARACTER = regex(rb"\$\(|[\s;&|<>()`]")
_ESCAPE = regex(rb"\\.", re.S)
_QUOTED = names("string raw_string ansi_c_string heredoc_body comment")
_WORDS = names("word concatenation string raw_string ansi_c_string heredoc_body")
_SUBSTITUTIONS = names("command_substitution process_substitution arithmetic_expansion")
# What the shell or a runner may replace before a word becomes a script. The text between these stays as it is.
_REPLACED = regex(rb"""\\.|\$\w++|\$\{[^{}]*+\}|\$\([^()]*+\)|\{[\d./#%]*+\}|['"$`]""", re.S)
_QUOTING = regex(rb"""\\(.)|\$'((?:[^'\\]|\\.)*+)'|'([^']*+)'|"((?:[^"\\]|\\.)*+)\"""", re.S)
_ESCAPE_IN_QUOTES = regex(rb'\\([$`"\\])')
# The parser does not look inside a program that it doesn't know, as in `acme sh -c '…'`.
_BEFORE_SCRIPT = regex(rb"(?:\b(?:[a-z]{0,4}sh|su)\b[^;&|\n]* -[a-z]*c|\b(?:eval|trap|watch)|\bssh [^;&|\n]*) \Z")
_BEFORE_SCRIPT_INPUT = regex(rb"(?<![\w.])(?:(?:ba|da|z|k|a)?sh(?: -\w+)*|ssh(?: -\w+)* \S+) *\Z")


def word_ends(data: bytes, root: Node, nested_scripts: list[tuple[int, str]]) -> list[int]:
    """The sorted offsets in `data`, without the newline that was appended for the grammar."""
    return sorted(set(_Finder(nested_scripts).ends(data, root, 0)))


class _Finder:
    def __init__(self, nested_scripts: list[tuple[int, str]]) -> None:
        self._scripts_below = [
            "\0".join(text for depth, text in nested_scripts if depth > level).encode(errors="replace")
            for level in range(_MAX_LEVEL)
        ]
        self._budget = _MAX_SEARCHED_BYTES

    def ends(self, data: bytes, root: Node, level: int) -> Iterator[int]:
        unquoted = bytearray(data[:-1])
        pending = [(root, False)]
        while pending:
            node, quoted = pending.pop()
            start, end, kind = node.start_byte, node.end_byte, node.type
            if kind in _QUOTED:
                unquoted[start:end], quoted = b"_" * (end - start), True
            elif kind in _SUBSTITUTIONS and quoted:
                start = end - len(data[start:end].lstrip())  # the grammar includes the blanks before it
                unquoted[start:end], quoted = data[start:end], False
            elif kind == "word" and not quoted:
                unquoted[start:end] = _ESCAPE.sub(b"__", data[start:end])
            children = node.children
            pending += [(child, quoted) for child in children]
            if not quoted and kind != "concatenation":
                # `eval` and `ssh` join their arguments, so a command's script words are parsed together.
                scripts = [child for child in children if child.type in _WORDS and self._is_script(data, child, level)]
                if scripts:
                    yield from self._script_ends(data, scripts[0], scripts[-1], level + 1)
        yield from (match.start() for match in _METACHARACTER.finditer(unquoted))

    def _is_script(self, data: bytes, word: Node, level: int) -> bool:
        text = data[word.start_byte : word.end_byte]
        if not _METACHARACTER.search(text):
            return False
        before, pattern = word.start_byte, _BEFORE_SCRIPT
        if word.type == "heredoc_body" and word.parent:
            before, pattern = word.parent.start_byte, _BEFORE_SCRIPT_INPUT
        scripts = self._scripts_below[level]
        self._budget -= len(scripts)
        if self._budget < 0 or pattern.search(data, max(0, before - 200), before):
            return True
        return bool(scripts) and max(_REPLACED.split(text), key=len).strip() in scripts

    def _script_ends(self, data: bytes, first: Node, last: Node, level: int) -> Iterator[int]:
        start, end = first.start_byte, last.end_byte
        if last.type != "heredoc_body":
            removed = set(_quoting_offsets(data, start, end))
        elif last.parent and any(_is_quoted_delimiter(data, child) for child in last.parent.children):
            removed = set()
        else:
            removed = {match.start() for match in _ESCAPE.finditer(data, start, end) if match[0][1] in b"$`\\"}
        offsets = [at for at in range(start, end) if at not in removed]
        text = bytes(data[at] for at in offsets)
        root, complete = syntax_tree(text + b"\n")
        if complete and not root.has_error and level < _MAX_LEVEL:
            return (offsets[at] for at in self.ends(text + b"\n", root, level))
        return (offsets[match.start()] for match in _METACHARACTER.finditer(text))


def _is_quoted_delimiter(data: bytes, node: Node) -> bool:
    return node.type == "heredoc_start" and data[node.start_byte] in b"'\"\\"


def _quoting_offsets(data: bytes, start: int, end: int) -> Iterator[int]:
    """The offsets of the quotes and backslashes that the shell removes from these words."""
    for match in _QUOTING.finditer(data, start, end):
        inside_start, inside_end = match.span(match.lastindex or 0)
        yield from range(match.start(), inside_start)
        yield from range(inside_end, match.end())
        if match[0].startswith(b'"'):
            yield from (escape.start() for escape in _ESCAPE_IN_QUOTES.finditer(data, inside_start, inside_end))
