"""Walks a syntax tree in the order in which a shell would run it, and keeps the environment up to date.

Where a command may be skipped, the environment after it is the merger of both outcomes.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from tree_sitter import Node

from shellquay import regex
from shellquay_classify.options import names
from shellquay_classify.syntax.state import Context, Stream
from shellquay_classify.syntax.tree import Step, Walker
from shellquay_classify.syntax.words import Computed
from shellquay_classify.tracing.environment import Environment
from shellquay_classify.tracing.words import Glob, expand

if TYPE_CHECKING:
    from shellquay_classify.tracing.tracer import Tracer

_LITERAL = regex(r"[\w@%+=:,./^!-]+")
_ALTERNATIVES = names("elif_clause else_clause case_item")
_LOOPS = names("while_statement for_statement c_style_for_statement")
_PLAIN_DECLARATION = regex(r"(?:export|readonly|local|declare|typeset) +[^-+]")
_MAX_UNROLLED = 32


class TracingWalker(Walker):
    state: Tracer

    def __init__(self, state: Tracer, source: bytes) -> None:
        super().__init__(state, source)
        self._skipped: list[Environment] = []
        """The environments in which the current `&&` or `||` list may have stopped."""
        self._before_branch = state.shell
        self._assignments: list[tuple[str, str]] = []
        self._splits_words = True

    def expand(self, nodes: list[Node], context: Context) -> list[str]:
        source = self.between(nodes[0].start_byte, nodes[-1].end_byte)
        if _LITERAL.fullmatch(source):
            return [source]
        splits = self._splits_words
        guesses = super().expand(nodes, context)  # This also reads the commands in its substitutions.
        expanded = expand(source, self.state.shell, self.state.temporary_path, split=splits)
        if expanded is not None:
            return expanded
        return guesses if source.startswith(("'", '"', "$'")) and "*" not in source else [*map(Computed, guesses)]

    def statements(self, nodes: list[Node], context: Context) -> None:
        outer = self._skipped, self._splits_words
        self._skipped, self._splits_words = [], True
        super().statements(nodes, context)
        self._end_list()
        self._skipped, self._splits_words = outer

    def substitution(self, node: Node, context: Context) -> None:
        before = self.state.shell
        super().substitution(node, context)
        self.state.shell = before

    def _end_list(self) -> None:
        for skipped in self._skipped:
            self.state.shell = self.state.shell.merged(skipped)
        self._skipped.clear()

    def _step(self, step: Step, context: Context) -> str:
        state = self.state
        if state.questions.overflowed:  # The command asks in any case.
            return ""
        if step.operator == "&&":
            self._skipped += [] if state.succeeded else [state.shell]
        elif not step.piped:
            succeeded = state.shell
            self._end_list()
            self._skipped += [succeeded] if step.operator == "||" else []
        before, outer_outputs = state.shell, state.outputs
        state.succeeded, state.outputs = False, []
        stdout = context.stdout or Stream()
        if step.extras or not context.stdout:
            stdout = Stream()
        name = super()._step(step, context._replace(stdout=stdout))
        if state.outputs:
            for path, appends in state.outputs:
                state.scripts.note_written(path, stdout, appends=appends)
        elif context.stdout and context.stdout is not stdout and state.take_budget(stdout.text):
            context.stdout.write(stdout.text)
            context.stdout.files += stdout.files
        state.outputs = outer_outputs
        if step.in_subshell:
            state.shell = before
        elif step.piped:  # zsh runs the last stage in the shell itself
            state.shell = before.merged(state.shell)
        elif state.if_failed:
            self._skipped.append(state.if_failed)
        state.if_failed = None
        return name

    def _assignment(self, node: Node, context: Context) -> tuple[str, str]:
        self._splits_words = False
        name, value = super()._assignment(node, context)
        self._splits_words = True
        if not self.source.startswith(f"{name}=".encode(), node.start_byte) or value.startswith("("):
            value = Computed(f"${name}")  # `+=`, or an array
        self._assignments.append((name, value))
        return name, value

    def _simple(self, node: Node, parts: list[Node], context: Context, stdin: Stream | None) -> str:
        """The parser records every assignment as a guess. Here, those that last become certain."""
        state, outer = self.state, self._assignments
        self._assignments, before = [], state.shell
        name = super()._simple(node, parts, context, stdin)
        lasts = all(part.type == "variable_assignment" for part in parts)
        if lasts or (node.type == "declaration_command" and _PLAIN_DECLARATION.match(self.excerpt(node))):
            for variable, value in self._assignments:
                state.shell = state.shell.with_variable(variable, value)
            state.succeeded = "(" not in self.excerpt(node) and "`" not in self.excerpt(node)
        elif node.type == "command":
            for variable, _ in self._assignments:  # They were for this command only.
                earlier = before.value(variable)
                unknown = earlier is None or not state.shell.knows_variables
                state.shell = state.shell.with_variable(
                    variable, Computed(earlier or "$_") if unknown else earlier or ""
                )
        self._assignments = outer
        return name

    def _block(self, node: Node, kind: str, context: Context) -> None:
        state, block = self.state, super()._block
        before = state.shell
        if kind == "subshell":
            block(node, kind, context)
            state.shell = before
        elif kind in _LOOPS:
            self._loop(node, context, lambda: block(node, kind, context))
        elif kind == "function_definition":
            self._function(node, context, lambda: block(node, kind, context))
        elif kind in ("if_statement", "case_statement"):
            outer, self._before_branch = self._before_branch, before
            block(node, kind, context)
            state.shell, self._before_branch = state.shell.merged(before), outer
        elif kind in _ALTERNATIVES:
            state.shell = self._before_branch.merged(before)
            block(node, kind, context)
            state.shell = state.shell.merged(before)
        else:
            block(node, kind, context)
        state.succeeded = False

    def _loop(self, node: Node, context: Context, once: Callable[[], None]) -> None:
        state = self.state
        variable, body = node.child_by_field_name("variable"), node.child_by_field_name("body")
        values = self.words(node.children_by_field_name("value"), context)
        if variable and body and 0 < len(values) <= _MAX_UNROLLED and state.take_budget(self.text(node) * len(values)):
            may_leave = any(word in self.text(body) for word in ("break", "continue"))
            state.set_variable(self.text(variable), values[0])
            for value in values:
                before = state.shell
                # A pattern stands for each of its matches in turn.
                value = Computed(value) if isinstance(value, Glob) else value
                state.shell = before.with_variable(self.text(variable), value)
                self.statements([body], context)
                if may_leave or isinstance(value, Computed):
                    state.shell = _after_unknown_rounds(before, state.shell)
            if Computed not in map(type, values) and Glob not in map(type, values):
                return
        # A second round shows the first commands what the last ones have changed.
        for _ in range(2):
            before = state.shell
            once()
            state.shell = _after_unknown_rounds(before, state.shell)
            if not state.take_budget(self.text(node)):
                break

    def _function(self, node: Node, context: Context, define: Callable[[], None]) -> None:
        state = self.state
        name, body = node.child_by_field_name("name"), node.child_by_field_name("body")
        if not state.shell.file:  # A session keeps it, and a later call may run it anywhere.
            before = state.shell
            state.shell = before.doubting_all()._replace(in_order=False, folders=())
            define()
            state.shell = before
        if name and body:
            state.functions[self.text(name)] = (self.text(body), lambda caller: self.statements([body], caller))


def _after_unknown_rounds(before: Environment, after: Environment) -> Environment:
    merged = after.merged(before)
    return merged if after.folders == before.folders else merged._replace(knows_folders=False)
