"""Uses a command's text to decide on output that the known values alone can't decide."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from shellquay import CommandAction, FoundSecrets, Secret, SecretSources, WeakValue, regex
from shellquay_redact import cells
from shellquay_redact.names import Confidence, name_confidence
from shellquay_redact.sources import paths
from shellquay_redact.sources.contents import Find, partly_learned
from shellquay_redact.sources.programs import ECHOES, EXTRACTS
from shellquay_redact.values import is_password_like, looks_random
from shellquay_redact.variables import secret_values
from shellquay_redact.weak import note_file_names

_LISTS_FILES = frozenset(["ls", "tree", "cd", "pwd"])
_TABLE = r"(?i)\.(?:[ctp]sv|tab)$"
_RECORDS = r"(?i)\.(?:jsonl?|ndjson|ya?ml)$"
_WORD = rb"""[^\s"'`,;|=:]++"""
# A word that runs on may be the start of a longer secret, which a mask would cut in two.
_AS_WORD = rb"""(?<![\w./-])(?:%b)(?=[.,;:)\]"']*+(?!\S))"""
# A file that is one secret often has no newline, so `cat` joins it to the text around it.
_INSIDE_WORD = rb"(?<![^\s:])[^\s:]*?(?:%b)\S*+"
_MAX_WORDS = 400
_MAX_WEAK_VALUES = 64
# Output is filtered on the event loop, at about a microsecond a byte.
_MAX_ROW_BYTES = 512 * 1024
_TOO_MANY_ROWS = "The rows are masked, because their table has secrets. Print fewer, or start with the header."

Files = Mapping[str, Collection[bytes]]


def sources_for(action: CommandAction, find: Find) -> SecretSources | None:
    commands = action.script.commands[:_MAX_WORDS]
    programs = {command.program for command in commands}
    if programs <= _LISTS_FILES:
        is_listing = programs - {"cd"} and not any(command.computed for command in commands)
        return _Listing(action, find) if is_listing else None
    words = [arg for command in commands if command.program in ECHOES for arg in command.args[:_MAX_WORDS]]
    words += [each.path for each in action.script.redirects if not each.writes]
    words = [word for word in words[:_MAX_WORDS] if len(word) < 1024]
    names = regex(r"(?:\$\{?|printenv )(\w++)").findall(action.text)[:_MAX_WORDS]
    variables = {name for name in names if name_confidence(name.encode()) > Confidence.LOW}
    extracts = not programs.isdisjoint(EXTRACTS)
    tables = [word for word in words if regex(_TABLE).search(word) or (extracts and regex(_RECORDS).search(word))]
    is_source = paths.holds_secrets if extracts else paths.is_one_secret
    prints_secrets = bool(variables) or any(is_source(posixpath.join(action.cwd or "", word)) for word in words)
    return _Printing(action, find, tables, prints_secrets=prints_secrets) if tables or prints_secrets else None


class _Listing(SecretSources):
    """Masks nothing. A weak password that is also a file's name, as a project's name often is, is no secret."""

    streams = (0,)

    def __init__(self, action: CommandAction, find: Find) -> None:
        self._action, self._find = action, find

    def find_in_output(self, stream: int, data: bytes, files: Files) -> FoundSecrets:
        weak = [value for value in _weak_values(self._action, files, self._find) if value in data]
        note_file_names(set(regex(rb"[^\s/]++").findall(data)).intersection(weak) if weak else ())
        return FoundSecrets()


class _Printing(SecretSources):
    """A command that uses a secret variable, takes values from a file of secrets, or prints from a table."""

    def __init__(self, action: CommandAction, find: Find, tables: list[str], *, prints_secrets: bool) -> None:
        self.streams = (0, 1) if prints_secrets else (0,)
        self._action, self._find = action, find
        self._tables = [posixpath.basename(word) for word in tables]
        self._prints_secrets = prints_secrets
        self._has_header: bool | None = None
        self._row_bytes = 0

    def find_in_output(self, stream: int, data: bytes, files: Files) -> FoundSecrets:
        spans = list(self._weak_words(data, files)) if self._prints_secrets else []
        for path in files if stream == 0 else ():
            name, header = posixpath.basename(path), partly_learned.get(posixpath.normpath(path))
            if header is not None and any(name == word or fnmatchcase(name, word) for word in self._tables):
                spans += self._rows(data, header)
        return FoundSecrets(spans)

    def _weak_words(self, data: bytes, files: Files) -> Iterator[Secret]:
        """Here a weak value is a secret in the middle of a line too."""
        weak = {value for value in _weak_values(self._action, files, self._find) if value in data}
        whole_files = {value for path in files if weak and paths.is_one_secret(path) for value in files[path]}
        for values, pattern in ((weak, _AS_WORD), (weak & whole_files, _INSIDE_WORD)):
            words = b"|".join(map(re.escape, sorted(values, reverse=True)))
            for word in re.finditer(pattern % words, data) if values else ():
                yield Secret(*word.span(), "known-value")

    def _rows(self, data: bytes, header: bytes) -> Iterable[Secret]:
        """Mask by the file's header, or by a value's looks where a line doesn't fit that."""
        if self._has_header is None:
            self._has_header = bool(header) and data.startswith(header + b"\n")
        if self._has_header:
            return ()
        self._row_bytes += len(data)
        if self._row_bytes > _MAX_ROW_BYTES:
            self.hint = _TOO_MANY_ROWS
            return [Secret(0, len(data.removesuffix(b"\n")), cells.KIND)]
        return [span for line in regex(rb".++").finditer(data) for span in self._row(line[0], line.start(), header)]

    def _row(self, line: bytes, at: int, header: bytes) -> list[Secret]:
        shift = at - len(header) - 1
        delimiter = regex(rb"[,;|\t]").search(header)
        if delimiter and line.count(delimiter[0]) >= header.count(delimiter[0]):
            found = self._find(b"%b\n%b\n" % (header, line))
            return [Secret(start + shift, end + shift, kind) for start, end, kind in found if start > len(header)]
        words = [word for word in regex(_WORD).finditer(line) if len(word[0]) >= 8]
        secrets = [word for word in words if is_password_like(word[0]) or looks_random(word[0])]
        return [Secret(at + word.start(), at + word.end(), cells.KIND) for word in secrets]


def _weak_values(action: CommandAction, files: Files, find: Find) -> list[bytes]:
    variables = action.shell_state().variables if action.shell_state else {}
    named = {name: text for name, text in variables.items() if name_confidence(name.encode(errors="replace"))}
    groups = [secret_values(named, find), *files.values()]
    weak: list[bytes] = [value for group in groups for value in group if isinstance(value, WeakValue)]
    return weak[:_MAX_WEAK_VALUES]
