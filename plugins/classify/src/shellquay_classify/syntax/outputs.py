"""Where a command's stdout goes, in the form of `Command.output`."""

import re
from collections.abc import Callable

from tree_sitter import Node

_STDOUT_REDIRECT = re.compile(r"""(?:1?>[>|]?|&>>?)\s*((?:"[^"]*"|'[^']*'|\S)+)""")
_WORD_PARTS = frozenset(["string", "concatenation", "expansion", "array"])


def redirected(parts: list[Node], text: Callable[[Node], str]) -> str:
    """The target of the last redirection of stdout among a command's parts, or an empty string."""
    matches = [_STDOUT_REDIRECT.match(text(part)) for part in parts if part.type == "file_redirect"]
    targets = [re.sub("[\"']", "", match[1]) for match in matches if match]
    return f">{targets[-1]}" if targets else ""


def substituted(node: Node, text: Callable[[Node], str], outer: str) -> str:
    """For the commands inside a substitution. Those of `>(command)` print where the line does."""
    if node.children[0].type == ">(":
        return "" if outer == "|" else outer
    parent = node.parent
    while parent and parent.type in _WORD_PARTS:
        parent = parent.parent
    if parent and parent.type == "variable_assignment":
        return "=" + text(parent.children[0]).partition("[")[0]
    return "$"
