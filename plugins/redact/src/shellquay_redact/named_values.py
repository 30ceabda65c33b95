"""Finds values assigned to names that suggest a secret, such as `DB_PASSWORD`, in configuration, logs and code."""

import re
import string
from collections.abc import Iterable, Sequence

from shellquay import Secret, regex
from shellquay_redact.fields import whole_field
from shellquay_redact.labels import is_label
from shellquay_redact.names import (
    ANY_NAME,
    KEY_SUFFIX,
    KEYWORD,
    NAME,
    Confidence,
    name_confidence,
    name_words,
    word_set,
)
from shellquay_redact.scanner import Rule
from shellquay_redact.values import (
    COMMON_WORDS,
    is_expression,
    is_generated_field,
    is_generated_word,
    is_metavariable,
    is_method_call,
    is_not_secret,
    is_password_like,
    is_placeholder,
    is_prose,
    is_real_value,
    looks_generated,
    looks_random,
)
from shellquay_redact.weak import is_weak

KIND = "named-value"
_MAX_INSPECTED_BYTES = 256
_NAME_BYTES = (string.ascii_letters + string.digits + "_.-").encode()

_ASSIGNMENT = (
    rb"""[\w.-]++()(?:\\*+["'])?\]?"""
    rb"([ \t]*+(?::[ \t]*+[A-Za-z][\w.\[\]| ]{0,40}? = (?=[\"'])|=>(?=[\s\"'$])|:=|\?=|=(?![=~]+\s)|:(?!:))[ \t]*+)"
)
# Forms other than assignment that associate a name with a value.
_NAME_VALUE_PAIR = (
    rb"""[\w.-]++()(?:(?:\\*+["'])?,?\s{1,80}+(?:\\*+["'])?[Vv]alue(?:\\*+["'])?[:=] ?"""  # name: X, value: y
    rb"""|">(?=[^<\n]{1,256}+</(?:field|entry|property|string)>)"""  # <field name="x">y</field>
    rb"|>(?=[^<\n]{1,256}+</|(?<!->)[A-Za-z\d][^<\s]{7,256}+(?:\n|\Z)))"  # <x>y</x>
)
OPENING_QUOTE = rb"""(?:[bru$]|f(?=.[^{\n"']*+["']))?(\\{0,7}+"(?:"")?|'(?:'')?)"""
_IN_QUOTES = {
    # Stop at a command substitution: a mask must not hide something that a shell would run.
    b'"': rb'(?:[^"\\\n$`]++|\\.|\$(?!\()|`(?![a-z]+ ))*+',
    b"'": rb"(?:[^'\n]++|'\\''|'\"'\"'|''(?=\w))*+",
    b'"""': rb'(?:[^"]++|"(?!""))*+',
    b"'''": rb"(?:[^']++|'(?!''))*+",
}
# An unquoted value. Punctuation counts as part of it, unless it clearly ends the field.
UNQUOTED_VALUE = (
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
# Indentation, also after the mark of grep or a diff, and then the call's other arguments.
_BEFORE_ARGUMENT = rb"(?:\s++|(?:[\w./:-]*[:+-]| *+\d++\t) {4,}+)((?:(?:\w++=)?[A-Za-z_][\w.]*+, )*+)"
_FIELD_END = rb"""[ \t]*+(?:\n|\Z|\0|\\n)|[ \t]++(?:#|--?\w|[\w.-]++=)|["'&]|;\S"""
_MORE_WORDS = rb"""((?: [\w!?.,@%^*+][\w!?.,@#%^*+-]{0,40}+){1,12}+)(?:\n|["'][,\]\n])"""
_LIST = rb'\[(?:\s*+"[^"\\\n]*+",?)++\s*+\]'
_STRING = rb"""(?:"[^"\\\n]++"|'[^'\\\n]++')"""
# Formatters put a long string in parentheses, on lines of its own.
_PARENTHESISED = rb"\((?:\s*+%b){1,64}+\s*+\)(?![^\s,;)])" % _STRING
_BLOCK = rb"[|>][+-]?\n(?=( ++))\1([^\n]++(?:\n\1[^\n]*+)*+)"
_SECRET_NAME = rb"""["']?(?:user(?:name)?|(?:[a-z]++-){1,4}(?:tls|certs?|auth|creds|credentials))["']?,?(?!\S)"""
_PROGRAMS = word_set("""
    sh bash env exec sudo make npm npx node yarn python python3 pytest uv go cargo java ruby rails bundle php
    docker kubectl helm terraform git gh aws curl ssh psql pg_dump pg_restore createdb dropdb mysql restic
    borg rm mv cp cat echo
""")


def _read_assignment(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    match = regex(_ASSIGNMENT).match(data, start)
    if not match:
        return ()
    line_prefix, name = line_and_name(data, start, match.end(1))
    confidence, at, separator = name_confidence(name), match.end(), match[2]
    if not confidence or line_prefix.endswith(b"::"):
        return ()
    if confidence == Confidence.LOW and name.isupper() and separator == b"=":
        field = whole_field(data, at, line_prefix, name, separator)
        if field and looks_random(value := data[field[0] : field[1]]) and is_generated_field(value):
            return (Secret(*field, KIND),)
    found = _read_assigned(data, match, line_prefix, name, confidence)
    # Most assignments in code have no secret, so this slow test comes last.
    return () if found and (_is_message(data, at, name, separator) or _is_name(data, at, name)) else found


def _read_assigned(
    data: bytes, match: re.Match[bytes], line_prefix: bytes, name: bytes, confidence: Confidence
) -> Sequence[Secret]:
    at, separator = match.end(), match[2]
    if parenthesised := regex(_PARENTHESISED).match(data, at):
        parts = list(regex(_STRING).finditer(data, *parenthesised.span()))
        first = regex(OPENING_QUOTE).match(data, parts[0].start())
        is_secret = first and b" " not in parts[0][0] and read_quoted(data, first, name, confidence)
        return [Secret(part.start() + 1, part.end() - 1, KIND) for part in parts] if is_secret else ()
    is_quoted = data[at : at + 1] == b'"'
    is_confident = confidence == Confidence.HIGH or (confidence == Confidence.MEDIUM and (is_quoted or name.isupper()))
    field = (
        whole_field(data, at, line_prefix, name, separator)
        if is_confident and (is_quoted or separator != b":")
        else None
    )
    if not field:
        return _read_value(data, match, line_prefix, name, confidence)
    value = data[field[0] : field[1]]
    if (value.isalnum() and looks_generated(value) and not is_placeholder(value)) or is_generated_field(value):
        return (Secret(*field, KIND),)
    if is_placeholder(value) and is_expression(value):
        return ()
    found = _read_value(data, match, line_prefix, name, confidence)
    # An environment variable's value runs to the end of the field, whatever punctuation it contains.
    is_variable = separator == b"=" and name.isupper() and not line_prefix.isspace()
    if is_variable and (found or not (len(value) < 8 or is_not_secret(value, confidence) or is_expression(value))):
        return (Secret(*field, KIND),)
    return found


def _is_name(data: bytes, at: int, name: bytes) -> bool:
    """Return whether the value is a lexer's kind of token, or names a Kubernetes Secret or an entry in one."""
    if name == b"token":
        word = regex(rb"""(["'])([A-Za-z][a-z\x80-\xff]{2,24}+)\1""").match(data, at)
        return word is not None and (is_weak(word[2]) or not word[2].isascii())
    return name in (b"secret", b"secretKey") and regex(_SECRET_NAME).match(data, at) is not None


def _is_message(data: bytes, at: int, name: bytes, separator: bytes) -> bool:
    """Return whether the value is a translation. In INI, YAML and properties files, it is the rest of the line."""
    if separator == b"=" and name.isupper():
        return False
    if quoted := regex(rb"""(["'])((?:(?!\1)[^\n]){1,256}+)\1(?![\w"'\\])""").match(data, at):
        return not quoted[2].isascii() and is_label(data, at, quoted[2], name)
    rest = regex(rb"""[^\n"'][^\n]{0,400}+(?![^\n])""").match(data, at)
    if not rest or (separator == b"=" and b"=" in rest[0]):
        return False
    # In a log or a comment, words can follow a real password.
    first = rest[0].partition(b" ")[0]
    return b" #" not in rest[0] and not is_password_like(first) and is_label(data, at, rest[0], name)


def _read_value(
    data: bytes, match: re.Match[bytes], line_prefix: bytes, name: bytes, confidence: Confidence
) -> Sequence[Secret]:
    at, separator = match.end(), match[2]
    if quote := regex(OPENING_QUOTE).match(data, at):
        ends_string = _quote_closes_string(line_prefix + match[0], data[quote.start(1) : quote.end() + 2], quote[1])
        return () if ends_string else read_quoted(data, quote, name, confidence)
    if confidence == Confidence.HIGH and (items := regex(_LIST).match(data, at)):
        return [
            Secret(*item.span(1), KIND)
            for item in regex(rb'"([^"]*+)"').finditer(data, *items.span())
            if is_real_value(item[1])
        ]
    if b":" in separator:
        if block := regex(_BLOCK).match(data, at):
            inside = len(block[1]) > len(line_prefix) and confidence > Confidence.LOW and not is_prose(block[2][:200])
            return (Secret(*block.span(2), KIND),) if inside else ()
        if match.end(1) == match.start(2) and _colon_is_not_assignment(line_prefix, name, separator):
            return ()
    elif separator[:1] == b"=" and separator[1:2].isspace():
        return ()  # `PASSWORD= command`
    return _read_unquoted(data, at, line_prefix, name, separator, confidence)


def _read_name_value_pair(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    match = regex(_NAME_VALUE_PAIR).match(data, start)
    if not match:
        return ()
    line_prefix, name = line_and_name(data, start, match.end(1))
    confidence = name_confidence(name)
    if not confidence:
        return ()
    field = confidence == Confidence.HIGH and b"alue" in match[0] and whole_field(data, match.end(), b"", name, b": ")
    if field and is_generated_field(data[field[0] : field[1]]):
        return (Secret(*field, KIND),)
    if quote := regex(OPENING_QUOTE).match(data, match.end()):
        return read_quoted(data, quote, name, confidence) if b"alue" in match[0] else ()
    if b"alue" not in match[0] and (text := regex(rb"[^<\n]{1,256}+(?=</)").match(data, match.end())):
        if is_not_secret(text[0], confidence) or is_label(data, text.start(), text[0], name):
            return ()
        if match[0].endswith(b'">'):
            return (Secret(*text.span(), KIND),)
    return _read_unquoted(data, match.end(), line_prefix, name, b": ", confidence)


def line_and_name(data: bytes, start: int, end: int) -> tuple[bytes, bytes]:
    """Return the text before the name on its line, and the full name that contains the keyword at `start`."""
    before = data[start - 120 if start > 120 else 0 : start].rpartition(b"\n")[2]
    line_prefix = before.rstrip(_NAME_BYTES)
    name = before[len(line_prefix) :] + data[start:end]
    if line_prefix.endswith(b"\\") and name.startswith(b"n"):
        return b"", name[1:]
    return line_prefix, name


def _colon_is_not_assignment(line_prefix: bytes, name: bytes, separator: bytes) -> bool:
    """Return whether the colon follows a file name, or is part of an ARN or of `${TOKEN:-x}`."""
    if line_prefix.endswith((b"/", b"${")):
        return True
    return separator == b":" and (b"." in name or line_prefix.endswith(b":") or name_confidence(name) < Confidence.HIGH)


def _quote_closes_string(before: bytes, from_quote: bytes, quote: bytes) -> bool:
    """Return whether the quote closes a string instead of opening a value, as in `input("Password: ")`."""
    after = from_quote[len(quote) :]
    if before.count(quote) % 2 and after[:1] in b" ),;+.%]}\n":
        return True
    return after[:1] in (b'"', b"'") and after[1:] in b" ),;\n" and before.count(after[:1]) % 2 == 1


def read_quoted(data: bytes, quote: re.Match[bytes], name: bytes, confidence: Confidence) -> Sequence[Secret]:
    quote_mark = quote[1]
    pattern = _IN_QUOTES.get(quote_mark) or rb'(?:[^"\\\n]++|(?!%b)\\++"?)*+' % re.escape(quote_mark)
    match = regex(pattern).match(data, quote.end())
    assert match
    value = match[0][:_MAX_INSPECTED_BYTES]
    if is_not_secret(value, confidence):
        return ()
    exported = name.isupper() and data[quote.start() - 1] == ord("=")
    if not (exported or looks_generated(value)) and _describes_secret(value, name):
        return ()
    if not exported and is_label(data, quote.end(), value, name):
        return ()
    return (Secret(*match.span(), KIND),)


def _describes_secret(value: bytes, name: bytes) -> bool:
    """Return whether a string describes a secret without being one, as in `TOKEN_HEADER = "X-Auth-Token"`."""
    if is_prose(value) and (value[:1].isupper() or name_confidence(name) < Confidence.HIGH):
        return True
    if not regex(rb"[A-Za-z_. :-]++").fullmatch(value):
        return False
    words, shared = name_words(name), set(name_words(value)).intersection(name_words(name))
    # A constant such as `AUTH_PASSWORD_RESET = "password_reset"`, whose name does not end in the keyword.
    if len(words) > 2 and len(shared) > 1 and name_confidence(name.lower()) == Confidence.LOW:
        return True
    letters, named = (text.translate(None, b"_.- :").lower() for text in (value, name))
    if value.isupper() or value.istitle():
        return bool(regex(KEYWORD).search(value)) or letters == named
    return letters == named and value != b"password"


def _read_unquoted(
    data: bytes, at: int, line_prefix: bytes, name: bytes, separator: bytes, confidence: Confidence
) -> Sequence[Secret]:
    word = regex(rb"\S{1,129}+").match(data, at)
    exported = separator == b"=" and name.isupper()
    if (
        word
        and confidence == Confidence.HIGH
        and is_generated_word(word[0], 4 if exported and is_real_value(word[0]) else 2)
    ):
        return (Secret(at, word.end(), KIND),)
    match = regex(UNQUOTED_VALUE).match(data, at, at + _MAX_INSPECTED_BYTES)
    if not match or match[0].startswith((b"=", b"~", b"(", b"[")):
        return ()
    value, end = match[0], match.end()
    if (
        confidence == Confidence.HIGH
        and is_real_value(value)
        and (phrase_end := _phrase_end(data, match, line_prefix, name, separator))
    ):
        return (Secret(at, phrase_end, KIND),)
    if is_not_secret(value, confidence) or (not exported and is_method_call(value)):
        return ()
    if regex(_CALL).match(data, at, at + _MAX_INSPECTED_BYTES) and not (
        exported and value[:1].isalnum() and not line_prefix
    ):
        return ()
    if end >= at + _MAX_INSPECTED_BYTES - 32 and (whole := regex(UNQUOTED_VALUE).match(data, at)):
        return (Secret(at, whole.end(), KIND),)
    if not looks_generated(value):
        if value.isdigit():
            if len(value) < 4:
                return ()
        elif exported:
            in_call = data[end : end + 1] in (b",", b")") and regex(_IDENTIFIER).fullmatch(value)
            if in_call and not _is_literal_password(value, confidence):
                return ()
        elif not _is_config_value(data, match, line_prefix, name, separator, confidence):
            return ()
    elif b"." in value and separator != b"=" and regex(rb"(?:[a-z_]++\.)++\w++").fullmatch(value):
        return ()
    if not line_prefix and data[end : end + 2] in (b")\n", b"]\n", b"}\n"):
        end += 1
    return (Secret(at, end, KIND),)


def _phrase_end(data: bytes, first: re.Match[bytes], line_prefix: bytes, name: bytes, separator: bytes) -> int:
    """Return the end of an unquoted passphrase that runs to the end of its line or string, or 0 if there is none."""
    if line_prefix.endswith(b";") and separator == b"=" and not name.isupper():
        # A connection string.
        rest = regex(rb"(?: \w{1,40}+){1,8}+(?=;)").match(data, first.end())
        return rest.end() if rest else 0
    more = regex(_MORE_WORDS).match(data, first.end())
    if not more or more[1].split()[0] in _PROGRAMS:
        return 0
    if separator == b"=":
        fills_field = name.isupper() and line_prefix.rstrip()[-1:] in b"-\"'" and first[0].isalpha()
    else:
        phrase = data[first.start() : more.end(1)]
        plain = phrase.islower() and COMMON_WORDS.isdisjoint(phrase.split()) and not phrase.endswith((b".", b","))
        fills_field = plain and b"pass" in name.lower() and not line_prefix.strip() and phrase.count(b" ") > 1
    return more.end(1) if fills_field else 0


def _is_config_value(
    data: bytes, match: re.Match[bytes], line_prefix: bytes, name: bytes, separator: bytes, confidence: Confidence
) -> bool:
    """Return whether an unquoted word is a value in a configuration file or log, as opposed to code or prose."""
    value = match[0]
    if value.lower().rstrip(b".:") in COMMON_WORDS:
        return False
    if name.startswith(b"-") and is_metavariable(value):
        return False
    field_ends = regex(_FIELD_END).match(data, match.end())
    if not regex(_IDENTIFIER).fullmatch(value):
        return bool(field_ends) or not regex(rb"[A-Za-z/*`-]++[.:]?").fullmatch(value)
    if name.startswith((b"self.", b"this.", b"cls.")) or value.startswith((b"self.", b"this.")):
        return False
    if _is_last_property(data, match, line_prefix, name, separator):
        return False
    following = data[match.end() : match.end() + 1]
    if separator == b"=" and (field_ends or following in b" ;"):
        # An indented `name=value` is more likely the last keyword argument of a function call.
        indented = regex(_BEFORE_ARGUMENT).fullmatch(line_prefix)
        is_argument = indented and (confidence < Confidence.HIGH or b"." in value or (indented[1] and b"_" in value))
        return _is_literal_password(value, confidence) or (value != name and not is_argument)
    if not field_ends:
        return _is_literal_password(value, Confidence.MEDIUM if following == b" " else confidence)
    if separator.strip() == b":":
        is_type = regex(_TYPE if confidence == Confidence.HIGH else _CLASS).fullmatch(value)
        is_field = not line_prefix.strip(b" \t-+<>\"'#")
        return not is_type and (is_field or _is_literal_password(value, confidence))
    in_ini_file = not line_prefix and value != name and b"." not in value and not value.isupper()
    return _is_literal_password(value, confidence) or (
        in_ini_file and (confidence == Confidence.HIGH or value.isalnum())
    )


def _is_last_property(data: bytes, match: re.Match[bytes], line_prefix: bytes, name: bytes, separator: bytes) -> bool:
    """Return whether the line ends an object or a call in code. Only there does it lack a comma."""
    line_start = match.start() - len(line_prefix + name + separator)
    closes = regex(rb"\n[ \t]*+[})]").match(data, match.end())
    return bool(closes) and data.endswith(b",\n", 0, line_start) and not is_password_like(match[0])


def _is_literal_password(word: bytes, confidence: Confidence) -> bool:
    """Return whether a word that is a valid identifier is more likely a password than a variable's name."""
    if regex(rb"[A-Za-z]{3,}+\d++[A-Za-z\d]*+[!?.]?|.*\d\d").fullmatch(word):
        return len(word) > 5
    if regex(_REFERENCE).search(word):
        return word[:-1].isalnum() and regex(rb"\d.").search(word) is not None
    return confidence == Confidence.HIGH and len(word) > 5 and not word.isupper()


_ASSIGNS = rb"""(?:\\*["'])?\]?[ \t]*(?:[:=]|\?=)"""
# Logs can have a cache's key on every line. RE2 has no lookbehind.
_NOT_CACHE = rb"(?i:[0-9a-df-z_.-]|[0-9a-gi-z_.-]e|[abd-z]he|[b-z]che|[abd-z]ache)"
RULES = [
    Rule(NAME + _ASSIGNS, _read_assignment),
    # Such names are common in code and data, so a short value is ruled out without running any Python.
    Rule(_NOT_CACHE + KEY_SUFFIX + _ASSIGNS + rb"[=>]?[ \t]*(?:[^\s,]{12}|[\"'][^\n\"']{32})", _read_assignment),
    Rule(rb"(?:PASS|SALT|PEPPER|KEY_(?:[A-Z]{3,11}|\d))=[^\s,]{12}", _read_assignment),
    Rule(ANY_NAME + rb"""(?:(?:\\*["'])?,?\s+(?:\\*["'])?[Vv]alue|"?>[^<\s])""", _read_name_value_pair),
]
