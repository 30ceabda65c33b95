"""Judges whether an edit would reveal one of the file's secrets, now or after the server has restarted."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from shellquay import QuayError
from shellquay_files.diff import changed_part
from shellquay_files.margins import MARGIN
from shellquay_files.masks import PLACEHOLDER, FileSecrets, Find, find_secrets

_NEARBY_CHARS = 300
_STAND_IN = b"Qm7xT2kV9pLw4RzN8cHb"
_NAME = re.compile(r"\W{0,20}[\w.-]*")
"""Matches reversed text."""
# A terminal acts on these, so they could draw over the name that marks a value as secret.
_CONTROL = re.compile("[\x01-\x08\x0b\x0e-\x1f\x7f-\x9f]|\r(?!\n)")
_QUOTES = ("'", '"')
_BEFORE_VALUE = ("", "=", ":")
_AFTER_VALUE = ("", ";", ",", "&", ")", *_QUOTES)
_JOINS_BEFORE, _JOINS_AFTER = re.compile(r"[\w$]"), re.compile(r"[\w(]")
_PASSES_ON = re.compile(r"(?<!\|)\|(?!\|)|<<|\s>")
_SUBSTITUTION = re.compile(r"`|\$\(")
_QUOTED = re.compile(r""""[^"]*"?|'[^']*'?""")
_SEPARATOR = re.compile(r"[;&|]")
_DECLARATION = re.compile(r"^[\w\s.$@:<>\[\],-]*?\s:?=\s")
_ROW = re.compile(r"[^(]*[,\t]\s*")
_WRAPPER = re.compile(r"(?<!\S)(?:nice|ionice|nohup|time|timeout|exec|env|sudo)(?:\s+(?:-\S+|\d+[smhd]?))*(?=\s)")
_OPTION = re.compile(r"\s--?\w")
_CALLED = re.compile(r"(?<![^\s(=`])(?:(?:/usr(?:/local)?)?/s?bin/)?([\w./~$-]*[A-Za-z][\w./-]*)(?=\(|\s)")
_NOT_PROGRAMS = re.compile(
    r"export|declare|readonly|local|const|let|var|val|final|static|public|private|protected|set|ENV|ARG"
    r"|(?:os\.|System\.)?[gG]etenv|(?:os\.)?environ\.get|ENV\.fetch"
    r"|if|then|else|do|(?i:mon|tue|wed|thu|fri|sat|sun|-)+"
)
_PRINTS = frozenset(["echo", "printf", "print", "puts", "console.log", "logger"])


class _Use(NamedTuple):
    """One place where a secret stands. Nothing here depends on its value."""

    placeholder: str
    edges: tuple[str, str]
    """The characters on either side; empty for white space."""
    name: str
    """The word before it."""
    programs: frozenset[str]
    """The programs and functions that seem to get it."""
    redirections: int
    commented_out: bool


def doubts_about(secrets: FileSecrets, edited: str, find_by_rules: Find) -> list[str]:
    """Return what a person must judge, and raise if the edit plainly reveals a secret.

    `edited` has the placeholders of `secrets`. `find_by_rules` knows no values, like a new server.
    """
    if not (secrets.values and PLACEHOLDER.search(edited)):
        return []
    if PLACEHOLDER.fullmatch(secrets.hidden.strip()) and edited.strip() != secrets.hidden.strip():
        raise _refusal("the file is one secret, which other text beside it could stop from being masked")
    _, old_part, new_part = changed_part(secrets.hidden, edited)
    if len(_CONTROL.findall(new_part)) > len(_CONTROL.findall(old_part)):
        raise _refusal("it adds control characters to a file that holds secrets")
    before, after = list(_uses(secrets.hidden)), list(_uses(edited))
    known: defaultdict[str, set[_Use]] = defaultdict(set)
    for use in before:
        known[use.placeholder].add(use)
    changed = [use for use in after if use not in known[use.placeholder]]
    usual = {each: _Usual(known[each]) for each in {use.placeholder for use in changed}}
    doubts = [each for use in changed for each in usual[use.placeholder].doubts(use, secrets.shown(use.placeholder))]
    # In unusual surroundings, whether the rules find a value could tell the caller something about that value.
    values = _stand_ins(secrets, find_by_rules) if doubts else secrets.values
    visible = list(_visible(secrets, edited, values, find_by_rules))
    if any(visible):
        was: defaultdict[tuple[str, str | None], int] = defaultdict(int)
        for use, size in zip(before, _visible(secrets, secrets.hidden, values, find_by_rules), strict=True):
            for key in (use.placeholder, use.name), (use.placeholder, None):
                was[key] = max(was[key], size)
        names = {(use.placeholder, use.name) for use in before if not use.commented_out}
        for use, size in zip(after, visible, strict=True):
            if size > was[use.placeholder, use.name]:
                problem = f"{secrets.shown(use.placeholder)} would no longer be recognised as a secret"
                only_commented_out = use.commented_out and (use.placeholder, use.name) in names
                if size > was[use.placeholder, None] and not only_commented_out:
                    raise _refusal(problem)
                doubts.append(problem)
    return list(dict.fromkeys(doubts))


