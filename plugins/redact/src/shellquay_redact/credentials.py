"""Finds credentials by their position: in URLs, HTTP headers, command lines and well-known files."""

import base64
from collections.abc import Callable, Iterable, Iterator

from shellquay import Secret, regex
from shellquay_redact.named_values import UNQUOTED_VALUE
from shellquay_redact.names import KEYWORD, Confidence, name_confidence
from shellquay_redact.scanner import Rule, pattern_rule
from shellquay_redact.values import (
    COMMON_WORDS,
    is_generated_field,
    is_metavariable,
    is_placeholder,
    is_real_value,
    is_setting,
    looks_generated,
)

_QUOTED_OR_UNQUOTED = rb"""(?:"((?:[^"\\\n]++|\\.)++)"|'([^'\n]++)'|["']([^\s"']{4,}+)(?:\n|\Z)|(?!["'])(%b))"""
_ARGUMENT = _QUOTED_OR_UNQUOTED % UNQUOTED_VALUE
_HEADER_VALUE = rb"""(?:\\*+["'])?\]?[ \t]*+(?:=>|[:=])[ \t]*+\[?(?:\\*+["'])?"""
_HEADER_TRIGGER = rb"""(?:\\*["'])?\]?[ \t]*[:=]"""
_CREDENTIAL = rb"[\w.~+/=:|%-]"
_URL_PASSWORDS: list[tuple[bytes, Callable[[bytes], object]]] = [
    # A password with punctuation that should have been percent-encoded.
    (
        rb"""(?!\d{2,5}+[/"'?,#][a-z"/ ,]{3})(?:(?!://|["'],["'])\S){8,128}(?=@(?!sha256:)[\w.-]++(?![^\s:/?"',;)\\]))""",
        lambda password: (
            (is_generated_field(password) or (b"/" not in password and is_real_value(password)))
            and not regex(rb"@[a-z\d.-]{2,}+(?::\d++)?[/?]").search(password)
        ),
    ),
    # A password may contain a slash, unless the text before the slash could be a port number.
    (
        rb"""(?!\d++[?,#'])(?=[^\s/@"]++@|\d*+[^\s\d/@":][^\s@:"]*+@)[^@]++(?:@[^\s/@"',;?]*+(?=@))*+(?=@(?!sha256:))""",
        lambda password: is_real_value(password) and not regex(rb"\$\w++/|port/").match(password),
    ),
    # A URL that is truncated before its `@`.
    (
        rb"""(?!v?\d++\W)[^\s/@"'`]{4,256}+(?=\n|\Z)""",
        lambda password: (
            is_real_value(password)
            and not regex(rb"(?i)port|latest|\.git\b|^[a-z_]++\)|^\W*+[a-z]{0,5}\W*+$").search(password)
        ),
    ),
]


def _is_real_argument(value: bytes) -> bool:
    """Return whether a flag is followed by a real value, and not by help text such as `--password PASSWORD`."""
    word = value[:256].rstrip(b".,:)")
    return is_real_value(value) and not (
        is_metavariable(word) or word.lower() in COMMON_WORDS or word.startswith((b"-", b">", b"<")) or is_setting(word)
    )


def _option(programs: bytes, option: bytes, value: bytes = _ARGUMENT) -> Rule:
    """Build a rule for an option, such as `-p`, whose value is a password only for these programs."""
    others = rb"""(?:(?!%b)(?:[^\s;|&"']++|"[^"\n]*+"|'[^'\n]*+'|[&;|](?=\w++=))| ++|(?<=\\)\n){0,200}?"""
    pattern = rb"(?:%b)%b(?<= )(?:%b)%b" % (programs, others % programs, option, value)
    return pattern_rule("password", rb"\b(?:%b)" % programs, pattern, is_real_value)


