"""Words with their quoting removed."""

import re

MAX_BRACE_WORDS = 32
# Unquoted braces and commas are held as lone surrogates, which no valid command contains.
_OPEN, _COMMA, _CLOSE = "\ud800", "\ud801", "\ud802"
_MARK = {ord("{"): _OPEN, ord(","): _COMMA, ord("}"): _CLOSE}
_UNMARK = {ord(mark): char for char, mark in _MARK.items()}
_ALTERNATIVES = re.compile(f"{_OPEN}([^{_OPEN}{_COMMA}{_CLOSE}]*+{_COMMA}[^{_OPEN}{_CLOSE}]*+){_CLOSE}")
_ESCAPED = re.compile(r"\\(.)", re.S)
_ESCAPED_IN_QUOTES = re.compile(r'\\(?:([$`"\\])|\n)')
_C_ESCAPE = re.compile(r"\\(?:([0-7]{1,3})|(x[\da-fA-F]{1,2}|u[\da-fA-F]{1,4}|U[\da-fA-F]{1,8})|(c?.))", re.S)
_C_LETTERS = dict(zip('abefnrtvE\\"?', '\a\b\x1b\f\n\r\t\v\x1b\\"?', strict=True))


class Computed(str):
    """A word whose value is only known at run time. Its text is a guess."""

    __slots__ = ()


def part_of(word: str, text: str) -> str:
    """Text that was cut from a word, and is computed if the word is."""
    return Computed(text) if isinstance(word, Computed) else text


def joined(words: list[str], separator: str = " ") -> str:
    text = separator.join(words)
    return Computed(text) if Computed in map(type, words) else text


def unquoted(text: str) -> str:
    """Text outside quotes, with its braces marked for `expand_braces`."""
    pieces = _ESCAPED.split(text)
    pieces[::2] = [piece.translate(_MARK) for piece in pieces[::2]]
    pieces[1::2] = [piece.strip("\n") for piece in pieces[1::2]]
    return "".join(pieces)


def double_quoted(text: str) -> str:
    return _ESCAPED_IN_QUOTES.sub(r"\1", text) if "\\" in text else text


def c_quoted(text: str) -> str:
    """The inside of `$'…'`, which bash ends at the first NUL."""
    return _C_ESCAPE.sub(_c_character, text).partition("\0")[0]


def _c_character(match: re.Match[str]) -> str:
    octal, hexadecimal, other = match.groups()
    if other:
        return chr(ord(other[1]) & 31) if len(other) == 2 else _C_LETTERS.get(other, match[0])
    code = int(octal, 8) & 255 if octal else int(hexadecimal[1:], 16)
    return chr(code) if code < 0xD800 else "\ufffd"


def expand_braces(word: str) -> list[str]:
    """The words that `a{b,c}` stands for. A range, or too many alternatives, is one computed word."""
    plain = word.translate(_UNMARK)
    if _OPEN not in word:
        return [part_of(word, plain)]
    done: list[str] = []
    pending = [word]
    while pending:
        text = pending.pop()
        if match := _ALTERNATIVES.search(text):
            before, after = text[: match.start()], text[match.end() :]
            choices = match[1].split(_COMMA)
            if len(done) + len(pending) + len(choices) > MAX_BRACE_WORDS:
                return [Computed(plain)]
            pending += [before + choice + after for choice in reversed(choices)]
        elif text:
            inside = text.partition(_OPEN)[2].rpartition(_CLOSE)[0]
            unexpanded = ".." in inside or _COMMA in inside
            text = text.translate(_UNMARK)
            done.append(Computed(text) if unexpanded else part_of(word, text))
    return done
