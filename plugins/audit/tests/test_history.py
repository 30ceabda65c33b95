import asyncio
import random
import shutil
from datetime import UTC, datetime, timedelta, timezone

import pytest

from shellquay import QuayError
from shellquay_audit import records
from shellquay_audit.follow import follow
from shellquay_audit.index import Index
from shellquay_audit.query import make_filter
from shellquay_audit.verify import verify

pytestmark = pytest.mark.anyio


async def fill(server, rng, count):
    """Overlapping actions and refusals. Return the entries that history should list."""
    listed, running = [], []
    for n in range(count):
        where = {"host": rng.choice(["web", "web", "db", "é"]), "tool": rng.choice(["exec", "upload"])}
        command = f"{n} " + rng.choice(["", '"host":"db"', "\n", "x" * rng.choice([9, 9, 9, 70_000])])
        if rng.random() < 0.1:
            listed.append(await server.record("result", command=command, outcome="refused", **where))
            continue
        running.append(await server.begin(command, **where))
        listed.append(running[-1] | {"outcome": "running"})
        while running and rng.random() < 0.4:
            intent, outcome = running.pop(rng.randrange(len(running))), rng.choice(["ok", "failed"])
            await server.finish(intent, outcome)
            listed = [each for each in listed if each["id"] != intent["id"]] + [intent | {"outcome": outcome}]
    return listed[::-1]


@pytest.mark.parametrize("file_mb", [0.01, 0.3, 8])
async def test_pages_list_each_matching_action_once_newest_first(log, file_mb):
    expected = await fill(log.server(audit_file_mb=file_mb), random.Random(7), 150)
    assert {each["outcome"] for each in expected} == {"ok", "failed", "refused", "running"}
    for wanted in [
        {},
        {"host": "db"},
        {"host": "é", "tool": "upload", "outcome": "failed"},
        {"outcome": "running"},
        {"outcome": "refused"},
        {"outcome": "unknown"},
        {"grade": "safe", "host": "web"},
        {"host": "nowhere"},
    ]:
        pages = await log.pages(17, **wanted)
        found = [(each["id"], each["outcome"]) for page in pages for each in page["entries"]]
        assert found == [(each["id"], each["outcome"]) for each in expected if wanted.items() <= each.items()]
        assert all(len(page["entries"]) == 17 for page in pages[:-1])
        assert pages[-1]["entries"] or not found


@pytest.mark.parametrize("file_mb", [0.001, 8])
async def test_new_records_do_not_affect_paging(log, file_mb):
    server = log.server(audit_file_mb=file_mb)
    job = await server.begin("job")
    for command in "abc":
        await server.run(command)
    first = await log.page(2)
    await server.run("later")
    await server.finish(job)
    rest = await log.page(5, first["next_cursor"])
    assert [each["command"] for each in first["entries"] + rest["entries"]] == ["c", "b", "a", "job"]


async def test_times_filter_even_when_the_clock_steps_back(log, monkeypatch):
    server = log.server(audit_file_mb=0.001)
    for day in [1, 2, 5, 6, 3, 4, 7]:
        monkeypatch.setattr(records, "timestamp", lambda day=day: f"2027-03-0{day}T12:00:00.000Z")
        await server.run(str(day))
    found = await log.outcomes(since="2027-03-02T12:00:00.000Z", until="2027-03-05T12:00:00.000Z")
    assert [command for command, _ in found] == ["4", "3", "5", "2"]


def test_the_ways_to_give_a_time():
    tokyo = timezone(timedelta(hours=9))
    day = make_filter("2027-03-02", "2027-03-02", tokyo)
    assert (day.since, day.until) == ("2027-03-01T15:00:00.000Z", "2027-03-02T14:59:59.999Z")
    exact = make_filter("2027-03-02 10:00", "2027-03-02T10:00:00-02:00", UTC)
    assert (exact.since, exact.until) == ("2027-03-02T10:00:00.000Z", "2027-03-02T12:00:00.000Z")
    before = datetime.now(UTC) - timedelta(minutes=90, milliseconds=1)
    assert records.timestamp(before) <= make_filter("1.5h", None, UTC).since
    assert make_filter("1.5h", None, UTC).since < make_filter("89m", None, UTC).since


