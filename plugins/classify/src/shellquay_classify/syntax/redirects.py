"""Redirections and here-documents."""

import re

from tree_sitter import Node

from shellquay import Redirect
from shellquay_classify.syntax.expansions import SUBSTITUTIONS, WordReader
from shellquay_classify.syntax.state import MAX_DEPTH, Context, Stream
from shellquay_classify.syntax.words import Computed, double_quoted, joined

REDIRECTS = frozenset(["file_redirect", "heredoc_redirect", "herestring_redirect"])
_HEREDOC_PARTS = frozenset(["file_descriptor", "<<", "<<-", "heredoc_start", "heredoc_body", "heredoc_end"])
_DELIMITER = re.compile(r"""'([^'\n\\]+)'|"([^"\n\\$`]+)"|\\([\w.-]+)|([\w.!@%+:-]+)""")
_EXPANDS = re.compile(r"\\.|(\$[\w({@*]|`)", re.S)
_DESCRIPTOR = re.compile(r"\d+-?|-")


def after_heredoc(children: list[Node]) -> list[Node]:
    """The rest of a here-document's first line, which the grammar makes children of the here-document."""
    return [child for child in children if child.type not in _HEREDOC_PARTS]


def file_redirect(
    reader: WordReader, node: Node, children: list[Node], context: Context
) -> tuple[Stream | None, list[Node]]:
    """Record a redirection. Return the input that it gives, and the arguments that follow its target."""
    descriptor = reader.text(children.pop(0)) if children[0].type == "file_descriptor" else ""
    operator, *rest = children
    kind = operator.type
    if kind in (">&-", "<&-") or not rest:
        return None, rest
    size = 1
    while size < len(rest) and rest[size].start_byte == rest[size - 1].end_byte:
        size += 1
    targets, arguments = reader.words(rest[:size], context), rest[size:]
    if kind == "<<<":
        return Stream(joined(targets)), arguments
    from_program = rest[0].type == "process_substitution"
    for target in () if from_program else targets:
        if kind[-1] != "&" or isinstance(target, Computed) or not _DESCRIPTOR.fullmatch(target):
            redirect = Redirect(target, ">" in kind, reader.excerpt(node))
            reader.state.add_redirect(redirect, descriptor + kind)
            if kind == "<":
                reader.state.file_uses.readers.append(redirect)
            elif kind in (">", ">|", "&>", ">&"):
                reader.state.file_uses.truncations.append(redirect)
    if kind[0] != "<" or descriptor not in ("", "0"):
        return None, arguments
    from_file = kind == "<" and not from_program and not any(_is_stream(target) for target in targets)
    stream = Stream(piped=not from_file)
    stream.files += targets if from_file else ()
    return stream, arguments


def _is_stream(path: str) -> bool:
    return path.startswith(("/dev/", "/proc/")) and path != "/dev/null"


def heredoc(reader: WordReader, node: Node, context: Context) -> Stream:
    """Read a here-document, after checking that the parser ended it where a shell would."""
    children = node.children
    parts = {child.type: child for child in children}
    match = "heredoc_start" in parts and _DELIMITER.fullmatch(reader.text(parts["heredoc_start"]))
    if not match or "heredoc_body" not in parts or "heredoc_end" not in parts:
        reader.state.opaque("ambiguous", reader.excerpt(node))
        return Stream(piped=True)
    start, body, end = parts["heredoc_start"], parts["heredoc_body"], parts["heredoc_end"]
    delimiter, expands = match[match.lastindex or 0], match.lastindex == 4
    indent = "\t" if "<<-" in parts else ""
    first_line_end = children[children.index(body) - 1].end_byte
    rest_of_line, _, text = reader.between(first_line_end, end.end_byte).partition("\n")
    *lines, last = (text.replace("\\\\", "__").replace("\\\n", "") if expands else text).split("\n")
    skipped = reader.between(first_line_end, body.start_byte)
    if (
        (rest_of_line + skipped).strip(" \t\n")
        or reader.source[start.end_byte] not in b" \t\n;&|<>)"
        or last.lstrip(indent) != delimiter
        or reader.source[end.end_byte : end.end_byte + 1] not in (b"", b"\n", b")")
        or any(line.lstrip(indent) == delimiter for line in lines)
        or (any(line.lstrip(indent).startswith(f"{delimiter})") for line in lines) and _may_be_substituted(node))
    ):
        reader.state.opaque("ambiguous", reader.excerpt(node))
    text = text.rpartition("\n")[0] + "\n"
    if not expands:
        return Stream(text)
    reader.scan(body, context, quoted=True)
    computed = any(found[1] for found in _EXPANDS.finditer(text))
    text = '\\"'.join(map(double_quoted, text.split('\\"')))
    return Stream(Computed(text) if computed else text)


def _may_be_substituted(node: Node) -> bool:
    """Whether the node may be inside a substitution, where bash also ends a here-document at `EOF)`."""
    for _ in range(MAX_DEPTH):
        if node.parent is None:
            return False
        node = node.parent
        if node.type in SUBSTITUTIONS:
            break
    return True
