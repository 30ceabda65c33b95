"""Decodes the words in a syntax tree, and finds the commands inside them.

tree-sitter-bash misses some substitutions without reporting an error. The source text between the ones that
it found is therefore searched too, and any substitution found there is graded opaque.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

from tree_sitter import Node

from shellquay import regex
from shellquay_classify.syntax import words
from shellquay_classify.syntax.state import EXCERPT_CHARS, Context, ParseState
from shellquay_classify.syntax.variables import SUBSCRIPT_CODE, assign
from shellquay_classify.syntax.words import Computed

SUBSTITUTIONS = frozenset(["command_substitution", "process_substitution"])
_EXPANSIONS = SUBSTITUTIONS | {"simple_expansion", "expansion", "arithmetic_expansion"}
_GLOBBED_OPTION = r"(?:-[\w-]*+)?[*?]"
"""A glob that could match a file with a name such as `-delete`."""
_PLAIN = regex(rf"(?!{_GLOBBED_OPTION})[\w@%+=:,./~^*?!-]+")
_MAY_BE_OPTION = regex(rf"(?:^|,){_GLOBBED_OPTION}")
_ZSH_SUBSCRIPT = regex(r"\$[A-Za-z_]\w*+\[(?![\d@*,-]+\])")
_BARE = regex(r"(?:[^\\ \t\n;&|<>()'\"`$]|\\[^\n]|\$(?![({\[@*#?$!'\"-]))*+")
_IN_QUOTES = regex(r'(?:[^\\"`$]|\\.|\$(?![({\[@*#?$!\\-])|\$(?=\\[^\n]))*+', re.S)
_C_STRING = regex(r"\$'(?:[^'\\]|\\[^'])*+'")  # dash has no $'…', and ends the quote at \'
_VARIABLE = regex(r"\$(?:(\w+)|\{(\w+)\}|[@*#?$!-])")
_NAME = regex(r"\\.|\$(\w+)", re.S)
_MAY_SUBSTITUTE = regex(r"[$<>]\(|`")
_ACTIVE_EXPANSION = regex(
    r"""\\.
    | (?P<hidden> ` | \$\\\n | \$\((?!\() | \$\(\((?![^()]*+(?:\([^()]*+\)[^()]*+)*+\)\)) )
    | (?P<process> [<>](?:\\\n)*+\( )
    | (?P<evaluated> \$\{[\s(|~] | @P\} )
    | \$\{ (?P<assigned> \w++ ) (?:\[[\d@*]+\])? :?=
    | (?P<arithmetic> \$\(\((?![\d\s+*/%()-]*+(?<=\)\))) | \$\w*+\[ | \$\{!
        | \$\{\#?\w++ (?: \[(?![\d@*]+\]) | (?:\[[\d@*]+\])? :(?![-=+?]|[\d\s:-]+\}) ) )
    """,
    re.S | re.X,
)
_BRACKET = regex(r"\\.|[()]", re.S)


class WordReader(ABC):
    def __init__(self, state: ParseState, source: bytes) -> None:
        self.state = state
        self.source = source

    @abstractmethod
    def substitution(self, node: Node, context: Context) -> None:
        """Read the commands of a substitution."""

    def between(self, start: int, end: int) -> str:
        return self.source[start:end].decode(errors="replace")

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def excerpt(self, node: Node) -> str:
        return self.between(node.start_byte, min(node.end_byte, node.start_byte + EXCERPT_CHARS))

    def words(self, nodes: list[Node], context: Context) -> list[str]:
        """Decode nodes in source order. Adjacent nodes form one word."""
        found: list[str] = []
        at = 0
        while at < len(nodes):
            end = at + 1
            while end < len(nodes) and nodes[end].start_byte == nodes[end - 1].end_byte:
                end += 1
            found += self.expand(nodes[at:end], context)
            at = end
        return found

    def expand(self, nodes: list[Node], context: Context) -> list[str]:
        """The words that one word of the source stands for."""
        if len(nodes) == 1 and _PLAIN.fullmatch(text := self.text(nodes[0])):
            return [text]
        if len(nodes) == 1 and nodes[0].type == "regex":
            return self._split_pattern(nodes[0])
        return words.expand_braces(self._word(nodes, context))

    def _split_pattern(self, node: Node) -> list[str]:
        """After an argument `==` or `=~`, the parser takes several words for one pattern."""
        pieces = self.text(node).split(" ")
        if not all(_BARE.fullmatch(piece) and "\\" not in piece and piece[:1] != "#" for piece in pieces):
            self.state.opaque("ambiguous", self.excerpt(node))
        return [self._with_variables(piece, str) for piece in pieces if piece]

    def _word(self, nodes: list[Node], context: Context) -> str:
        pieces: list[str] = []
        pending = nodes[::-1]
        at = nodes[0].start_byte
        while pending:
            node = pending.pop()
            kind = node.type
            if kind in ("concatenation", "command_name", "translated_string"):
                pending += reversed(node.children)
                continue
            if node.start_byte != at:
                self.state.opaque("ambiguous", self.between(at, node.end_byte))
            at = node.end_byte
            if kind == "$" and self.text(node) == "$$":  # at the end of a word, the parser doesn't see an expansion
                pieces.append(Computed("$$"))
            elif kind == "$" and pending:  # $"…", or an expansion that the parser took apart
                pieces.append("" if pending[-1].type == "string" else Computed("$"))
            else:
                pieces.append(self._piece(node, kind, context))
        word = words.joined(pieces, "")
        if ("$(" in word or "`" in word) and SUBSCRIPT_CODE.search(word):
            self.state.subscript_code = self.excerpt(nodes[0])
        if isinstance(word, Computed) and "[" in word and _ZSH_SUBSCRIPT.search(self.between(nodes[0].start_byte, at)):
            self.state.builtin("let", (), self.excerpt(nodes[0]), context)
        opens_glob = word.strip("[") and self.source.startswith(b"[", nodes[0].start_byte)
        return Computed(word) if opens_glob else word

    def _piece(self, node: Node, kind: str, context: Context) -> str:
        if kind == "string":
            return self._string(node, context)
        if kind in _EXPANSIONS:
            return self._expansion(node, context)
        text = self.text(node)
        if kind == "raw_string":
            return text[1:-1]
        if kind == "ansi_c_string":
            if not _C_STRING.fullmatch(text):
                self.state.opaque("ambiguous", text)
            return words.c_quoted(text[2:-1])
        if _BARE.fullmatch(text):
            decoded = self._with_variables(text, words.unquoted)
            return Computed(decoded) if _MAY_BE_OPTION.search(text) else decoded
        self.scan(node, context)
        if kind not in ("array", "subscript", "extglob_pattern") or ";" in text:
            self.state.opaque("ambiguous", text)
        return Computed(text)

    def _string(self, node: Node, context: Context) -> str:
        pieces = []
        at = self.source.find(b'"', node.start_byte) + 1
        if at != node.start_byte + 1:
            self.state.opaque("ambiguous", self.excerpt(node))
        for child in node.named_children:
            if child.type not in _EXPANSIONS:
                continue
            text = self.text(child)  # the parser counts blanks before an expansion as part of it
            pieces.append(self._quoted(self.between(at, child.start_byte), context))
            pieces += [text[: len(text) - len(text.lstrip())], self._expansion(child, context)]
            at = child.end_byte
        pieces.append(self._quoted(self.between(at, node.end_byte - 1), context))
        return words.joined(pieces, "")

    def _quoted(self, text: str, context: Context) -> str:
        if _IN_QUOTES.fullmatch(text):
            return self._with_variables(text, words.double_quoted)
        self.search(text, context, quoted=True)
        if '"' in text.replace('\\"', ""):
            self.state.opaque("ambiguous", text)
        return Computed(words.double_quoted(text))

    def _with_variables(self, text: str, decode: Callable[[str], str]) -> str:
        pieces, at = [], 0
        for match in _NAME.finditer(text) if "$" in text else ():
            if match[1]:
                pieces += [decode(text[at : match.start()]), self.state.guess(match[1], match[0])]
                at = match.end()
        return words.joined([*pieces, decode(text[at:])], "")

    def _expansion(self, node: Node, context: Context) -> str:
        text = self.text(node).lstrip()
        if match := _VARIABLE.fullmatch(text):
            return self.state.guess(match[1] or match[2], text)
        if node.type == "simple_expansion":
            self.state.opaque("ambiguous", text)
        self.scan(node, context)
        return Computed(text)

    def scan(self, node: Node, context: Context, *, quoted: bool = False) -> None:
        """Read every substitution in a node, whether the parser saw it or not."""
        if node.type in SUBSTITUTIONS:
            self.substitution(node, context)
            return
        raw = self.text(node)
        if _MAY_SUBSTITUTE.search(raw):
            outside, at, pending = [], node.start_byte, [node]
            while pending:
                each = pending.pop()
                if each.type not in SUBSTITUTIONS:
                    pending += reversed(each.children)
                elif not (quoted and self.source.startswith(b"$((", each.start_byte)):
                    outside.append(self.between(at, each.start_byte))
                    at = each.end_byte
                    self.substitution(each, context)
            raw = "$_".join([*outside, self.between(at, node.end_byte)])
        self.search(raw, context, quoted=quoted)

    def search(self, text: str, context: Context, *, quoted: bool = False) -> None:
        """Search source text for substitutions, assignments and arithmetic that the tree does not show."""
        at = 0
        counted = False
        while match := _ACTIVE_EXPANSION.search(text, at):
            at = match.end()
            kind = match.lastgroup
            if kind is None or (kind == "process" and quoted):
                continue
            excerpt = text[match.start() : match.start() + 100]
            if kind == "assigned":
                assign(self.state, match[kind], Computed("$_"), excerpt, context)
            elif kind == "evaluated":
                self.state.opaque(kind, excerpt)
            elif kind != "arithmetic":
                self.state.opaque("hidden", excerpt)
                end = _substitution_end(text, at, match[0])
                self.state.script(text[at:end].replace("\\`", "`"), context._replace(stdout=None))
                at = end + 1
            elif not counted:
                counted = True
                self.state.builtin("let", (), excerpt, context)


def _substitution_end(text: str, start: int, opener: str) -> int:
    """Estimate where a missed substitution ends. It is already opaque, but its commands may be destructive."""
    if opener == "`":
        end = text.find("`", start)
        while end > 0 and text[end - 1] == "\\":
            end = text.find("`", end + 1)
        return end if end >= 0 else len(text)
    depth = 1
    for match in _BRACKET.finditer(text, start):
        depth += {"(": 1, ")": -1}.get(match[0], 0)
        if not depth:
            return match.start()
    return len(text)
