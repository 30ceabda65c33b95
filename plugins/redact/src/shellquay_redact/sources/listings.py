"""Finds files that are one secret in the output of `grep -r` and in diffs, which name each file."""

import posixpath
from collections.abc import Iterator, Sequence

from shellquay import Command, FoundSecrets, Secret, regex
from shellquay_redact.sources import paths
from shellquay_redact.sources.contents import KIND, find_in_file
from shellquay_redact.sources.programs import consumes, searches_folders, shows_diffs
from shellquay_redact.values import looks_random

_LINES_OF_ONE_FILE = rb"(?m)^((?:[\w~^]{1,40}:(?=[^\s:]*[./][^\s:]*:))?[^\s:]{1,300}+):.*+\n?(?:\1:.*+\n?)*+"
_DIFF_HEADER = rb"(?m)^(?:diff .* (\S++)|\+\+\+ (?!/dev/null)(\S++).*)$"
_END_OF_DIFF = rb"(?m)^(?![-+ <>@\\]|\d++(?:,\d++)?[acd]\d++(?:,\d++)?$|(?:index|new|deleted|old|similarity|rename) )."

Span = tuple[int, int]


class Listings:
    def __init__(self, commands: Sequence[Command], cwd: str) -> None:
        self._cwd = cwd
        self._has_matches = any(map(_names_matches, commands))
        self._has_diffs = any(map(shows_diffs, commands))
        self._open_diff = ""
        """The secret file whose diff the last output ended in."""

    def __bool__(self) -> bool:
        return self._has_matches or self._has_diffs

    def find(self, data: bytes) -> FoundSecrets:
        files = [*(self._matches(data) if self._has_matches else ()), *(self._diffs(data) if self._has_diffs else ())]
        spans: list[Secret] = []
        values: list[bytes] = []
        for path, lines in files:
            found = find_in_file(path, b"\n".join(data[start:end] for start, end in lines), lambda _: ())
            if found.spans:
                spans += [Secret(start, end, KIND) for start, end in lines]
                # These lines may be only a part of the file.
                values += filter(looks_random, found.values)
        return FoundSecrets(spans, values)

    def _matches(self, data: bytes) -> Iterator[tuple[str, list[Span]]]:
        for run in regex(_LINES_OF_ONE_FILE).finditer(data):
            if path := self._secret_file(run[1].rpartition(b":")[2]):
                lines = []
                for line in regex(rb".++").finditer(data, *run.span()):
                    text = regex(rb"(?:\d++:)?+\s*+(.*\S)").match(data, line.start() + len(run[1]) + 1, line.end())
                    lines += [text.span(1)] if text else []
                yield path, lines

    def _diffs(self, data: bytes) -> Iterator[tuple[str, list[Span]]]:
        start, path = 0, self._open_diff
        for header in [*regex(_DIFF_HEADER).finditer(data), None]:
            end = header.start() if header else len(data)
            if path:
                other = regex(_END_OF_DIFF).search(data, start, end)
                for signs in (rb"(?!--- )[-< ]", rb"[+> ]"):
                    lines = regex(rb"(?m)^%b *+(.*\S)" % signs).finditer(data, start, other.start() if other else end)
                    yield path, [line.span(1) for line in lines if line[0] != b"---"]
                path = "" if other else path
            if header:
                start, path = header.end(), self._secret_file(header[1] or header[2])
        self._open_diff = path

    def _secret_file(self, name: bytes) -> str:
        path = posixpath.normpath(posixpath.join(self._cwd, name.decode(errors="replace").strip('"')))
        return path if paths.is_one_secret(path) else ""


def _names_matches(command: Command) -> bool:
    if command.program == "git":
        return "grep" in command.args
    if command.program not in ("grep", "egrep", "fgrep", "rg", "ag") or consumes(command):
        return False
    return searches_folders(command) or not {"find", "xargs"}.isdisjoint(command.wrappers) or "*" in command.text
