"""Container names, approvals and failures."""

import asyncio
import json
import os
import shutil
import signal

import pytest
import tomlkit

from shellquay.testing import eventually
from shellquay_docker import engine as engine_module
from shellquay_docker.execution import Execution
from shellquay_docker.health import check_docker
from support.dockerd import docker_engine

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_unregistered_container_asks_once(quay, engine, box, mode):
    quay.configure("docker", "approve", "classify")
    identity = engine.docker("inspect", "-f", "{{.Id}}", box)
    async with quay.client(answer=True, mode=mode) as client:
        session = await client.session(container=box)
        assert (await client.run(session, "cat /etc/hostname"))["stdout"] == f"{identity[:12]}\n"
        await client.session(transport="docker", host=identity[:8])
        assert (await client.call("exec", host=f"docker:{box}", command="echo hi"))["stdout"] == "hi\n"
        assert {each["host"] for each in (await client.call("session_list"))["sessions"]} == {f"docker:{box}"}
    (prompt,) = client.prompts
    assert all(part in prompt for part in (box, identity[:12], "shellquay-busybox", "privileged"))


async def test_an_approval_is_for_one_container_and_a_refusal_starts_nothing(quay, engine):
    quay.configure("docker", "approve")
    name = engine.start_container()
    answers = [True, False]
    async with quay.client(answer=lambda prompt: answers.pop(0)) as client:
        await client.session(container=name)
        engine.docker("rm", "--force", name)
        engine.start_container(f"--volume={quay.work}:/shared", name=name)
        assert (await client.call("session_create", container=name))["error"] == "command_denied"
    assert str(quay.work) in client.prompts[1]
    assert engine.docker("inspect", "-f", "{{len .ExecIDs}}", name) == "0"


async def test_a_registered_container_keeps_its_policy_under_any_name(quay, engine, box, tmp_path):
    identity = engine.docker("inspect", "-f", "{{.Id}}", box)
    (tmp_path / "s").symlink_to(engine.socket)
    for keys in ({"container": box}, {"container": identity[:9], "engine": f"unix://{tmp_path}/s"}):
        db = {"transport": "docker", "approval_mode": "read-only", "user": "app", **keys}
        quay.configure("docker", "classify", approval_mode="auto", hosts={"db": db})
        async with quay.client() as client:
            for name in (box, identity, identity[:6]):
                session = await client.session(container=name)
                assert (await client.run(session, "whoami"))["stdout"] == "app\n"
                assert (await client.run(session, "touch /tmp/x"))["error"] == "command_denied"


async def test_unclear_names_are_refused(quay, engine, box):
    elsewhere = {"transport": "docker", "container": "other"}
    twice = {name: {"transport": "docker", "container": box} for name in ("one", "two")}
    quay.configure("docker", hosts=twice | {"other": elsewhere, box: elsewhere})
    async with quay.client() as client:
        for arguments in [
            {"container": box},
            {"host": "other", "container": box},
            {"host": box, "container": box},
            {"host": "docker:other", "container": box},
            {"transport": "docker"},
            {"container": "a/b"},
            {"container": ""},
        ]:
            assert (await client.call("session_create", **arguments))["error"] == "invalid_arguments"
        assert (await client.call("session_create", container="absent"))["error"] == "host_not_found"
        assert (await client.call("exec", host="bare-name", command="true"))["error"] == "host_not_found"
        await client.session(host="two", container=box)


async def test_each_failure_has_its_own_message(quay, engine, box, tmp_path):
    stopped, paused = engine.start_container(), engine.start_container()
    engine.docker("kill", stopped)
    engine.docker("pause", paused)
    bare = engine.start_container(image=engine.import_image("no-shell", without=["sh"]))
    expected = {
        "is stopped": ("connection_failed", {"container": stopped}),
        "is paused": ("connection_failed", {"container": paused}),
        "has no sh": ("unsupported_shell", {"container": bare}),
        "no container": ("host_not_found", {"container": "absent"}),
        "unable to find user": ("connection_failed", {"container": box, "user": "stranger"}),
        "is unreachable": ("connection_failed", {"container": box, "engine": f"unix://{tmp_path}/s"}),
    }
    hosts = {f"h{n}": {"transport": "docker", **keys} for n, (_, keys) in enumerate(expected.values())}
    quay.configure("docker", "transfers", approval_mode="auto", hosts=hosts)
    async with quay.client() as client:
        for host, (words, (code, _)) in zip(hosts, expected.items(), strict=True):
            for result in (
                await client.call("session_create", host=host),
                await client.call("download", host=host, remote_path="/etc/passwd", local_path="x"),
            ):
                assert (result["error"], words in result["message"]) == (code, True), result


