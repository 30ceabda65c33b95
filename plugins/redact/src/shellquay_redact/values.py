"""Heuristics that tell secret values from code, templates, placeholders and ordinary words."""

import re

from shellquay import MASK_PREFIX, regex
from shellquay_redact.names import Confidence, word_set

_PLACEHOLDER = regex(
    rb"""\\?\$(?:[({]|\d{1,3}$|[A-Z_][A-Z0-9_]*+(?![a-z])|(?:[a-z_]++\d|[a-z_][A-Za-z_]*+)(?:$|[^\w!@\#%^&*]))
    | \{\{ | \{% | \{[\w.\[\]'"()!:]*\}$ | \{[a-z_.(\[]+$ | \#\{ | <% | %\( | (?:%[sdv]\W?)+$ | %\w+%$ | `
    | <[A-Za-z][\w .:/|-]*>? $ | \[[A-Za-z _-]+\]?$ | \([a-z ]+\)?$ | @[A-Z_]+@$ | __[A-Z_]+__$
    | (?i:(?:your|insert|enter)[_ -][a-z_ -]+|[a-z_ -]+[_ -]here|x{3,}|redacted|hidden|masked
        |(?:change|replace)[_ -]?(?:me|this)|incorrect|invalid|wrong
        |(?:wrong|invalid|incorrect|expired|fake|dummy|mock)[_ -]?(?:pass(?:word)?|token|secret|(?:api[_-]?)?key)\d?)$
    | [\w.]*PrivateKey(?:Types)?\(?$
    | (?:[^A-Za-z\d\x80-\xff]|\xe2..|\xc2.)*+$ | """
    + re.escape(MASK_PREFIX.encode()),
    re.VERBOSE,
)
_LOCATION = regex(
    rb"(?:~|\.\.?)/[\w./-]*$|/[a-z_.][a-z0-9_.-]*(?:/[\w.@-]*)+$|/Users/|[A-Z]:\\|https?://[^?@]*$|arn:aws|fileb?://|[\w./-]+\.(?:json|pem|ya?ml|txt|p12)$"
)
_VERSION = regex(
    rb"[~^<>=v ]*\d+\.\d+\.[\dx]+(?:-[\w.]+)?(?: .*)?$|[~^]\d|\d+\.\d+$|0x[\dA-Fa-f]{1,6}$|\d{4}-\d\d-\d\d(?:$|[T ])"
)
_MIXED = regex(rb"\d[A-Za-z+/]+\d|[A-Za-z]\d{4}|\d{4}[A-Za-z]|(?:[a-z]{1,2}[A-Z]{1,3}){4}")
_CHARACTER_CLASS_RUN = regex(rb"[A-Z]+|[a-z]+|\d+|[^A-Za-z\d]")
_STRUCTURED_TEXT = regex(
    rb"""[\w+/=.~%-]{6,}+(?:[;&,]++[\w.-]{2,}+[=:]|&&|["'\\<]|\$\(|[,;)\]}]*$)"""  # a word, then the next field
    rb"""|\$\{\w++[}:]|\$\([a-z]{2}|\$?\{\{|\$[A-Z_]{3}|[A-Z]?[a-z_.:]{3,}+[(\[]|.*["']"""  # templates and code
)
_EXPRESSION = regex(
    rb"""(?: \$?\{\{?[\w.][\w.:?/|'"\[\]()$=!{}%\#*,+@-]*\} | \$\([\w./<$'"{}~-]+\) | `[\w./-]+` | <[\w:/.|-]+>
    | \$[A-Za-z_]\w*+ | \$[\d@*] | %\w+% | %\(\w+\)s | %[sdv] | \#\{[\w.:@\[\]'"]+\} | [\w./:-]++ | @
    | (?<=[\w)\]])(?:\?\.|->|[(\[<][\w.,:"'$()\[\]<>=|&*/-]*[)\]>]) )++ [,;]?""",
    re.VERBOSE,
)
_WORD = rb"(?:[A-Z]?[a-z]{2,}+|[A-Z]{2,}(?![a-z])|Or|Of|On|To|By|As|I[dns]|Db)"
_WORDS = regex(rb"(?:[\W_]++|(?:[A-Za-z]?\d*+|[a-z]?%b++\d*+(?:[a-z]|%b++)?)(?![A-Za-z\d]))*+" % (_WORD, _WORD))
_OBVIOUS_CODE = regex(
    rb"""(?=[\w.]*(?:[a-z]{5}|[a-z]{3}\.[A-Z][a-z]{2}))[\w.]{8,}+[(\[]|[a-z_.]{3,}+[(\[{]$|[brf]{1,2}(["']).*\1,?$"""
    rb"|\$?\{\{\.?[A-Za-z][a-z]{2}[\w.]*+\}\}$"
)
_SYMBOL = regex(rb"[^\w./+-]")
_METAVARIABLE = regex(rb"\[?(?:[A-Z]+[_-])*(?:[A-Z]{1,5}|PASS(?:WORD|WD|PHRASE)|SECRET|STRING|CREDENTIALS?|APIKEY)\]?")
_CHOICE = regex(
    rb"(?i)(?:same-origin|(?:django\.)?(?:pbkdf2|argon2(?:id|i|d)?|[bs]crypt|scram|hmac|sha-?(?:1|224|256|384|512)|md5"
    rb"|[her]s(?:256|384|512))(?:[_-](?:hmac|crypt|sha-?\d++))*+)$"
)
_PUBLIC_VALUE = regex(
    rb"ssh-|ecdsa-|pk_(?:live|test)_|age1|AAAA[BCE]|MIIBIjAN|MFkwEw|MCowBQ|SHA256:|[\w./-]++(?<=\.[a-z]{3})$|.*\[[^\]]*(?:[aA]-[zZ]|0-9)"
)
_METHOD_CALL = regex(rb"[$@]?[A-Za-z_]{3,}+(?:(?:\.|::|->)[A-Za-z_]{3,}+\d{0,3})++(?=\()")
_NOT_A_KEY = rb"""\s|://|\$[({]|\A[{\[]["'{]|\.[a-z]{2,8}+(?:[:/]|\Z)|@sha256:|%[A-Za-z]\W?%[A-Za-z]"""
_CASE_CHANGE = regex(rb"[a-z\d][A-Z]")
_UUID = rb"(?i)[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_SAMPLE_TOKEN = regex(rb"(?i)x{12}|\.\.\.|your[_-]")

