"""Values that follow a telling name, in configuration, logs and code."""

import re
import string
from collections.abc import Iterable, Sequence

from shellquay import Secret, regex
from shellquay_redact.fields import whole_field
from shellquay_redact.names import KEYWORD, LAST_WORD, Strength, strength, words
from shellquay_redact.scanner import Rule
from shellquay_redact.values import (
    PLAIN_WORDS,
    is_expression,
    is_given,
    is_jumble,
    is_metavariable,
    is_no_secret,
    is_prose,
    is_scrambled,
    is_stand_in,
    looks_generated,
)

KIND = "named-value"
_JUDGED_BYTES = 256
_NAME_BYTES = (string.ascii_letters + string.digits + "_.-").encode()
_NAME = rb"(?:%b[\w.-]{0,32}|%b)" % (KEYWORD, LAST_WORD)

_ASSIGNMENT = (
    rb"""[\w.-]++()(?:\\*+["'])?\]?"""
    rb"([ \t]*+(?::[ \t]*+[A-Za-z][\w.\[\]| ]{0,40}? = (?=[\"'])|=>(?=[\s\"'$])|:=|\?=|=(?![=~]+\s)|:(?!:))[ \t]*+)"
)
# Other ways to pair a name with a value.
_PAIRING = (
    rb"""[\w.-]++()(?:(?:\\*+["'])?,?\s{1,80}+(?:\\*+["'])?[Vv]alue(?:\\*+["'])?[:=] ?"""  # name: X, value: y
    rb"""|["'], ?(?=["'][^\n"']*+["']\))"""  # define("X", "y")
    rb"|>(?=[^<\n]{1,256}+</|(?<!->)[A-Za-z\d][^<\s]{7,256}+(?:\n|\Z)))"  # <x>y</x>
)
_OPENING_QUOTE = rb"""(?:[bru$]|f(?=.[^{\n"']*+["']))?(\\{0,7}+"(?:"")?|'(?:'')?)"""
_IN_QUOTES = {
    # What a shell would run stays visible.
    b'"': rb'(?:[^"\\\n$`]++|\\.|\$(?!\()|`(?![a-z]+ ))*+',
    b"'": rb"(?:[^'\n]++|'\\''|'\"'\"'|''(?=\w))*+",
    b'"""': rb'(?:[^"]++|"(?!""))*+',
    b"'''": rb"(?:[^']++|'(?!''))*+",
}
# Punctuation is part of a password, unless it plainly ends the field.
BARE = (
    rb"""(?:[^\s\0"'`;&,|<\\)\]}$]++|\$(?!\()|[;&,](?![\w .-]{1,30}=|[a-z]\w{2,30}:|[\s"'&\\]|\Z)|\|(?![\s|])|<(?!/)"""
    rb"""|\\(?![n"'\n])|["'`)\]}]++(?=[\w!@#$%^*+=~?-]))++"""
)
_CALL = (
    rb"""[A-Z]?[a-z_.:]{3,}+[(\[]|f["']|"""
    rb"[&*!]?(?:[A-Za-z_$][\w$]*+(?:\.|::|->|\?\.))*+[A-Za-z_]*+\d{0,3}(?:[A-Z]?[a-z_]{2,}+)*+!?(?:[(\[{]|<(?!/))"
    rb"(?:\s|[)\]]|.*?(?:[)\]}>][,;:]?(?:\s|\Z)|[,(\[{]\n|, ))"
)
_IDENTIFIER = rb"[&*!@$-]?[A-Za-z_]\w*+(?:(?:\.|::|->|\?\.)[A-Za-z_]\w*+)*+[.:?!]?"
_CLASS = rb"(?:[a-z_]++\.)*+_?(?:[A-Z]++[a-z]++)++|\w++(?:\.\w++){2,}"
_TYPE = rb"[\w.]*(?:Str|String|Bytes|Types?|Field|Key|Token|Credentials?|Provider|Config|Info)|\w++(?:\.\w++){2,}"
_REFERENCE = rb"(?i:pass|pw|secret|token|key|cred|auth)|[_.:>]|[a-z][A-Z]"
_FIELD_END = rb"""[ \t]*+(?:\n|\Z|\0|\\n)|[ \t]++(?:#|--?\w|[\w.-]++=)|["'&]|;\S"""
_MORE_WORDS = rb"""((?: [\w!?.,@%^*+][\w!?.,@#%^*+-]{0,40}+){1,12}+)(?:\n|["'][,\]\n])"""
_LIST = rb'\[(?:\s*+"[^"\\\n]*+",?)++\s*+\]'
_BLOCK = rb"[|>][+-]?\n(?=( ++))\1([^\n]++(?:\n\1[^\n]*+)*+)"
_PROGRAMS = words("""
    sh bash env exec sudo make npm npx node yarn python python3 pytest uv go cargo java ruby rails bundle php
    docker kubectl helm terraform git gh aws curl ssh psql pg_dump pg_restore createdb dropdb mysql restic
    borg rm mv cp cat echo
""")


