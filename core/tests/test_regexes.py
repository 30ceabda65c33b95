import pytest

from shellquay import regex


@pytest.mark.parametrize(
    ("pattern", "text", "matched"),
    [
        (r"(?:ab?c)*+", "aca", "ac"),
        (rb'(?:x|\\(?!"))*+', b'x\\"', b"x"),
        (r"(?:a(?=\s)){0,3}+", "ab", ""),
        (r"\)++[)]*+[])*+]", "))]", "))]"),
    ],
)
def test_a_possessive_group_gives_back_its_failed_round(pattern, text, matched):
    assert regex(pattern).match(text)[0] == matched
