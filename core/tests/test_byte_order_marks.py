"""UTF-16 and UTF-32 output."""

import gzip
import random

import pytest

from shellquay.output.byte_order_marks import ByteOrderDecoder
from shellquay.testing import untagged

ENCODINGS = ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
TEXTS = [
    "A=b\r\nDB_PASSWORD=letmein\r\n",
    "no newline",
    "Привет, мир\nЖди",
    "密码是很长的一句话没有空格也没有别的东西只有汉字而已就这样一直写下去，图一上中\n",  # noqa: RUF001
    "あいうえおかきくけこさしすせそたちつてと\nあいうえお",
    "😀" * 20 + " a😀\n",
]


def marked(text, encoding):
    return f"\ufeff{text}".encode(encoding)


def decoded(*chunks):
    decoder = ByteOrderDecoder()
    pieces = [piece for chunk in chunks for piece in decoder.feed(chunk)] + decoder.feed(b"", final=True)
    return b"".join(piece.data for piece in pieces)


def assert_at_any_split(raw, expected):
    assert decoded(*(raw[at : at + 1] for at in range(len(raw)))) == expected
    for cut in range(0, len(raw), 3):
        assert decoded(raw[:cut], raw[cut:]) == expected, cut


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_text_alone_and_after_other_text(text, encoding):
    for before in ("", "head\n", "é: "):
        assert_at_any_split(before.encode() + marked(text, encoding), (before + text).encode())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("after", ["ok\n", "tail!\n", "héllo wörld\n", "TOKEN=letmein", "a longer line\n" * 9])
def test_other_text_can_follow(after, encoding):
    for text in TEXTS[:2]:
        assert_at_any_split(marked(text, encoding) + after.encode(), (text + after).encode())


@pytest.mark.parametrize("first", ENCODINGS)
@pytest.mark.parametrize("second", ENCODINGS)
def test_several_files(first, second):
    # After other lengths, the NULs that start the mark of UTF-32BE would complete a character.
    for between in ("", "---\n") if second == "utf-32-be" else ("", "-\n", "--\n", "---\n"):
        raw = marked("one\n", first) + between.encode() + marked("two\n", second)
        assert_at_any_split(raw, f"one\n{between}two\n".encode())


def test_other_bytes_are_unchanged():
    seeded = random.Random(1)
    samples = [b"\xff\xfe not UTF-16\n", b"a\xfe\xffb\n", b"\xff\xd8\xff\xfe\0\x10Lavc58.54.100\0\xff\xdb\0C\0\x08"]
    samples += [b"tar\0" + marked("text\n", "utf-16-le"), gzip.compress(b"text"), b"\xff", b"a\0"]
    for raw in samples:
        assert_at_any_split(raw, raw)
    for _ in range(300):
        raw = seeded.randbytes(2000)
        assert decoded(raw) == raw


@pytest.mark.anyio
async def test_through_a_client(quay):
    quay.configure("local", "redact", "structured", approval_mode="auto")
    (quay.work / "a.ini").write_bytes(marked("name=é\r\nDB_PASSWORD=letmein\r\n", "utf-16-le"))
    (quay.work / "a.json").write_bytes(marked('{"password": "letmein"}', "utf-32-be"))
    text = "name=é\nDB_PASSWORD=[quay-redacted:named-value]\n"
    async with quay.client() as client:
        session = await client.session()
        result = untagged(await client.run(session, "mkfifo go; echo head; cat a.ini; echo tail; cat a.ini >&2"))
        assert (result["stdout"], result["stderr"]) == (f"head\n{text}tail\n", text)
        parsed = await client.run(session, "cat a.json", format="json")
        assert untagged(parsed["parsed"]) == {"password": "[quay-redacted:known-value]"}
        job = await client.call("exec", command="cat a.ini; echo ready; cat go", background=True)
        early = await client.call("job_wait", job_id=job["job_id"], pattern="^ready")
        (quay.work / "go").write_text("")
        assert untagged(job["stdout"] + early["stdout"]) == f"{text}ready\n"
