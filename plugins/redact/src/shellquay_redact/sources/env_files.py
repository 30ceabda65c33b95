"""Picks the secrets from a `.env` file, where a generated value is a secret unless its name says otherwise."""

from collections.abc import Callable, Iterable, Iterator

from shellquay import Secret, regex
from shellquay_redact.names import name_confidence, names_something_public
from shellquay_redact.values import is_generated
from shellquay_redact.variables import secret_values

_ASSIGNMENT = (
    rb"""(?<![^\r\n])(?:\xef\xbb\xbf)?[ \t]*+(?:#[ \t]*+)?(?:export[ \t]++)?([A-Za-z_][\w.-]*+)[ \t]*+=[ \t]*+"""
    rb"""(?:"((?:[^"\\]|\\.){0,8192}+)"|'([^']{0,8192}+)'|([^\r\n]*+))"""
)
_URL = rb"[a-z][\w+.-]*+://(?:([^/@:]*+)[^/@]*+@)?[^/?]*+(.*+)"


def values_in(data: bytes, find: Callable[[bytes], Iterable[Secret]]) -> Iterator[bytes]:
    for name, double, single, bare in regex(_ASSIGNMENT).findall(data):
        whole = double or single or regex(rb"[ \t]#").split(bare)[0].strip()
        yield from _generated_parts(name, whole)
        # Loaders disagree on whether `#` starts a comment in an unquoted value, so it is taken both ways.
        for value in (whole, bare.partition(b"#")[0].strip()) if name_confidence(name) else ():
            yield from secret_values({name.decode(): value.decode(errors="surrogateescape")}, find)


def _generated_parts(name: bytes, value: bytes) -> Iterable[bytes]:
    if len(value) < 12 or names_something_public(name):
        return ()
    if url := regex(_URL).fullmatch(value):
        # A key can be the user's name, as in Sentry's DSN, or a part of the path or the query.
        return filter(is_generated, [url[1] or b"", *regex(rb"(?<![\w.])\w{20,}+(?![\w.])").findall(url[2])])
    return filter(is_generated, [value])
