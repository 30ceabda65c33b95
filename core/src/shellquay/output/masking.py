"""Replacing secrets with masks, on every route out."""

import asyncio
import json
import logging
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from shellquay.contracts.redaction import MASK_PREFIX, Redactor, Secret
from shellquay.output.known import Index, KnownValues

WITHHELD = "withheld"
_MASK = re.compile(re.escape(MASK_PREFIX.encode()) + rb"[\w.-]+\]")
_JSON_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^\s\[\]{},:"]+')
_JSON_STRING = re.compile(rb'"(?:[^"\\]++|\\["\\/bfnrt]|\\u[0-9a-f]{4})*+"')
_NAME_AND_EQUALS = re.compile(rb"\w+=")
_PLAIN_WORD = re.compile(rb"[A-Z]?[a-z]{1,20}[.:!?]*|\W+")
# How an unfinished line might go on: as a token or a value, or as the password in a URL.
_ENDINGS = (b"A1b2" * 24 + b"\n", b"A1b2@host\n")
_APART = "\n\0\n"
# Text that is dense with secrets takes about a microsecond a byte.
_BYTES_ON_LOOP = 8 * 1024

_SHELL_PART = re.compile(
    rb"""\\.|\$'(?:[^'\\]++|\\.)*+'|(?P<single>'[^']*+')|(?P<double>"(?:[^"\\]++|\\.)*+")|(?<![^\s;&|(])#[^\n]*+"""
    rb"""|(?<!<)<<-?[ \t]*+(?P<quote>['"\\]?)(?P<delimiter>[\w.-]++)['"]?|(?P<syntax>\$\(|[\s;&|<>()`])""",
    re.DOTALL,
)
_LONE_WORD = re.compile(rb"(?m)^\t*+([\w.-]++)$")
_SUBSTITUTION = re.compile(rb"\\.|(\$\(|`)", re.DOTALL)
_TAKES_SCRIPT = re.compile(rb"(?:\b(?:[a-z]{0,4}sh|su)\b[^;&|\n]* -[a-z]*c|\b(?:eval|trap|watch)|\bssh [^;&|\n]*) \Z")
_READS_SCRIPT = re.compile(rb"(?<![\w.])(?:(?:ba|da|z|k|a)?sh(?: -\w+)*|ssh(?: -\w+)* \S+) *\Z")

logger = logging.getLogger(__name__)


def mask_for(kind: str) -> str:
    return f"{MASK_PREFIX}{kind}]"


