"""Runs tree-sitter-bash, within limits on time and memory."""

import re
import time
from bisect import bisect_left
from functools import cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser, Point

MAX_PIPES = 2000
_CHUNK_BYTES = 1024
_GRACE_SEC = 0.1
_SEC_PER_BYTE = 4e-6

# Only the structure comes from the tree; words are read from the source. So characters that the grammar
# misparses are replaced by `_` first: the `$` of a plain variable, a lone `$`, the `-` of `python - <<EOF`, and
# a backslash that opens a here-document.
_MISREAD = re.compile(rb"\$(?<!\$\$)(?=[\w\s|;&)])|-(?<= -)(?= +(?:<<|\d[<>]))")
_HEREDOC_BACKSLASH = re.compile(rb"(<<[^\n<]{1,200}+\n+)\\(?=[A-Za-z])")
_HEREDOC_START = re.compile(rb"""(?<!<)<<(-?)[ \t]*+['"\\]?([\w.-]++)""")
_LONE_WORD = re.compile(rb"^(\t*+)([\w.-]++)$", re.M)

# The grammar's scanner indexes a table with the character after `{`, and a high one crashes the process.
_ASCII = bytes(range(128)) + b"_" * 128


def syntax_tree(data: bytes) -> tuple[Node, bool]:
    """Return the tree of text that ends with a newline, and whether it covers all of that text."""
    plain = _without_false_delimiters(_HEREDOC_BACKSLASH.sub(rb"\1_", data)) if b"<<" in data else data
    plain = _MISREAD.sub(b"_", plain).translate(_ASCII)
    if root := _without_excess_pipes(plain):
        return root, False
    root = _root(plain)
    return root, root.end_byte >= len(data.rstrip())


def _without_false_delimiters(data: bytes) -> bytes:
    """Change the first letter of here-document lines that only start like the delimiter.

    The grammar would end the here-document at such a line. If this guesses wrong, the tree no longer agrees with
    the source, and `redirects.heredoc` reports that.
    """
    line_starts: dict[tuple[bytes, bytes], list[int]] = {}
    for line in _LONE_WORD.finditer(data):
        for dash in (b"-",) if line[1] else (b"-", b""):
            line_starts.setdefault((dash, line[2]), []).append(line.start())
    changed, at = bytearray(data), 0
    while start := _HEREDOC_START.search(data, at):
        at, delimiter = start.end(), start[2]
        candidates = line_starts.get((start[1], delimiter), [])
        if (index := bisect_left(candidates, at)) == len(candidates):
            continue
        end = candidates[index]
        # Inside a substitution, bash also ends a here-document at `EOF)`.
        in_substitution = b"(" in data[max(0, start.start() - 200) : start.start()].rpartition(b"\n")[2]
        at = data.find(b"\n", at)
        while (found := data.find(delimiter, at, end)) >= 0:
            indent = data[data.rfind(b"\n", at, found) + 1 : found]
            if not indent.strip() and not (in_substitution and data.startswith(b")", found + len(delimiter))):
                changed[found] = ord("x" if delimiter.startswith(b"_") else "_")
            at = data.find(b"\n", found)
        at = end
    return bytes(changed)


def _without_excess_pipes(data: bytes) -> Node | None:
    """If there are too many pipes to parse safely, return a tree in which `&` replaces each of them.

    A syntax error after a long pipeline takes the grammar quadratic memory, in a step that can't be stopped.
    """
    if data.count(b"|") <= MAX_PIPES:
        return None
    root = _root(data.replace(b"|", b"&"))
    pipes, pending = 0, [root]
    while pending:
        node = pending.pop()
        pending += node.children
        pipes += node.type in ("&", "&&") and data[node.start_byte : node.end_byte] in (b"|", b"|&")
    return root if pipes > MAX_PIPES else None


def _root(data: bytes) -> Node:
    """Parse within a linear time limit. The grammar is quadratic on some input, and the tree then ends early."""
    parser = Parser(_language())
    if len(data) <= _CHUNK_BYTES:
        return parser.parse(data).root_node
    deadline = time.thread_time() + _GRACE_SEC + len(data) * _SEC_PER_BYTE

    def read(offset: int, _: Point) -> bytes:
        return data[offset : offset + _CHUNK_BYTES] if time.thread_time() < deadline else b""

    return parser.parse(read).root_node


@cache
def _language() -> Language:
    return Language(tree_sitter_bash.language())