LITERALS = word_set("none null nullptr nil true false yes no on off undefined empty unset required optional n/a")
STOP_WORDS = word_set("""
    a an the to of for from in into is are was be been not and or if it its this that these with without as
    by at has have must can cannot will should may you your when which no
""")
COMMON_WORDS = (
    LITERALS
    | STOP_WORDS
    | word_set("""
    str string strings stringarray bytes int integer bool boolean float number any object text char list dict
    array unknown never value values result option options argument flag parameter default await new lambda
    function async yield return typeof self this read write inherit include omit same-origin invalid missing
    expired incorrect wrong changed updated failed error ok ignored enabled disabled files compat
    authentication prompt expected unexpected response request config current
""")
)


def is_placeholder(value: bytes) -> bool:
    """Return whether the value is empty, a template, a placeholder, a key's class name or an existing mask."""
    return _PLACEHOLDER.match(value) is not None


def is_setting(value: bytes) -> bool:
    """Return whether the value is a boolean or similar literal, an algorithm, a version, a date, a path or a URL."""
    return value.lower() in LITERALS or bool(_LOCATION.match(value) or _VERSION.match(value) or _CHOICE.match(value))


def is_sample_token(token: bytes) -> bool:
    """Return whether a token is a documentation sample such as `ghp_xxxx...`."""
    return _SAMPLE_TOKEN.search(token) is not None


def looks_generated(value: bytes) -> bool:
    """Return whether the value mixes letters and digits as generated ones do.

    This is too imprecise to find secrets by itself. It only decides cases where the name is ambiguous.
    """
    return len(value) >= 12 and b" " not in value and _MIXED.search(value) is not None


def looks_random(value: bytes) -> bool:
    """Return whether the value looks generated, and is neither an identifier nor something public."""
    value = value[:256]
    if len(value) < 12 or _PUBLIC_VALUE.match(value) or is_made_of_words(value) or is_method_call(value):
        return False
    changes_often = len(_CHARACTER_CLASS_RUN.findall(value)) * 3 > len(value)
    if looks_generated(value) or (len(value) >= 16 and value.isalnum()):
        return True
    return changes_often and value.isascii() and value.count(b" ") * 12 < len(value)