class Masker:
    """All redactors together, and the secret values that the server has come to know."""

    def __init__(self, redactors: Sequence[Redactor]) -> None:
        self._redactors = redactors
        self._known = KnownValues()
        self._broken = False

    @property
    def active(self) -> bool:
        return bool(self._redactors)

    def remember(self, value: str) -> None:
        """Mask this value from now on, wherever it appears."""
        self._known.add(value.encode(errors="surrogateescape"))

    def learn(self, variables: Mapping[str, str]) -> None:
        """Remember the values that the redactors take for secrets."""
        try:
            for redactor in self._redactors:
                for value in redactor.secret_values(variables):
                    self.remember(value)
        except Exception as error:
            _log_failure(error, "output is withheld from now on")
            self._broken = True

    def find(self, data: bytes) -> list[Secret]:
        """The secrets in `data`, in order and without overlaps. If a redactor fails, that is all of it."""
        return self._find(data, self._known.index())

    def _find(self, data: bytes, known: Index | None) -> list[Secret]:
        if self._broken:
            return [Secret(0, len(data), WITHHELD)]
        found = known.find(data) if known else []
        try:
            for redactor in self._redactors:
                found += redactor.find(data)
        except Exception as error:
            _log_failure(error, "output is withheld")
            return [Secret(0, len(data), WITHHELD)]
        if found and MASK_PREFIX.encode() in data:
            found = _outside_masks(found, data)
        return _merged(found) if len(found) > 1 else found

    def window(self, data: bytes, start: int = 0, end: int | None = None) -> bytes:
        """Mask `data[start:end]`, with the rest of `data` as context."""
        return masked(data, self.find(data), start, len(data) if end is None else end) if data else data

    async def window_in_turns(self, data: bytes, start: int, end: int) -> bytes:
        """`window`, on a thread where it could take long enough to hold up other sessions."""
        if len(data) <= _BYTES_ON_LOOP or not self.active:
            return self.window(data, start, end)
        known = self._known.index()
        return await asyncio.to_thread(lambda: masked(data, self._find(data, known), start, end))

    def command(self, text: str) -> str:
        """Mask shell source. A secret ends with its word, so that it can't hide anything else that would run."""
        data = _encoded(text)
        secrets = self.find(data) if data else []
        if secrets and secrets[0].kind != WITHHELD:
            syntax = sorted(_shell_syntax(data))
            if (clipped := _clipped(secrets, syntax)) != secrets:
                # What has come to light may hold secrets of its own.
                apart = bytearray(data)
                for at in syntax:
                    apart[at] = data[at] if data[at] in b" \t" else ord("\n")
                clipped += _clipped(self.find(bytes(apart)), syntax)
            secrets = _merged(clipped) if clipped else []
        return masked(data, secrets, 0, len(data)).decode(errors="replace")

    def text(self, text: str) -> str:
        data = _encoded(text)
        if data and (secrets := self.find(data)):
            data = masked(data, secrets, 0, len(data))
        return data.decode(errors="replace")

    def data(self, value: Any) -> Any:
        """Mask JSON data, by each string's own text and by its key and surroundings."""
        # One search of all the strings together spares most documents a search of each.
        if self.find(_encoded(_APART.join(_texts(value)))):
            value = self._by_text(value)
        return self._by_surroundings(value)

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end of unfinished output could still turn out to begin a secret."""
        held = self._known.begun(data)
        line = data[-4096:].rpartition(b"\n")[2]
        if not line or not self.active:
            return held
        word = line.rsplit(None, 1)[-1] if line[-1:].strip() else b""
        if len(word) > 8 and not _PLAIN_WORD.fullmatch(word):
            held = max(held, len(word))
        # A short word, or several in quotes, is held if a secret could grow out of it.
        tail = data[-4096:]
        for ending in _ENDINGS:
            for secret in self.find(tail + ending):
                if secret.start < len(tail) < secret.end and secret.kind != WITHHELD:
                    held = max(held, min(len(line), len(tail) - secret.start))
        return held

    def _by_text(self, value: Any) -> Any:
        if isinstance(value, str):
            data = _encoded(value)
            secrets = self.find(data) if data else []
            if secrets and _NAME_AND_EQUALS.fullmatch(data, 0, secrets[0].start):
                # In a list of variables, the value is the whole rest of the string.
                secrets = [secrets[0]._replace(end=len(data))]
            return masked(data, secrets, 0, len(data)).decode(errors="replace") if secrets else value
        if isinstance(value, dict):
            return {key: self._by_text(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            items = self._as_arguments(value) if _is_command_line(value) else value
            return [self._by_text(item) for item in items]
        return value

    def _as_arguments(self, arguments: Sequence[str]) -> list[str]:
        parts = [_encoded(argument) for argument in arguments]
        line = b" ".join(parts)
        secrets = self.find(line)
        ends = [secret.end for secret in secrets]
        shown, start = [], 0
        for part in parts:
            end = start + len(part)
            inside = secrets[bisect_right(ends, start) : bisect_right(ends, end) + 1]
            shown.append(masked(line, inside, start, end).decode(errors="replace"))
            start = end + 1
        return shown

    def _by_surroundings(self, value: Any) -> Any:
        document = _encoded(json.dumps(value, ensure_ascii=False, separators=(",\n", ": ")))
        secrets = self.find(document)
        if not secrets:
            return value
        ends = [secret.end for secret in secrets]

        def scalar(match: re.Match[bytes]) -> bytes:
            start, end = match.span()
            first = bisect_right(ends, start)
            if first == len(secrets) or secrets[first].start >= end:
                return match[0]
            if match[0].startswith(b'"'):
                inside = secrets[first : bisect_right(ends, end) + 1]
                text = b'"%b"' % masked(document, inside, start + 1, end - 1)
                # A secret may have begun or ended inside an escape.
                if _JSON_STRING.fullmatch(text):
                    return text
            return b'"%b"' % mask_for(secrets[first].kind).encode()

        document = _JSON_SCALAR.sub(scalar, document)
        return json.loads(document.decode(errors="replace"), object_pairs_hook=_without_loss)


def masked(data: bytes, secrets: Iterable[Secret], start: int, end: int) -> bytes:
    """`data[start:end]`, with a mask for each secret that reaches into it."""
    parts = []
    for secret in secrets:
        if secret.start >= end:
            break
        if secret.end > start:
            parts += [data[start : max(start, secret.start)], mask_for(secret.kind).encode()]
            start = secret.end
    parts.append(data[start:end])
    return b"".join(parts)


def _shell_syntax(source: bytes, depth: int = 0) -> Iterator[int]:
    """Where a shell would end a word or start a substitution, also in a script that it plainly hands to another."""
    at, documents = 0, list[re.Match[bytes]]()

    def inside(start: int, end: int, takes_script: bool, expands: bool) -> Iterator[int]:
        text = source[start:end]
        if takes_script and depth < 3:
            yield from (
                start + each for each in _shell_syntax(text.replace(b'\\"', b'_"') if expands else text, depth + 1)
            )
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


def _clipped(secrets: list[Secret], stops: list[int]) -> list[Secret]:
    """Each secret, up to the first of the sorted stops in it."""
    kept = []
    for start, end, kind in secrets:
        first = bisect_left(stops, start)
        end = min([end, *stops[first : first + 1]])
        if start < end:
            kept.append(Secret(start, end, kind))
    return kept


def _encoded(text: str) -> bytes:
    return text.encode(errors="backslashreplace")


def _texts(value: Any) -> Iterator[str]:
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict):
            pending += value.values()
        elif isinstance(value, list | tuple):
            pending += value
            if _is_command_line(value):
                yield " ".join(value)


def _is_command_line(items: Sequence[Any]) -> bool:
    return all(isinstance(item, str) for item in items) and any(item.startswith("-") for item in items)


def _without_loss(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Keys that were masked alike are numbered."""
    fields: dict[str, Any] = {}
    for number, (key, item) in enumerate(pairs, 1):
        fields[f"{key}#{number}" if key in fields else key] = item
    return fields


def _log_failure(error: Exception, consequence: str) -> None:
    # The traceback could quote the data, and masking this record would come back here.
    logger.error("A redactor failed (%s); %s.", type(error).__name__, consequence, extra={"masked": True})


def _merged(secrets: list[Secret]) -> list[Secret]:
    """Overlapping secrets become one, of the same kind whatever the redactors' order."""
    secrets.sort()
    merged = [secrets[0]]
    for secret in secrets[1:]:
        last = merged[-1]
        if secret.start >= last.end:
            merged.append(secret)
        elif secret.start == last.start and (secret.end > last.end or last.kind == KnownValues.KIND):
            merged[-1] = secret
        elif secret.end > last.end:
            merged[-1] = Secret(last.start, secret.end, last.kind)
    return merged


def _outside_masks(secrets: list[Secret], data: bytes) -> list[Secret]:
    """Masking twice must change nothing."""
    masks = [match.span() for match in _MASK.finditer(data)]
    starts = [start for start, _ in masks]

    def inside(secret: Secret) -> bool:
        before = bisect_right(starts, secret.start)
        return before > 0 and secret.end <= masks[before - 1][1]

    return [secret for secret in secrets if not inside(secret)]
