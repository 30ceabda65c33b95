"""What a value looks like."""

import re

from shellquay import MASK_PREFIX, regex
from shellquay_redact.names import Strength, words

_STAND_IN = regex(
    rb"""\\?\$(?:[({]|\d$|[A-Z_][A-Z0-9_]*+(?![a-z])|(?:[a-z_]++\d|[a-z_][A-Za-z_]*+)(?:$|[^\w!@\#%^&*]))
    | \{\{ | \{% | \{[\w.\[\]'"()!:]*\}$ | \{[a-z_.(\[]+$ | \#\{ | <% | %\( | (?:%[sdv]\W?)+$ | %\w+%$ | `
    | <[A-Za-z][\w .:/|-]*>? $ | \[[A-Za-z _-]+\]?$ | \([a-z ]+\)?$ | @[A-Z_]+@$ | __[A-Z_]+__$
    | (?i:(?:your|insert|enter)[_ -][a-z_ -]+|[a-z_ -]+[_ -]here|x{3,}|redacted|hidden|masked)$
    | [\w.]*PrivateKey(?:Types)?\(?$
    | [\W_]*$ | """
    + re.escape(MASK_PREFIX.encode()),
    re.VERBOSE,
)
_PLACE = regex(
    rb"(?:~|\.\.?)/[\w./-]*$|/[a-z_.][a-z0-9_.-]*(?:/[\w.@-]*)+$|/Users/|[A-Z]:\\|https?://[^?@]*$|arn:aws|fileb?://|[\w./-]+\.(?:json|pem|ya?ml|txt|p12)$"
)
_VERSION = regex(
    rb"[~^<>=v ]*\d+\.\d+\.[\dx]+(?:-[\w.]+)?(?: .*)?$|[~^]\d|\d+\.\d+$|0x[\dA-Fa-f]{1,6}$|\d{4}-\d\d-\d\d(?:$|[T ])"
)
_MIXED = regex(rb"\d[A-Za-z+/]+\d|[A-Za-z]\d{4}|\d{4}[A-Za-z]|(?:[a-z]{1,2}[A-Z]{1,3}){4}")
_RUN = regex(rb"[A-Z]+|[a-z]+|\d+|[^A-Za-z\d]")
_ORDERLY = regex(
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
_PLAINLY_CODE = regex(
    rb"""(?=[\w.]*(?:[a-z]{5}|[a-z]{3}\.[A-Z][a-z]{2}))[\w.]{8,}+[(\[]|[a-z_.]{3,}+[(\[{]$|[brf]{1,2}(["']).*\1,?$"""
    rb"|\$?\{\{\.?[A-Za-z][a-z]{2}[\w.]*+\}\}$"
)
_SYMBOL = regex(rb"[^\w./+-]")
_METAVARIABLE = regex(rb"\[?(?:[A-Z]+[_-])*(?:[A-Z]{1,5}|PASS(?:WORD|WD|PHRASE)|SECRET|STRING|CREDENTIALS?|APIKEY)\]?")
_FILLER = regex(rb"(?i)x{12}|\.\.\.|your[_-]")

LITERALS = words("none null nullptr nil true false yes no on off undefined empty unset required optional n/a")
SMALL_WORDS = words("""
    a an the to of for from in into is are was be been not and or if it its this that these with without as
    by at has have must can cannot will should may you your when which no
""")
PLAIN_WORDS = (
    LITERALS
    | SMALL_WORDS
    | words("""
    str string strings stringarray bytes int integer bool boolean float number any object text char list dict
    array unknown never value values result option options argument flag parameter default await new lambda
    function async yield return typeof self this read write inherit include omit same-origin invalid missing
    expired incorrect wrong changed updated failed error ok ignored enabled disabled files compat
    authentication prompt expected unexpected response request config current
""")
)


def is_stand_in(value: bytes) -> bool:
    """Whether it is empty, a template, a placeholder, a key's class or already masked."""
    return _STAND_IN.match(value) is not None


def is_setting(value: bytes) -> bool:
    """Whether it is a switch, a version, a date or the place where a secret is kept."""
    return value.lower() in LITERALS or bool(_PLACE.match(value) or _VERSION.match(value))


def is_filler(token: bytes) -> bool:
    """Whether a token is a sample such as `ghp_xxxx...`."""
    return _FILLER.search(token) is not None


def looks_generated(value: bytes) -> bool:
    """Too loose to find secrets by itself; it only settles what a name has left in doubt."""
    return len(value) >= 12 and b" " not in value and _MIXED.search(value) is not None


def is_scrambled(word: bytes, longest_runs: int = 2) -> bool:
    """Whether it is a generated password whose punctuation would pass for code or a template.

    It changes between cases, digits and symbols more often than every `longest_runs` bytes.
    """
    if not 10 <= len(word) <= 128 or _ORDERLY.match(word) or b" " in word or word in (word.lower(), word.upper()):
        return False
    return len(_RUN.findall(word)) * longest_runs > len(word)


def is_words(value: bytes) -> bool:
    """Whether its letters and digits could all be parts of names."""
    return _WORDS.fullmatch(value) is not None


def is_expression(field: bytes) -> bool:
    """Whether all of it is code, a template or plain words."""
    return bool(_PLAINLY_CODE.match(field) or (is_words(field) and _EXPRESSION.fullmatch(field)))


def is_jumble(field: bytes) -> bool:
    """Whether a whole field is a generated password with punctuation, and so no code or template."""
    if len(field) < 8 or b" " in field or not _SYMBOL.search(field) or field in (field.lower(), field.upper()):
        return False
    changes_often = len(_RUN.findall(field)) * (2 if is_words(field) else 3) > len(field)
    return changes_often and MASK_PREFIX.encode() not in field and not is_expression(field)


def is_no_secret(value: bytes, level: Strength) -> bool:
    """Whether a name of this strength is too little reason to hide the value."""
    if level == Strength.FAINT and not looks_generated(value):
        return True
    mixed = value.isalnum() and not (value.isalpha() or value.isdigit())
    if len(value) < (3 if level == Strength.STRONG else 6 if mixed else 8):
        return True
    return (is_stand_in(value) or is_setting(value)) and not (is_scrambled(value) or is_jumble(value[:256]))


def is_metavariable(word: bytes) -> bool:
    """As in a program's help: `--password PASSWORD`."""
    return _METAVARIABLE.fullmatch(word) is not None


def is_prose(value: bytes) -> bool:
    return b" " in value and not SMALL_WORDS.isdisjoint(value.lower().split())


def is_given(value: bytes) -> bool:
    """Whether it is a real value, in a place where only a secret can stand."""
    return not is_stand_in(value[:256]) or is_jumble(value[:256])
