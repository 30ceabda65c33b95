"""Finds lines from the middle of a private key, where no BEGIN or END marker is visible.

They are recognised by their width: PEM wraps base64 at 64 characters and OpenSSH at 70, while `base64` and MIME wrap
at 76. Matching such long runs would greatly increase the size of the main scanner's automaton, so this is a separate
pass.
"""

import base64
import re
from collections.abc import Iterator
from functools import cache
from typing import Any

from shellquay import Secret, regex
from shellquay_redact.private_keys import B64, KIND
from shellquay_redact.scanner import compile_re2

_NOT_HEX = b"|".join(rb"[0-9A-Fa-f]{%d}[G-Zg-z+/][A-Za-z0-9+/]{%d}" % (at, 9 - at) for at in range(10))
_WHOLE_LINE = rb"""(?:^\+?|[ \t:|<>"'-]|\\n)(?:%b)%b{54}(?:%b{6})?(?:[\r$>]?$|\\+n)""" % (_NOT_HEX, B64, B64)
_TRUNCATED_LINES = rb"^[ \t]*(?:\d+[ \t]+)?(?:%b)[A-Za-z0-9+/]{10,53}[$>]?\n[ \t\d]*%b{20}" % (_NOT_HEX, B64)

# The prefix that grep, diff, an editor or a log adds to a line. A field label such as `digest: ` doesn't count.
_LINE_PREFIX = (
    rb"(?:[^A-Za-z\n]{0,120}|.{0,160}(?:[\dZ\]|)][ \t]++|[:-]\d++[:-][ \t]*+|\]: )|[^\s=]{1,160}:(?: {2,}+)?)"
)
_LINE_END = rb"(?=[\r$>]?(?:\n|\Z)|\\++n)"
_LINE_SEPARATOR = rb"""(?:[\r$>]?\n(?:\+?|%b(?<!%b))|\\++n(?:["'][\s,+]{1,40}+["'])?)""" % (_LINE_PREFIX, B64)
_FULL = rb"%b{64}(?:%b{6})?%b" % (B64, B64, _LINE_END)
_LINES = rb"(?:\\n|[^A-Za-z0-9/])??(%b)(?:%b%b)*+" % (_FULL, _LINE_SEPARATOR, _FULL)
# The first and last lines may be short or truncated.
_RANDOM = rb"(?=[^A-Z\W]*+[A-Z+/=])(?![A-Z]?[a-z/]++(?!%b))" % B64
_LAST_LINE = rb"%b%b(?:%b{8,69}+%b|%b{20,69}+(?!%b))" % (_LINE_SEPARATOR, _RANDOM, B64, _LINE_END, B64, B64)
_FIRST_LINE = rb"(?:\A|(?<=\n))%b(%b{4,69}+)(?:\n|\\++n)\Z" % (_RANDOM, B64)

_PUBLIC_LABEL = rb"(?![A-Z\d ]*PRIVATE)[A-Z\d ]++-{4,5}"
_AFTER_BEGIN = rb"BEGIN %b.*+\n(?:(?:.*: .*+|[^A-Za-z\n]*+|\S*[:-])\n){0,5}.*+\Z|BEGIN %b\\++n\Z" % (
    (_PUBLIC_LABEL,) * 2
)
_BEFORE_END = (
    rb"(?:(?!.*BEGIN ).*+\n){0,3}?(?:(?!BEGIN ).)*?(?:END %b|</[\w:]*(?:Certificate|Value|Modulus)>)" % _PUBLIC_LABEL
)
# How decoded data starts if it is not secret: a certificate or signing request, a public key, a signature, or text.
_PUBLIC_CONTENT = (
    rb"(?s)\x30\x82..\x30[\x81\x82\x0d]|\x30[\x59\x76]\x30|\0\0\0.(?:ssh-(?:rsa|dss)|ecdsa-)|SSHSIG|[\t-\r -~]++\Z"
)


@cache
def _candidate_pattern() -> Any:
    return compile_re2(b"(?m)%b|%b" % (_WHOLE_LINE, _TRUNCATED_LINES))


def find_key_bodies(data: bytes) -> Iterator[Secret]:
    at = 0
    while len(data) >= 64 and (hit := _candidate_pattern().search(data, at)):
        start = hit.start()
        lines = regex(_LINES).match(data, start) or _match_truncated_lines(data, start)
        if not lines:
            at = start + 20
            continue
        start, at = lines.start(1), lines.end()
        before = data[max(0, start - 600) : start]
        if _is_public(lines[1], before, data[at : at + 600]):
            continue
        if not (_has_known_prefix(before) or data.startswith(b"\\", lines.end(1))):
            at = lines.end(1)
        elif _is_random(data[start : min(at, start + 200)]):
            first = regex(_FIRST_LINE).search(before, max(0, len(before) - 80))
            last = regex(_LAST_LINE).match(data, at)
            yield Secret(start - len(first[0]) if first else start, last.end() if last else at, KIND)


def _match_truncated_lines(data: bytes, start: int) -> re.Match[bytes] | None:
    """Match three or more lines truncated to the same width, as by `cut -c` or a narrow pager.

    A `+` or `/` is required, to tell base64 from a list of ids.
    """
    line = regex(rb"(?:[ \t]*+\d++[ \t])?[ \t]*+([A-Za-z0-9+/]{20,63}+)").match(data, start)
    if not line:
        return None
    prefix, word = rb"(?:[ \t]*+\d++[ \t])?[ \t]*+", rb"[A-Za-z0-9+/]{%d}%b" % (len(line[1]), _LINE_END)
    has_base64_symbol = rb"(?=(?:.*+\n){0,11}?.*[+/])"
    return regex(rb"%b%b(%b)(?:[$>]?\n%b%b){2,}+" % (has_base64_symbol, prefix, word, prefix, word)).match(data, start)


def _is_random(lines: bytes) -> bool:
    """Return whether the lines have the mix of cases that random base64 has, and long names and paths don't."""
    sample = b"".join(regex(rb"%b{20,}" % B64).findall(lines))[:128]
    letters = sum(map(len, regex(rb"[a-z]{4,}").findall(sample)))
    capitals = len(regex(rb"[A-Z]").findall(sample))
    return letters < 0.5 * len(sample) and 0.15 * len(sample) < capitals and not sample.isupper()


def _is_public(first_line: bytes, before: bytes, after: bytes) -> bool:
    return bool(
        regex(_PUBLIC_CONTENT).match(base64.b64decode(first_line[: len(first_line) // 4 * 4].replace(b"=", b"A")))
        or (b"BEGIN " in before and regex(_AFTER_BEGIN).search(before))
        or ((b"END " in after or b"</" in after) and regex(_BEFORE_END).match(after))
    )


def _has_known_prefix(before: bytes) -> bool:
    prefix = before.rpartition(b"\n")[2]
    return bool(regex(_LINE_PREFIX).fullmatch(prefix)) and not regex(rb"(?i)sha-?\d++[:-]\Z").search(prefix)
