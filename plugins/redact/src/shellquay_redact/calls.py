"""Finds secrets in calls, such as `set("db_password", "…")`, and the defaults that code gives to secret settings."""

from collections.abc import Iterable

from shellquay import Secret, regex
from shellquay_redact.named_values import KIND, OPENING_QUOTE, line_and_name, read_quoted
from shellquay_redact.names import ANY_NAME, NAME, Confidence, name_confidence
from shellquay_redact.scanner import Rule
from shellquay_redact.values import COMMON_WORDS, is_not_secret, is_password_like, looks_random

_SECOND_ARGUMENT = rb"""[\w.-]++()\\*+["'] ?,\s{0,80}+(?:(?:default|fallback|value)\w{0,6} ?[=:] ?)?"""
_FALLBACK = rb"""[\w.-]++()(?:["'][)\]])? (?:\|\||\?\?|\?:|or) """
_ONLY_ARGUMENT = rb"[\w.-]++()\( ?"
# Functions that store a value under a name, or that read a setting with a default.
_ACCESSOR = (
    rb"(?i)(?:\b|_)(?:h?set|put|get|define|add|with|update|fetch|store|save|write|config|header|option|property)"
    rb"""\w{0,24}+!?\(\s*+\\*+["']\Z|env\w{0,8}+(?:\.\w++)?\(\s*+\\*+["']\Z"""
)
_NOT_AN_ACCESSOR = rb"(?i)err|text|label|rule|valid|field|column|alias|attribute|argument|class|route|trans|select"


def _read_argument(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    if match := regex(_SECOND_ARGUMENT).match(data, start):
        name = line_and_name(data, start, match.end(1))[1]
        name_start = match.end(1) - len(name)
        before = data[max(0, name_start - 64) : name_start]
        if not before.endswith((b'"', b"'")) or name.startswith(b"-"):
            return ()
        call = regex(_ACCESSOR).search(before)
        is_setting = bool(call and not regex(_NOT_AN_ACCESSOR).search(call[0]))
        is_pair = name.isupper() and before[-2:-1] == b"("
    elif match := regex(_FALLBACK).match(data, start):
        name = line_and_name(data, start, match.end(1))[1].rpartition(b".")[2]
        is_setting, is_pair = name.isupper(), False
    elif match := regex(_ONLY_ARGUMENT).match(data, start):
        name = line_and_name(data, start, match.end(1))[1].rpartition(b".")[2]
        # `setPassword("x")` and a builder's `.password("x")` take the secret, but `get_secret("db")` takes its name.
        is_setting, is_pair = regex(rb"(?:[Ss]et|[Ww]ith)[A-Z_]").match(name) is not None, False
        if not (
            is_setting
            or regex(rb"(?i)(?:api|access|client|auth|bearer)?_?(?:password|secret|token|key)").fullmatch(name)
        ):
            return ()
    else:
        return ()
    confidence, quote = name_confidence(name), regex(OPENING_QUOTE).match(data, match.end())
    found = read_quoted(data, quote, name, confidence) if confidence and quote else ()
    if not found:
        return ()
    value = data[found[0].start : found[0].end][:256]
    if is_password_like(value) or looks_random(value):
        return found
    # Other strings beside a secret's name are mostly more names, as in `("password", "email")`.
    is_name = value.lower() in COMMON_WORDS or (value.isupper() and name_confidence(value))
    closes = regex(rb"""\\*+["']\s*+\)""").match(data, found[0].end)
    return found if not is_name and confidence > Confidence.LOW and (is_setting or (is_pair and closes)) else ()


def _read_expansion(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    """Read the default in a shell's `${DB_PASSWORD:-x}` or in Spring's `${db.password:x}`."""
    match = regex(rb"[\w.-]{1,64}+()(?::[-=]|:(?![\d?+]))([^\s\"'`${}]{1,256}+)\}").match(data, start)
    if not match:
        return ()
    line_prefix, name = line_and_name(data, start, match.end(1))
    confidence = name_confidence(name) if line_prefix.endswith(b"${") else Confidence.NONE
    is_secret = confidence and not (is_not_secret(match[2], confidence) or match[2].lower() in COMMON_WORDS)
    return (Secret(*match.span(2), KIND),) if is_secret else ()


RULES = [
    Rule(NAME + rb":[^\s:{}]{3,64}\}", _read_expansion),
    Rule(
        ANY_NAME
        + rb"""(?:\\*["'] ?,\s*(?:(?:default|fallback|value)\w* ?[=:] ?)?|(?:["'][)\]])? (?:\|\||\?\?|\?:|or) )"""
        rb"""[bru]?\\*["']|""" + NAME + rb"""\( ?["']""",
        _read_argument,
    ),
]
