"""Searching by text, and the output that there is to search."""

import json
import random

import pytest

from shellquay.output.capture import Capture
from shellquay.output.excerpt import Excerpt
from shellquay.output.masking import Masker
from shellquay.sessions.job_audit import EXCERPT_CHARS
from shellquay.testing import eventually, untagged
from shellquay_audit.history import page
from shellquay_audit.query import make_filter

pytestmark = pytest.mark.anyio

TOKEN = "ghp_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3oR6"


async def test_text_is_found_literally_and_in_any_case(log):
    rng, server, stored = random.Random(5), log.server(audit_file_mb=0.01), []
    pieces = ["a", "B", "é", "É", "Ж", "ж", '"', "\\", "\n", "😀", ".*", "u00e9", "\x7f", "host", " "]
    for n in range(80):
        fields = {name: "".join(rng.choices(pieces, k=6)) for name in ("command", "stdout", "stderr", "message")}
        stored.append(fields)
        await server.record("result", id=str(n), outcome="ok", **fields)
    for text in [*pieces, "local", *("".join(rng.choices(pieces, k=rng.randint(2, 3))) for _ in range(60))]:
        found = await page(log.files, make_filter(None, None, None, text), 100)
        expected = [str(n) for n, each in enumerate(stored) if any(text.lower() in v.lower() for v in each.values())]
        assert [each["id"] for each in found["entries"]] == expected[::-1], text


async def test_the_command_searches_too(log, quay):
    server = log.server()
    await server.run("make", stderr="No space left")
    await server.run("df")
    assert [
        each["command"] for each in json.loads(quay.cli("history", "--json", "--text", "no space").stdout)["entries"]
    ] == ["make"]


async def test_a_right_guess_at_a_secret_looks_like_a_wrong_one(log, quay):
    quay.configure("local", "redact", "audit", approval_mode="auto")
    async with quay.client() as client:
        session = await client.session()
        await client.run(session, f"echo {TOKEN}")
        # This value is stored before anything shows that it is a secret.
        await client.run(session, "echo plum-tree-4417")
        await client.run(session, "export DB_PASSWORD=plum-tree-4417")
        for guess in (TOKEN, TOKEN[:8], "plum-tree-4417", "plum-tree-4", "plum-tree-5"):
            assert await client.call("history", text=guess) == {"entries": [], "next_cursor": None, "skipped": 0}
        assert "plum" not in str(await client.call("history"))
        assert "redacted" not in str(await client.call("history", text=f"{TOKEN} " * 200))


@pytest.mark.parametrize("kind", ["background", "detach"])
async def test_a_job_is_recorded_with_the_output_that_was_delivered_earlier(log, quay, kind):
    quay.configure("local", "redact", "audit", approval_mode="auto")
    (quay.work / "token").write_text(TOKEN)
    command = "echo early >&2; echo first; head -c 9 token; until [ -e go ]; do sleep 0.05; done; tail -c +10 token"
    async with quay.client() as client:
        result = await client.call("exec", command=command, cwd=str(quay.work), **{kind: True})
        job, delivered = result["job_id"], [result]

        async def has_both():
            delivered.append(await client.call("job_wait", job_id=job, wait_sec=0.1))
            return "first" in str(delivered) and "early" in str(delivered)

        await eventually(has_both)
        (quay.work / "go").touch()
        assert "first" not in (await client.call("job_wait", job_id=job))["stdout"]
    (entry,) = (await log.page())["entries"]
    assert (untagged(entry["stdout"]), entry["stderr"]) == ("first\n[quay-redacted:github-token]", "early\n")


@pytest.mark.parametrize("size", [10, 9000, 80_000, 150_000, 3_000_000])
async def test_the_excerpt_does_not_depend_on_how_the_output_was_delivered(size):
    rng, masker = random.Random(size), Masker([])
    masker.remember("secret-value")
    data = b"".join(f"{n} é secret-value\n".encode() for n in range(size // 20 + 1))
    whole, parts, at = Capture(masker), Capture(masker), 0
    whole.feed(data)
    while at < len(data):
        step = rng.choice([1, 7, size // 9 + 1, size // 3])
        parts.feed(data[at : at + step])
        parts.take()
        at += step
    texts = []
    for capture in (whole, parts):
        capture.finish()
        spool = capture.earlier.finish(capture.part.spool)
        texts.append((await Excerpt.of(spool, masker, EXCERPT_CHARS)).text(EXCERPT_CHARS))
    assert texts[0] == texts[1]
    assert "secret" not in texts[1]
    assert spool.memory < 150_000