@pytest.mark.parametrize("text", ["yesterday", "2027-13-01", "01/02/2027", "9" * 30 + "d", "5", "-1h"])
def test_a_bad_time_is_named(text):
    with pytest.raises(QuayError, match=r"until: .* is not a time"):
        make_filter(None, text, UTC)


async def test_bad_and_stale_cursors(log):
    server = log.server()
    for command in "abc":
        await server.run(command)
    cursor = (await log.page(1))["next_cursor"]
    with pytest.raises(QuayError) as nonsense:
        await log.page(1, "page 2")
    assert nonsense.value.code == "invalid_arguments"
    for change in (lambda: log.rewrite(log.lines()[2:]), log.files.path(1).unlink):
        change()
        with pytest.raises(QuayError) as stale:
            await log.page(1, cursor)
        assert stale.value.code == "history_cursor_stale"


async def test_unreadable_lines_are_counted_once_across_pages(log):
    server = log.server(audit_file_mb=0.003)
    for n in range(12):
        await server.run(str(n))
        with log.files.path(log.files.numbers()[-1]).open("ab") as file:
            file.write(b'{"v":1,"ti' if n % 2 else b'{"v":2,"of":"a later release"}\n')
    pages = await log.pages(5)
    assert sum(len(page["entries"]) for page in pages) == 12
    assert sum(page["skipped"] for page in pages) == 12


async def test_summaries_are_only_a_cache(log):
    server = log.server(audit_file_mb=0.002)
    for n in range(12):
        await server.run(str(n), host=f"host{n % 3}")
    await server.runtime.close()
    expected = await log.outcomes(host="host1")
    index = Index(log.files)
    index.path(1).write_bytes(index.path(2).read_bytes())
    index.path(2).write_text('{"size": "large"}')
    index.path(3).write_bytes(b"\0" * 40)
    assert await log.outcomes(host="host1") == expected
    shutil.rmtree(index.path(1).parent)
    index.path(1).parent.write_text("nothing can be saved here")
    assert await log.outcomes(host="host1") == expected
    assert len(expected) == 4


def damage(data, rng):
    pieces = [b"\n", b"\0" * 9, b"\xff", b'"', b"{}", b"[" * 3000, b"null", b"\\ud800", b"1e999", b"\r\n"]
    for _ in range(rng.randint(1, 4)):
        at, length = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 7, 400])
        start = rng.randrange(len(data) + 1)
        piece = rng.choice([*pieces, b"", b"", data[start : start + 500], rng.randbytes(2)])
        data = data[:at] + piece + data[at + length :]
    return data


async def test_fuzzed_files_never_stop_a_reader_or_hide_an_undamaged_record(log, monkeypatch):
    monkeypatch.setattr("shellquay_audit.follow.POLL_SEC", 0)
    server = log.server()
    await server.record("session_opened", session_id="s1")
    for n in range(8):
        await server.run(f"echo {n}", outcome="failed", session_id="s1", reasons=["a reason"])
    original = log.lines()
    rng = random.Random(2027)
    for _ in range(300):
        log.rewrite([damage(b"".join(original), rng)])
        lines = log.files.path(1).read_bytes().split(b"\n")
        intact = [line for line in original if line[:-1] in lines]
        listed = {each["id"] for page in await log.pages(5) for each in page["entries"]}
        assert listed >= {records.parse(line)["id"] for line in intact if b'"event":"result"' in line}

        report = await verify(log.files)
        kept = [line for line in original if line[:-1] in [each.removesuffix(b"\r") for each in lines]]
        assert report.problems or kept == original[: len(kept)]

        await server.record("session_closed", session_id="marker")
        async with asyncio.timeout(20):
            async for event in follow(log.files, 100):
                if event.get("session_id") == "marker":
                    break
