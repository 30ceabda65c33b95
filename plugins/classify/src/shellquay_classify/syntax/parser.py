"""Parses a command line into a `Script`."""

from collections.abc import Callable
from functools import partial

from shellquay import Script, Source
from shellquay_classify.syntax.grammar import syntax_tree
from shellquay_classify.syntax.state import UNRELIABLE_TREE, Context, ParseState
from shellquay_classify.syntax.tree import Walker
from shellquay_classify.syntax.word_ends import word_ends


def parse(source: Source) -> Script:
    state = ParseState(len(source.text), walk)
    state.script(source.text, Context(source.terminal))
    if state.subscript_code and any(command.program == "let" for command in state.commands):
        state.opaque("evaluated", state.subscript_code)
    unreadable = tuple(state.unreadable.values())
    structure = ends = None
    # A lone surrogate has no UTF-8 form, so the parsed bytes would not be the ones that core sees.
    if state.tree and state.tree[0][:-1].decode() == source.text:
        structure = state.structure.build()
        if UNRELIABLE_TREE.isdisjoint(state.unreadable):
            ends = partial(word_ends, *state.tree, state.nested_scripts)
    return Script(source, tuple(state.commands), unreadable, tuple(state.redirects), structure, ends)


def walk(state: ParseState, text: str, context: Context, walker: Callable[..., Walker] = Walker) -> None:
    data = text.encode(errors="replace") + b"\n"
    root, complete = syntax_tree(data)
    state.tree = state.tree or (data, root)
    if not complete:
        state.opaque("size", text)
    elif root.has_error:
        state.opaque("syntax", text)
    walker(state, data).statements([root], context)
