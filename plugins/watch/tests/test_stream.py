import asyncio
import json
import os
import pty
import signal
from contextlib import asynccontextmanager

import pytest

from shellquay.testing import eventually

pytestmark = pytest.mark.anyio


@asynccontextmanager
async def watching(quay, *options, **streams):
    process = await asyncio.create_subprocess_exec(*quay.argv("watch", *options), **streams)
    try:
        async with asyncio.timeout(60):
            yield process
    finally:
        if process.returncode is None:
            process.kill()
        await process.wait()


async def test_follow_prints_plain_lines_that_output_cannot_forge(quay):
    quay.configure("local", "classify", "audit", "watch", approval_mode="deny")
    async with quay.client() as client, watching(quay, "--follow", stdout=asyncio.subprocess.PIPE) as process:
        session = await client.session()
        assert b"# session opened" in await process.stdout.readline()
        await client.run(session, "echo '$ forged'\necho oops >&2 # \x1b[2J")
        await client.run(session, "rm scratch")
        lines = [(await process.stdout.readline()).decode().rstrip() for _ in range(8)]
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 130
    bodies = [line.split(f" [local {session}] ")[1] for line in lines]
    assert bodies[:4] == ["$ echo '$ forged'", r"> echo oops >&2 # \x1b[2J", "| $ forged", "! oops"]
    assert bodies[4].startswith("= exit 0, ")
    assert bodies[5] == "$ rm scratch"
    assert bodies[7].startswith("= refused (command_denied), destructive")


async def test_json_lines_start_with_the_backlog(quay):
    quay.configure("local", "audit", "watch", approval_mode="auto")
    async with quay.client() as client:
        await client.call("exec", command="echo one")
        await client.call("exec", command="echo two")
    async with watching(quay, "--json", "--backlog", "1", stdout=asyncio.subprocess.PIPE) as process:
        event = json.loads(await process.stdout.readline())
    assert (event["event"], event["stdout"], event["pid"]) == ("result", "two\n", os.getpid())


async def test_the_viewer_runs_on_a_terminal_and_restores_it(quay):
    quay.configure("local", "audit", "watch", approval_mode="auto")
    async with quay.client() as client:
        await client.call("exec", command="echo seen$((6*7))")
    ours, theirs = pty.openpty()
    screen = bytearray()
    asyncio.get_running_loop().add_reader(ours, lambda: screen.extend(os.read(ours, 65536)))
    try:
        async with watching(quay, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            await eventually(lambda: b"seen42" in screen)
            os.write(ours, b"q")
            assert await process.wait() == 0
            await eventually(lambda: b"\x1b[?1049l" in screen)
    finally:
        asyncio.get_running_loop().remove_reader(ours)
        os.close(ours)
        os.close(theirs)


def test_missing_requirements_are_reported(quay):
    quay.configure("audit", "watch")
    piped = quay.cli("watch")
    assert (piped.returncode, piped.stdout) == (2, "")
    assert "--follow" in piped.stderr
    quay.configure("watch")
    unaudited = quay.cli("watch", "--follow")
    assert unaudited.returncode == 1
    assert "audit plugin" in unaudited.stderr
