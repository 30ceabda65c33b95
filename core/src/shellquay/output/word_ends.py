"""Where the words of shell source end, so that a mask in a command can't hide what else would run."""

import re
from collections.abc import Iterator

from shellquay.regexes import regex

_SHELL_PART = regex(
    rb"""\\.|\$'(?:[^'\\]++|\\.)*+'|(?P<single>'[^']*+')|(?P<double>"(?:[^"\\]++|\\.)*+")|(?<![^\s;&|(])#[^\n]*+"""
    rb"""|(?<!<)<<-?[ \t]*+(?P<quote>['"\\]?)(?P<delimiter>[\w.-]++)['"]?|(?P<syntax>\$\(|[\s;&|<>()`])""",
    re.DOTALL,
)
_LONE_WORD = regex(rb"(?m)^\t*+([\w.-]++)$")
_SUBSTITUTION = regex(rb"\\.|(\$\(|`)", re.DOTALL)
_TAKES_SCRIPT = regex(rb"(?:\b(?:[a-z]{0,4}sh|su)\b[^;&|\n]* -[a-z]*c|\b(?:eval|trap|watch)|\bssh [^;&|\n]*) \Z")
_READS_SCRIPT = regex(rb"(?<![\w.])(?:(?:ba|da|z|k|a)?sh(?: -\w+)*|ssh(?: -\w+)* \S+) *\Z")


def word_ends(source: bytes, depth: int = 0) -> Iterator[int]:
    """Where a shell would end a word or start a substitution, also in a script that it plainly hands to another."""
    at, documents = 0, list[re.Match[bytes]]()

    def inside(start: int, end: int, takes_script: bool, expands: bool) -> Iterator[int]:
        text = source[start:end]
        if takes_script and depth < 3:
            yield from (start + each for each in word_ends(text.replace(b'\\"', b'_"') if expands else text, depth + 1))
        if expands:
            yield from (start + each.start() for each in _SUBSTITUTION.finditer(text) if each[1])

    def follows(program: re.Pattern[bytes], part: re.Match[bytes]) -> bool:
        return program.search(source, max(0, part.start() - 200), part.start()) is not None

    while part := _SHELL_PART.search(source, at):
        start, at = part.span()
        if part["single"] or part["double"]:
            yield from inside(start + 1, at - 1, follows(_TAKES_SCRIPT, part), bool(part["double"]))
        elif part["delimiter"]:
            documents.append(part)
            yield start
        elif part["syntax"]:
            yield start
            while documents and part[0] == b"\n":
                opening = documents.pop(0)
                closings = (line for line in _LONE_WORD.finditer(source, at) if line[1] == opening["delimiter"])
                end = next((line.start() for line in closings), len(source))
                yield from inside(at, end, follows(_READS_SCRIPT, opening), not opening["quote"])
                at = end
