"""Load and faults, tested through an MCP client."""

import asyncio
import os

import pytest

from shellquay.testing import eventually, process_alive

pytestmark = pytest.mark.anyio


async def test_64_first_calls_at_once_ask_once_and_all_succeed(quay, start_sshd, dot_ssh):
    server = start_sshd(shell="sh")
    (dot_ssh / "config").write_text(f"IdentityFile {server.key_path}\n")
    quay.configure("ssh", "approve", "classify")
    wait = ": >up.$$; until set -- up.*; [ $# = 64 ]; do sleep 0.5; done"
    async with quay.client(answer=True, mode="legacy") as client:
        calls = (client.call("exec", host=server.address, command=f"{wait}; echo {n}") for n in range(64))
        results = await asyncio.gather(*calls)
    assert [result.get("stdout", result) for result in results] == [f"{n}\n" for n in range(64)]
    assert len(client.prompts) == 1
    assert "MaxStartups" not in server.log()


async def test_a_timeout_gets_through_when_every_channel_is_taken(quay, start_sshd):
    server = start_sshd(config="MaxSessions 1")
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host()})
    async with quay.client() as client:
        result = await client.run(await client.session(host="web"), "sleep 600", timeout_sec=0.3)
        assert result["timed_out"]
        assert "sleep" not in server.descendants().values()


SLEEPER = "sh -c 'echo $$ >>~/pids; exec sleep 600'"


async def sleeper(server):
    """The pid of the one `SLEEPER` that ever started."""
    file = server.home / "pids"
    (pid,) = await eventually(lambda: file.exists() and file.read_text().split())
    return pid


async def run_after_the_warning(client, session, command):
    assert "the command with the lost link" in (await client.run(session, command))["message"]
    return await client.run(session, command)


@pytest.mark.parametrize("fault", ["cut", "freeze"])
async def test_a_session_outlives_its_link_and_replays_nothing(quay, server, relay, break_link, fault):
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host(port=relay.port)})
    async with quay.client() as client:
        session = await client.session(host="web")
        await client.run(session, 'mkdir sub; cd sub; WHO=me; greet() { echo "hi $WHO"; }')
        running = asyncio.create_task(client.run(session, f"{SLEEPER}; touch ~/after"))
        pid = await sleeper(server)
        break_link(fault)
        error = await running
        assert error["error"] == "connection_failed"
        assert ("was lost" in error["message"], error["message"].count(" may ")) == (True, 1), error
        relay.thaw()
        result = await run_after_the_warning(client, session, "greet")
        assert (result["stdout"], result["cwd"], result["shell_restarted"]) == ("hi me\n", f"{server.home}/sub", True)
        assert (await client.run(session, "sleep 600", timeout_sec=0.1))["timed_out"]
        assert (await sleeper(server), process_alive(pid)) == (pid, True)
        await client.call("session_destroy", session_id=session)
        await eventually(lambda: not process_alive(pid))
    assert not (server.home / "after").exists()


@pytest.mark.parametrize("then", ["session_exec", "session_destroy"])
async def test_an_interrupt_that_a_lost_link_delayed_is_completed(quay, server, relay, break_link, then):
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host(port=relay.port)})
    async with quay.client() as client:
        session = await client.session(host="web")
        job = await client.run(session, f"{SLEEPER}; touch ~/after", wait_sec=0)
        pid = await sleeper(server)
        relay.freeze()
        relay.refuse()
        killing = asyncio.create_task(client.call("job_kill", job_id=job["job_id"]))
        break_link("freeze")
        assert (await killing)["error"] == "connection_failed"
        assert process_alive(pid)
        relay.cut()
        relay.refuse(False)
        relay.thaw()
        if then == "session_exec":
            assert (await run_after_the_warning(client, session, "true"))["exit_code"] == 0
        else:
            await client.call(then, session_id=session)
        await eventually(lambda: not process_alive(pid))
    assert not (server.home / "after").exists()


@pytest.mark.parametrize("tool", ["upload", "download"])
async def test_a_link_lost_in_a_transfer_leaves_the_old_file(quay, server, relay, tool):
    source, destination = (quay.work, server.home) if tool == "upload" else (server.home, quay.work)
    (source / "data").touch()
    os.truncate(source / "data", 4 << 30)
    (destination / "data").write_text("old")
    quay.configure("ssh", "transfers", approval_mode="auto", hosts={"web": server.host(port=relay.port)})
    async with quay.client() as client:
        moving = asyncio.create_task(
            client.call(tool, host="web", local_path="data", remote_path="data", overwrite=True)
        )
        await eventually(lambda: any(part.stat().st_size for part in destination.glob(".*.part")))
        relay.cut()
        message = (await moving)["message"]
        assert ("was lost" in message, "destination is unchanged" in message) == (True, True)
    assert (destination / "data").read_text() == "old"
    assert not list(destination.glob(".*.part"))


async def test_a_file_that_shrinks_in_a_download_fails_it(quay, server):
    (server.home / "log").touch()
    os.truncate(server.home / "log", 4 << 30)
    quay.configure("ssh", "transfers", approval_mode="auto", hosts={"web": server.host()})
    async with quay.client() as client:
        moving = asyncio.create_task(client.call("download", host="web", local_path="log", remote_path="log"))
        await eventually(lambda: any(part.stat().st_size for part in quay.work.glob(".*.part")))
        os.truncate(server.home / "log", 0)
        assert "shrank" in (await moving)["message"]
    assert os.listdir(quay.work) == []
