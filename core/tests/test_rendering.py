import random

import pytest

from shellquay.output import rendering, screen
from shellquay.output.rendering import Renderer

UP, ERASE = b"\x1b[A", b"\x1b[2K"
PIECES = [
    *[b"\r", b"\r", b"\n", b"\n", b"\r\n", b"\b", b" ", b"ab", b"7%", b"x,y", b"\xe2\x82\xac", b"\x1b", b"[", b"\x07"],
    *[b"\x1b[" + end for end in (b"A", b"3A", b"B", b"2F", b"E", b"J", b"K", b"2K", b"G", b"9G", b"2D", b"31m")],
    *[b"\x1b]0;t", b"\x1b\\", b"\x1bM"],
]


def rendered(*chunks):
    renderer = Renderer()
    return b"".join(map(renderer.feed, chunks)) + renderer.finish(), renderer.overwritten


def released(*chunks):
    renderer = Renderer()
    return [renderer.feed(chunk) + renderer.release() for chunk in chunks] + [renderer.finish()]


@pytest.mark.parametrize(
    "lines",
    [
        b"alpha\nbeta\ngamma\n",
        b"alpha\nbeta",
        b"line 1\nline 2\nline 3\n",
        b"name,share\nann,10%\nbob,90%\n",
        b"1,2\n3,4\n",
        b"id\tday\n1\t3/4/1999\n",
        b"\nTitle\n\n\nSome text.\n\n",
        b"shopping:\n- eggs\n- milk\n- tea\n",
        pytest.param(b"".join(b"row %d\n" % n for n in range(50_000)), id="large"),
    ],
)
def test_lines_that_end_in_cr_are_lines(lines):
    assert rendered(lines.replace(b"\n", b"\r")) == (lines, False)


def test_cr_files_among_other_output():
    assert rendered(b"== a\n1,2\r3,4\r\n== b\none\rtwo\n") == (b"== a\n1,2\n3,4\n== b\none\ntwo\n", False)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"1%\r50%\r100%\n", b"100%\n"),
        (b"got 1\rgot 2\rgot 3\n", b"got 3\n"),
        (b"Receiving:  50% (1/2)\rReceiving: 100% (2/2), done.\n", b"Receiving: 100% (2/2), done.\n"),
        (b"\r  0     0 --:--:--\r100 2929k 0:00:01\n", b"100 2929k 0:00:01\n"),
        (b"  32,768   0%  0.00kB/s\r 1,048,576 100%  9MB/s\n", b" 1,048,576 100%  9MB/s\n"),
        (b"frame=1 speed=1x\rframe=9 speed=2x\rvideo:3kB\n", b"video:3kB\n"),
        (b"Reading lists... 0%\r\rReading lists... Done\r\n", b"Reading lists... Done\n"),
        (b"\rapple.txt\rpear.txt\n", b"pear.txt\n"),
        (b"old\x1b[2K\x1b[1Gnew\n", b"new\n"),
        (b"old\r\x1b[Knew\n", b"new\n"),
        (b"old\x1b[1000Dnew\n", b"new\n"),
        (b"wait |\b/\b-\bok\n", b"wait ok\n"),
        (b"at 10%\b\b\b99%\n", b"at 99%\n"),
        (b"log\na 1\nb 1\n\x1b[2Aa 2\nb 2\nend\n", b"log\na 2\nb 2\nend\n"),
        (b"a 1\nb 1\n\x1b[2A" + ERASE + b"\ra 2\r\x1b[2Bend\n", b"a 2\nb 1\nend\n"),
        (b"a 1\nb 1\nc 1\x1b[2F\x1b[Jdone\n", b"done\n"),
        (b"a 1\nb 1\r" + ERASE + UP + ERASE + b"done\n", b"done\n"),
        (b"\rout 1\n\rin 1" + UP + b"\rout 2\n\rin 2" + UP, b"out 2\nin 2\n"),
        pytest.param(b"".join(b"\rstep %d" % n for n in range(50_000)), b"step 49999", id="large"),
    ],
)
def test_a_redraw_keeps_the_last_drawing_and_is_reported(raw, expected):
    assert rendered(raw) == (expected, True)


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"a\r\nb\r\r\n\rc\r", b"a\nb\nc"),
        (b"\x1b[1m\x1b[Khit\x1b[m\x1b[K rest\n" * 2, b"hit rest\n" * 2),
        (b"Loading\rLoading.\rLoading..\n", b"Loading..\n"),
        ("N\bNÉ\bÉ _\bx_\b_\n".encode(), "NÉ x_\n".encode()),
        (b"abc\b\b\n", b"abc\n"),
        (b"starting\n" + UP + b"\x1b[60G[ok]\n", b"starting [ok]\n"),
        (b"one\n\x1b[H\x1b[2Jtwo\n", b"one\ntwo\n"),
        (b"\x1b[5Aone\n", b"one\n"),
        (b"token_0123456789\b\bxy\n", b"token_0123456789\b\bxy\n"),
    ],
)
def test_nothing_is_reported_where_nothing_is_lost(raw, expected):
    assert rendered(raw) == (expected, False)


