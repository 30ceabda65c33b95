"""The pure output logic, against simple models of it."""

import asyncio
import json
import random
import re
import subprocess

import pytest

from shellquay import QuayError, Redactor, Secret
from shellquay.output import grep, spool, store
from shellquay.output.budget import Budget, GrepLines, KeepLines
from shellquay.output.capture import Capture
from shellquay.output.excerpt import CUT, Excerpt
from shellquay.output.masking import Masker
from shellquay.output.patterns import Pattern
from shellquay.output.shaping import Shaper
from shellquay.output.spool import Spool
from shellquay.output.store import OutputStore, page
from shellquay.testing import untagged

pytestmark = pytest.mark.anyio
PLAIN = Masker([])


class Keys(Redactor):
    def find(self, data):
        return [Secret(*match.span(), "key") for match in re.finditer(rb"KEY[0-9]{20}", data)]


def spooled(data, **options):
    result = Spool(**options)
    result.append(data)
    return result


def chunks(dice, data, most):
    at = 0
    while at < len(data):
        yield data[at : (at := at + dice.randrange(1, most))]


async def paged(source, masker, size):
    cursor, text = 0, ""
    while cursor is not None:
        result = await page(source, masker, cursor, size)
        cursor = result["next_cursor"]
        text += result["chunk"]
    return text


@pytest.mark.parametrize("seed", range(30))
def test_a_spool_keeps_both_ends_and_true_totals(seed, monkeypatch):
    monkeypatch.setattr(spool, "CONTEXT_BYTES", 8)
    monkeypatch.setattr(spool, "_SMALL_CHUNK", 16)
    dice = random.Random(seed)
    data = bytes(dice.choices(b"abc\n", k=dice.randrange(600)))
    kept = Spool(keep=50)
    for chunk in chunks(dice, data, 40):
        kept.append(chunk)
    assert (kept.total, kept.lines) == (len(data), len(data.splitlines()))
    assert kept.memory <= 2 * 50 + 3 * 8 + 40
    start, end = kept.gap or (len(data), len(data))
    assert kept.raw(0, start) + kept.context_after(start) == data[: start + 8]
    assert kept.context_before(end) + kept.raw(end, len(data)) == data[max(0, end - 8) :]


@pytest.mark.parametrize("seed", range(60))
async def test_grep_agrees_with_the_real_one(seed, monkeypatch):
    monkeypatch.setattr(grep, "BLOCK_BYTES", 64)
    monkeypatch.setattr(grep, "CONTEXT_BYTES", 8)
    dice = random.Random(seed)
    data = b"".join(dice.choices([b"hit\n", b"a hit b\n", b"\n", b"miss\n", b"other\n"], [1, 1, 3, 9, 9], k=200))
    pattern, context = (
        dice.choice(["hit", "i", "^$|s", "^hit$", "^$", r"t\s+b", "[^a-z ]", "s[^x]*o"]),
        dice.randrange(4),
    )
    capture = Capture(PLAIN, GrepLines(pattern=pattern, context=context))
    for chunk in chunks(dice, data, 50):
        capture.feed(chunk)
        capture._store_received()
        await asyncio.sleep(0)
    capture.finish()
    await capture.part.grep.finish()
    options = [f"-C{context}"] if context else []
    expected = subprocess.run(["grep", "-E", *options, pattern], input=data, capture_output=True).stdout
    assert capture.part.grep.matches.raw(0, len(data) * 2) == expected


@pytest.mark.parametrize("seed", range(100))
async def test_an_excerpt_fits_and_comes_from_the_ends(seed):
    dice = random.Random(seed)
    text = "".join(dice.choices(["€", "word ", "\n", "𝄞"], k=dice.randrange(1, 3000)))
    limit = dice.choice([1, 10, 40, 500, 20_000])
    excerpt = await Excerpt.of(spooled(text.encode()), PLAIN, limit)
    shown = excerpt.text(limit)
    head, _, tail = shown.partition(CUT)
    assert len(shown) <= limit
    assert excerpt.cut == (len(text) > limit) == (shown != text)
    assert text.startswith(head.removesuffix("\n"))
    assert text.endswith(tail)
    assert excerpt.encoding is None


@pytest.mark.parametrize(
    ("mode", "count", "expected"),
    [
        ("head", 2, "1\n2\n"),
        ("tail", 2, "4\n5\n"),
        ("head_tail", 1, f"1\n{CUT}5\n"),
        ("head_tail", 3, "1\n2\n3\n4\n5\n"),
        ("tail", 5, "1\n2\n3\n4\n5\n"),
        ("head", 10**30, "1\n2\n3\n4\n5\n"),
    ],
)
async def test_keeping_lines(mode, count, expected):
    excerpt = await Excerpt.of(spooled(b"1\n2\n3\n4\n5\n"), PLAIN, 100, KeepLines(mode=mode, n=count))
    assert excerpt.text(100) == expected


