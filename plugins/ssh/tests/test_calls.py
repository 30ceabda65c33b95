"""Load and faults, as a client meets them."""

import asyncio
import os

import pytest

from shellquay.testing import eventually

pytestmark = pytest.mark.anyio


async def test_64_first_calls_at_once_ask_once_and_all_succeed(quay, start_sshd, dot_ssh):
    server = start_sshd(shell="sh")
    (dot_ssh / "config").write_text(f"IdentityFile {server.key_path}\n")
    quay.configure("ssh", "approve", "classify")
    async with quay.client(answer=True, mode="legacy") as client:
        calls = (client.call("exec", host=server.address, command=f"sleep 1; echo {n}") for n in range(64))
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


@pytest.mark.parametrize("fault", ["cut", "freeze"])
async def test_a_command_on_a_lost_link_is_not_replayed(quay, server, relay, fault):
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host(port=relay.port, keepalive_sec=0.4)})
    async with quay.client() as client:
        session = await client.session(host="web")
        running = asyncio.create_task(client.run(session, "echo ran >>count; sleep 600"))
        await eventually((server.home / "count").exists)
        getattr(relay, fault)()
        error = await running
        assert error["error"] in ("connection_failed", "session_terminated")
        assert "was lost" in error["message"]
        relay.thaw()
        assert (await client.call("exec", host="web", command="cat count"))["stdout"] == "ran\n"


@pytest.mark.parametrize("tool", ["upload", "download"])
async def test_a_link_lost_in_a_transfer_leaves_the_old_file(quay, server, relay, tool):
    source, destination = (quay.work, server.home) if tool == "upload" else (server.home, quay.work)
    (source / "data").touch()
    os.truncate(source / "data", 4 << 30)
    (destination / "data").write_text("old")
    quay.configure("ssh", approval_mode="auto", hosts={"web": server.host(port=relay.port)})
    async with quay.client() as client:
        moving = asyncio.create_task(
            client.call(tool, host="web", local_path="data", remote_path="data", overwrite=True)
        )
        await eventually(lambda: any(part.stat().st_size for part in destination.glob(".*.part")))
        relay.cut()
        assert "was lost" in (await moving)["message"]
    assert (destination / "data").read_text() == "old"
    assert not list(destination.glob(".*.part"))
