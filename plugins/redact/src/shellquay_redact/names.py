"""What a name says about its value."""

import re
from enum import IntEnum
from functools import lru_cache

_KEY_KINDS = rb"api|access|private|encryption|signing|master|account|auth|app|license|client"
KEYWORD = rb"(?i:pass(?:word|wd|phrase)|secret|token|credential|(?:%b)[_-]?key)" % _KEY_KINDS
"""For triggers: these may stand anywhere in a name."""
LAST_WORD = rb"(?:(?i:[_.-]pass|pwd|_auth)|Pass|\bpass|SSHPASS)"
"""For triggers: these count only at the end of a name."""

_WORD = re.compile(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_KEYWORD = re.compile(
    rb"(?:pass(?:word|wd|phrase)|secret|token|credential|(?:%b) ?key)s?\b|(?:\bpass|sshpass|pwd|\bauth)$" % _KEY_KINDS
)


def words(text: str) -> frozenset[bytes]:
    return frozenset(text.encode().split())


# `PASSWORD_FILE` and `secretName` describe a secret without holding it.
_DESCRIBING = words("""
    file files filename path paths dir directory folder name names ref refs id ids arn url uri endpoint host
    port type types kind class mode method format prefix suffix header field param env var variable command
    cmd helper provider store backend engine manager source location count length len size limit budget usage
    min max ttl timeout lifetime expiry expires expiration expire age days seconds sec ms at time date policy
    enabled disabled required authentication auth encryption algorithm version index pattern regex re prompt
    label message msg error help description template stdin fd user username namespace scope scopes hint
    fingerprint issuer audience used changed
""")
# `MAX_TOKENS`, `use_password` and `pad_token` are about something else.
_COUNTING = words("""
    max min num n total count has is use no ask require allow show hide skip need needs input output prompt
    completion cached pad eos bos unk sep cls mask special cancellation
""")
# An API's bookmarks grant nothing, and an agent has to send them back.
_BOOKMARKS = words("next page pagination continuation starting sequence request lock change idempotency public")
_HOLDING = words("key value base data hash string b 64 plain prod production dev staging test old new")
_AUTHENTICATING = words("""
    access auth api refresh bearer session id identity bot secret private security oauth github gitlab gh
    slack vault npm admin client csrf
""")


class Strength(IntEnum):
    NONE = 0
    FAINT = 1
    """Only a value that looks generated is a secret: `token_stream`."""
    WEAK = 2
    """Also common in code that has no secrets: `token`, `credentials`."""
    STRONG = 3


@lru_cache(4096)
def strength(name: bytes) -> Strength:
    phrase = b" ".join(_WORD.findall(name)).lower()
    keywords = list(_KEYWORD.finditer(phrase))
    if not keywords or phrase in (b"nopasswd", b"oldpwd") or name == b"PWD":
        return Strength.NONE
    keyword = keywords[-1]
    before, after = phrase[: keyword.start()].split(), phrase[keyword.end() :].split()
    if after and after[-1] in _DESCRIBING:
        return Strength.NONE
    if keyword[0] == b"token" and _BOOKMARKS.intersection(before[-1:]):
        return Strength.NONE
    if _COUNTING.intersection(before[-1:]) or keyword[0] == b"tokens":
        return Strength.FAINT
    if keyword[0] == b"auth" and before:
        return Strength.FAINT
    holds = all(word in _HOLDING or word.isdigit() for word in after)
    if name.isupper():
        return Strength.STRONG if holds or keyword[0].startswith((b"pass", b"secret")) else Strength.WEAK
    if not holds:
        return Strength.FAINT
    if keyword[0] == b"token":
        return Strength.STRONG if _AUTHENTICATING.intersection(before[-1:]) else Strength.WEAK
    vague = keyword[0].endswith(b"s") and not (keyword[0].endswith(b"pass") and before)
    return Strength.WEAK if vague or name == b"pwd" or phrase == b"auth" else Strength.STRONG
