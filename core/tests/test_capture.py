"""Transcoding, absorbing, searching and hints."""

import base64
import gzip
import random

import pytest

from shellquay.output.budget import Budget, GrepLines
from shellquay.output.capture import Capture
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.output.shaping import Shaper
from shellquay.output.store import OutputStore
from shellquay.testing import untagged

pytestmark = pytest.mark.anyio
PLAIN = Masker([])


def fed(*chunks, masker=PLAIN, **options):
    capture = Capture(masker, **options)
    for chunk in chunks:
        capture.feed(chunk)
    return capture


async def result_of(capture, masker=PLAIN, **budget):
    capture.finish()
    return await Shaper(masker, OutputStore()).shape([capture.take(), fed().take()], Budget(**budget), 9000, "me")


def stored(capture):
    capture.finish()
    spool = capture.part.spool
    ends = spool.gap or (spool.total, spool.total)
    return capture.received, spool.lines, spool.gap, spool.raw(0, ends[0]), spool.raw(ends[1], spool.total)


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("latin-1", "café\0naïve\0"),
        ("cp1252", "“5 €”\n"),
        ("shift_jis", "表示ソ\n"),
        ("gbk", "中文"),
        ("euc-kr", "한글"),
    ],
)
async def test_text_is_transcoded_at_any_split(encoding, text):
    raw = text.encode(encoding)
    for cut in range(len(raw) + 1):
        capture = fed(raw[:cut], encoding=encoding)
        first = capture.take().spool
        capture.feed(raw[cut:])
        assert first.raw(0, first.total).decode() + (await result_of(capture))["stdout"] == text


@pytest.mark.parametrize(
    ("encoding", "raw", "text"), [("cp1252", b"\xe9\x81", "é\\x81"), ("shift_jis", b"\x95\\ \x95", "表 \\x95")]
)
async def test_undecodable_bytes_are_escaped(encoding, raw, text):
    result = await result_of(fed(raw, encoding=encoding))
    assert (result["stdout"], result["stdout_meta"]["encoding"]) == (text, "backslash")


@pytest.mark.parametrize("encoding", ["latin-1", "gbk"])
@pytest.mark.parametrize("raw", [gzip.compress(b"text", mtime=0), b"\x89P\r\n\x1b[1m\0\xff\x1e"])
async def test_binary_output_is_not_transcoded(encoding, raw):
    assert base64.b64decode((await result_of(fed(raw, encoding=encoding)))["stdout"]) == raw


async def test_masking_sees_transcoded_text():
    masker = Masker([])
    masker.remember("pässwört")
    result = await result_of(fed("is pässwört\n".encode("latin-1"), masker=masker, encoding="latin-1"), masker)
    assert untagged(result["stdout"]) == "is [quay-redacted:known-value]\n"


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_absorbing_short_output_equals_feeding_it(encoding):
    raw = "中\x1b[1m文\n1%\r2%\n\x1b[Aend\n".encode(encoding)
    dice = random.Random(1)
    for _ in range(200):
        start, end = sorted(dice.choices(range(len(raw) + 1), k=2))
        capture = fed(raw[:start], encoding=encoding)
        capture.absorb(fed(raw[start:end], encoding=encoding))
        capture.feed(raw[end:])
        assert stored(capture) == stored(fed(raw, encoding=encoding))


@pytest.mark.parametrize("count", [10, 300])
@pytest.mark.parametrize("line", [b"some text\n", b"\0\0\xffbinary\r"])
def test_absorbing_long_output_keeps_its_ends_and_its_gap(count, line):
    chunks = [line * 7000] * count
    capture = fed(b"first ")
    capture.absorb(fed(*chunks))
    capture.feed(b"last\n")
    assert stored(capture) == stored(fed(b"first ", *chunks, b"last\n"))
    assert bool(capture.part.spool.gap) == (count == 300)


async def test_a_search_sees_lines_that_can_still_be_redrawn():
    capture = fed(b"db starting\nweb starting\n")
    search = capture.searches(Pattern(r"^db ready$|starting\sweb"))
    assert await anext(search) is False
    capture.feed(b"\x1b[2A\x1b[2Kdb ready\r\x1b[2B")
    assert await anext(search) is True


async def test_grep_finds_a_line_of_a_large_cr_file():
    wanted = GrepLines(pattern="^77777,")
    capture = fed(b"".join(b"%d,item\r" % n for n in range(200_000)), wanted=wanted)
    result = await result_of(capture, grep=wanted)
    assert (result["stdout"], result.get("hint")) == ("77777,item\n", None)


async def test_only_the_part_that_lost_text_has_the_hint():
    capture = fed(b"1%\r2%\n")
    assert capture.take().overwritten
    capture.feed(b"done\n")
    assert "hint" not in await result_of(capture)
    assert "stdout was overwritten" in (await result_of(fed(b"gone\r\x1b[K")))["hint"]


async def test_through_a_client(quay):
    async with quay.client() as client:
        lines = await client.call("exec", command=r"printf 'name,age\rann,31\rbob,42\r'")
        display = await client.call("exec", command=r"printf 'a 1\nb 1\n\033[2Aa 2\nb 2\n'")
    assert (lines["stdout"], lines.get("hint")) == ("name,age\nann,31\nbob,42\n", None)
    assert display["stdout"] == "a 2\nb 2\n"
    assert "overwritten" in display["hint"]
