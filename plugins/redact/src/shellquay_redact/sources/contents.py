"""Picks the secrets from a file's text."""

import base64
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from shellquay import FoundSecrets, Secret, regex
from shellquay_redact.names import name_confidence
from shellquay_redact.sources import paths
from shellquay_redact.values import is_made_of_words, is_placeholder, looks_generated
from shellquay_redact.variables import secret_values

KIND = "secret-file"
MAX_VALUES = 1000
PUBLIC = (
    rb"-----BEGIN [A-Z\d ]*(?:CERTIFICATE|PUBLIC KEY|PARAMETERS)[A-Z ]*-----[^-]*+-----END [A-Z\d ]+-----"
    rb"|(?m:^(?:ssh|ecdsa)-\S+ AAAA.*)"
)
_MAX_SECRET_BYTES = 8192
_ASSIGNMENT = (
    rb"""(?m)^[ \t]*+(?:#[ \t]*+)?(?:export[ \t]++)?([A-Za-z_][\w.-]*+)[ \t]*+=[ \t]*+"""
    rb"""(?:"((?:[^"\\]|\\.){0,8192}+)"|'([^']{0,8192}+)'|([^\r\n]*+))"""
)
_STRUCTURED = rb"""(?m)\A\s*+(?:\{\s*+"|\[[\w ]+\]\r?$|<[?a-z]|#!)|^(?:export )?[A-Za-z_][\w.-]*+(?: ?= ?[^=\s]|:\s)"""
_MADE_UP = rb"(?i)test|example|sample|dummy|fake|passw|secret|change|12345|abcde|foo"

Find = Callable[[bytes], Iterable[Secret]]


def find_in_file(path: str, data: bytes, find: Find) -> FoundSecrets:
    found = list(find(data))
    values = [value for secret in found for value in _forms(data[secret.start : secret.end], secret.kind)]
    if paths.is_code_or_sample(path):
        values = [value for value in values if _is_unlikely_as_sample(value)]
    elif paths.is_one_secret(path) and (whole := _whole_secret(data, found)):
        text = data[whole.start : whole.end]
        # Raw bytes don't reach the output unchanged. With no values, what prints the file is masked instead.
        is_raw = not "".join(text.decode(errors="surrogateescape").split()).isprintable()
        lines = [line.strip() for line in text.splitlines() if len(line) >= 8]
        return FoundSecrets([whole], [] if is_raw else worth_remembering([*values, text, *lines]))
    elif paths.is_env_file(path) or paths.is_one_secret(path):
        values += _variables(data, find)
    distinct = worth_remembering(values)
    names = _names(path, data) if distinct else ()
    return FoundSecrets((), [value for value in distinct if value not in names])


def worth_remembering(values: Iterable[bytes]) -> list[bytes]:
    """Those that are not too short, too common or a placeholder, by the same measure as a variable's value."""
    distinct = list(dict.fromkeys(values))[:MAX_VALUES]
    named = ({"PASSWORD": value.decode(errors="surrogateescape")} for value in distinct)
    return [value for value, each in zip(distinct, named, strict=True) if any(secret_values(each, lambda _: ()))]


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


def _variables(data: bytes, find: Find) -> Iterator[bytes]:
    """Loaders disagree on whether `#` starts a comment in an unquoted value, so it is taken both ways."""
    for name, double, single, bare in regex(_ASSIGNMENT).findall(data):
        if name_confidence(name):
            for value in {
                double or single or regex(rb"[ \t]#").split(bare)[0].strip(),
                bare.partition(b"#")[0].strip(),
            }:
                variable = {name.decode(): value.decode(errors="surrogateescape")}
                yield from (each.encode(errors="surrogateescape") for each in secret_values(variable, find))


def _is_unlikely_as_sample(value: bytes) -> bool:
    if regex(rb"`|\[.*(?:a-z|A-Z|0-9)").search(value[:256]):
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
