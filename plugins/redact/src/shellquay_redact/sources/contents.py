"""Picks the secrets from a file's text."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from cachetools import LRUCache

from shellquay import FoundSecrets, Secret, regex
from shellquay_redact import cells
from shellquay_redact.lines import MAX_LINE_BYTES
from shellquay_redact.names import Confidence, name_confidence
from shellquay_redact.sources import account_lists, env_files, paths
from shellquay_redact.values import is_generated, is_made_of_words, is_password_like, is_placeholder, looks_generated
from shellquay_redact.variables import is_in_name, rememberable
from shellquay_redact.weak import is_weak

KIND = "secret-file"
MAX_VALUES = 1000
PUBLIC = (
    rb"-----BEGIN [A-Z\d ]*(?:CERTIFICATE|PUBLIC KEY|PARAMETERS)[A-Z ]*-----[^-]*+-----END [A-Z\d ]+-----"
    rb"|(?m:^(?:ssh|ecdsa)-\S+ AAAA.*)"
)
_MAX_SECRET_BYTES = 8192
_MAX_SEEN_BYTES = 512
# Of a long file, core reads this much.
_MAY_BE_CUT_BYTES = 32 * 1024
_STRUCTURED = rb"""(?m)\A\s*+(?:\{\s*+"|\[[\w ]+\]\r?$|<[?a-z]|#!)|^(?:export )?[A-Za-z_][\w.-]*+(?: ?= ?[^=\s]|:\s)"""
_LAST_FIELD = rb"""(?m)^(?![^\n]*=[^=\n])(?:[^\n]*[ \t:])??["']?([^\s:"']{6,256}+)["']?[ \t\r]*+$"""
_CODE_OR_SAMPLE = rb"""(?x) ` | \[.*(?:a-z|A-Z|0-9) | <\? | \?>  # Markdown, a pattern, PHP
    | \A[$\w.>-]*[a-z]{2}[(\[].*[)\]][;,]?\Z | \A(?=\w{4})[a-z_]++\d*+\??\.[A-Za-z_]  # a call, a member
    | \A(?=[\w.$]++[,;]?\Z).*(?:Key|Token|Secret|Passw|Cred|Auth)  # a name
    | (?i:123456|abcdef|x{12})"""
_MADE_UP = rb"(?i)test|example|sample|dummy|fake|passw|secret|change|12345|abcde|foo"

Find = Callable[[bytes], Iterable[Secret]]

partly_learned: LRUCache[str, bytes] = LRUCache(256)
"""The files that have more secrets than were learned, each with its first line if that is a table's header."""


def find_in_file(path: str, data: bytes, find: Find) -> FoundSecrets:
    data = regex(rb"\r(?!\n)").sub(b"\n", data)
    found = list(find(data))
    _note_if_partly_learned(path, data, found)
    spans: list[Secret] = []
    real = [secret for secret in found[:MAX_VALUES] if not _is_reference(data, secret)]
    values = [value for start, end, kind in real for value in _forms(data[start:end], kind)]
    if paths.is_code_or_sample(path):
        values = [value for value in values if _is_unlikely_as_sample(value)]
    elif line := account_lists.line_format(paths.without_backup_suffix(path)):
        spans = list(account_lists.passwords(data, line, KIND))
    elif paths.is_one_secret(path) and (whole := _whole_secret(data, found)):
        text = data[whole.start : whole.end]
        # Raw bytes don't reach the output unchanged. With no values, what prints the file is masked instead.
        is_raw = not "".join(text.decode(errors="surrogateescape").split()).isprintable()
        lines = [line.strip() for line in text.splitlines() if len(line) >= 8]
        return FoundSecrets([whole], [] if is_raw else worth_remembering([*values, text, *lines]))
    elif paths.is_env_file(path):
        values += env_files.values_in(data, find)
    elif paths.is_one_secret(path):
        values += env_files.values_in(data, find)
        spans = list(_last_fields(data))
    distinct = worth_remembering([*values, *(data[start:end] for start, end, _ in spans)])
    names = _names(path, data) if distinct else ()
    return FoundSecrets(spans, [value for value in distinct if value not in names])


def values_in_masked(text: bytes, kind: str, find: Find) -> list[bytes]:
    """Output can be any text, so only generated values count. Those that a rule finds by themselves are left out."""
    if kind == "private-key" or len(text) > _MAX_SEEN_BYTES:
        return []
    values = [value for value in _forms(text, kind) if is_generated(value) and not _is_code_or_sample(value)]
    return [value for value in values if not any(find(value))]


def worth_remembering(values: Iterable[bytes]) -> list[bytes]:
    """Those that are not too short, too common or a placeholder, by the same measure as a variable's value."""
    return list(rememberable(list(dict.fromkeys(values))[:MAX_VALUES]))


def decoded(value: bytes) -> list[bytes]:
    """The text that a base64 value stands for, and the password if that is `user:password`."""
    with suppress(ValueError):
        text = base64.b64decode(value, validate=True).strip()
        if text.isascii() and text.decode().isprintable():
            return [text, text.partition(b":")[2]]
    return []


def _forms(value: bytes, kind: str) -> Iterator[bytes]:
    """The value as the file has it, and as a program that reads the file would print it."""
    if kind == "private-key":
        yield from regex(rb"[A-Za-z\d+/=-]{16,}+").findall(regex(rb"-----[A-Z\d ]+-----|\\n").sub(b"\n", value))
        return
    yield value
    if b"\\" in value:
        with suppress(ValueError):
            yield json.loads(b'"%b"' % value).encode(errors="replace")
    if b"%" in value and kind == "url-password":
        yield regex(rb"%([\da-fA-F]{2})").sub(lambda match: bytes([int(match[1], 16)]), value)
    if kind == "http-auth":
        yield from decoded(value)
    elif kind == "kubernetes-secret":
        yield from decoded(value)[:1]


def _whole_secret(data: bytes, found: list[Secret]) -> Secret | None:
    """None for what a file with such a name may hold instead: keys, which have rules, settings, or prose."""
    text = data.strip()
    if not text or len(text) > _MAX_SECRET_BYTES or regex(PUBLIC).search(text) or b"-----BEGIN" in text:
        return None
    structure = regex(_STRUCTURED).search(text)
    # One line such as `Xk9=2mPq` is a password.
    if structure and (b"\n" in text or found or b'"' in structure[0] or regex(rb"[A-Z_]{4,}+=").match(text)):
        return None
    if (
        (b"\n" in text and b" " in text)
        or text.count(b" ") > 24
        or (text[:2] in (b"${", b"{{") and is_placeholder(text))
    ):
        return None
    start = len(data) - len(data.lstrip())
    return Secret(start, start + len(text), KIND)


def _last_fields(data: bytes) -> Iterator[Secret]:
    """The keys and passwords that end a line, in a file of secrets that has notes or labels too."""
    is_other_format = regex(rb"\A\s*+(?:[<{]|#!)|-----BEGIN").search(data) or regex(PUBLIC).search(data)
    for field in () if is_other_format else regex(_LAST_FIELD).finditer(data):
        if is_generated(field[1]) or is_password_like(field[1]):
            yield Secret(*field.span(1), KIND)


def _is_reference(data: bytes, secret: Secret) -> bool:
    """Whether it is words under a name such as `secret`, `secretKey` or `token`, which mostly name something."""
    value = data[secret.start : secret.end]
    if secret.kind != "named-value" or not is_weak(value):
        return False
    before = data[max(0, secret.start - 80) : secret.start]
    if not (named := regex(rb"""(?<![\w.-])([\w.-]++)[\s"'\]]*+[:=][\s"'>]*+\Z""").search(before)):
        return False
    name = named[1]
    is_vague = name_confidence(name) < Confidence.HIGH or name in (b"secret", b"secretKey")
    return is_in_name(value, name) or (is_vague and not name.isupper() and b"pwd" not in name.lower())


def _note_if_partly_learned(path: str, data: bytes, found: list[Secret]) -> None:
    is_table = any(secret.kind == cells.KIND for secret in found)
    if len(found) > MAX_VALUES or (is_table and len(data) >= _MAY_BE_CUT_BYTES):
        partly_learned[path] = data[:MAX_LINE_BYTES].partition(b"\n")[0].rstrip(b"\r") if is_table else b""


def _is_code_or_sample(value: bytes) -> bool:
    """Capitals inside a name, as in `EdDSAPublicKey`, can make it look generated."""
    if regex(rb"[A-Za-z_.$]++[,;]?").fullmatch(value):
        in_words = sum(map(len, regex(rb"[A-Z][a-z]{2,}+").findall(value)))
        if 2 * in_words >= len(value) and 5 * len(regex(rb"(?i)[aeiouy]").findall(value)) >= len(value):
            return True
    return regex(_CODE_OR_SAMPLE).search(value) is not None


def _is_unlikely_as_sample(value: bytes) -> bool:
    if _is_code_or_sample(value[:256]):
        return False
    if looks_generated(value) and not is_made_of_words(value):
        return True
    mixed = regex(rb"(?=.*\d)(?=.*[A-Za-z])[!-~]{8,}+").fullmatch(value[:256])
    return bool(mixed) and not regex(_MADE_UP).search(value) and not regex(rb"[a-z_.-]+\d{1,3}").fullmatch(value)


def _names(path: str, data: bytes) -> set[bytes]:
    """A development password is often the name of the project, the user or the database."""
    named = regex(rb"""(?i)(?:user(?:name)?|db|database|name|host|image)["']?[ \t]*+[:=][ \t"']*+([\w-]++)""")
    words = [*path.encode(errors="replace").split(b"/"), *named.findall(data)]
    return set(filter(regex(rb"[A-Za-z_-]++").fullmatch, words))