@pytest.mark.parametrize("small", [False, True])
def test_any_split_gives_the_same_text(small, monkeypatch):
    if small:
        for module, name in ((rendering, "PIECE_BYTES"), (rendering, "REACH_BYTES"), (screen, "REACH_BYTES")):
            monkeypatch.setattr(module, name, 12)
    dice = random.Random(1)
    for _ in range(1500):
        raw = b"".join(dice.choices(PIECES, k=dice.randrange(30)))
        expected = rendered(raw)
        assert not set(expected[0]) & set(b"\x1b\r"), raw
        assert rendered(*(raw[at : at + 1] for at in range(len(raw)))) == expected, raw
        cut = dice.randrange(len(raw) + 1)
        assert rendered(raw[:cut], raw[cut:]) == expected, (raw, cut)
        assert not set(b"".join(released(raw[:cut], raw[cut:]))) & set(b"\x1b\r"), (raw, cut)


def test_a_released_display_is_appended_when_redrawn():
    frames = [b"\x1b[2Aa %d\nb %d\n" % (n, n) for n in range(4)]
    assert released(b"a\nb\n", b"".join(frames), b"end\n") == [b"a\nb\n", b"a 3\nb 3\n", b"end\n", b""]
    assert released(b"1%\r", b"2%\r3%\n") == [b"1%", b"\n3%\n", b""]
    assert released(b"at 1%", b"\b\b2%\n") == [b"at 1%", b"\nat 2%\n", b""]
    assert released(b"a\nb\n", b"\x1b[2Aa 1\r\x1b[2Bc\n\x1b[2Ab 1\r\x1b[2B") == [b"a\nb\n", b"a 1\nb 1\nc\n", b""]


@pytest.mark.parametrize("raw", [b"a\x1b[31mb\x1b]0;title\x1b\\c\r\n\nd\n", b"a,b\rc,d\re,f\r\n", b"N\bNO\bO\n"])
def test_releasing_changes_nothing_that_is_not_redrawn(raw):
    for cut in range(len(raw) + 1):
        assert b"".join(released(raw[:cut], raw[cut:])) == rendered(raw)[0], cut


@pytest.mark.parametrize(
    "raw",
    [
        b"\r1% <secret>\r2% <secret>\r3%\n",
        b"a <secret>\nb 1\n\x1b[2Aa <secret>\nb 2\n\x1b[2Aa\nb\n",
        b"a <secret>\nb" + UP + b"c\n",
    ],
)
def test_releasing_never_splits_or_joins_a_word(raw):
    for cut in range(len(raw) + 1):
        words = b"".join(released(raw[:cut], raw[cut:])).split()
        assert all(word == b"<secret>" for word in words if set(word) & set(b"<>")), cut


@pytest.mark.parametrize("piece", [b"x" * 1000, b"row\n" * 250, b"a,b\r" * 250, b"\n" * 9 + b"x" * 999 + b"\r\x1b[8A"])
def test_little_is_held_back(piece):
    renderer = Renderer()
    for _ in range(3000):
        renderer.feed(piece)
    assert len(renderer.peek()) < 1_200_000
