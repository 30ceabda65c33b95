"""What a checkpoint holds: tracked and ignored files, large files, and the repository's history."""

import os
import shutil

import pytest

pytestmark = pytest.mark.anyio

OVER_1_MB = "x" * (1024 * 1024 + 1)


@pytest.mark.parametrize("role", ["development", "server"])
async def test_what_people_would_miss_is_covered(open_workspace, role):
    tracked = ["build/rules.mk", "venv/lib/notes", "a/target/b/c", "forced.log", "test.pem", "large.log"]
    untracked = ["src/build/new.py", "large.csv"]
    ignored = [".env", "deploy/id_rsa", "logs/today.log"]
    never = ["node_modules/left/index.js", "venv/lib/other", "a/target/b/out.o", "env/site-packages/x", "logs/big.log"]
    async with open_workspace(settings={"host_role": role}) as ws:
        ws.write(".gitignore", "/build/\ntarget/\n*.log\n.env\ndeploy/\n")
        names = [*tracked, *untracked, *ignored, *never]
        for name in names:
            ws.write(name, OVER_1_MB if "large" in name or "big" in name else "old", 0o640)
        ws.commit(*tracked)
        checkpoint, then = await ws.save(), ws.tree()
        assert await ws.save() == checkpoint
        for name in names:
            ws.write(name, "new", 0o600)
        await ws.restore(checkpoint)
        now = ws.tree()
    assert [name for name in names if now[name] == then[name]] == tracked + untracked + ignored * (role != "server")


async def test_a_file_is_covered_from_when_git_tracks_it(open_workspace):
    async with open_workspace() as ws:
        ws.commit(ws.write("readme"))
        ws.write("node_modules/patched/index.js", "mine")
        before = await ws.save()
        ws.git("add", "node_modules")
        tracked = await ws.save()
        shutil.rmtree(ws.root / "node_modules")
        await ws.restore(tracked)
        assert (await ws.restore(before))["deleted"] == []
        assert ws.read("node_modules/patched/index.js") == "mine"


async def test_a_sessions_ignores_also_exclude_tracked_files(open_workspace):
    async with open_workspace(checkpoint_ignores=["*.bin"]) as ws:
        ws.commit(ws.write("venv/a.bin", "old"), ws.write("venv/b", "old"))
        checkpoint = await ws.save()
        shutil.rmtree(ws.root / "venv")
        assert (await ws.restore(checkpoint))["written"] == ["venv/b"]


async def test_the_repositorys_configuration_starts_no_program(open_workspace, tmp_path):
    async with open_workspace(settings={"checkpoint_max_snapshot_mb": 0.001}) as ws:
        ws.commit(ws.write("file", "x" * 2000), ws.write(".gitattributes", "* filter=x\n"))
        for key in ("core.fsmonitor", "filter.x.clean"):
            ws.git("config", key, f"touch {tmp_path}/ran")
        ws.write("file", "y" * 2000)
        await ws.restore(await ws.save())
    assert os.listdir(tmp_path) == []


async def test_a_data_set_of_ignored_files_is_left_out_whole(open_workspace, monkeypatch):
    monkeypatch.setattr("shellquay_checkpoints.selection.MAX_NEW_IGNORED_FILES", 10)
    async with open_workspace() as ws:
        ws.write(".gitignore", "data/\n")
        for name in ("data/notes", *(f"data/images/{number % 3}/{number}" for number in range(30))):
            ws.write(name, "old")
        saved = await ws.call("session_checkpoint")
        assert saved["not_saved"] == ["data/images (has too many ignored files)"]
        ws.write("data/images/later")
        ws.write("data/notes", "new")
        result = await ws.restore(saved["checkpoint_id"])
    assert (result["written"], result["deleted"]) == (["data/notes"], [])