def is_generated(value: bytes) -> bool:
    """Return whether the value is a generated key or password, and not a host, a version, a list or a format.

    This is stricter than `looks_random`, for values whose names say little.
    """
    value = value[:256]
    if not looks_random(value) or regex(_NOT_A_KEY).search(value) or is_not_secret(value, Confidence.HIGH):
        return False
    has_random_run = any(map(looks_random, regex(rb"[A-Za-z\d]{12,}+").findall(value)))
    has_both_cases = value not in (value.lower(), value.upper()) and len(_CASE_CHANGE.findall(value)) > 1
    return has_random_run or has_both_cases or is_generated_word(value) or bool(regex(_UUID).fullmatch(value))


def is_password_like(value: bytes) -> bool:
    """Return whether the value is one word of letters and digits, and not an identifier, a type or a file's name."""
    if not regex(rb"(?=.{0,64}?\d)(?=.{0,64}?[A-Za-z])[!-~]{6,}+").fullmatch(value) or is_setting(value):
        return False
    is_name = regex(rb"[\w.:/-]*[_.:/-][\w.:/-]*|\w++\([\d,]++\)|(?i:u?int|float|varchar|password|base)\d++")
    return not (is_name.fullmatch(value[:256]) and is_made_of_words(value[:256])) and is_real_value(value)


def is_method_call(text: bytes) -> bool:
    """Return whether the text starts like `rand.Text(`."""
    call = _METHOD_CALL.match(text)
    return call is not None and is_made_of_words(call[0])


def is_generated_word(word: bytes, max_average_run: int = 2) -> bool:
    """Return whether a word is a generated password, even though its punctuation resembles code or a template.

    Such a word switches often between upper case, lower case, digits and symbols: the average run of one class is
    shorter than `max_average_run`.
    """
    if (
        not 10 <= len(word) <= 128
        or _STRUCTURED_TEXT.match(word)
        or is_method_call(word)
        or b" " in word
        or word in (word.lower(), word.upper())
    ):
        return False
    return len(_CHARACTER_CLASS_RUN.findall(word)) * max_average_run > len(word)


def is_made_of_words(value: bytes) -> bool:
    """Return whether all the letters and digits in the value could be parts of identifiers."""
    return _WORDS.fullmatch(value) is not None


def is_expression(field: bytes) -> bool:
    """Return whether the entire field is code, a template or ordinary words."""
    return bool(
        _OBVIOUS_CODE.match(field)
        or is_method_call(field)
        or (is_made_of_words(field) and _EXPRESSION.fullmatch(field))
    )


def is_generated_field(field: bytes) -> bool:
    """Return whether an entire field is a generated password with punctuation, and not code or a template.

    Unlike `is_generated_word`, this is for a value whose end is known, so it can check all of it as an expression.
    """
    if len(field) < 8 or b" " in field or not _SYMBOL.search(field) or field in (field.lower(), field.upper()):
        return False
    changes_often = len(_CHARACTER_CLASS_RUN.findall(field)) * (2 if is_made_of_words(field) else 3) > len(field)
    return changes_often and MASK_PREFIX.encode() not in field and not is_expression(field)


def is_not_secret(value: bytes, confidence: Confidence) -> bool:
    """Return whether the value should stay visible, given how strongly its name suggests a secret."""
    if confidence == Confidence.LOW and not looks_random(value):
        return True
    mixed = value.isalnum() and not (value.isalpha() or value.isdigit())
    if len(value) < (3 if confidence == Confidence.HIGH else 6 if mixed else 8):
        return True
    return (is_placeholder(value) or is_setting(value)) and not (
        is_generated_word(value) or is_generated_field(value[:256])
    )


def is_metavariable(word: bytes) -> bool:
    """Return whether the word is an argument's placeholder in help text, as in `--password PASSWORD`."""
    return _METAVARIABLE.fullmatch(word) is not None


def is_prose(value: bytes) -> bool:
    return b" " in value and not STOP_WORDS.isdisjoint(value.lower().split())


def is_real_value(value: bytes) -> bool:
    """Return whether the value is not a placeholder. For positions where any real value is a secret."""
    return not is_placeholder(value[:256]) or is_generated_field(value[:256])
