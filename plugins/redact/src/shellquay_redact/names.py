"""Rates how strongly a name, such as `DB_PASSWORD` or `token_type`, suggests that its value is a secret."""

import re
from enum import IntEnum
from functools import lru_cache

_KEY_KINDS = rb"api|access|private|encryption|signing|master|account|auth|app|license|client"
KEYWORD = rb"(?i:pass(?:word|wd|phrase)|secret|token|credential|(?:%b)[_-]?key)" % _KEY_KINDS
"""For rule triggers: keywords that count anywhere in a name."""
LAST_WORD = rb"(?:(?i:[_.-]pass|[_.-]pw|pwd|_auth)|Pass|Pw|\bpass|SSHPASS)"
"""For rule triggers: keywords that count only at the end of a name."""

NAME = rb"(?:%b[\w.-]{0,32}|%b)" % (KEYWORD, LAST_WORD)
"""For rule triggers: a name, from its keyword to its end."""
KEY_SUFFIX = rb"(?:(?i:[_.-](?:key|pat))|Key)"
"""For rule triggers: endings that count only if the value looks generated."""
ANY_NAME = rb"(?:%b|%b)" % (NAME, KEY_SUFFIX)
_COLUMN_ENDING = rb"""(?i:[_.,;|\t"'-] ?(?:pass|pw)|^pass|pwd|password hash|authentication_string)|Pass|Pw"""
COLUMN_NAME = rb"(?:%b[\w.-]{0,32}|%b|(?i:(?:%b) key)|%b)" % (KEYWORD, KEY_SUFFIX, _KEY_KINDS, _COLUMN_ENDING)
"""For rule triggers: the end of a name in a table, where it can have spaces."""

_WORD = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_KEYWORD = re.compile(
    rb"(?:pass(?:word|wd|phrase)|secret|token|credential|(?:%b) ?key)s?\b|(?:\bpass|sshpass|pwd|\bauth)$" % _KEY_KINDS
)
# In Helm charts, these give the name of a Kubernetes Secret or of an entry in one.
_REFERENCE = re.compile(rb"\b(?:existing|external) .*secret|\b(?:tls|pull|cert|ca) secrets?$|password key$")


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
    fingerprint issuer audience used changed encoder encoders encoding hasher hashers validator validators
    validation scheme schemes strategy rounds iterations cost strength complexity rules requirements chars charset
    within handler factory generator resolver interval duration period attempts placeholder
""")
# After these, a constant is usually a label or an identifier.
_DESCRIPTIVE_SUFFIXES = word_set("""
    form view route link page title button subject filter status state event action column table attribute claim
    missing invalid expired mismatch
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
# Keys that are public, or that identify something and grant no access.
_NON_SECRET_KEYS = word_set("""
    site host gpg pgp verify verifying verification partition sort primary foreign unique index row range hash shard
    lookup cache idempotency dedup deduplication object file storage message translation group item node parent
""")
_PUBLIC = word_set("public pub publishable")
# What a generated value can be besides a secret.
_IDENTIFIERS = word_set("""
    id ids sid uuid guid arn sha commit revision rev ref hash digest checksum fingerprint thumbprint version release
    build tag image model bucket host hostname domain address user username name region zone tenant subscription
    project account org team client audience issuer cert certificate path dir file prefix suffix pattern regex format
""")
_STAGES = word_set("prod production live dev development staging stage test sandbox old new previous")
_QUESTIONS = word_set("is has should can")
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


def name_words(name: bytes) -> list[bytes]:
    return [word.lower() for word in _WORD.findall(name)]


def _confidence_by_ending(words: list[bytes]) -> Confidence:
    if len(words) > 2 and (words[-1] in _STAGES or words[-1].isdigit()):
        words = words[:-1]
    if words and words[-1].endswith((b"pass", b"salt", b"pepper")):  # `DBPASS`, but also `BYPASS`.
        return Confidence.LOW
    if len(words) < 2 or not _PUBLIC.isdisjoint(words):
        return Confidence.NONE
    if words[-1] == b"pw":
        return Confidence.LOW if words[-2] in _NON_SECRET_PREFIXES else Confidence.MEDIUM
    is_key = words[-1] == b"key" and words[-2] not in _NON_SECRET_KEYS | _PAGINATION_PREFIXES
    return Confidence.LOW if is_key or words[-1] == b"pat" else Confidence.NONE


def names_something_public(name: bytes) -> bool:
    """Return whether the name says that its value is public, or identifies something."""
    words = name_words(name) or [b""]
    is_plain_key = words[-1] == b"key" and not _NON_SECRET_KEYS.isdisjoint(words[-2:])
    return is_plain_key or words[-1] in _IDENTIFIERS or not _PUBLIC.isdisjoint(words)


@lru_cache(4096)
def name_confidence(name: bytes) -> Confidence:
    words = name_words(name)
    phrase = b" ".join(words)
    keywords = list(_KEYWORD.finditer(phrase))
    if name == b"authentication_string":  # MySQL's password hashes.
        return Confidence.HIGH
    if not keywords:
        return _confidence_by_ending(words)
    if phrase in (b"nopasswd", b"oldpwd") or name == b"PWD":
        return Confidence.NONE
    keyword = keywords[-1]
    before, after = phrase[: keyword.start()].split(), phrase[keyword.end() :].split()
    if after and after[-1] in _METADATA_SUFFIXES:
        return Confidence.NONE
    if keyword[0] == b"token" and _PAGINATION_PREFIXES.intersection(before[-1:]):
        return Confidence.NONE
    if _NON_SECRET_PREFIXES.intersection(before[-1:]) or keyword[0] == b"tokens" or words[0] in _QUESTIONS:
        return Confidence.LOW
    if (keyword[0] == b"auth" and before) or _DESCRIPTIVE_SUFFIXES.intersection(after[-1:]):
        return Confidence.LOW
    if not name.isupper() and _REFERENCE.search(phrase):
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