async def test_no_cut_page_or_delivery_shows_part_of_a_secret():
    masker, data = Masker([Keys()]), b"some text KEY" + b"7" * 20 + b" and more text"
    for size in range(4, len(data)):
        assert "7" not in untagged(await paged(spooled(data), masker, size))
        shown = (await Excerpt.of(spooled(data * 20), masker, size)).text(size)
        assert not set(untagged(shown).replace("[quay-redacted:key]", "").replace(CUT, "")) & set("7[]")
    for cut in range(data.index(b"KEY") + 9, len(data)):
        capture = Capture(masker)
        capture.feed(data[:cut])
        first = capture.take()
        capture.feed(data[cut:])
        capture.finish()
        shown = "".join([(await Excerpt.of(part.spool, masker, 100)).text(100) for part in (first, capture.take())])
        assert untagged(shown) == "some text [quay-redacted:key] and more text"


async def test_any_bytes_in_any_parts_make_a_valid_result():
    dice, shaper = random.Random(2), Shaper(Masker([Keys()]), OutputStore())
    pieces = [b"\x1b", b"[", b"]", b"m", b"\r", b"\n", b"\0", b"\xff", b"\xe2\x82", b"\xac", b"a ", b"mKEY" + b"7" * 20]
    for _ in range(1500):
        keep = dice.choice([None, KeepLines(mode=dice.choice(["head", "tail", "head_tail"]), n=dice.randrange(1, 4))])
        budget = Budget(keep=keep, grep=dice.choice([None, GrepLines(pattern="a|^$", context=dice.randrange(2))]))
        captures, limit = [Capture(shaper._masker, budget.grep) for _ in range(2)], dice.choice([1, 5, 30, 1000])
        for last in (False, False, True):
            for capture in captures:
                capture.feed(b"".join(dice.choices(pieces, k=dice.randrange(30))))
                if last:
                    capture.finish()
            result = await shaper.shape([capture.take() for capture in captures], budget, limit, "me")
            assert len(result["stdout"]) + len(result["stderr"]) <= limit
            assert b"777" not in json.dumps(result["stdout"] + result["stderr"], ensure_ascii=False).encode()


async def test_pages_join_into_the_text():
    text = "€uro 𝄞\n" * 50 + "€" * 100
    for size in (4, 5, 7, 64, 10_000):
        assert await paged(spooled(text.encode()), PLAIN, size) == text


async def test_pages_mark_the_gap():
    kept = Spool(keep=1000)
    for _ in range(1000):
        kept.append(b"123456789\n" * 100)
    notice = "\n[… 998000 bytes were not kept …]\n"
    assert await paged(kept, PLAIN, 300) == "123456789\n" * 100 + notice + "123456789\n" * 100


async def test_the_two_streams_share_one_limit():
    captures = Capture(PLAIN), Capture(PLAIN)
    captures[0].feed(b"out\n" * 1000)
    captures[1].feed(b"caf\xe9\n")
    for capture in captures:
        capture.finish()
    result = await Shaper(PLAIN, OutputStore()).shape([each.take() for each in captures], Budget(), 200, "me")
    assert 180 < len(result["stdout"]) + len(result["stderr"]) <= 200
    assert (result["stderr"], result["stderr_meta"]["encoding"]) == ("caf\\xe9\n", "backslash")


async def test_the_store_is_bounded_private_and_expires(monkeypatch):
    monkeypatch.setattr(store, "MAX_BYTES", 250)
    outputs = OutputStore()
    first, second, third = (outputs.keep(spooled(b"x" * 100), "me") for _ in range(3))
    assert outputs.get(second, "me").total == 100
    monkeypatch.setattr(store, "KEPT_SEC", 0)
    expired = outputs.keep(spooled(b"x"), "me")
    await asyncio.sleep(0.001)
    for reference, owner in ((first, "me"), (third, "other"), (expired, "me")):
        with pytest.raises(QuayError, match="not kept"):
            outputs.get(reference, owner)


def test_patterns_are_linear_or_refused():
    assert not Pattern("(a+)+$").search(b"a" * 100_000 + b"!")
    with pytest.raises(QuayError, match="RE2"):
        Pattern(r"(a)\1")
