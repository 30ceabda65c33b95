"""Tokens that are known by their issuer's prefix."""

import re

import pytest

from shellquay.testing import untagged
from support.redaction import ALNUM, TOKENS, masker, random_text, redact


@pytest.mark.parametrize(("kind", "token"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_a_token_is_fully_masked_in_any_context(kind, token):
    for context in ["§", "got §, then", '"§"', r"line\n§\n", "TOKEN=§", "https://§@example.com", "é§é"]:
        assert untagged(masker.text(context.replace("§", token))) == context.replace("§", f"[quay-redacted:{kind}]")


@pytest.mark.parametrize(("kind", "token"), [each for each in TOKENS if not re.search(r"^eyJ|^\$|\.01\.", each[1])])
def test_a_truncated_token(kind, token):
    for length in range(min(len(token), 28), len(token) + 1):
        for edge in ["", ">", "…", "   S+"]:
            assert redact(f"got {token[:length]}{edge}\n") == f"got §{edge}\n"


@pytest.mark.parametrize(
    "context",
    [
        "got 7012345678:§",
        "https://api.telegram.org/bot123456789:§/getMe",
        "/file/bot7012345678%3A§/a.jpg",
        '"7012345678:§"',
    ],
)
def test_a_telegram_bot_token(context):
    for _ in range(50):
        assert redact(context.replace("§", "AA" + random_text(33, ALNUM + "-_"))) == context