async def test_large_files_are_reflinked_where_the_file_system_can(open_workspace, shim):
    shim("cp", '[ "$1" != --reflink=always ] || shift')
    async with open_workspace(settings={"checkpoint_max_file_mb": 0.001}) as ws:
        ws.write("data/model", "1" * 2000, 0o640)
        ws.write("other", "2" * 2000)
        saved, then = await ws.call("session_checkpoint"), ws.tree()
        assert "not_saved" not in saved
        shutil.rmtree(ws.root / "data")
        ws.write("other", "3" * 2000)
        now = ws.tree()
        result = await ws.restore()
        assert ws.tree() == then
        await ws.restore(result["undo_checkpoint_id"])
        assert ws.tree() == now


async def test_old_reflinks_make_room_before_any_checkpoint_does(open_workspace, shim):
    shim("cp", '[ "$1" != --reflink=always ] || shift')
    async with open_workspace(settings={"checkpoint_max_file_mb": 0.5, "checkpoint_max_total_mb": 1}) as ws:
        ids = []
        for number in "1234":
            ws.write("large", number * 2_000_000)
            ws.write("small", number)
            ids.append((await ws.run("true"))["checkpoint_id"])
        assert (await ws.restore(ids[2], dry_run=True))["written"] == ["large", "small"]
        result = await ws.restore(ids[0])
    assert (result["written"], result["left_alone"]) == (["small"], ["large (its large copy was deleted to make room)"])


@pytest.mark.parametrize(
    ("accident", "links"), [("rm -rf .git", False), ("rm -rf .git/objects/*; git init", True), ('rm -rf "$PWD"', True)]
)
async def test_unpushed_commits_and_stashes_survive_the_loss_of_git(open_workspace, shim, accident, links):
    if not links:
        shim("ln", "exit 1")
    async with open_workspace() as ws:
        ws.commit(ws.write("file", "first"))
        await ws.save()
        ws.git("gc", "--quiet")
        ws.commit(ws.write("file", "second"))
        ws.git("branch", "objects/idea")
        ws.write("file", "stashed")
        ws.git("stash")
        ws.git("add", ws.write("staged", "staged"))
        before = [ws.git("log", "--all"), ws.git("status", "--short")]
        await ws.run(accident)
        assert (await ws.restore())["repositories"] == [f"{ws.root}/.git"]
        assert [ws.git("log", "--all"), ws.git("status", "--short")] == before
        assert (ws.git("show", "stash:file"), ws.git("show", "objects/idea:file")) == ("stashed", "second")
        ws.git("fsck", "--full")
        assert (await ws.call("session_restore"))["files_changed"] == 0


async def test_submodules_and_linked_work_trees_come_back(open_workspace, quay):
    (main := quay.work / "main").mkdir()
    async with open_workspace(root=main) as ws:
        ws.commit(ws.write("venv/tracked", "code"))
        ws.git("clone", "--quiet", ".", "../library")
        ws.git("submodule", "add", "../library", "lib")
        ws.git("worktree", "add", "--quiet", "../linked")
        linked = type(ws)(ws.client, await ws.client.session(workspace="linked"), quay.work / "linked")
        for each, folder in ((ws, "lib"), (linked, ".")):
            checkpoint, log = await each.save(), each.git("log", folder=folder)
            shutil.rmtree(each.root)
            await each.restore(checkpoint)
            assert (each.git("log", folder=folder), each.git("status", "--short", folder=folder)) == (log, "")


async def test_build_names_mean_nothing_in_an_ignored_folder(open_workspace):
    saved = ["data/target/labels.csv", "data/a/build/b/c", "keys/dist/signing.p12"]
    never = ["data/__pycache__/a", "data/target/node_modules/a", "data/target/a.tmp", "build/dist/a", "src/build/a"]
    async with open_workspace(checkpoint_ignores=["*.tmp"]) as ws:
        ws.write(".gitignore", "data/\nkeys/*\nbuild/\n")
        ws.commit(ws.write("build/tracked"))
        for name in (*saved, *never):
            ws.write(name, "old")
        ws.write("data/target/large", OVER_1_MB)
        first = await ws.save()
        assert await ws.save() == first
        ws.write("data/dist/later", "old")
        checkpoint = await ws.save()
        for name in (*saved, *never, "data/dist/later"):
            ws.write(name, "new")
        result = await ws.restore(checkpoint)
    assert (result["written"], result["deleted"]) == (sorted([*saved, "data/dist/later"]), [])