async def test_doctor_fails_an_engine_only_where_a_host_needs_it(quay, register):
    async def statuses():
        runtime = quay.runtime()
        lines = await check_docker(runtime)
        await runtime.close()
        return [(line.status, "is unreachable" in line.message, bool(line.mend)) for line in lines]

    quay.configure("docker")
    assert await statuses() == [("warning", True, True)]
    register("db")
    assert await statuses() == [("failed", True, True)]


async def test_without_the_plugin_the_install_command_is_given(quay):
    quay.configure()
    async with quay.client() as client:
        result = await client.call("session_create", transport="docker")
    assert (result["error"], "plugins/docker" in result["message"]) == ("transport_not_installed", True)


async def test_its_argument_keeps_to_its_budget(quay):
    quay.configure("docker")
    async with quay.client() as client:
        (tool,) = (each for each in (await client.mcp.list_tools()).tools if each.name == "session_create")
    assert len(json.dumps({"container": tool.input_schema["properties"]["container"]}, separators=",:")) <= 130


async def _sleeping_job(client):
    session = await client.session(host="box")
    job = await client.run(session, "echo started; sleep 100", wait_sec=0)
    if not job["stdout"]:
        await client.call("job_wait", job_id=job["job_id"], pattern="started")
    return job["job_id"]


@pytest.mark.parametrize("how", [["stop"], ["rm", "--force"]], ids=str)
async def test_a_container_that_stops_under_a_command_says_so(quay, engine, register, how):
    name = engine.start_container()
    register(name)
    async with quay.client() as client:
        job = await _sleeping_job(client)
        await asyncio.to_thread(engine.docker, *how, name)
        result = await client.call("job_wait", job_id=job)
        assert f"Container {name} stopped" in result["message"]
        engine.docker("rm", "--force", name, check=False)
        engine.start_container(name=name)
        assert (await client.call("exec", host="box", command="echo back"))["stdout"] == "back\n"


async def test_a_frozen_or_dead_engine_is_reported_and_the_next_call_reconnects(quay, engine, register, monkeypatch):
    with docker_engine() as own:
        name = own.start_container()
        register(name, engine=own.url)
        monkeypatch.setattr(engine_module, "PING_INTERVAL_SEC", 0.1)
        async with quay.client() as client:
            job = await _sleeping_job(client)
            with monkeypatch.context() as patch:
                own.process.send_signal(signal.SIGSTOP)
                patch.setattr(engine_module, "REQUEST_TIMEOUT_SEC", 0.3)
                assert "did not answer" in (await client.call("job_wait", job_id=job, wait_sec=60))["message"]
            own.revive()
            job = await _sleeping_job(client)
            own.process.kill()
            own.process.wait()
            message = (await client.call("job_wait", job_id=job))["message"]
            assert (message.count(" may ") == 1, "is unreachable" in message) == (True, True)
            own.revive()
            own.docker("start", name)
            assert (await client.call("exec", host="box", command="echo back"))["stdout"] == "back\n"


async def test_many_sessions_at_once_leave_nothing_behind(quay, engine, register):
    name = engine.start_container()
    quay.configure("docker", approval_mode="auto", hosts={"box": {"transport": "docker", "container": name}})
    before = len(os.listdir("/proc/self/fd"))
    async with quay.client() as client:
        sessions = await asyncio.gather(*(client.session(host="box") for _ in range(20)))
        results = await asyncio.gather(*(client.run(each, f"echo {each}") for each in sessions))
        assert [result["stdout"].strip() for result in results] == sessions
    await eventually(lambda: len(engine.docker("top", name).splitlines()) == 3)
    await eventually(lambda: len(os.listdir("/proc/self/fd")) <= before)


async def test_a_full_disk_or_an_unwritable_folder_leaves_the_old_file(quay, engine, register):
    register(engine.start_container("--tmpfs=/small:size=64k,mode=1777"), user="app")
    (quay.work / "folder").mkdir()
    (quay.work / "folder/big").write_bytes(bytes(20 * 2**20))
    async with quay.client() as client:
        await client.call("exec", host="box", command="echo old >/small/big")
        for local, remote, cause in [
            ("folder/big", "/small/big", "No space left"),
            ("folder", "/small", "write"),
            ("folder/big", "/etc/passwd", "failed: can't create /etc/passwd: Permission denied"),
        ]:
            result = await client.call("upload", host="box", local_path=local, remote_path=remote, overwrite=True)
            assert (result["error"], cause in result["message"]) == ("transfer_failed", True), result
        assert (await client.call("exec", host="box", command="ls -A /small; cat /small/big"))["stdout"] == "big\nold\n"
        await client.call("exec", host="box", command="mkdir ~/d; : >~/d/closed; chmod 0 ~/d/closed")
        for remote in ("~/d", "~/d/closed"):
            result = await client.call("download", host="box", remote_path=remote, local_path="got")
            assert "Permission denied" in result["message"]
    assert os.listdir(quay.work) == ["folder"]


