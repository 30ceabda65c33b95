"""Lines from the middle of a private key, which only their shape gives away.

PEM wraps base64 at 64 characters and OpenSSH at 70, but `base64` and MIME at 76. Counting that far would
multiply the states of the scanner's automaton, so this is a pass of its own.
"""

import base64
import string
from collections.abc import Iterator
from functools import cache
from typing import Any

from shellquay import Secret
from shellquay_redact.keys import B64, KIND
from shellquay_redact.scanner import automaton, compiled

_WIDTH = 64
_ALPHABET = (string.ascii_letters + string.digits + "+/=").encode()
_SHAPES = bytes(ord("a" if byte in _ALPHABET else "\n" if byte in b"\r$\n" else " ") for byte in range(256))
_NOT_HEX = b"|".join(rb"[0-9A-Fa-f]{%d}[G-Zg-z+/][A-Za-z0-9+/]{%d}" % (at, 61 - at) for at in range(10))
_LINE = rb"(?m)(?:^\+?|[ \t:|<>-])(?:%b)%b{2}(?:%b{6})?[\r$]?$" % (_NOT_HEX, B64, B64)

# What grep, diff, an editor or a log puts before a line. A label such as `digest: ` is none of these.
_GUTTER = rb"(?:[^A-Za-z\n]{0,120}|.{0,160}(?:[\dZ\]|][ \t]++|[:-]\d++[:-][ \t]*+|\]: )|[^\s=]{1,160}:(?: {2,}+)?)"
_EDGE = rb"(?=[\r$]?(?:\n|\Z))"
_NEXT = rb"[\r$]?\n(?:\+?|%b(?<!%b))" % (_GUTTER, B64)
_FULL = rb"%b{64}(?:%b{6})?%b" % (B64, B64, _EDGE)
_LINES = rb"[^A-Za-z0-9/]??(%b)(?:%b%b)*+" % (_FULL, _NEXT, _FULL)
_SHORT_LINE = rb"%b(?!(?:[A-Z]?[a-z/]++|[\da-f]++)%b)%b{8,69}+%b" % (_NEXT, _EDGE, B64, _EDGE)
_NAME = rb"(?:.*?[a-z]{5,}+){5}|[^A-Z]*+(?:[A-Z][^A-Z]*+){0,9}\Z|[^a-z]*+\Z"

# A private key's own markers are the business of other rules.
_AFTER_BEGIN = rb"BEGIN [A-Z\d ]++-{4,5}.*+\n(?:(?:.*: .*+|[^A-Za-z\n]*+|\S*[:-])\n){0,5}.*+\Z"
_BEFORE_END = rb"(?:(?!.*BEGIN ).*+\n){1,3}?.*?(?:-{4,5} ?END |</[\w:]*(?:Certificate|Value|Modulus)>)"
# Once decoded: a certificate or request, a public key, a signature, or text.
_PUBLIC = (
    rb"(?s)\x30\x82..\x30[\x81\x82\x0d]|\x30[\x59\x76]\x30|\0\0\0.(?:ssh-(?:rsa|dss)|ecdsa-)|SSHSIG|[\t-\r -~]++\Z"
)


@cache
def _lines() -> Any:
    return automaton(_LINE)


def key_bodies(data: bytes) -> Iterator[Secret]:
    if len(data) < _WIDTH:
        return
    # Most text has no such line, and this tells faster than the automaton.
    shapes = data.translate(_SHAPES)
    at = shapes.find(b"a" * _WIDTH + b"\n")
    at = max(0, (len(data) - _WIDTH if at < 0 else at) - 8)
    while hit := _lines().search(data, at):
        at = hit.end()
        if not (lines := compiled(_LINES).match(data, hit.start())):
            continue
        start, end = lines.start(1), lines.end()
        before = data[max(0, start - 600) : start]
        if _is_public(lines[1], before, data[end : end + 600]):
            at = end
        elif _has_gutter(before) and not compiled(_NAME).match(lines[1]):
            last = compiled(_SHORT_LINE).match(data, end)
            yield Secret(start, last.end() if last else end, KIND)
            at = end


def _is_public(first_line: bytes, before: bytes, after: bytes) -> bool:
    return bool(
        compiled(_PUBLIC).match(base64.b64decode(first_line[:60].replace(b"=", b"A")))
        or (b"BEGIN " in before and compiled(_AFTER_BEGIN).search(before))
        or ((b"END " in after or b"</" in after) and compiled(_BEFORE_END).match(after))
    )


def _has_gutter(before: bytes) -> bool:
    gutter = before.rpartition(b"\n")[2]
    return bool(compiled(_GUTTER).fullmatch(gutter)) and not compiled(rb"(?i)sha-?\d++[:-]\Z").search(gutter)