def _read_assignment(data: bytes, start: int, floor: int) -> Iterable[Secret]:
    match = regex(_ASSIGNMENT).match(data, start)
    if not match:
        return ()
    head, name = _line_and_name(data, start, match.end(1))
    level, at, separator = strength(name), match.end(), match[2]
    if not level or head.endswith(b"::"):
        return ()
    is_quoted = data[at : at + 1] == b'"'
    sure = level == Strength.STRONG or (level == Strength.WEAK and (is_quoted or name.isupper()))
    field = whole_field(data, at, head, name, separator) if sure and (is_quoted or separator != b":") else None
    if not field:
        return _read_value(data, match, head, name, level)
    value = data[field[0] : field[1]]
    if (value.isalnum() and looks_generated(value) and not is_stand_in(value)) or is_jumble(value):
        return (Secret(*field, KIND),)
    if is_stand_in(value) and is_expression(value):
        return ()
    found = _read_value(data, match, head, name, level)
    # A variable's value doesn't end at punctuation.
    is_variable = separator == b"=" and name.isupper() and not head.isspace()
    if is_variable and (found or not (len(value) < 8 or is_no_secret(value, level) or is_expression(value))):
        return (Secret(*field, KIND),)
    return found


def _read_value(data: bytes, match: re.Match[bytes], head: bytes, name: bytes, level: Strength) -> Sequence[Secret]:
    at, separator = match.end(), match[2]
    if quote := regex(_OPENING_QUOTE).match(data, at):
        ends_string = _ends_string(head + match[0], data[quote.start(1) : quote.end() + 2], quote[1])
        return () if ends_string else _quoted(data, quote, name, level)
    if level == Strength.STRONG and (items := regex(_LIST).match(data, at)):
        return [
            Secret(*item.span(1), KIND)
            for item in regex(rb'"([^"]*+)"').finditer(data, *items.span())
            if is_given(item[1])
        ]
    if b":" in separator:
        if block := regex(_BLOCK).match(data, at):
            inside = len(block[1]) > len(head) and level > Strength.FAINT and not is_prose(block[2][:200])
            return (Secret(*block.span(2), KIND),) if inside else ()
        if match.end(1) == match.start(2) and _is_label(head, name, separator):
            return ()
    elif separator[:1] == b"=" and separator[1:2].isspace():
        return ()  # `PASSWORD= command`
    return _bare(data, at, head, name, separator, level)


def _read_pairing(data: bytes, start: int, floor: int) -> Iterable[Secret]:
    match = regex(_PAIRING).match(data, start)
    if not match:
        return ()
    head, name = _line_and_name(data, start, match.end(1))
    level = strength(name)
    if not level:
        return ()
    field = level == Strength.STRONG and b"alue" in match[0] and whole_field(data, match.end(), b"", name, b": ")
    if field and is_jumble(data[field[0] : field[1]]):
        return (Secret(*field, KIND),)
    if quote := regex(_OPENING_QUOTE).match(data, match.end()):
        defines = b"alue" in match[0] or (name.isupper() and head[-2:-1] == b"(")
        return _quoted(data, quote, name, level) if defines else ()
    return _bare(data, match.end(), head, name, b": ", level)


