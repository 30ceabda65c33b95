"""Walks a syntax tree, and checks it against the source text."""

import re
from dataclasses import dataclass, field

from tree_sitter import Node

from shellquay import FunctionDefinition, Redirect, regex
from shellquay_classify.options import names
from shellquay_classify.syntax.expansions import WordReader
from shellquay_classify.syntax.outputs import redirected, substituted
from shellquay_classify.syntax.redirects import REDIRECTS, after_heredoc, file_redirect, heredoc
from shellquay_classify.syntax.state import MAX_DEPTH, Context, Stream
from shellquay_classify.syntax.unwrap import run
from shellquay_classify.syntax.variables import assign
from shellquay_classify.syntax.words import Computed, joined

# The parser nests these to the left, as deep as the line is long, so they are flattened without recursion.
_CHAINS = names("program list pipeline redirected_statement negated_command ERROR")
_SIMPLE = names("command declaration_command unset_command variable_assignments")
_BLOCKS = names(
    "subshell compound_statement do_group if_statement elif_clause else_clause while_statement for_statement "
    "c_style_for_statement case_statement case_item function_definition"
)
_ONE_LINE = _SIMPLE | {"file_redirect", "herestring_redirect"}
_BLANK_LINES = regex(rb"(?:[ \t\n]|\\\n)*+")
_BLANKS = regex(rb"(?:\\\n)*+[ \t](?:[ \t]|\\\n)*+")
_COMPARES_NUMBERS = names("-eq -ne -lt -le -gt -ge -t -v")
_NAMED_DESCRIPTOR = regex(r"\{(\w+)\}")
_HIGH_DESCRIPTOR = regex(rb"(?:[3-9}]|\d\d)[<>]")
_EXPANDS_TO_PATH = regex(r"[*?]|\[[^\[]|^~")
_AMPERSAND = regex(rb"(?:[ \t]|\\\n)*+&")
_NUMBER = regex(r"-?\d+|\$[?#]|\$\{#\w+(?:\[@\])?\}")
_PROGRAM_IN_DASH = regex(r"""\|\|[\s("!]*+(?!-|\$[^'])""")
_COMMAND_IN_DASH = regex(r"""\(\((?![\s(!]*\$)([\w\s\\$#./~*&|;()<>!'"-]+)\)\)""")


@dataclass(slots=True)
class Step:
    """A command or block, with the redirections that follow it."""

    node: Node | None
    operator: str = ""
    """The `&&`, `||` or `|` before it."""
    in_subshell: bool = False
    """Whether a `|` or `&` follows it."""
    extras: list[Node] = field(default_factory=list)

    @property
    def piped(self) -> bool:
        return self.operator in ("|", "|&")


