"""Reading the quoted words that shells print, as in the output of `export -p` and `trap`."""

import codecs
import re

from shellquay.regexes import regex

QUOTED = rb"""\\.|\$'(?:[^'\\]++|\\.)*+'|'[^']*+'|"(?:[^"\\]++|\\.)*+\""""
_QUOTED_PART = regex(QUOTED, re.DOTALL)


def unquote(word: bytes) -> bytes:
    return _QUOTED_PART.sub(_unquote_part, word)


def _unquote_part(match: re.Match[bytes]) -> bytes:
    text = match[0]
    if text.startswith(b"$'"):
        escapes = re.sub(rb"(?s)\\(?:C-(.)|(.))", _python_escape, text[2:-1])
        return codecs.escape_decode(escapes, "ignore")[0]
    if text.startswith(b'"'):
        return re.sub(rb'\\([\\"$`])', rb"\1", text[1:-1])
    return text[1:] if text.startswith(b"\\") else text[1:-1]


def _python_escape(match: re.Match[bytes]) -> bytes:
    if match[1]:
        return b"\\x%02x" % (match[1][0] ^ 0x40)
    if match[2] in b"eE":
        return b"\\x1b"
    return match[0] if match[2] in b"\\'\"abfnrtv01234567x" else match[2]


def quote(text: bytes) -> bytes:
    return b"'" + text.replace(b"'", b"'\\''") + b"'"