class _Usual:
    """How a secret is used before the edit."""

    def __init__(self, uses: set[_Use]) -> None:
        self._edges = {use.edges for use in uses}
        self._is_unquoted = any(_is_unquoted(*each) for each in self._edges)
        self._programs = {program for use in uses for program in use.programs}
        self._redirections = max(use.redirections for use in uses)

    def doubts(self, use: _Use, mask: str) -> Iterator[str]:
        left, right = use.edges
        if use.edges not in self._edges and not (self._is_unquoted and _is_unquoted(left, right)):
            lefts, rights = zip(*self._edges, strict=True)
            if (_JOINS_BEFORE.match(left) and left not in lefts) or (_JOINS_AFTER.match(right) and right not in rights):
                raise _refusal(f"it joins other text to {mask}")
            yield f"it changes the quotes or other characters next to {mask}"
        if programs := use.programs - self._programs:
            if programs & _PRINTS:
                raise _refusal(f"it moves {mask} into a command that prints it")
            yield f"it gives {mask} to another command"
        if use.redirections > self._redirections:
            yield f"it adds a pipe, a substitution or a redirection to the line of {mask}"


def _is_unquoted(left: str, right: str) -> bool:
    return left in _BEFORE_VALUE and right in _AFTER_VALUE


def _uses(hidden: str) -> Iterator[_Use]:
    line = searched = 0
    for match in PLACEHOLDER.finditer(hidden):
        line, searched = hidden.rfind("\n", searched, match.start()) + 1 or line, match.end()
        whole_opening = hidden[line : min(line + _NEARBY_CHARS, match.start())]
        opening = MARGIN.sub("", whole_opening, count=1)
        before = hidden[max(line, match.start() - _NEARBY_CHARS) : match.start()]
        after = hidden[match.end() : match.end() + _NEARBY_CHARS].partition("\n")[0]
        name = _NAME.match(before[::-1])
        yield _Use(
            match[0],
            (before[-1:].strip(), after[:1].strip()),
            name[0].strip() if name else "",
            _programs(opening),
            len(_PASSES_ON.findall(f"{MARGIN.sub('', before, count=1)} {after}")) + len(_SUBSTITUTION.findall(before)),
            opening != whole_opening.lstrip(),
        )


def _programs(opening: str) -> frozenset[str]:
    """The words before a command's first option, and the functions called. `opening` ends where the secret starts."""
    command = _DECLARATION.sub("", _SEPARATOR.split(_QUOTED.sub("''", opening))[-1], count=1)
    if _ROW.fullmatch(command.removesuffix("''")):
        return frozenset()
    head, *options = _OPTION.split(_WRAPPER.sub("", command), maxsplit=1)
    # Without an option, the last word is the secret's name, as in `requirepass`.
    words = _CALLED.findall(f"{head} " if options else head.removesuffix("''").rstrip(" \t=:"))
    return frozenset(word for word in words if not _NOT_PROGRAMS.fullmatch(word))


def _stand_ins(secrets: FileSecrets, find: Find) -> dict[str, bytes]:
    """A made-up value for each secret, except those that are recognised anywhere by their format."""
    return {
        placeholder: value if b"\n" in value or find(value) else _STAND_IN
        for placeholder, value in secrets.values.items()
    }


def _visible(secrets: FileSecrets, hidden: str, values: Mapping[str, bytes], find: Find) -> Iterator[int]:
    """For each use of a secret, how many of its bytes the rules would miss."""
    pieces = list(secrets.pieces(hidden, values))
    spans, offset = [], 0
    for piece, is_secret in pieces:
        spans += [(offset, offset + len(piece))] * is_secret
        offset += len(piece)
    data = b"".join(piece for piece, _ in pieces)
    del pieces
    found = find_secrets(data, find)
    ends = [each.end for each in found]
    for start, end in spans:
        missed, at = end - start, bisect_right(ends, start)
        while at < len(found) and found[at].start < end:
            missed -= min(end, found[at].end) - max(start, found[at].start)
            at += 1
        yield missed


def _refusal(reason: str) -> QuayError:
    return QuayError(
        "redacted_text_refused",
        f"Nothing was written, because that would reveal a secret: {reason}. Keep each mask with a name that marks it "
        "as secret, or ask the user to make this change.",
    )
