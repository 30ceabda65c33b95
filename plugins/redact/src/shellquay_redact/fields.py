"""Finds values that extend to a closing quote or the end of the line.

Their end is unambiguous, so any punctuation inside them is treated as part of the value.
"""

from shellquay import regex

Span = tuple[int, int]

# What may come before a name on its line: grep's file name and line number, diff or `set -x` markers, a list's
# dash, or `export`.
_LINE_PREFIX = (
    rb"(?:\xef\xbb\xbf|[\w./-]++:(?:\d++:)?|.*\0)?[\s\d]*+(?:[#+<>|-]++\s*+)*+(?:(?:export|ENV|declare -\w++) )?"
)
_LINE_END = rb"(?=[ \t]*+(?:[\r\n\0]|\Z)|[ \t]++\#)"
_TO_LINE_END = rb"[^\s\0]{1,256}+" + _LINE_END
_TO_QUOTE = {
    b'"': rb'(?:[^\s"\\]|\\\S){1,256}+(?="(?:[\s,;)\]}]|\Z))',
    b"'": rb"""(?:[^\s']|'\\''|'"'"'|''(?=\S)){1,256}+(?='(?:[\s,;)\]}]|\Z))""",
}


def whole_field(data: bytes, at: int, line_prefix: bytes, name: bytes, separator: bytes) -> Span | None:
    """Return the span of a value without spaces that runs to its closing quote or the end of its line.

    This includes the value in a quoted string such as `"NAME=value"`.
    """
    quote = data[at : at + 1]
    if quote in _TO_QUOTE and (match := regex(_TO_QUOTE[quote]).match(data, at + 1)):
        return match.span()
    if line_prefix[-1:] in _TO_QUOTE and separator == b"=" and name.isupper() and line_prefix[-2:-1] != b"\\":
        match = regex(_TO_QUOTE[line_prefix[-1:]]).match(data, at)
    elif quote not in _TO_QUOTE or (separator == b"=" and not line_prefix):
        match = (
            regex(_TO_LINE_END).match(data, at)
            if not line_prefix or regex(_LINE_PREFIX).fullmatch(line_prefix)
            else None
        )
        if match and quote in _TO_QUOTE and regex(rb"""(["']).*\1[,;]?|.[\w./-]*""").fullmatch(match[0]):
            return None
    else:
        return None
    return match.span() if match else None
