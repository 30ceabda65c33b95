import random

import pytest

from shellquay.output import cleaning
from shellquay.output.cleaning import Cleaner, clean

PIECES = [
    b"\x1b",
    b"[",
    b"31m",
    b"]0;t",
    b"\x07",
    b"\x1b\\",
    b"\r",
    b"\n",
    b"\r\n",
    b"ab",
    b"\xe2\x82\xac",
    b"G",
    b"(B",
]


def streamed(chunks):
    cleaner = Cleaner()
    return b"".join(map(cleaner.feed, chunks)) + cleaner.finish()


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"\x1b[1;31mred\x1b[0m \x1b[38:2:1:2:3mtrue\x1b[m", b"red true"),
        (b"\x1b]8;;http://a\x1b\\link\x1b]8;;\x1b\\ \x1b]0;title\x07x", b"link x"),
        (b"\x1b(B\x1b7\x1bPq#0\x1b\\\x1b[?25lx", b"x"),
        (b"\x1b]never closed\nnext\n", b"never closed\nnext\n"),
        (b"1%\r50%\r100%\ndone\r\n", b"100%\ndone\n"),
        (b"last\r", b"last"),
        (b"a\r\r\nb\r\x1b[K\n", b"a\nb\n"),
        (b"old\x1b[2K\x1b[1Gnew\n", b"new\n"),
        (b"\ttabs  and\n\n blanks \n", b"\ttabs  and\n\n blanks \n"),
    ],
)
def test_cleaning(raw, expected):
    assert clean(raw) == expected


def test_any_split_gives_the_same_text():
    dice = random.Random(1)
    for _ in range(1500):
        raw = b"".join(dice.choices(PIECES, k=dice.randrange(12)))
        expected = clean(raw)
        assert b"\x1b" not in expected, raw
        assert b"\r" not in expected, raw
        for cut in range(len(raw) + 1):
            assert streamed([raw[:cut], raw[cut:]]) == expected, (raw, cut)


def test_releasing_early_never_splits_a_sequence():
    raw = b"a\x1b[31mb\x1b]0;title\x1b\\c\r\n"
    for cut in range(len(raw) + 1):
        cleaner = Cleaner()
        assert cleaner.feed(raw[:cut]) + cleaner.release() + cleaner.feed(raw[cut:]) + cleaner.finish() == b"abc\n"


def test_a_redraw_of_released_text_starts_a_new_line():
    cleaner = Cleaner()
    cleaner.feed(b"1%\r")
    assert cleaner.release() + cleaner.feed(b"2%\r3%\n") == b"1%\n3%\n"


def test_endless_lines_are_not_held(monkeypatch):
    monkeypatch.setattr(cleaning, "MAX_LINE_BYTES", 100)
    assert streamed([b"\x1b[1m%d%%\r" % n for n in range(1000)]) == b"999%"
    cleaner = Cleaner()
    assert sum(len(cleaner.feed(b"x" * 10)) for _ in range(1000)) >= 9900
