"""Replacing secrets with masks, on every route out."""

import asyncio
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from shellquay.contracts.actions import CommandAction
from shellquay.contracts.redaction import MASK_PREFIX, FoundSecrets, Redactor, Secret, SecretSources, mark_masked
from shellquay.contracts.syntax import Parser, Script, Source
from shellquay.output.json_masking import as_document, mask_json
from shellquay.output.known import Holder, Index, KnownValues
from shellquay.output.masks import Masks, random_key
from shellquay.output.spans import around, clipped, encoded, merged, outside_masks

WITHHELD = "withheld"
_PLAIN_WORD = re.compile(rb"[A-Z]?[a-z]{1,20}[.:!?]*|\W+")
_SEPARATOR = re.compile(rb"[;&|<>`\n]|\$\(")
# How an unfinished line might go on: as a token or a value, or as the password in a URL.
_ENDINGS = (b"A1b2" * 24 + b"\n", b"A1b2@host\n")
# Text that is dense with secrets takes about a microsecond a byte.
_BYTES_ON_LOOP = 8 * 1024
# Values from output are indexed on the event loop, at about 40 microseconds each.
_MAX_SEEN = 512
# Nothing is remembered from a text with more secrets, such as a table of users. It would push out all the rest.
_MAX_SEEN_AT_ONCE = 128

logger = logging.getLogger(__name__)


