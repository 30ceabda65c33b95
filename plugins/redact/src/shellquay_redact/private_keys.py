"""Finds private keys, including ones that are truncated, escaped, indented or have a prefix on each line."""

import base64
from collections.abc import Iterable

from shellquay import CONTEXT_BYTES, Secret, regex
from shellquay_redact.scanner import Rule, pattern_rule

KIND = "private-key"
_LABEL = rb"[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)? ?-{4,5}"
_BEGIN = rb"-{4,5} ?BEGIN " + _LABEL
_END = rb"-{4,5} ?END " + _LABEL

B64 = rb"[A-Za-z0-9+/=]"
_FULL_LINE = rb"(?:%b|\\/){40,}+" % B64
# Two lines of a key may be separated by quotes, line numbers or a log prefix, but by at most one line break.
_NON_KEY_TEXT = rb"(?:%b{1,39}+(?!%b)|(?!-----)[^A-Za-z0-9+/=\n]){0,80}+" % (B64, B64)
_GAP = rb"%b(?:\n%b)?" % (_NON_KEY_TEXT, _NON_KEY_TEXT)
_BODY = rb"%b(?:%b%b)*+" % (_FULL_LINE, _GAP, _FULL_LINE)
_WHITESPACE = rb"(?:\s|\\++[nr])"
_LAST_LINE = rb"(?:%b{1,80}+(?![A-Z]?[a-z]++\s)%b{1,39}+(?=[\n\"'\\]|\Z))?" % (_WHITESPACE, B64)
# The body may be preceded by a few header lines, and followed by a short line and a checksum.
_WHOLE_BODY = rb"%b(?:\n%b){0,5}?%b" % (_NON_KEY_TEXT, _NON_KEY_TEXT, _BODY)
_ENDING = rb"%b(?:\n%b){0,3}?%b" % (_NON_KEY_TEXT, _NON_KEY_TEXT, _END)
_HEADERS = rb"(?:%b++[A-Z][\w-]++: [^\n\\]{1,80}+){0,4}+" % _WHITESPACE
_SHORT_BODY = rb"%b(?:%b++(?![A-Za-z][a-z]*+[ ,.])%b++){1,64}+(?:%b*+%b)?" % (
    (_HEADERS, _WHITESPACE, B64, _WHITESPACE, _END)
)
_FROM_BEGIN = rb"%b(?:%b(?:%b|%b)|%b)" % (_BEGIN, _WHOLE_BODY, _ENDING, _LAST_LINE, _SHORT_BODY)
# These two patterns match reversed text, going back from the END marker to a truncated first line.
_SHORT_LINE = rb"(?:(?:\n|n?\\++)%b{1,40}+(?=[\n\\]|\Z))" % B64
_BEFORE_END = rb"%b(?:\n%b){0,3}?%b%b?|%b{1,3}" % (_NON_KEY_TEXT, _NON_KEY_TEXT, _BODY, _SHORT_LINE, _SHORT_LINE)
# The first base64 characters of the common key formats: OpenSSH, PKCS #1, PKCS #8 and elliptic curve keys.
_FIRST_LINE = rb"b3BlbnNzaC1rZXktdjE|MII[A-Za-z0-9+/]{3}IBA(?:AK|DAN)|MHcCAQEE|MIGkAgEBBD|MIGHAgEAMBMG|MC4CAQAwBQYDK2V"


def _read_from_end(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    before = data[max(lower_bound, start - CONTEXT_BYTES) : start]
    body, marker = regex(_BEFORE_END).match(before[::-1]), regex(_END).match(data, start)
    return (Secret(start - body.end(), marker.end(), KIND),) if body and marker else ()


def _read_encoded(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    first_bytes = regex(rb"[A-Za-z0-9+/]{48}").match(data, start)
    if first_bytes and b"PRIVATE" in base64.b64decode(first_bytes[0]):
        body = regex(rb"%b++(?:\n%b{40,}+)*+%b" % (B64, B64, _LAST_LINE)).match(data, start)
        assert body
        return (Secret(*body.span(), KIND),)
    return ()


RULES = [
    pattern_rule(KIND, _BEGIN, _FROM_BEGIN),
    Rule(_END, _read_from_end),
    pattern_rule(KIND, _FIRST_LINE, _BODY + _LAST_LINE),
    Rule(rb"LS0tLS1CRUdJTi", _read_encoded),
    pattern_rule(KIND, rb"Private-Lines: \d", rb"[^:]++: \d++\n(%b++(?:\n%b++(?=\n|\Z))*+)" % (B64, B64)),
]