class Walker(WordReader):
    def children(self, node: Node) -> list[Node]:
        """A node's children, after checking that the parser skipped only what a shell skips."""
        children = node.children
        blanks = _BLANKS if node.type in _ONE_LINE else _BLANK_LINES
        at = 0 if node.type == "program" else node.start_byte
        for child in children:
            gap = self.source[at : child.start_byte]
            if gap and gap != b" " and not blanks.fullmatch(gap):
                self.state.opaque("ambiguous", self.excerpt(node))
            at = child.end_byte
        if node.type == "program" and not _BLANK_LINES.fullmatch(self.source, at):
            self.state.opaque("ambiguous", self.excerpt(node))
        return children

    def statements(self, nodes: list[Node], context: Context) -> None:
        if self.state.depth >= MAX_DEPTH:
            self.state.opaque("size", self.excerpt(nodes[0]) if nodes else "")
            return
        self.state.depth += 1
        steps = self._flatten(nodes)
        pipe = None
        stages: list[str] = []
        uses = self.state.file_uses
        mark = uses.mark()
        for index, step in enumerate(steps, 1):
            inner = context._replace(stdin=pipe) if pipe else context
            pipe = Stream(piped=True) if index < len(steps) and steps[index].piped else None
            stages.append(self._step(step, inner._replace(stdout=pipe, output="|") if pipe else inner))
            if not pipe:
                if len(stages) > 1:
                    self.state.structure.pipelines.append(tuple(stages))
                stages.clear()
                self.state.redirects += uses.end_pipeline(mark, len(context.wrappers))
                mark = uses.mark()
        self.state.depth -= 1

    def _flatten(self, nodes: list[Node]) -> list[Step]:
        steps: list[Step] = []
        pending = nodes[::-1]
        operator, takes_redirects = "", False
        while pending:
            node = pending.pop()
            kind = node.type
            if kind in _CHAINS:
                pending += reversed(self.children(node))
                takes_redirects = False
            elif kind in REDIRECTS:
                if not takes_redirects:
                    steps.append(Step(None, operator))
                    operator, takes_redirects = "", True
                steps[-1].extras.append(node)
                if kind == "heredoc_redirect":
                    arguments = node.children_by_field_name("argument")
                    steps[-1].extras += arguments
                    taken = set(arguments)
                    pending += [each for each in reversed(after_heredoc(node.children)) if each not in taken]
            elif kind == "comment":
                self._comment(node)
            elif node.is_named:
                steps.append(Step(node, operator))
                operator, takes_redirects = "", True
            else:
                takes_redirects = False
                if kind in ("|", "|&") or (kind in ("&&", "||") and not operator):
                    operator = kind
                if steps and kind in ("|", "|&", "&"):
                    steps[-1].in_subshell = True
        return steps

    def _comment(self, node: Node) -> None:
        before = self.source[max(node.start_byte - 3, 0) : node.start_byte]
        continued = before.endswith(b"\\\n") and before[:1] not in b" \t"
        if continued or before[-1:] not in b" \t\n;&|(" or before.endswith((b"\\ ", b"\\\t")):
            self.state.opaque("ambiguous", self.excerpt(node))

    def _step(self, step: Step, context: Context) -> str:
        """Read a command or block. Return the first word of a simple command, or else an empty string."""
        node = step.node
        kind = node.type if node else ""
        parts = step.extras
        if node and kind in _SIMPLE:
            parts = self.children(node) + parts
        elif node and kind == "variable_assignment":
            parts = [node, *parts]
        arguments, stdin = self._redirect(parts, context)
        if len(arguments) < len(parts):
            context = context._replace(output=redirected(parts, self.text) or context.output)
        if node is None or kind in _SIMPLE or kind == "variable_assignment":
            name = self._simple(node or parts[0], arguments, context, stdin)
            if name == "exec" and _HIGH_DESCRIPTOR.search(self.source, parts[0].start_byte, parts[-1].end_byte):
                self.state.structure.opens_descriptors = True
            return name
        if arguments:
            self.state.opaque("ambiguous", self.excerpt(node))
        if stdin:
            context = context._replace(stdin=stdin)
        if kind in _BLOCKS:
            self._block(node, kind, context)
        elif kind == "test_command":
            self._test(node, context)
        else:  # the subject or a pattern of `case`, or a fragment that did not parse
            self.words([node], context)
        return ""

    def _redirect(self, parts: list[Node], context: Context) -> tuple[list[Node], Stream | None]:
        """Record the redirections among a command's parts. Return the other parts and the command's input."""
        others: list[Node] = []
        stdin, both_outputs = None, False
        for part in parts:
            kind = part.type
            if kind == "comment":
                self._comment(part)
            elif kind not in REDIRECTS:
                others.append(part)
            elif kind == "heredoc_redirect":
                stdin = heredoc(self, part, context)
            else:
                touching = self.text(others[-1]) if others and others[-1].end_byte == part.start_byte else ""
                if touching.isdigit():
                    others.pop()  # the parser takes the 0 of `0<f` for an argument
                elif match := _NAMED_DESCRIPTOR.fullmatch(touching):
                    assign(self.state, match[1], Computed("$_"), touching, context)
                stream, arguments = file_redirect(self, part, list(self.children(part)), context)
                stdin = stream or stdin
                others += arguments
                both_outputs = both_outputs or self.source.startswith(b"&>", part.start_byte)
                if both_outputs and arguments:  # dash runs `a &>f b` as two commands
                    self.state.opaque("ambiguous", self.excerpt(part))
        return others, stdin

    def _simple(self, node: Node, parts: list[Node], context: Context, stdin: Stream | None) -> str:
        text = self.excerpt(node)
        env: dict[str, str] = {}
        declared: list[str] = []  # the arguments of `export` and similar builtins
        others: list[Node] = []
        for part in parts:
            if part.type != "variable_assignment":
                others.append(part)
                continue
            name, value = self._assignment(part, context)
            if others:
                declared.append(joined([name, value], "="))
            else:
                assign(self.state, name, value, self.excerpt(part), context)
                env[name] = value
        words = self.words(others, context) + declared
        if env:
            context = context.with_env(env)
        if not words:
            return ""
        name = self.state.structure.add_call(self._literals(words, others))
        run(self.state, words, text, context._replace(stdin=stdin) if stdin else context)
        return name

    def _literals(self, words: list[str], nodes: list[Node]) -> list[str]:
        """The words, with an empty string for each one whose value is only known at run time."""
        known = ["" if isinstance(word, Computed) else word for word in words]
        if not any(map(_EXPANDS_TO_PATH.search, known)):
            return known
        quoted = {self.text(node)[1:-1] for node in nodes if node.type in ("string", "raw_string")}
        return ["" if word not in quoted and _EXPANDS_TO_PATH.search(word) else word for word in known]

    def _assignment(self, node: Node, context: Context) -> tuple[str, str]:
        target, *rest = node.children
        name, bracket, index = self.text(target).partition("[")
        if bracket:
            self.scan(target, context)
        value = joined(self.words(rest[1:], context))
        if (bracket and not index[:-1].isdigit()) or (value.startswith("(") and "]=" in value):
            self.state.builtin("let", (), self.excerpt(node), context)
        follows = self.source[node.end_byte : node.end_byte + 1]
        split = rest[1:] and rest[1].start_byte != rest[0].end_byte
        if split or follows not in b" \t\n;&|<>)`" or not (name.isidentifier() and name.isascii()):
            self.state.opaque("ambiguous", self.excerpt(node))
        return name, value

    def _block(self, node: Node, kind: str, context: Context) -> None:
        children = self.children(node)
        if children[0].type == "((" or kind == "c_style_for_statement":
            body = node.child_by_field_name("body")
            for child in children:
                if child.is_named and child != body:
                    self.scan(child, context)
            self.state.builtin("let", (), self.excerpt(node), context)
            if match := _COMMAND_IN_DASH.fullmatch(self.excerpt(node)):  # dash runs this as two subshells
                self.state.script(match[1], context)
            children = [body] if body else []
        elif kind == "for_statement":
            values = node.children_by_field_name("value")
            guesses = self.words(values, context) or [""]
            if variable := node.child_by_field_name("variable"):
                assign(self.state, self.text(variable), Computed(guesses[0]), self.excerpt(node), context)
            children = children[-1:]
        elif kind == "function_definition" and (name := node.child_by_field_name("name")):
            self.state.builtin("function", (self.text(name),), self.excerpt(node), context)
            self.state.structure.functions.append(FunctionDefinition(self.text(name), self._definition(node)))
            # The function's input depends on its caller, so assume a pipe.
            context = context._replace(terminal=True, stdin=Stream(piped=True))
        elif children[0].type == "{" and self.source[children[0].end_byte] not in b" \t\n(":
            self.state.opaque("ambiguous", self.excerpt(node))  # a shell takes this for a brace expansion
        elif kind == "case_item":
            children = [child for child in children if child.type != "|"]
        self.statements(children, context)

    def _definition(self, node: Node) -> str | None:
        """A function's source with its redirections, if the command line defines it unconditionally."""
        redirects = node.children_by_field_name("redirect")
        while node.parent and node.parent.type == "redirected_statement":
            node = node.parent
            redirects += node.children[1:]
        top_level = self.state.level == 0 and node.parent and node.parent.type == "program"
        in_background = _AMPERSAND.match(self.source, node.end_byte)
        continues = any(each.type == "heredoc_redirect" and after_heredoc(each.children) for each in redirects)
        return self.text(node) if top_level and not in_background and not continues else None

    def _test(self, node: Node, context: Context) -> None:
        words: list[str] = []
        pending = [node]
        text = self.excerpt(node)
        single = not text.startswith("[[")
        while pending:
            each = pending.pop()
            kind = each.type
            if kind == "test_command" or kind.endswith("_expression"):
                pending += reversed(self.children(each))
            elif kind in ("regex", "extglob_pattern"):
                self.scan(each, context)
                words.append(pattern := self.text(each))
                if "\n" in pattern or " ]]" in pattern or (single and set(pattern) & set(";&|<>")):
                    self.state.opaque("ambiguous", text)
            elif kind == "redirected_statement":
                self.statements([each], context)
            elif each.is_named:
                words += self.words([each], context)
            else:
                words.append(self.text(each))
                # Inside `[ ]` these are shell operators. In dash, which has no `[[ ]]`, they always are.
                if kind in ("|", "&") or (single and set(kind) & set(";&|(")):
                    self.state.opaque("ambiguous", text)
        if single and b"\n" in self.source[node.start_byte : node.end_byte].replace(b"\\\n", b""):
            self.state.opaque("ambiguous", text)
        if _PROGRAM_IN_DASH.search(text):
            self.state.opaque("ambiguous", text)
        for before, operator, after in zip(words, words[1:], words[2:], strict=False):
            if operator in (">", ">>"):
                self.state.redirects.append(Redirect(after, True, text))
            elif operator in _COMPARES_NUMBERS and not single:
                operands = [after] if operator == "-t" else [before, after]
                if not all(map(_NUMBER.fullmatch, operands)):
                    self.state.builtin("let", (), text, context)
        self.state.structure.add_call(["" if isinstance(word, Computed) else word for word in words])
        run(self.state, words, text, context)

    def substitution(self, node: Node, context: Context) -> None:
        readers = self.state.file_uses.readers
        before = len(readers)
        self._substitution(node, context)
        if node.type == "command_substitution":  # it finishes before the command's redirections are performed
            del readers[before:]

    def _substitution(self, node: Node, context: Context) -> None:
        opener, *rest = self.children(node)
        context = context._replace(stdout=None, output=substituted(node, self.text, context.output))
        if node.type == "command_substitution":
            self.state.structure.substitutes = True
        if opener.type == ">(":
            self.state.structure.writes_to_process = True
            context = context._replace(stdin=Stream(piped=True))
        if opener.type.endswith("`"):
            # A shell ends backticks at the next one, and removes a level of backslashes before it parses.
            inside = self.between(opener.end_byte, node.end_byte - 1)
            if "`" in inside:
                self.state.opaque("hidden", self.excerpt(node))
                self.search(self.text(node), context)
                return
            if "\\" in inside:
                self.state.script(re.sub(r"\\([$\\])", r"\1", inside), context)
                if '\\"' in inside:
                    self.state.opaque("ambiguous", self.excerpt(node))
                return
        self.statements(rest, context)
