import json

import pytest

from shellquay.testing import eventually
from shellquay_audit.health import check_retention
from shellquay_audit.readers import Readers
from shellquay_audit.verify import verify

pytestmark = pytest.mark.anyio


async def drain(log, max_bytes=1500):
    found = []

    async def take(lines):
        found.extend(json.loads(line) for line in lines)

    while await Readers(log.files).read_on("test", max_bytes, take):
        pass
    return found


async def test_each_record_is_read_once_across_files_failures_and_torn_lines(log):
    server, found = log.server(audit_file_mb=0.002), []

    async def fail(lines):
        assert await server.sink.read_on("test", 1, None) is None
        raise ConnectionError

    for n in range(12):
        await server.run(str(n))
        with pytest.raises(ConnectionError):
            await server.sink.read_on("test", 1000, fail)
        found += await drain(log) if n % 5 == 0 else []
    expected = log.records()
    with log.files.path(log.files.numbers()[-1]).open("ab") as file:
        file.write(b'{"v":1,"ti')
    assert found + await drain(log) == expected
    await server.run("last")
    assert [each["command"] for each in await drain(log)] == ["last", "last"]
    assert server.sink.unread_bytes("test") == 0


async def test_unread_files_outlast_the_retention_limit(log):
    server = log.server(audit_file_mb=0.001, audit_keep_files=1)
    server.sink.add_reader("test")
    for n in range(8):
        await server.run(str(n))
    await server.runtime.close()
    (warning,) = await check_retention(server.runtime.config)
    assert "because test has not read them" in warning.message
    assert len(await drain(log)) == 16
    newest = log.files.numbers()[-1]
    for _ in range(3):
        await server.run("later")
    await eventually(lambda: log.files.numbers()[0] == newest)
    assert [each["event"] for each in await drain(log)].count("result") == 3
    assert (await verify(log.files)).problems == []


@pytest.mark.parametrize("damage", ["cut", "new log", "{", "[]", '{"file":2,"offset":-5,"tail":"","head":""}'])
async def test_a_position_in_doubt_moves_back(log, damage):
    server = log.server(audit_file_mb=0.001)
    for n in range(4):
        await server.run(str(n))
    await drain(log)
    last = log.files.numbers()[-1]
    if damage == "cut":
        log.rewrite(log.lines(last)[:1], last)
        assert await drain(log) == log.records()[-1:]
        return
    if damage == "new log":
        for number in log.files.numbers():
            log.files.path(number).unlink()
        server = log.server(audit_file_mb=0.001)
        for n in range(6):
            await server.run(str(n))
    else:
        Readers(log.files).path("test").write_text(damage)
    assert await drain(log) == log.records()


async def test_the_position_of_a_later_release_is_left_alone(log):
    readers = Readers(log.files)
    readers.add("test")
    readers.path("test").write_text('{"version": 2}')
    with pytest.raises(OSError, match="later release"):
        await drain(log)
    assert readers.oldest_needed() == {"test": 0}
