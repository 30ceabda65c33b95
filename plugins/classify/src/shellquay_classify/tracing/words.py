"""Expands a word as the shell will, where the values that it needs are known."""

import posixpath
import re
from collections.abc import Callable

from shellquay import regex
from shellquay_classify.syntax import words
from shellquay_classify.syntax.words import Computed, part_of
from shellquay_classify.tracing.environment import Environment

PATTERN = regex(r"[*?]|\[.[^\]]*\]")
_EXPANSION = r"""\$(?P<name>[A-Za-z_]\w*+|0)(?![\[:])
    | \$\{ (?P<braced>[A-Za-z_]\w*+|0) (?: :?\?[^{}$`]*+ | :?-(?P<default>[\w./-]*+) )? \}
    | (?P<own_folder> \$\(dirname\ (?:--\ )?"?\$(?:0|\{0\}|BASH_SOURCE|\{BASH_SOURCE(?:\[0\])?\})"?\) )
    | \$\( (?P<command>pwd|mktemp[\w\ ./=-]*+) \) | ` (?P<quoted_command>pwd|mktemp[\w\ ./=-]*+) `"""
_UNQUOTED = regex(rf"""(?P<text> (?:[^\\'"`$<>()\s]|\\.)++ ) | '(?P<single>[^']*+)' | {_EXPANSION}""", re.X | re.S)
_QUOTED = regex(rf"""(?P<text> (?:[^\\"`$]|\\.)++ ) | {_EXPANSION}""", re.X | re.S)
_TILDE = regex(r"((?:[A-Za-z_]\w*=)?)~(?=/|$)")
_ESCAPE = regex(r"\\.", re.S)
_MAX_CHARS = 10_000


class Glob(str):
    """A word that the shell replaces with the paths that it matches."""

    __slots__ = ()


def expand(source: str, shell: Environment, mktemp: Callable[[list[str]], str], *, split: bool) -> list[str] | None:
    """The words that a word of the source becomes, or None if it has syntax that is not followed here.

    Without `split`, as in an assignment, it stays one word.
    """
    if len(source) > _MAX_CHARS:
        return None
    pieces: list[str] = []
    at, quoted = 0, False
    has_pattern = has_quoted_pattern = False
    if tilde := _TILDE.match(source):
        at = tilde.end()
        pieces += [tilde[1], shell.value("HOME") or Computed("$HOME")]
    elif source.startswith("~"):
        return None
    while at < len(source):
        if source[at] == '"':
            at, quoted = at + 1, not quoted
            continue
        match = (_QUOTED if quoted else _UNQUOTED).match(source, at)
        if not match:
            return None
        at = match.end()
        if (text := match["text"]) and not quoted:
            has_pattern |= bool(re.search(r"[*?\[]", _ESCAPE.sub("", text)))
            has_quoted_pattern |= bool(re.search(r"\\[*?\[]", text))
            pieces.append(words.unquoted(text) if split else _ESCAPE.sub(lambda escape: escape[0][1], text))
            continue
        if text or (not quoted and match["single"] is not None):
            piece = words.double_quoted(text) if text else match["single"]
        else:
            piece = _value(match, shell, mktemp)
            # Shells differ in whether they split an unquoted value and match it against files.
            if split and not quoted and (re.search(r"[\s*?\[]", piece) or "IFS" in shell.assigned):
                piece = Computed(piece)
        has_quoted_pattern |= bool(re.search(r"[*?\[]", piece))
        pieces.append(piece)
    word = words.joined(pieces, "")
    if not split or (not word and ('"' in source or "'" in source)):
        return [word]
    expanded = words.expand_braces(word) if word else []
    if not has_pattern:
        return expanded
    return [_as_pattern(each, sure=shell.knows_patterns and not has_quoted_pattern) for each in expanded]


def _as_pattern(word: str, *, sure: bool) -> str:
    if isinstance(word, Computed) or not PATTERN.search(word):
        return word
    # What `**` and ranges match depends on the shell and its locale.
    return Glob(word) if sure and not re.search(r"\*\*|\[[^\]]*[-^]|\\", word) else Computed(word)


def _value(match: re.Match[str], shell: Environment, mktemp: Callable[[list[str]], str]) -> str:
    if match["own_folder"]:
        return posixpath.dirname(shell.file) or Computed(match[0])
    command = match["command"] or match["quoted_command"]
    if command and command != "pwd":
        return mktemp(command.split()[1:])
    name = "PWD" if command else match["name"] or match["braced"]
    if name == "0":
        return shell.file or Computed(match[0])
    value = shell.value(name)
    if match["default"] is not None and not value:
        return part_of(value or "", match["default"])
    return Computed(f"${name}") if value is None else value