def _line_and_name(data: bytes, start: int, end: int) -> tuple[bytes, bytes]:
    """The whole name that has a keyword at `start`, and what comes before it on its line."""
    before = data[start - 120 if start > 120 else 0 : start].rpartition(b"\n")[2]
    head = before.rstrip(_NAME_BYTES)
    name = before[len(head) :] + data[start:end]
    if head.endswith(b"\\") and name.startswith(b"n"):
        return b"", name[1:]
    return head, name


def _is_label(head: bytes, name: bytes, separator: bytes) -> bool:
    """Whether the colon follows a file's name, or is part of an ARN or of `${TOKEN:-x}`."""
    if head.endswith((b"/", b"${")):
        return True
    return separator == b":" and (b"." in name or head.endswith(b":") or strength(name) < Strength.STRONG)


def _ends_string(before: bytes, ahead: bytes, quote: bytes) -> bool:
    """Whether the name was the last thing in a string: `input("Password: ")`, `grep 'token="' file`."""
    after = ahead[len(quote) :]
    if before.count(quote) % 2 and after[:1] in b" ),;+.%]}\n":
        return True
    return after[:1] in (b'"', b"'") and after[1:] in b" ),;\n" and before.count(after[:1]) % 2 == 1


def _quoted(data: bytes, quote: re.Match[bytes], name: bytes, level: Strength) -> Sequence[Secret]:
    mark = quote[1]
    pattern = _IN_QUOTES.get(mark) or rb'(?:[^"\\\n]++|(?!%b)\\++"?)*+' % re.escape(mark)
    match = regex(pattern).match(data, quote.end())
    assert match
    value = match[0][:_JUDGED_BYTES]
    if is_no_secret(value, level):
        return ()
    exported = name.isupper() and data[quote.start() - 1] == ord("=")
    if not (exported or looks_generated(value)) and _is_caption(value, name):
        return ()
    return (Secret(*match.span(), KIND),)


def _is_caption(value: bytes, name: bytes) -> bool:
    """Whether a string talks about a secret, as in `TOKEN_HEADER = "X-Auth-Token"`."""
    if is_prose(value) and (value[:1].isupper() or strength(name) < Strength.STRONG):
        return True
    if not regex(rb"[A-Za-z_. :-]++").fullmatch(value):
        return False
    letters, named = (text.translate(None, b"_.- :").lower() for text in (value, name))
    if value.isupper() or value.istitle():
        return bool(regex(KEYWORD).search(value)) or letters == named
    return letters == named and value != b"password"


def _bare(data: bytes, at: int, head: bytes, name: bytes, separator: bytes, level: Strength) -> Sequence[Secret]:
    word = regex(rb"\S{1,129}+").match(data, at)
    exported = separator == b"=" and name.isupper()
    if word and level == Strength.STRONG and is_scrambled(word[0], 4 if exported and is_given(word[0]) else 2):
        return (Secret(at, word.end(), KIND),)
    match = regex(BARE).match(data, at, at + _JUDGED_BYTES)
    if not match or match[0].startswith((b"=", b"~", b"(", b"[")):
        return ()
    value, end = match[0], match.end()
    if level == Strength.STRONG and is_given(value) and (phrase_end := _phrase_end(data, match, head, name, separator)):
        return (Secret(at, phrase_end, KIND),)
    if is_no_secret(value, level):
        return ()
    if regex(_CALL).match(data, at, at + _JUDGED_BYTES) and not (exported and value[:1].isalnum() and not head):
        return ()
    if end >= at + _JUDGED_BYTES - 32 and (whole := regex(BARE).match(data, at)):
        return (Secret(at, whole.end(), KIND),)
    if not looks_generated(value):
        if value.isdigit():
            if len(value) < 4:
                return ()
        elif exported:
            in_call = data[end : end + 1] in (b",", b")") and regex(_IDENTIFIER).fullmatch(value)
            if in_call and not _is_literal(value, level):
                return ()
        elif not _is_data(data, match, head, name, separator, level):
            return ()
    elif b"." in value and separator != b"=" and regex(rb"(?:[a-z_]++\.)++\w++").fullmatch(value):
        return ()
    if not head and data[end : end + 2] in (b")\n", b"]\n", b"}\n"):
        end += 1
    return (Secret(at, end, KIND),)