class Masker:
    """All redactors together, and the secret values that the server has come to know."""

    def __init__(
        self, redactors: Sequence[Redactor], parser: Parser | None = None, load_key: Callable[[], bytes] = random_key
    ) -> None:
        self._masks = Masks(load_key)
        self._parser = parser
        self._redactors = redactors
        self._known = KnownValues()
        self._seen = KnownValues(_MAX_SEEN)
        """The values that were masked in output. They are kept apart, so that they can't push out the others."""
        self._broken = False

    @property
    def active(self) -> bool:
        return bool(self._redactors)

    def remember(self, value: str) -> None:
        """Mask this value from now on, wherever it appears."""
        self._known.add(_bytes(value))

    def remember_all(self, values: Iterable[bytes]) -> None:
        for value in values:
            self._known.add(value)

    def holder(self) -> Holder:
        return self._known.holder()

    def learn(self, variables: Mapping[str, str], holder: Holder | None = None) -> None:
        """Remember the values that the redactors take for secrets. `holder` gets them under their variables' names."""
        with self.withholding_on_failure():
            values = [_bytes(value) for redactor in self._redactors for value in redactor.secret_values(variables)]
            if holder:
                holder.values |= _by_variable(values, variables)
            self.remember_all(values)

    def sources(self, action: CommandAction) -> list[SecretSources]:
        """Where the redactors say that a command may get secrets from."""
        with self.withholding_on_failure():
            if self._parser and not action.script.source.text:
                action = replace(action, script=self._parser.parse(Source(action.text, action.cwd)))
            return [found for redactor in self._redactors if (found := redactor.sources(action))]
        return []

    def secrets_of_file(self, path: str, data: bytes) -> FoundSecrets:
        """What the redactors pick from a file's text. Nothing is remembered."""
        with self.withholding_on_failure():
            found = [redactor.find_in_file(path, data) for redactor in self._redactors]
            spans = [span for each in found for span in each.spans]
            return FoundSecrets(spans, [value for each in found for value in each.values])
        return FoundSecrets()

    @contextmanager
    def withholding_on_failure(self) -> Iterator[None]:
        """For a redactor's choice of values. If that fails, any later output may hold a value that was missed."""
        try:
            yield
        except Exception as error:
            _log_failure(error, "output is withheld from now on")
            self._broken = True

    def find(self, data: bytes) -> list[Secret]:
        """The secrets in `data`, in order and without overlaps. If a redactor fails, all of `data` counts as one."""
        return self._find(data, self._indexes())

    def _indexes(self) -> Sequence[Index]:
        return (*self._known.indexes(), *self._seen.indexes())

    def _find(self, data: bytes, known: Sequence[Index], more: Sequence[Secret] = ()) -> list[Secret]:
        if self._broken:
            return [Secret(0, len(data), WITHHELD)]
        found = [*more]
        try:
            for index in known:
                found += index.find(data)
            for redactor in self._redactors:
                found += redactor.find(data)
        except Exception as error:
            _log_failure(error, "output is withheld")
            return [Secret(0, len(data), WITHHELD)]
        return _tidied(found, data)

    def find_in_file(self, path: str, data: bytes) -> list[Secret]:
        """`find` for the whole UTF-8 text of a file on a host. Its secrets are masked from now on, everywhere."""
        found = self.secrets_of_file(path, data)
        self.remember_all(found.values)
        return self._find(data, self._indexes(), found.spans)

    def with_masks(self, data: bytes, secrets: list[Secret]) -> bytes:
        """Mask just these spans."""
        return self._masks.apply(data, merged(secrets)) if secrets else data

    def searcher(self, *, known_values: bool = True) -> Callable[[bytes], list[Secret]]:
        """`find` for another thread. Without `known_values`, it finds what a newly started server would."""
        known = self._indexes() if known_values else ()
        return lambda data: self._find(data, known)

    def mask_of(self, value: bytes, kind: str) -> bytes:
        """The mask for one secret. Equal values get the same tag."""
        return self._masks.of(value, kind)

    def window(self, data: bytes, start: int = 0, end: int | None = None) -> bytes:
        """Mask `data[start:end]`, with the rest of `data` as context. What it masks may be remembered."""
        return self._noting(*self._window(data, self._indexes(), start, end)) if data else data

    async def window_async(self, data: bytes, start: int, end: int) -> bytes:
        """`window`, on a thread where it could take long enough to hold up other sessions."""
        if len(data) <= _BYTES_ON_LOOP or not self.active:
            return self.window(data, start, end)
        return self._noting(*await asyncio.to_thread(self._window, data, self._indexes(), start, end))

    def _window(self, data: bytes, known: Sequence[Index], start: int, end: int | None) -> tuple[bytes, list[bytes]]:
        """The masked text, and the values to remember from it. This changes nothing, so any thread can run it."""
        secrets = self._find(data, known)
        values = self._values_in(data, secrets)
        if new := [value for value in values if not any(value in index.values for index in known)]:
            secrets = _tidied(secrets + Index.of(new).find(data), data)
        return self._masks.apply(data, secrets, start, end), values

    def _values_in(self, data: bytes, secrets: list[Secret]) -> list[bytes]:
        texts = {data[start:end]: kind for start, end, kind in secrets if kind not in (KnownValues.KIND, WITHHELD)}
        if 0 < len(texts) <= _MAX_SEEN_AT_ONCE:
            with self.withholding_on_failure():
                picked = (each.values_in_masked(*text) for text in texts.items() for each in self._redactors)
                return [value for values in picked for value in values]
        return []

    def _noting(self, masked: bytes, values: Iterable[bytes]) -> bytes:
        """Remember the values before their text can leave, so that all later output is searched for them."""
        for value in values:
            self._seen.add(value)
        return masked

    def command(self, text: str, script: Script | None = None) -> str:
        """Mask shell source. A secret ends with its word, so that its mask can't hide anything else that would run.

        `script` is the parsed text, where the caller has it.
        """
        data = encoded(text)
        secrets = self.find(data) if data else []
        if secrets and secrets[0].kind != WITHHELD:
            secrets = self._within_words(data, secrets, self._word_ends(text, script))
        return mark_masked(self._masks.apply(data, secrets).decode(errors="replace"))

    def _word_ends(self, text: str, script: Script | None) -> Sequence[int] | None:
        try:
            if self._parser and (script is None or script.source.text != text):
                script = self._parser.parse(Source(text))
            return script.word_ends() if script and script.word_ends else None
        except Exception as error:
            logger.error("The parser failed (%s).", type(error).__name__, extra={"masked": True})
            return None

    def _within_words(self, data: bytes, secrets: list[Secret], word_ends: Sequence[int] | None) -> list[Secret]:
        if word_ends is None:
            # A separator may be part of the secret or start another command, so only the separators are shown.
            return around(secrets, data, _SEPARATOR)
        short = clipped(secrets, word_ends)
        if short != secrets:
            # The text that is now visible may hold secrets of its own.
            apart = bytearray(data)
            for at in word_ends:
                apart[at] = data[at] if data[at] in b" \t" else ord("\n")
            short += clipped(self.find(bytes(apart)), word_ends)
        return merged(short) if short else []

    def text(self, text: str) -> str:
        data = encoded(text)
        if data and (secrets := self.find(data)):
            data = self._masks.apply(data, secrets)
        return mark_masked(data.decode(errors="replace"))

    def data(self, value: Any) -> Any:
        """Mask JSON data, by each string's own text and by its key and surroundings."""
        return mask_json(value, self.find, self._masks)

    def parsed_output(self, value: Any) -> Any:
        """`data` for a command's output. What it masks may be remembered."""
        self.window(as_document(value), 0, 0)
        return self.data(value)

    def undecided(self, data: bytes) -> int:
        """How many bytes at the end of unfinished output could still turn out to begin a secret."""
        held = max(self._known.begun(data), self._seen.begun(data))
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


def _tidied(found: list[Secret], data: bytes) -> list[Secret]:
    if found and MASK_PREFIX.encode() in data:
        found = outside_masks(found, data)
    return merged(found) if len(found) > 1 else found


def _bytes(value: str | bytes) -> bytes:
    return value.encode(errors="surrogateescape") if isinstance(value, str) else value


def _log_failure(error: Exception, consequence: str) -> None:
    # The traceback could quote the data, and masking this record would come back here.
    logger.error("A redactor failed (%s); %s.", type(error).__name__, consequence, extra={"masked": True})


def _by_variable(values: Sequence[bytes], variables: Mapping[str, str]) -> dict[str, list[bytes]]:
    whole, texts = set(values), {name: _bytes(text) for name, text in variables.items()}
    parts = whole.difference(texts.values())
    found = {name: [text] * (text in whole) + [part for part in parts if part in text] for name, text in texts.items()}
    return {name: held for name, held in found.items() if held}
