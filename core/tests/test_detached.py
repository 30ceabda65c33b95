"""Detached jobs, beyond what the transport contract covers."""

import json
import os
import signal
import stat
import time

import pytest

from shellquay import Client, Principal
from shellquay.gateway import Dispatcher
from shellquay.sessions.detached import folder
from shellquay.testing import eventually, process_alive, untagged
from support.stdio import StdioServer

pytestmark = pytest.mark.anyio
WAITS = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture(autouse=True)
def settings(quay):
    quay.configure("local", "classify", "redact", "audit", approval_mode="auto")


def folder_of(quay, job):
    return quay.home / "jobs" / job["job_id"]


async def pid_in(file):
    return int(await eventually(lambda: file.exists() and file.read_text()))


async def test_after_a_killed_server_the_next_masks_the_output_and_audits_the_result_once(quay):
    with StdioServer() as server:
        session = server.call("session_create")["session_id"]
        server.call("session_exec", session_id=session, command="DB_PASSWORD=$(echo x9Lq2 Vw7zK | tr -d ' ')")
        command = f"""API_TOKEN=$(echo Pm4t8 Zr1cW | tr -d ' '); {WAITS}; echo "$DB_PASSWORD" "$API_TOKEN"; exit 3"""
        job = server.call("session_exec", session_id=session, command=command, detach=True)
        server.process.kill()
    (quay.work / "go").touch()
    for _ in range(2):
        async with quay.client() as client:
            end = await client.call("job_wait", job_id=job["job_id"])
    assert (untagged(end["stdout"]), end["exit_code"]) == (
        "[quay-redacted:known-value] [quay-redacted:known-value]\n",
        3,
    )
    logged = [json.loads(line) for file in quay.home.glob("audit/*.jsonl") for line in file.read_text().splitlines()]
    intent, result = [each for each in logged if "until" in each.get("command", "")]
    assert (result["id"], result["outcome"], result["exit_code"]) == (intent["id"], "failed", 3)
    assert quay.cli("audit", "verify").returncode == 0


async def test_its_files_are_private_and_its_output_is_bounded(quay, monkeypatch):
    monkeypatch.setattr(folder, "SEGMENT_BYTES", 100_000)
    async with quay.client() as client:
        job = await client.call("exec", command="umask; seq 6000000; : >printed", detach=True)
        expected = (await client.call("exec", command="umask"))["stdout"]
    await eventually((folder_of(quay, job) / "closed").exists)
    files = [folder_of(quay, job), *folder_of(quay, job).iterdir(), *(quay.home / "detached").iterdir()]
    assert [file for file in files if stat.S_IMODE(file.stat().st_mode) & 0o077] == []
    assert sum(file.stat().st_size for file in files) < 13 * 2**20
    async with quay.client() as client:
        end = await client.call("job_wait", job_id=job["job_id"])
        gap = await client.call("fetch_output", output_ref=end["stdout_meta"]["output_ref"], grep="not kept")
    assert (end["stdout"].startswith(f"{expected}1\n2\n"), end["stdout"].endswith("\n6000000\n")) == (True, True)
    assert "bytes were not kept" in gap["chunk"]


async def test_its_timeout_applies_with_no_server(quay):
    async with quay.client() as client:
        command = """sh -c 'trap "" TERM; echo $$ >pid; sleep 100'; : >after"""
        job = await client.call("exec", command=command, detach=True, timeout_sec=1)
    pid = await pid_in(quay.work / "pid")
    await eventually(lambda: not process_alive(pid))
    async with quay.client() as client:
        end = await client.call("job_wait", job_id=job["job_id"])
    assert (end["exit_code"], end["timed_out"], (quay.work / "after").exists()) == (124, True, False)


async def test_one_whose_processes_vanished_is_no_success(quay):
    async with quay.client() as client:
        job = await client.call("exec", command="echo $$ >pid; echo begun; sleep 100", detach=True)
    os.killpg(os.getpgid(await pid_in(quay.work / "pid")), signal.SIGKILL)
    async with quay.client() as client:
        end = await client.call("job_wait", job_id=job["job_id"])
    assert (end["error"], "exit_code" in end) == ("session_terminated", False)


async def test_finished_ones_are_cleared_after_a_week(quay):
    async with quay.client() as client:
        old, unseen, running = [await client.call("exec", command=each, detach=True) for each in (":", ":", WAITS)]
        for job in (old, unseen):
            await client.call("job_wait", job_id=job["job_id"])
    long_ago = (time.time() - 7.1 * 86_400,) * 2
    os.utime(quay.home / f"detached/{old['job_id']}.ended", long_ago)
    for file in (*folder_of(quay, unseen).iterdir(), *folder_of(quay, running).iterdir()):
        os.utime(file, long_ago)
    async with quay.client() as client:
        assert old["job_id"] not in json.dumps(await client.call("session_list"))
        await client.call("exec", command=": >go", detach=True)
        assert [folder_of(quay, job).exists() for job in (old, unseen, running)] == [False, False, True]
        assert (await client.call("job_wait", job_id=old["job_id"]))["error"] == "job_not_found"


async def test_a_grant_can_neither_start_nor_see_one(quay):
    runtime = quay.runtime()
    dispatcher, guest = Dispatcher(runtime, runtime.tools), Principal("grant_1", remote=True)
    refused = await dispatcher.call("exec", {"command": ": >ran", "detach": True}, guest, Client())
    job = await dispatcher.call("exec", {"command": "true", "detach": True}, Principal(), Client())
    hidden = await dispatcher.call("job_wait", {"job_id": job["job_id"]}, guest, Client())
    listed = await dispatcher.call("session_list", {}, guest, Client())
    await runtime.close()
    assert (refused["error"], hidden["error"], listed["jobs"]) == ("command_denied", "job_not_found", [])
    assert not (quay.work / "ran").exists()


async def test_what_it_leaves_in_the_background_is_part_of_it(quay):
    async with quay.client() as client:
        job = await client.call("exec", command=f"({WAITS}; echo late; exec sleep 100) & echo $! >pid", detach=True)
        pid = await pid_in(quay.work / "pid")
        await eventually((folder_of(quay, job) / "code").exists)
        (quay.work / "go").touch()
        seen = await client.call("job_wait", job_id=job["job_id"], pattern="late")
        assert (seen["stdout"], seen["running"], "exit code 0" in seen["hint"]) == ("late\n", True, True)
        await client.call("job_kill", job_id=job["job_id"])
    assert not process_alive(pid)
