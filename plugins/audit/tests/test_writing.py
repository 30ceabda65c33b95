import asyncio
import errno
import hashlib
import json
import os
import resource
import shutil
import sys
from contextlib import contextmanager

import pytest

from shellquay_audit import sink
from shellquay_audit.locks import open_folder_lock, try_lock
from shellquay_audit.verify import verify

pytestmark = pytest.mark.anyio

LOCKER = """
import pathlib, sys
from shellquay_audit.locks import open_folder_lock, try_lock
print(try_lock(open_folder_lock(pathlib.Path(sys.argv[1]))), flush=True)
sys.stdin.read()
"""
WRITER = """
import asyncio, sys
from shellquay import Runtime
from shellquay.assembly import Assembly

async def main():
    runtime = Assembly()
    host = runtime.hosts.registered()["local"]
    print(flush=True)
    sys.stdin.readline()
    for n in range(1500):
        event = dict(event="result", id=f"{sys.argv[1]}-{n}", principal="", client="", tool="", host="")
        await runtime.audit_sinks[0].record(event, host)
    await runtime.close()

asyncio.run(main())
"""


@contextmanager
def files_limited_to(size):
    """Writes stop part-way at this size, as they do on a full disk."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


async def test_the_format_is_as_documented(log):
    server = log.server()
    await server.run("echo é \x1b[2J \u202e \u2028 \udcff")
    previous = "0" * 64
    for line in log.lines():
        record = json.loads(line)
        assert line.isascii()
        assert record["v"] == 1
        assert record["command"] == "echo é \x1b[2J \u202e \u2028 ?"
        assert record["prev"] == previous
        previous = hashlib.sha256(line.rpartition(b',"hash":')[0]).hexdigest()
        assert record["hash"] == previous
    assert [record["event"] for record in log.records()] == ["intent", "result"]
    assert log.files.path(1).stat().st_mode & 0o777 == 0o600
    assert log.files.folder.stat().st_mode & 0o777 == 0o700


async def test_rotation_keeps_everything(log):
    server = log.server(audit_file_mb=0.002)
    for n in range(50):
        await server.run(f"echo {n}")
    report = await verify(log.files)
    assert report.files > 10
    assert (report.records, report.problems) == (100, [])


async def test_servers_with_different_file_sizes_share_one_chain(log):
    small, large = log.server(audit_file_mb=0.001), log.server()
    for n in range(30):
        await (large if n % 3 else small).run(f"echo {n}")
    assert [record["command"] for record in log.records()[::2]] == [f"echo {n}" for n in range(30)]
    assert (await verify(log.files)).problems == []


async def test_several_processes_write_at_once(log, quay):
    quay.configure("local", "audit", audit_file_mb=0.05)
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    writers = [await asyncio.create_subprocess_exec(sys.executable, "-c", WRITER, n, **pipes) for n in "abc"]
    for writer in writers:
        await writer.stdout.readline()
    await asyncio.gather(*(writer.communicate(b"\n") for writer in writers))
    ids = [record["id"] for record in log.records()]
    assert sorted(ids) == sorted(f"{name}-{n}" for name in "abc" for n in range(1500))
    assert (await verify(log.files)).problems == []


async def test_pruning_is_opt_in_and_recorded(log):
    server = log.server(audit_file_mb=0.002, audit_keep_files=3)
    for n in range(50):
        await server.run(f"echo {n}")
        await asyncio.sleep(0)
    await server.runtime.close()
    numbers = log.files.numbers()
    assert numbers[0] > 10
    assert len(numbers) == 3
    assert (await verify(log.files)).problems == []
    log.files.path(numbers[0]).unlink()
    assert "missing" in (await verify(log.files)).problems[0]


async def test_a_full_disk_leaves_no_part_of_a_line_and_results_follow_later(log):
    server = log.server()
    intent = await server.begin("first")
    size = log.files.size(1)
    with files_limited_to(size + 50):
        with pytest.raises(OSError, match=r"audit-00000001\.jsonl"):
            await server.finish(intent)
        with pytest.raises(OSError, match="too large"):
            await server.begin("never ran")
    assert log.files.size(1) == size
    await server.run("second")
    assert await log.outcomes() == [("second", "ok"), ("first", "ok")]
    report = await verify(log.files)
    assert (report.records, report.torn, report.problems) == (4, 0, [])


async def test_an_unwritten_result_is_written_at_exit(log):
    server = log.server()
    intent = await server.begin("first")
    with files_limited_to(1), pytest.raises(OSError, match="too large"):
        await server.finish(intent)
    await server.runtime.close()
    assert await log.outcomes() == [("first", "ok")]


async def test_a_partial_write_that_cannot_be_undone_becomes_a_torn_line(log, monkeypatch):
    def append_only(*arguments):
        raise PermissionError(errno.EPERM, "append-only")

    monkeypatch.setattr(os, "ftruncate", append_only)
    server = log.server()
    await server.run("first")
    with files_limited_to(log.files.size(1) + 50), pytest.raises(OSError, match="too large"):
        await server.begin("never ran")
    await server.run("second")
    report = await verify(log.files)
    assert (report.records, report.torn, report.problems) == (4, 1, [])


@pytest.mark.parametrize("rotates", [False, True])
@pytest.mark.parametrize("cut", [1, 2, 3, 70, 150, 300])
async def test_the_next_server_skips_a_torn_last_line(log, cut, rotates):
    killed = log.server()
    await killed.run("x" * 600)
    await killed.runtime.close()
    os.truncate(log.files.path(1), log.files.size(1) - cut)
    torn = int(cut > 1)
    assert (await log.page())["skipped"] == torn
    await log.server(audit_file_mb=0.001 if rotates else 1).run("after")
    report = await verify(log.files)
    assert (report.records, report.torn, report.problems) == (4 - torn, torn, [])
    assert await log.outcomes() == [("after", "ok"), ("x" * 600, "unknown" if torn else "ok")]
    assert (await log.page())["skipped"] == torn


async def test_removing_the_folder_loses_no_later_event_and_is_detected(log):
    server = log.server()
    await server.run("before")
    shutil.rmtree(log.files.folder)
    await server.begin("after")
    assert await log.outcomes() == [("after", "running")]
    assert "audit-00000001.jsonl is missing" in (await verify(log.files)).problems[0]


async def test_lines_cut_off_under_a_server_break_the_chain(log):
    server = log.server()
    await server.run("kept")
    await server.run("hidden")
    log.rewrite(log.lines()[:2])
    await server.run("next")
    assert "line 3: records before it were removed" in (await verify(log.files)).problems[0]


async def test_a_held_lock_is_waited_for_but_not_for_ever(log, monkeypatch):
    server = log.server()
    await server.run("first")
    descriptor = open_folder_lock(log.files.folder)
    assert try_lock(descriptor)
    with monkeypatch.context() as patch:
        patch.setattr(sink, "LOCK_WAIT_SEC", 0.02)
        with pytest.raises(TimeoutError, match="locks"):
            await server.begin("refused")
    asyncio.get_running_loop().call_later(0.02, os.close, descriptor)
    await server.run("second")
    assert await log.outcomes() == [("second", "ok"), ("first", "ok")]


async def test_the_lock_is_released_when_its_process_is_killed(log):
    server = log.server()
    await server.run("first")
    pipes = {"stdin": asyncio.subprocess.PIPE, "stdout": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(sys.executable, "-c", LOCKER, log.files.folder, **pipes)
    descriptor = open_folder_lock(log.files.folder)
    try:
        assert await process.stdout.readline() == b"True\n"
        assert not try_lock(descriptor)
    finally:
        os.close(descriptor)
        process.kill()
        await process.wait()
    await server.run("second")
    assert await log.outcomes() == [("second", "ok"), ("first", "ok")]