@pytest.mark.parametrize("remote", ["/tmp", "/tmp/huge"])
async def test_a_cancelled_download_ends_its_sender(quay, engine, register, remote):
    name = engine.start_container()
    register(name)
    engine.docker("exec", name, "truncate", "-s", "32G", "/tmp/huge")
    async with quay.client() as client:
        call = asyncio.ensure_future(client.call("download", host="box", remote_path=remote, local_path="got"))
        await eventually(lambda: os.listdir(quay.work))
        call.cancel()
        await eventually(lambda: len(engine.docker("top", name).splitlines()) == 3)


@pytest.mark.parametrize("load", ["upload", "download", "flood"])
async def test_a_timeout_fires_beside_a_transfer_or_a_flood(quay, engine, register, load):
    name = engine.start_container()
    register(name)
    (quay.work / "huge").touch()
    os.truncate(quay.work / "huge", 32 << 30)
    engine.docker("exec", name, "truncate", "-s", "32G", "/tmp/huge")
    tool, arguments, program = {
        "upload": ("upload", {"local_path": "huge", "remote_path": "/tmp/copy"}, "cat"),
        "download": ("download", {"local_path": "copy", "remote_path": "/tmp/huge"}, "cat"),
        "flood": ("exec", {"command": "/bin/busybox yes"}, "yes"),
    }[load]
    async with quay.client() as client:
        session = await client.session(host="box")
        idle = engine.docker("top", name).count(program)  # A session has two `cat` processes of its own.
        busy = asyncio.create_task(client.call(tool, host="box", **arguments))
        await eventually(lambda: engine.docker("top", name).count(program) > idle)
        assert (await client.run(session, "sleep 600", timeout_sec=0.1))["timed_out"]
        assert (busy.done(), "sleep 600" in engine.docker("top", name)) == (False, False)
        busy.cancel()
        await eventually(lambda: engine.docker("top", name).count(program) == idle)


async def test_a_download_that_loses_its_end_fails_though_its_sender_succeeded(
    quay, engine, box, register, monkeypatch
):
    register(box)
    read = Execution.read

    async def losing(execution):
        message = await read(execution)
        if message and b"lost" in message.data:
            while await read(execution):
                pass
            return None
        return message

    (quay.work / "got").write_text("old")
    async with quay.client() as client:
        await client.call("exec", host="box", command="{ seq 200000; echo lost; } >/tmp/cut")
        monkeypatch.setattr(Execution, "read", losing)
        result = await client.call("download", host="box", remote_path="/tmp/cut", local_path="got", overwrite=True)
    assert (result["error"], "end of the data was lost" in result["message"]) == ("transfer_failed", True)
    assert (os.listdir(quay.work), (quay.work / "got").read_text()) == (["got"], "old")


async def test_without_tar_single_files_still_transfer(quay, engine, register, own_programs):
    # Busybox's own shell would find its tar without a link.
    shell = ["--env=PATH=/bin", f"--volume={shutil.which('sh')}:/bin/sh:ro", *own_programs]
    register(engine.start_container(*shell, image=engine.import_image("no-tar", without=["sh", "tar"])))
    async with quay.client() as client:
        assert (await client.call("download", host="box", remote_path="etc/group", local_path="g"))["files"] == 1
        assert (
            "has no tar" in (await client.call("download", host="box", remote_path="/etc", local_path="e"))["message"]
        )
        assert "has no tar" in (await client.call("upload", host="box", remote_path="/new", local_path="."))["message"]
    runtime = quay.runtime()
    assert [line.status for line in await check_docker(runtime)] == ["ok", "warning"]
    await runtime.close()


def test_host_add_proves_the_container_and_pins_its_engine(quay, engine, box):
    quay.configure("docker")
    before = (quay.home / "config.toml").read_text()
    for bad in (["--container", "absent"], ["--container", box, "--user", "stranger"]):
        assert quay.cli("host", "add", "db", *bad).returncode == 1
    assert (quay.home / "config.toml").read_text() == before
    added = quay.cli("host", "add", "db", "--container", box, "--user", "app")
    assert added.returncode == 0, added.stderr
    written = tomlkit.parse((quay.home / "config.toml").read_text())["hosts"]["db"]
    assert written == {"transport": "docker", "container": box, "user": "app", "engine": engine.url}
