"""Rates how strongly a name, such as `DB_PASSWORD` or `token_type`, suggests that its value is a secret."""

import re
from enum import IntEnum
from functools import lru_cache

_KEY_KINDS = rb"api|access|private|encryption|signing|master|account|auth|app|license|client"
KEYWORD = rb"(?i:pass(?:word|wd|phrase)|secret|token|credential|(?:%b)[_-]?key)" % _KEY_KINDS
"""For rule triggers: keywords that count anywhere in a name."""
LAST_WORD = rb"(?:(?i:[_.-]pass|pwd|_auth)|Pass|\bpass|SSHPASS)"
"""For rule triggers: keywords that count only at the end of a name."""

_WORD = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_KEYWORD = re.compile(
    rb"(?:pass(?:word|wd|phrase)|secret|token|credential|(?:%b) ?key)s?\b|(?:\bpass|sshpass|pwd|\bauth)$" % _KEY_KINDS
)


def word_set(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


# Names such as `PASSWORD_FILE` and `secretName` refer to a secret but don't contain it.
_METADATA_SUFFIXES = word_set("""
    file files filename path paths dir directory folder name names ref refs id ids arn url uri endpoint host
    port type types kind class mode method format prefix suffix header field param env var variable command
    cmd helper provider store backend engine manager source location count length len size limit budget usage
    min max ttl timeout lifetime expiry expires expiration expire age days seconds sec ms at time date policy
    enabled disabled required authentication auth encryption algorithm version index pattern regex re prompt
    label message msg error help description template stdin fd user username namespace scope scopes hint
    fingerprint issuer audience used changed
""")
# Names such as `MAX_TOKENS`, `use_password` and `pad_token` are counts, switches or other non-secrets.
_NON_SECRET_PREFIXES = word_set("""
    max min num n total count has is use no ask require allow show hide skip need needs input output prompt
    completion cached pad eos bos unk sep cls mask special cancellation
""")
# Pagination and similar tokens grant no access, and an agent must be able to send them back to the API.
_PAGINATION_PREFIXES = word_set(
    "next page pagination continuation starting sequence request lock change idempotency public"
)
_VALUE_SUFFIXES = word_set("key value base data hash string b 64 plain prod production dev staging test old new")
_AUTH_PREFIXES = word_set("""
    access auth api refresh bearer session id identity bot secret private security oauth github gitlab gh
    slack vault npm admin client csrf
""")


class Confidence(IntEnum):
    NONE = 0
    LOW = 1
    """The value is a secret only if it also looks generated. Example: `token_stream`."""
    MEDIUM = 2
    """The name is also common in code that has no secrets. Examples: `token`, `credentials`."""
    HIGH = 3
    """The name almost always means a secret. Examples: `password`, `api_key`."""


@lru_cache(4096)
def name_confidence(name: bytes) -> Confidence:
    phrase = b" ".join(_WORD.findall(name)).lower()
    keywords = list(_KEYWORD.finditer(phrase))
    if not keywords or phrase in (b"nopasswd", b"oldpwd") or name == b"PWD":
        return Confidence.NONE
    keyword = keywords[-1]
    before, after = phrase[: keyword.start()].split(), phrase[keyword.end() :].split()
    if after and after[-1] in _METADATA_SUFFIXES:
        return Confidence.NONE
    if keyword[0] == b"token" and _PAGINATION_PREFIXES.intersection(before[-1:]):
        return Confidence.NONE
    if _NON_SECRET_PREFIXES.intersection(before[-1:]) or keyword[0] == b"tokens":
        return Confidence.LOW
    if keyword[0] == b"auth" and before:
        return Confidence.LOW
    names_the_value = all(word in _VALUE_SUFFIXES or word.isdigit() for word in after)
    if name.isupper():
        return Confidence.HIGH if names_the_value or keyword[0].startswith((b"pass", b"secret")) else Confidence.MEDIUM
    if not names_the_value:
        return Confidence.LOW
    if keyword[0] == b"token":
        return Confidence.HIGH if _AUTH_PREFIXES.intersection(before[-1:]) else Confidence.MEDIUM
    is_ambiguous = keyword[0].endswith(b"s") and not (keyword[0].endswith(b"pass") and before)
    return Confidence.MEDIUM if is_ambiguous or name == b"pwd" or phrase == b"auth" else Confidence.HIGH
