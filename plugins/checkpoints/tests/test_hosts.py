"""Checkpoints over a real sshd, as a user without privileges, and in real containers."""

import os

import pytest

from support.dockerd import docker_engine, docker_missing
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.anyio

DESCRIBE_TREE = "find . -exec stat -c '%n %f %u %g' {} + | sort; find . -type f | sort | xargs cat"


@pytest.fixture(scope="module")
def server():
    if reason := why_unavailable():
        pytest.skip(reason)
    with sshd(ordinary_user=True) as running:
        yield running


@pytest.fixture(scope="module")
def engine():
    if reason := docker_missing():
        pytest.skip(reason)
    with docker_engine() as running:
        yield running


@pytest.fixture
def container(quay, engine, monkeypatch):
    def register(*options):
        monkeypatch.delenv("DOCKER_CONTEXT", raising=False)
        monkeypatch.setenv("DOCKER_HOST", engine.url)
        host = {"transport": "docker", "container": engine.start_container(*options)}
        quay.configure("docker", "checkpoints", approval_mode="auto", hosts={"far": host})

    return register


@pytest.fixture
def login(quay, server):
    quay.configure("ssh", "checkpoints", approval_mode="auto", hosts={"far": server.host()})


async def scratch_session(client, setup):
    made = await client.call("exec", host="far", command=f'cd "$(mktemp -d ~/b.XXXXXX)" && {setup} && pwd')
    folder = made["stdout"].strip()
    assert "/b." in folder, made
    return await client.session(host="far", cwd=folder, workspace=folder)


async def damage_and_restore(client, setup, damage):
    session = await scratch_session(client, setup)
    before = await client.run(session, DESCRIBE_TREE)
    assert (await client.run(session, damage))["exit_code"] == 0
    after = await client.run(session, DESCRIBE_TREE)
    result = await client.call("session_restore", session_id=session, checkpoint_id=before["checkpoint_id"])
    assert (await client.run(session, DESCRIBE_TREE))["stdout"] == before["stdout"] != after["stdout"], result
    await client.call("session_restore", session_id=session, checkpoint_id=result["undo_checkpoint_id"])
    assert (await client.run(session, DESCRIBE_TREE))["stdout"] == after["stdout"]


async def test_restore_over_ssh_with_read_only_folders(quay, login):
    setup = "mkdir -p a/b && echo old >a/b/f && chmod 400 a/b/f && chmod 500 a/b a ."
    async with quay.client() as client:
        await damage_and_restore(client, setup, "chmod -R u+w . && echo new >a/b/f && echo x >a/g && chmod -R u-w .")


async def test_unreadable_paths_are_left_unchanged(quay, login):
    setup = "mkdir then now && for f in then/f now/f f-then f-now; do echo old >$f; done && chmod 0 then f-then"
    async with quay.client() as client:
        session = await scratch_session(client, setup)
        swap = "chmod 700 then f-then; for f in then/f now/f f-then f-now; do echo new >$f; done; chmod 0 now f-now"
        saved = await client.run(session, swap)
        assert saved["not_saved"] == ["f-then (can't be read)", "then (can't be read)"]
        result = await client.call("session_restore", session_id=session, checkpoint_id=saved["checkpoint_id"])
        assert (result["files_changed"], "failed" in result) == (0, False)
        assert [line.split()[0] for line in result["left_alone"]] == ["f-now", "f-then", "now", "then", "then/f"]
        shown = await client.run(session, "chmod 700 *; cat then/f now/f f-then f-now")
        assert shown["stdout"] == "new\n" * 4


async def test_owners_are_restored_in_a_container(quay, container):
    container(*(f"--volume={path}:{path}:ro" for path in ("/usr", "/lib", "/lib64") if os.path.exists(path)))
    setup = "mkdir d && echo old >d/f && ln -s f d/l && chmod 600 d/f && chown -hR 1234:567 d"
    async with quay.client() as client:
        await damage_and_restore(client, setup, "rm -r d && echo new >d")


async def test_without_git_commands_still_run(quay, container):
    container()
    async with quay.client() as client:
        created = await client.call("session_create", host="far", workspace="/tmp")
        ran = await client.run(created["session_id"], "echo ran")
        assert ran["stdout"] == "ran\n"
        assert "apk add git" in created["checkpoint_error"] == ran["checkpoint_error"]
        for tool in ("session_checkpoint", "session_checkpoints", "session_restore"):
            result = await client.call(tool, session_id=created["session_id"])
            assert (result["error"], "apk add git" in result["message"]) == ("checkpoint_unavailable", True)


@pytest.mark.parametrize("transport", ["ssh", "docker"])
async def test_undo_brings_back_a_deleted_repository_on_another_host(quay, request, transport):
    if transport == "ssh":
        request.getfixturevalue("login")
    else:
        mounts = (f"--volume={path}:{path}:ro" for path in ("/usr", "/lib", "/lib64") if os.path.exists(path))
        request.getfixturevalue("container")(*mounts)
    setup = (
        "git init -q && echo work >f && git add f && git -c user.name=t -c user.email=t@localhost commit -qm unpushed"
    )
    async with quay.client() as client:
        made = await client.call("exec", host="far", command=f'cd "$(mktemp -d ~/b.XXXXXX)" && {setup} && pwd')
        folder = made["stdout"].strip()
        assert "/b." in folder, made
        assert "checkpoint_id" in await client.call("exec", host="far", cwd=folder, command=f"rm -rf {folder}")
        ran = quay.cli("undo", "--host", "far", "--dir", folder, "--yes")
        assert ran.returncode == 0, ran.stderr
        shown = await client.call("exec", host="far", cwd=folder, command="cat f; git log --format=%s")
        assert shown["stdout"] == "work\nunpushed\n"
