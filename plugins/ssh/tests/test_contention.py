"""Sessions beside transfers and floods of output, on a slow link."""

import asyncio
import os

import pytest

from shellquay import run_script
from shellquay.testing import Recorder, eventually

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("tool", ["upload", "download"])
async def test_a_transfer_holds_up_neither_commands_nor_timeouts(quay, server, relay, tool):
    source, destination = (quay.work, server.home) if tool == "upload" else (server.home, quay.work)
    (source / "data").touch()
    os.truncate(source / "data", 4 << 30)
    quay.configure("ssh", "transfers", approval_mode="auto", hosts={"web": server.host(port=relay.port)})
    async with quay.client() as client:
        session = await client.session(host="web")
        transfer = asyncio.create_task(client.call(tool, host="web", local_path="data", remote_path="data"))
        await eventually(lambda: any(part.stat().st_size for part in destination.glob(".*.part")))
        # At this rate, the data that a transfer keeps queued takes longer than core waits for an interrupt.
        relay.bytes_per_sec = 100_000
        result = await client.run(session, "sleep 600", timeout_sec=0.2)
        assert result.get("timed_out"), result
        assert "sleep" not in server.descendants().values()
        assert (await client.run(session, "echo next"))["stdout"] == "next\n"
        assert not transfer.done()
        relay.bytes_per_sec = None
        transfer.cancel()
        await eventually(lambda: not list(destination.glob(".*.part")))


@pytest.mark.parametrize("bashrc", ["", "echo hello", "exec dash"])
@pytest.mark.parametrize("config", ["", "MaxSessions 1"])
async def test_transfers_reuse_their_connection_and_replace_a_dead_one(quay, start_sshd, config, bashrc):
    server = start_sshd(config=config)
    (server.home / ".bashrc").write_text(bashrc)
    (quay.work / "file").write_text("sent")
    quay.configure("ssh", "transfers", approval_mode="auto", hosts={"web": server.host()})
    async with quay.client() as client:

        async def upload(name):
            assert (await client.call("upload", host="web", local_path="file", remote_path=name))["bytes"] == 4

        for name in "0123456789abc":
            await upload(name)
        assert config or server.log().count("Accepted publickey") == (3 if "echo" in bashrc else 2)
        await asyncio.gather(*map(upload, "def"))
        server.kill_connections()
        await eventually(lambda: not server.descendants())
        await upload("g")


@pytest.mark.parametrize("more_connections", [True, False])
async def test_new_channels_avoid_a_flooded_connection_if_they_can(server, relay, connect_host, more_connections):
    host, flood = await connect_host(server.host(port=relay.port)), Recorder()
    relay.bytes_per_sec = 2_000_000
    relay.refuse(not more_connections)
    where = 'echo "$SSH_CONNECTION"'
    await host.transport.open(host, ["sh", "-c", f"{where}; exec yes"], flood)
    await eventually(lambda: len(flood.output) > 500_000)
    assert flood.output.startswith((await run_script(host, where)).stdout) != more_connections
