"""Values whose line says where they end, so that no punctuation in them has to be interpreted."""

from shellquay import regex

Span = tuple[int, int]

# What may precede a name: grep's file and line, a diff's or a trace's marks, a list's dash, an export.
_MARGIN = rb"(?:\xef\xbb\xbf|[\w./-]++:(?:\d++:)?|.*\0)?[\s\d]*+(?:[#+<>|-]++\s*+)*+(?:(?:export|ENV|declare -\w++) )?"
_LINE_END = rb"(?=[ \t]*+(?:[\r\n\0]|\Z)|[ \t]++\#)"
_TO_LINE_END = rb"[^\s\0]{1,256}+" + _LINE_END
_TO_QUOTE = {
    b'"': rb'(?:[^\s"\\]|\\\S){1,256}+(?="(?:[\s,;)\]}]|\Z))',
    b"'": rb"""(?:[^\s']|'\\''|'"'"'|''(?=\S)){1,256}+(?='(?:[\s,;)\]}]|\Z))""",
}


def whole_field(data: bytes, at: int, head: bytes, name: bytes, separator: bytes) -> Span | None:
    """A value without spaces that fills its quotes, its line, or the rest of a string such as `"NAME=value"`."""
    quote = data[at : at + 1]
    if quote in _TO_QUOTE and (match := regex(_TO_QUOTE[quote]).match(data, at + 1)):
        return match.span()
    if head[-1:] in _TO_QUOTE and separator == b"=" and name.isupper() and head[-2:-1] != b"\\":
        match = regex(_TO_QUOTE[head[-1:]]).match(data, at)
    elif quote not in _TO_QUOTE or (separator == b"=" and not head):
        match = regex(_TO_LINE_END).match(data, at) if not head or regex(_MARGIN).fullmatch(head) else None
        if match and quote in _TO_QUOTE and regex(rb"""(["']).*\1[,;]?|.[\w./-]*""").fullmatch(match[0]):
            return None
    else:
        return None
    return match.span() if match else None
