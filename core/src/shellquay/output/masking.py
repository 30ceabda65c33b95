"""Replacing secrets with masks, on every route out."""

import json
import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from shellquay.contracts.redaction import MASK_PREFIX, Redactor, Secret
from shellquay.output.known import KnownValues

WITHHELD = "withheld"
_MASK = re.compile(re.escape(MASK_PREFIX.encode()) + rb"[\w.-]+\]")
_JSON_SCALAR = re.compile(rb'"(?:[^"\\]++|\\.)*+"|[^\s\[\]{},:"]+')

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
            logger.error("A redactor failed (%s); output is withheld from now on.", type(error).__name__)
            self._broken = True

    def find(self, data: bytes) -> list[Secret]:
        """The secrets in `data`, in order and without overlaps. If a redactor fails, that is all of it."""
        try:
            found = [secret for redactor in self._redactors for secret in redactor.find(data)]
        except Exception as error:
            # The traceback could quote the data, and logging it would come back here.
            logger.error(
                "A redactor failed (%s); output is withheld.", type(error).__name__, extra={"masked": True}
            )
            return [Secret(0, len(data), WITHHELD)]
        if self._broken:
            return [Secret(0, len(data), WITHHELD)]
        found += self._known.find(data)
        if found and MASK_PREFIX.encode() in data:
            found = _outside_masks(found, data)
        return _merged(found) if len(found) > 1 else found

    def window(self, data: bytes, start: int = 0, end: int | None = None) -> bytes:
        """Mask `data[start:end]`, with the rest of `data` as context."""
        return masked(data, self.find(data), start, len(data) if end is None else end) if data else data

    def text(self, text: str) -> str:
        return self.window(text.encode(errors="backslashreplace")).decode(errors="replace")

    def data(self, value: Any) -> Any:
        """Mask JSON data, by each string's own text and by its key and surroundings."""
        document = json.dumps(self._strings(value), ensure_ascii=False, indent=1).encode(errors="replace")
        secrets = self.find(document)
        ends = [secret.end for secret in secrets]

        def scalar(match: re.Match[bytes]) -> bytes:
            first = bisect_right(ends, match.start())
            if first == len(secrets) or secrets[first].start >= match.end():
                return match[0]
            inside = secrets[first : bisect_right(ends, match.end()) + 1]
            if match[0].startswith(b'"') and b"\\" not in match[0]:
                return b'"%b"' % masked(document, inside, match.start() + 1, match.end() - 1)
            return json.dumps(mask_for(inside[0].kind)).encode()

        return json.loads(_JSON_SCALAR.sub(scalar, document).decode(errors="replace"))

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end of unfinished output could still turn out to begin a secret."""
        if not self.active:
            return 0
        word = re.split(rb"\s", data[-4096:])[-1]
        plain = len(word) <= 8 or re.fullmatch(rb"[A-Z]?[a-z]{1,20}[.:!?]*|\W+", word)
        return max(0 if plain else len(word), self._known.begun(data))

    def _strings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._strings(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._strings(item) for item in value]
        return self.text(value) if isinstance(value, str) else value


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


def _merged(secrets: list[Secret]) -> list[Secret]:
    merged: list[Secret] = []
    for secret in sorted(
        secrets, key=lambda each: (each.start, -each.end, each.kind == KnownValues.KIND, each.kind)
    ):
        if merged and secret.start < merged[-1].end:
            if secret.end > merged[-1].end:
                merged[-1] = merged[-1]._replace(end=secret.end)
        else:
            merged.append(secret)
    return merged


def _outside_masks(secrets: list[Secret], data: bytes) -> list[Secret]:
    """Masking twice must change nothing."""
    masks = [match.span() for match in _MASK.finditer(data)]
    starts = [start for start, _ in masks]

    def inside(secret: Secret) -> bool:
        before = bisect_right(starts, secret.start)
        return before > 0 and secret.end <= masks[before - 1][1]

    return [secret for secret in secrets if not inside(secret)]