def _phrase_end(data: bytes, first: re.Match[bytes], head: bytes, name: bytes, separator: bytes) -> int:
    """The end of an unquoted value of several words that fills its line or string, or 0."""
    if head.endswith(b";") and separator == b"=" and not name.isupper():
        # A connection string.
        rest = regex(rb"(?: \w{1,40}+){1,8}+(?=;)").match(data, first.end())
        return rest.end() if rest else 0
    more = regex(_MORE_WORDS).match(data, first.end())
    if not more or more[1].split()[0] in _PROGRAMS:
        return 0
    if separator == b"=":
        fills = name.isupper() and head.rstrip()[-1:] in b"-\"'" and first[0].isalpha()
    else:
        phrase = data[first.start() : more.end(1)]
        plain = phrase.islower() and PLAIN_WORDS.isdisjoint(phrase.split()) and not phrase.endswith((b".", b","))
        fills = plain and b"pass" in name.lower() and not head.strip() and phrase.count(b" ") > 1
    return more.end(1) if fills else 0


def _is_data(data: bytes, match: re.Match[bytes], head: bytes, name: bytes, separator: bytes, level: Strength) -> bool:
    """Whether an unquoted word is a value in a file or log, rather than code or prose."""
    value = match[0]
    if value.lower().rstrip(b".:") in PLAIN_WORDS:
        return False
    if name.startswith(b"-") and is_metavariable(value):
        return False
    field_ends = regex(_FIELD_END).match(data, match.end())
    if not regex(_IDENTIFIER).fullmatch(value):
        return bool(field_ends) or not regex(rb"[A-Za-z/*`-]++[.:]?").fullmatch(value)
    if name.startswith((b"self.", b"this.", b"cls.")) or value.startswith((b"self.", b"this.")):
        return False
    following = data[match.end() : match.end() + 1]
    if separator == b"=" and (field_ends or following in b" ;"):
        # An indented one is more likely the last argument of a call.
        is_argument = head.isspace() and (level < Strength.STRONG or b"." in value)
        return _is_literal(value, level) or (value != name and not is_argument)
    if not field_ends:
        return _is_literal(value, Strength.WEAK if following == b" " else level)
    if separator.strip() == b":":
        is_type = regex(_TYPE if level == Strength.STRONG else _CLASS).fullmatch(value)
        is_field = not head.strip(b" \t-+<>\"'#")
        return not is_type and (is_field or _is_literal(value, level))
    in_ini_file = not head and value != name and b"." not in value and not value.isupper()
    return _is_literal(value, level) or (in_ini_file and (level == Strength.STRONG or value.isalnum()))


def _is_literal(word: bytes, level: Strength) -> bool:
    """Whether a word that could be a variable is more likely a password."""
    if regex(rb"[A-Za-z]{3,}+\d++[A-Za-z\d]*+[!?.]?|.*\d\d").fullmatch(word):
        return len(word) > 5
    if regex(_REFERENCE).search(word):
        return word[:-1].isalnum() and regex(rb"\d.").search(word) is not None
    return level == Strength.STRONG and len(word) > 5 and not word.isupper()


RULES = [
    Rule(_NAME + rb"""(?:\\*["'])?\]?[ \t]*(?:[:=]|\?=)""", _read_assignment),
    Rule(_NAME + rb"""(?:(?:\\*["'])?,?\s+(?:\\*["'])?[Vv]alue|["'], ?["']|>[^<\s])""", _read_pairing),
]
