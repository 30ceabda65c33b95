"""Finds tokens by their issuer's prefix, such as `ghp_` for GitHub."""

from collections.abc import Iterable

from shellquay import Secret, regex
from shellquay_redact.scanner import Rule, pattern_rule
from shellquay_redact.values import is_sample_token

# The start of a word, which may follow an escape such as `\n` or `%3D`.
_WORD_START = rb"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_ALNUM = rb"[A-Za-z0-9]"
_URL_SAFE = rb"[\w-]"
_NAME = rb"(?:(?:[a-z]{0,15}+|[A-Z]{1,15}+|(?:[a-z]{3,}+)?(?:[A-Z][a-z]{3,}+)++)\d{0,2}+(?:[_.-]|\Z))++"


def _token(kind: str, prefix: bytes, alphabet: bytes, full_length: int, end: bytes = b"") -> Rule:
    """Build the rule for one token format.

    A match shorter than `full_length` is treated as a truncated token, unless it looks like an identifier such as
    `hf_hub_download`.
    """
    # Match as many characters as possible, so that a longer variant of a token is masked completely.
    pattern = b"%b%b(%b++)%b" % (_WORD_START, prefix, alphabet, end)

    def read(data: bytes, start: int, lower_bound: int) -> Iterable[Secret]:
        match = regex(pattern).match(data, start)
        if not match:
            return ()
        body = match[1].rstrip(b".")
        in_name = b"_" in (data[start - 1 : start], data[match.end() : match.end() + 1])
        if len(body) < full_length and (len(body) < 6 or in_name or regex(_NAME).fullmatch(body)):
            return ()
        if len(body) < full_length and regex(rb"\.(?:m?js|css)\b").match(data, match.end()):
            return ()  # A bundler's file, such as `sk-NWPw1oTN.js` for Slovak.
        return (Secret(*match.span(), kind),) if _is_real_token(body) else ()

    return Rule(b"%b%b{4}" % (prefix, alphabet), read)


def _is_real_token(token: bytes) -> bool:
    return len(token) > 256 or not is_sample_token(token)


RULES = [
    _token("github-token", rb"gh[pousr]_", rb"\w", 36),
    _token("github-token", rb"github_pat_", rb"\w", 50),
    _token("gitlab-token", rb"gl(?:pat|dt|rt|ptt|cbt|oas)-", _URL_SAFE, 20, rb"(?:\.[a-z0-9]{2}\.[a-z0-9]{9})?"),
    _token("anthropic-key", rb"sk-ant-", _URL_SAFE, 20),
    _token("openai-key", rb"sk-(?:proj|svcacct|admin|or-v1)-", _URL_SAFE, 20),
    _token("api-key", rb"sk-", _ALNUM, 32),
    _token("huggingface-token", rb"hf_", _ALNUM, 34),
    _token("groq-key", rb"gsk_", _ALNUM, 32),
    _token("xai-key", rb"xai-", _ALNUM, 32, rb"\w*+"),
    pattern_rule(
        "aws-key",
        rb"A[KS]IA[A-Z0-9]{4}",
        _WORD_START + rb"(?:AKIA|ASIA(?=[A-Z]{0,11}\d|[A-Z]{12}))[A-Z0-9]{4,16}+(?![A-Za-z0-9])",
    ),
    _token("google-key", rb"AIza", _URL_SAFE, 35),
    _token("google-token", rb"ya29\.", rb"[\w.-]", 20),
    _token("google-secret", rb"GOCSPX-", _URL_SAFE, 20),
    _token("npm-token", rb"npm_", _ALNUM, 36),
    _token("pypi-token", rb"pypi-AgE", _URL_SAFE, 20),
    _token("docker-token", rb"dckr_[po]at_", _URL_SAFE, 20),
    _token("slack-token", rb"(?:xox[abeprs]|xoxe\.xox[bp]|xapp)-", _URL_SAFE, 16),
    _token("stripe-key", rb"[sr]k_(?:live|test)_", _ALNUM, 16),
    _token("webhook-secret", rb"whsec_", rb"[A-Za-z0-9+/=]", 24),
    _token("vault-token", rb"hv[sbr]\.", _URL_SAFE, 24),
    _token("digitalocean-token", rb"do[por]_v1_", _ALNUM, 40),
    _token("private-key", rb"AGE-SECRET-KEY-1", _ALNUM, 20),
    _token("shellquay-grant", rb"sqg_", _URL_SAFE, 43),
    _token("sendgrid-key", rb"SG\.", rb"[\w.-]", 66),
    pattern_rule(
        "telegram-token",
        rb":AA[\w-]{6}",
        # The bot's number, before the colon, is public.
        rb"(?<=\d{6}):(AA[\w-]{30,}+|AA(?=[\w-]*[a-z])[\w-]{6,}+(?![\w+/=:-]))",
        _is_real_token,
    ),
    pattern_rule("telegram-token", rb"%3[Aa]AA[\w-]{6}", rb"(?<=\d{6})%3.(AA[\w-]{30,}+)"),
    pattern_rule("jwt", rb"eyJ[\w-]{4}", _WORD_START + rb"eyJ[\w-]{8,8192}+\.ey[\w-]{4,}+(?:\.[\w-]*+)?"),
    pattern_rule(
        "webhook-url",
        rb"hooks\.slack\.com/|discord(?:app)?\.com/api/webhooks/",
        rb"(?:hooks\.slack\.com/(?:services|workflows|triggers)|[a-z.]++/api/webhooks)/([\w/-]{24,}+)",
    ),
    pattern_rule(
        "password-hash",
        rb"\$(?:[1567y]|2[abxy]|gy|apr1|argon2(?:id|i|d))\$",
        rb"\$\w++\$(?:[\w./=,+]{1,64}+\$){1,3}[A-Za-z0-9./+]{8,}+",
    ),
]
