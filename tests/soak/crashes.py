"""SIGKILL in the middle of each thing that is stored.

Each crash is an async generator. Before its `yield` it kills the server; after it, it checks with the next one.
"""

import asyncio
import json
import os
import subprocess
import time
import tomllib
from contextlib import suppress

from soak.client import require
from support.stdio import SHELLQUAY

RESTORED_FILES = 600


async def kill_when(server, call, condition):
    call = asyncio.ensure_future(call)
    while not condition():
        require(not call.done(), f"the call ended before it could be cut short: {call.done() and call.result()}")
        await asyncio.sleep(0.001)
    server.process.kill()
    with suppress(ConnectionError):
        await call


async def during_a_command(rig, server):
    command = "echo once >> crashed; sleep 1"
    call = server.call("session_exec", session_id=await server.session(), command=command)
    await kill_when(server, call, (rig.work / "crashed").exists)
    server = yield
    (entry,) = (await server.call("history", limit=1))["entries"]
    require((entry["command"], entry["outcome"]) == (command, "unknown"), f"history has {entry}")
    require((rig.work / "crashed").read_text() == "once\n", "the command ran again")


async def during_a_download(rig, server):
    source, target = rig.work / "source", rig.work / "downloads/target"
    source.write_bytes(os.urandom(48 << 20))
    target.parent.mkdir()
    target.write_bytes(b"old")
    download = {"host": "ssh", "remote_path": str(source), "local_path": str(target), "overwrite": True}

    def under_way():
        return any(path.stat().st_size for path in target.parent.glob("*.part"))

    await kill_when(server, server.call("download", **download), under_way)
    require(target.read_bytes() in (b"old", source.read_bytes()), "the destination is neither old nor new")
    server = yield
    result = await server.call("download", **download)
    require(target.read_bytes() == source.read_bytes(), f"the next download: {result}")


async def during_a_restore(rig, server):
    workspace = rig.work / "workspace"
    workspace.mkdir()
    files = [workspace / f"{n:04}.txt" for n in range(RESTORED_FILES)]

    def write(version):
        for file in files:
            file.write_text(f"{version} {file.name}")

    def holds(version):
        return {each.name: each.read_text() for each in workspace.iterdir()} == {
            file.name: f"{version} {file.name}" for file in files
        }

    def under_way():
        with suppress(FileNotFoundError):
            return any(not file.read_text().startswith("new") for file in (files[0], files[-1]))
        return True

    write("old")
    session = await server.session(workspace=str(workspace), cwd=str(workspace))
    old = await server.call("session_checkpoint", session_id=session)
    require("checkpoint_id" in old, f"session_checkpoint: {old}")
    write("new")
    restore = server.call("session_restore", session_id=session, checkpoint_id=old["checkpoint_id"])
    await kill_when(server, restore, under_way)
    server = yield
    session = await server.session(workspace=str(workspace), cwd=str(workspace))
    listed = await server.call("session_checkpoints", session_id=session)
    undo = [each["id"] for each in listed.get("checkpoints", []) if each["id"] != old["checkpoint_id"]]
    require(len(undo) == 1, f"expected the checkpoint and the one from before the restore: {listed}")
    for version, checkpoint in (("new", undo[0]), ("old", old["checkpoint_id"])):
        # What the killed server started on the host may still be finishing.
        deadline = time.monotonic() + 30
        while True:
            result = await server.call("session_restore", session_id=session, checkpoint_id=checkpoint)
            if result.get("error") != "operation_conflict" or time.monotonic() > deadline:
                break
            await asyncio.sleep(0.5)
        require(holds(version), f"the {version} files did not come back: {result}")


CRASHES = [during_a_command, during_a_download, during_a_restore]


async def during_a_settings_write(rig):
    """The server never writes settings, so here it is `host add` that is killed. Return the tries that it took."""
    file = rig.home / ".shellquay/config.toml"
    for attempt in range(1, 11):
        before, name = tomllib.loads(file.read_text()), f"added{attempt}"
        caught = await asyncio.to_thread(_kill_at_first_write, rig, file, name)
        after = tomllib.loads(file.read_text())
        added = after["hosts"].pop(name, None)
        require(after == before, f"other settings changed: {after}")
        require(added is None or added.get("container") == "docker", f"half a host was added: {added}")
        if caught:
            break
    require(caught, "host add always ended before it could be killed")
    await rig.cli("host", "add", "after-the-crash", "--container", "docker", "--yes")
    require("after-the-crash" in json.dumps(tomllib.loads(file.read_text())), "the next host add wrote nothing")
    return attempt


def _kill_at_first_write(rig, file, name):
    def state():
        return file.stat().st_mtime_ns, sorted(file.parent.glob(f".{file.name}.*"))

    before, deadline = state(), time.monotonic() + 60
    argv = [*SHELLQUAY, "host", "add", name, "--container", "docker", "--yes"]
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    with subprocess.Popen(argv, env=rig.environment, **quiet) as process:
        while state() == before and process.poll() is None and time.monotonic() < deadline:
            time.sleep(0.0001)
        process.kill()
    return process.returncode < 0 and state() != before