def _read_flag(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    match = regex(rb"""(?:ENV |set | )?([\w.-]++)(?: |["'],\s*+(?=["']))""" + _ARGUMENT).match(
        data, start, start + 8192
    )
    if not match or not match.lastindex:
        return ()
    confidence, value = name_confidence(match[1]), match[match.lastindex]
    # `set` is also an English word, so require the name to look like an option or a variable.
    is_name = match[1].startswith(b"-") or b"_" in match[1] or match[1].isupper()
    if is_name and confidence > Confidence.LOW and _is_real_argument(value) and b"-no-" not in match[1]:
        return (Secret(*match.span(match.lastindex), "password"),)
    return ()


def _read_cookies(data: bytes, start: int, lower_bound: int) -> Iterator[Secret]:
    header = regex(rb"(?i)cookie(?:%b| [\"']?)" % _HEADER_VALUE).match(data, start)
    at = header.end() if header else len(data)
    pair = regex(rb"""[\w.%-]{1,128}+=(?:"([^\s";]++)"|([^\s;"'\\]*+))(; ?)?""")
    while cookie := pair.match(data, at):
        group = 1 if cookie[1] else 2
        if is_real_value(cookie[group]):
            yield Secret(*cookie.span(group), "cookie")
        # In Set-Cookie, only the first pair is a cookie. The rest are its attributes.
        if not cookie[3] or data[max(0, start - 4) : start].lower() == b"set-":
            break
        at = cookie.end()


def _read_url(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    at = data.index(b":", start + 1) + 1
    for pattern, accept in _URL_PASSWORDS:
        if (match := regex(pattern).match(data, at)) and accept(match[0]):
            is_image = data[max(0, start - 6) : start] == b"docker" and data[match.end() : match.end() + 1] != b"@"
            return () if is_image else (Secret(*match.span(), "url-password"),)
    return ()


def _read_dsn(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
    before = data[max(lower_bound, start - 128) : start]
    match = regex(rb"""(?<![^\s"'=])\w++:([^\s"']++)\Z""").search(before)
    return (Secret(start - len(match[1]), start, "url-password"),) if match and is_real_value(match[1]) else ()


def _is_credential(value: bytes) -> bool:
    word = value[:256].rstrip(b".:")
    return not (is_placeholder(word) or word.lower() in COMMON_WORDS) and (
        len(word) > 15 or not regex(rb"[A-Z_]++|[a-z_]*(?i:token|credentials?|auth)").fullmatch(word)
    )


def _is_basic_auth(encoded: bytes) -> bool:
    """Return whether the value is `user:password` in base64, as in Docker's config.json."""
    whole_groups = encoded.rstrip(b"=")[:256]
    login = base64.b64decode(whole_groups[: len(whole_groups) // 4 * 4])
    return regex(rb"[!-~]+:").match(login) is not None


RULES = [
    Rule(rb"""://[^\s/:"\[]*:(?:[^\s\d]|\d+[^\s\d/",]|\d[/",])""", _read_url),
    pattern_rule("url-password", rb"://[A-Za-z0-9]{32}", rb"://([A-Za-z0-9]++)@"),
    Rule(rb"@tcp\(", _read_dsn),
    pattern_rule(
        "url-signature",
        rb"[?& ](?:sig|(?:X-Amz-|X-Goog-)?Signature)=",
        rb"[^=]++=([\w%+/=~-]{20,}+)",
    ),
    pattern_rule(
        "http-auth",
        rb"(?i:authorization)" + _HEADER_TRIGGER,
        rb"(?i)authorization%b(?:(?:bearer|basic|token|negotiate|ntlm|api-?key|bot|ssws|oauth|key) ++"
        rb"(?![\w-]++=[\"\w])(%b++)|((?=[a-z_-]{0,64}+\d)%b{16,}+)(?![( ]\w))"
        % (_HEADER_VALUE, _CREDENTIAL, _CREDENTIAL),
        _is_credential,
    ),
    pattern_rule(
        "http-auth", rb"[Bb]earer [\w.~+/=-]{8}", rb"\w++ ([\w.~+/=-]{16,}+)", lambda v: looks_generated(v[:256])
    ),
    pattern_rule(
        "http-auth",
        rb'"auth\\*": ?\\*"',
        rb'[^:]++: ?\\*+"([A-Za-z0-9+/]{8,}+=*+)',
        _is_basic_auth,
    ),
    Rule(rb"(?i:cookie)(?:%b| [\"']?\w+=)" % _HEADER_TRIGGER, _read_cookies),
    # The cookie file of curl and wget.
    pattern_rule(
        "cookie",
        rb"\t(?:TRUE|FALSE)\t/\S*\t(?:TRUE|FALSE)\t\d",
        rb"(?:\t\S++){5}\t([^\t\r\n]++)",
        is_real_value,
    ),
    Rule(rb"""(?:(?:--|ENV |set )[\w.-]{0,24}| -)(?:%b(?:[_-](?i:key))?|-pass)(?: |["'],)""" % KEYWORD, _read_flag),
    _option(
        rb"curl ",
        rb"(?:-[a-zA-Z]{0,5}[uU] ?|--(?:proxy-)?user[ =])",
        rb"""(?:"[^:"\n]*+:([^"\n]++)"|'[^:'\n]*+:([^'\n]++)'|[^:\s]*+:(%b))""" % UNQUOTED_VALUE,
    ),
    _option(rb"curl ", rb"-b ", rb"""(?:["'][\w.-]++=([^"'\n]++)|[\w.-]++=(%b))""" % UNQUOTED_VALUE),
    _option(rb"(?:mysql|mariadb)[a-z-]{0,8} ", rb"-p"),
    _option(rb"(?:docker|podman|registry|az|oc) login |mongo(?:sh|dump|restore)? ", rb"-p ?"),
    _option(rb"(?:redis|valkey)-cli ", rb"-a "),
    pattern_rule("password", rb"--(?:requirepass|masterauth) ", rb"\S++ " + _ARGUMENT, _is_real_argument),
    _option(rb"openssl ", rb"-pass(?:in|out|word)? pass:"),
    pattern_rule("password", rb"sshpass +-p", rb"sshpass ++-p ?" + _ARGUMENT, is_real_value),
    pattern_rule(
        "password",
        rb"(?i:identified by|(?:with|encrypted|login) password) '|PASSWORD '",
        rb"[^']++'((?:[^'\n]++|'')++(?=')|[^'\s]{4,}+(?=\n|\Z))",
        is_real_value,
    ),
    pattern_rule(
        "password",
        rb"(?:\bmachine[ \t]+\S+|^default)\s+(?:login|password|account|port)\s",
        rb"(?:machine\s++\S++|default)(?:\s++(?:login|account|port)\s++\S++){0,3}\s++password\s++"
        + _QUOTED_OR_UNQUOTED % rb"\S++",
        is_real_value,
    ),
    pattern_rule(
        "password",
        rb"^[ \t]*(?:password|(?:#[ \t#]*)?(?:requirepass|masterauth))[ \t]+[^\s=:]\S*$",
        rb"[\s#]*+\w++\s++" + _QUOTED_OR_UNQUOTED % rb"\S++",
        lambda value: _is_real_argument(value) and not regex(rb"[a-z]++[.,:;]").fullmatch(value),
    ),
    pattern_rule(
        "password",
        rb"stats auth \S| insecure-password \S",
        rb"(?:stats auth [^\s:]++:| insecure-password )" + _ARGUMENT,
        _is_real_argument,
    ),
    # A value that goes on after a backslash, as in a .properties file.
    pattern_rule(
        "password",
        rb"(?i:password|secret|token) ?[=:] ?[\w+/=.!@#%^&*~-]+\\\r?\n",
        rb"\w++ ?[=:] ?((?:[^\s\\]++\\\r?\n[ \t]*+){1,64}+[^\s\\\"';]++)(?!\S)",
    ),
    pattern_rule("password", rb":5432:[\w*-]+:[\w*.@-]+:\S", rb":5432:[^:]++:[^:]++:(?![$<{*\[])(\S++)"),
]
