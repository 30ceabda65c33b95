"""Refuses an edit that would reveal one of the file's secrets, now or after the server has restarted."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from shellquay import QuayError, Secret
from shellquay_files.masks import PLACEHOLDER, FileSecrets, Find, find_secrets

_NEARBY_CHARS = 300
_NAME = re.compile(r"\W{0,20}[\w.-]*")
"""Matches reversed text."""
_ASSIGNMENT = re.compile(
    r"""[\s#/;{-]*(?:export\s+)?["']?[\w.-]+["']?(?:\s*[:=]\s*\S*|\s+=\s.*)"""  # NAME=…, name: … or name = …
    r"""|[\s{\[]*"[^"]*"\s*:.*"""  # JSON
)
_WORD = re.compile(r"\w[\w./-]*")
_REDIRECTION = re.compile(r"[|`]|\$\(|<<|\s>")
# A terminal acts on these, so they could draw over the name that marks a value as secret.
_CONTROL = re.compile("[\x01-\x08\x0b\x0e-\x1f\x7f-\x9f]|\r(?!\n)")


class _Use(NamedTuple):
    """One place where a secret stands."""

    placeholder: str
    edges: tuple[str, str]
    """The characters on either side; empty for white space."""
    name: str
    """The word before it."""
    program: str
    """The first word of its line; empty if the line only assigns it."""
    redirections: int
    visible: int
    """How many of its bytes the rules would miss."""


def check_still_hidden(secrets: FileSecrets, edited: str, find_by_rules: Find) -> None:
    """`edited` has the placeholders of `secrets`. `find_by_rules` knows no values, like a new server."""
    if not (secrets.values and PLACEHOLDER.search(edited)):
        return
    if PLACEHOLDER.fullmatch(secrets.hidden.strip()) and edited.strip() != secrets.hidden.strip():
        raise _refusal("the file is one secret, which other text beside it could stop from being masked")
    if len(_CONTROL.findall(edited)) > len(_CONTROL.findall(secrets.hidden)):
        raise _refusal("it adds control characters to a file that holds secrets")
    known = set(_uses(secrets, secrets.hidden, find_by_rules))
    edges = {(use.placeholder, use.edges) for use in known}
    visible: defaultdict[tuple[str, str], int] = defaultdict(int)
    redirections: dict[tuple[str, str], int] = {}
    for use in known:
        visible[use.placeholder, use.name] = max(visible[use.placeholder, use.name], use.visible)
        for key in (use.placeholder, use.program), (use.placeholder, ""):
            redirections[key] = max(redirections.get(key, 0), use.redirections)
    uses = [use for use in _uses(secrets, edited, find_by_rules) if use not in known]
    # The rules' answer can depend on the value, so it is only used where nothing else about the secret has changed.
    for use in uses:
        if (use.placeholder, use.edges) not in edges:
            raise _refusal(f"it changes the characters next to {secrets.shown(use.placeholder)}")
        if use.redirections > redirections.get((use.placeholder, use.program), -1):
            raise _refusal(f"it moves {secrets.shown(use.placeholder)} to where it could be run or passed on")
    for use in uses:
        if use.visible > visible[use.placeholder, use.name]:
            raise _refusal(f"{secrets.shown(use.placeholder)} would no longer be recognised as a secret")


def _uses(secrets: FileSecrets, hidden: str, find: Find) -> Iterator[_Use]:
    found = find_secrets(secrets.restored(hidden), find)
    ends, offset, line, searched = [each.end for each in found], 0, 0, 0
    for piece, match in secrets.pieces(hidden):
        offset += len(piece)
        if match:
            line, searched = hidden.rfind("\n", searched, match.start()) + 1 or line, match.end()
            opening = hidden[line : min(line + _NEARBY_CHARS, match.start())]
            before = hidden[max(line, match.start() - _NEARBY_CHARS) : match.start()]
            after = hidden[match.end() : match.end() + _NEARBY_CHARS].partition("\n")[0]
            word = None if _ASSIGNMENT.fullmatch(opening) else _WORD.search(opening)
            name = _NAME.match(before[::-1])
            yield _Use(
                match[0],
                (before[-1:].strip(), after[:1].strip()),
                name[0].strip() if name else "",
                word[0] if word else "",
                len(_REDIRECTION.findall(f"{before} {after}")),
                _missed(offset - len(piece), offset, found, ends),
            )


def _missed(start: int, end: int, found: list[Secret], ends: list[int]) -> int:
    missed, at = end - start, bisect_right(ends, start)
    while at < len(found) and found[at].start < end:
        missed -= min(end, found[at].end) - max(start, found[at].start)
        at += 1
    return missed


def _refusal(reason: str) -> QuayError:
    return QuayError(
        "redacted_text_refused",
        f"Nothing was written, because that could reveal a secret: {reason}. Keep each mask with its name and its "
        "quotes, or ask the user to make this change.",
    )
