import asyncio
import shutil

import pytest

pytestmark = pytest.mark.anyio


async def take(events, count):
    async with asyncio.timeout(20):
        taken = [await anext(events) for _ in range(count)]
    return [(each["event"], each.get("command", each.get("session_id"))) for each in taken]


async def test_the_backlog_is_followed_by_new_events_across_rotation(log):
    server, other = log.server(audit_file_mb=0.001), log.server(audit_file_mb=0.001)
    for command in "abcde":
        await server.run(command)
    events = server.sink.follow(3)
    assert await take(events, 3) == [("result", "d"), ("intent", "e"), ("result", "e")]
    for command in "fghi":
        await other.run(command)
    assert await take(events, 8) == [(event, each) for each in "fghi" for event in ("intent", "result")]


async def test_following_can_start_before_the_log_and_outlast_its_removal(log):
    server = log.server(audit_file_mb=0.001)
    events = server.sink.follow(10)
    first = asyncio.ensure_future(take(events, 8))
    await asyncio.sleep(0)
    for command in "abcd":
        await server.run(command)
    assert (await first)[::2] == [("intent", each) for each in "abcd"]
    await server.runtime.close()
    shutil.rmtree(log.files.folder)
    await log.server().run("again")
    assert await take(events, 2) == [("intent", "again"), ("result", "again")]


async def test_what_is_still_open_comes_first_and_ends_with_its_server(log):
    stopped, server = log.server(audit_file_mb=0.001), log.server(audit_file_mb=0.001)
    await stopped.record("session_opened", session_id="orphan")
    await stopped.runtime.close()
    await server.record("session_opened", session_id="closed")
    await server.record("session_opened", session_id="idle")
    await server.begin("job", session_id="idle")
    await server.record("session_closed", session_id="closed")
    for command in "abc":
        await server.run(command)
    events = stopped.sink.follow(1)
    assert await take(events, 3) == [("session_opened", "idle"), ("intent", "job"), ("result", "c")]
    await server.runtime.close()
    assert (await anext(events))["outcome"] == "unknown"
    assert await take(events, 1) == [("session_closed", "idle")]


async def test_a_line_is_held_back_until_it_is_whole(log):
    server = log.server()
    await server.run("a")
    intent, result = log.lines()
    log.rewrite([intent, result[:100]])
    events = server.sink.follow(5)
    assert await take(events, 1) == [("intent", "a")]
    rest = asyncio.ensure_future(take(events, 1))
    for _ in range(10):
        await asyncio.sleep(0)
    log.rewrite([intent, result])
    assert await rest == [("result", "a")]
