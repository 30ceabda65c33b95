"""A text file as the caller sees it, and the changes that the caller can make to it. No I/O."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from shellquay import MASK_PREFIX, QuayError, Result, Secret, mark_masked
from shellquay_files.diff import changed_part, describe_change
from shellquay_files.encoding import UNDECODABLE, Encoding
from shellquay_files.exposure import doubts_about
from shellquay_files.host_files import MAX_FILE_BYTES, HostFile
from shellquay_files.line_ends import Lines
from shellquay_files.masks import PLACEHOLDER, FileSecrets, Find
from shellquay_files.matching import nearest, occurrences

_LINES_NAMED = 10


class Masking(NamedTuple):
    find: Find
    find_by_rules: Find
    """Without the values that this server has come to know."""
    mask_of: Callable[[bytes, str], bytes]


@dataclass(frozen=True)
class Change:
    data: bytes = field(repr=False)
    summary: str
    diff: str
    """Masked."""
    fields: Result
    """For the tool's result."""
    doubts: list[str]
    """Why it might reveal a secret, so that a person must be asked."""


class Document:
    def __init__(self, file: HostFile, masking: Masking) -> None:
        self._file = file
        self._masking = masking
        self._encoding = Encoding.of(file.data, file.host.settings.encoding)
        if (text := self._encoding.decode(file.data)) is None:
            problem = f"is binary, or is not in the encoding {self._encoding.name}. Use a command, or a transfer"
            raise file.error("file_not_text", problem)
        self._secrets = FileSecrets(text, masking.find, masking.mask_of)
        self._lines = Lines.of(self._secrets.hidden)

    def page(self, offset: int, limit: int | None, max_chars: int) -> Result:
        """Whole lines from line `offset` on. A secret of several lines is one mask, and is never split."""
        text = self._lines.text
        total = self._line_at(len(text)) - (not text or text.endswith("\n"))
        if offset > max(1, total):
            raise self._file.error("invalid_arguments", f"has only {total} lines, so offset can't be {offset}")
        start, line = self._start_of_line(offset)
        parts: list[str] = []
        size, hints = 0, []
        while start < len(text) and (limit is None or line < offset + limit):
            hidden = text[start : text.find("\n", start) + 1 or None]
            shown = self._secrets.shown(hidden)
            if (size := size + len(shown)) > max_chars:
                if parts:
                    break
                shown = _cut(shown, max_chars)
                hints.append(f"Line {line} is too long, and was cut. Use a command to see the rest.")
            parts.append(shown)
            start, line = start + len(hidden), line + 1 + self._hidden_line_ends(hidden)
        result = {
            "content": mark_masked("".join(parts)),
            "lines_total": total,
            "truncated": bool(hints) or line <= total,
        }
        if line <= total:
            result["next_offset"] = line
        if UNDECODABLE.search(text):
            hints.append(f"Bytes that are not valid {self._encoding.name} are shown as \ufffd.")
        return result | ({"hint": " ".join(hints)} if hints else {})

    def edit(self, old: str, new: str, *, replace_all: bool) -> Change:
        self._encoding.check_addition(self._lines.text, new)
        wanted = self._secrets.with_placeholders(old.replace("\r\n", "\n"), to_write=False)
        text = self._lines.text
        starts, count = list(islice(occurrences(text, wanted, overlapping=True), _LINES_NAMED + 1)), text.count(wanted)
        if not starts:
            raise self._not_found(old)
        if len(starts) > 1 and not replace_all:
            lines = ", ".join(str(self._line_at(start)) for start in starts[:_LINES_NAMED])
            where = f"{max(len(starts), count)} times, at lines {lines}"
            advice = "Add surrounding text to old, or set replace_all"
            raise self._file.error(
                "text_not_unique", f"has old {where}{', …' * (len(starts) > _LINES_NAMED)}. {advice}"
            )
        new = self._secrets.with_placeholders(new.replace("\r\n", "\n"), to_write=True)
        self._check_size(len(text) + count * (len(new) - len(wanted)))
        return self._change(self._lines.replaced(wanted, new), {"replacements": count})

    def rewrite(self, content: str) -> Change:
        self._encoding.check_addition(self._lines.text, content)
        content = content.removeprefix("\ufeff") if self._encoding.mark else content
        change = self._change(self._lines.rewritten(self._secrets.with_placeholders(content, to_write=True)), {})
        change.fields["bytes"] = len(change.data)
        return change

    def _change(self, lines: Lines, fields: Result) -> Change:
        secrets, encoding, hidden = self._secrets, self._encoding, lines.raw
        if encoding.encode(secrets.restored(secrets.hidden)) != self._file.data:
            raise self._file.error("file_not_text", f"has characters that {encoding.name} would write back differently")
        self._check_size(sum(len(piece) for piece, _ in secrets.pieces(hidden, secrets.values)))
        secrets.check_none_replaced_by_text(hidden)
        doubts = doubts_about(secrets, hidden, self._masking.find_by_rules)
        data = encoding.encode(secrets.restored(hidden))
        self._check_size(len(data))
        # Read in another encoding, a secret would be neither recognised nor lost.
        if Encoding.of(data, self._file.host.settings.encoding).name != encoding.name:
            raise self._file.error("invalid_arguments", "would start with the byte-order mark of another encoding")
        # The diff is made without the values, so it shows nothing of them, whatever the edit does.
        first_line, *parts = changed_part(self._lines.text, lines.text)
        old, new = map(secrets.shown, parts)
        if not doubts:  # Otherwise a further mask could hide what the person has to judge.
            old, new = map(self._with_new_secrets_masked, (old, new))
        return Change(data, *describe_change(old, new, first_line), fields, doubts)

    def _with_new_secrets_masked(self, shown: str) -> str:
        def find(data: bytes) -> list[Secret]:
            found = self._masking.find_by_rules(data)
            return [each for each in found if MASK_PREFIX.encode() not in data[each.start : each.end]]

        secrets = FileSecrets(shown, find, self._masking.mask_of)
        return secrets.shown(secrets.hidden)

    def _check_size(self, size: int) -> None:
        if size > MAX_FILE_BYTES:
            raise self._file.error("file_too_large", "would be over 16 MiB. Use a command, or a transfer")

    def _not_found(self, old: str) -> QuayError:
        text = self._lines.text
        if not text:
            return self._file.error("text_not_found", "is empty. Use write_file with overwrite")
        index, excerpt = nearest(self._secrets.shown(text), old.replace("\r\n", "\n"))
        line = self._line_at(len(text) - len(text.split("\n", index)[-1]))
        advice = ". For a secret, give its whole mask, as read_file shows it" if self._secrets.values else ""
        error = self._file.error("text_not_found", f"does not contain old{advice}")
        return QuayError(error.code, f"{error.message} The nearest text, at line {line}, is:\n{excerpt}")

    def _hidden_line_ends(self, hidden: str) -> int:
        values = self._secrets.values
        return sum(values[each].count(b"\n") for each in PLACEHOLDER.findall(hidden)) if values else 0

    def _line_at(self, position: int) -> int:
        before = self._lines.text[:position]
        return 1 + before.count("\n") + self._hidden_line_ends(before)

    def _start_of_line(self, wanted: int) -> tuple[int, int]:
        """Return the position and number of that line, or of the line that opens a secret which covers it."""
        text, start, line = self._lines.text, 0, 1
        # Long steps first, so that the millionth line doesn't take a million.
        for step in (64 * 1024, 0):
            while end := text.find("\n", start + step) + 1:
                following = line + text.count("\n", start, end) + self._hidden_line_ends(text[start:end])
                if following > wanted:
                    break
                start, line = end, following
        return start, line


def _cut(line: str, size: int) -> str:
    """Cut a line short, but not inside a mask."""
    mask = line.rfind(MASK_PREFIX, 0, size + len(MASK_PREFIX) - 1)
    return line[: mask if mask >= 0 and size <= line.find("]", mask) < size + 100 else size]
