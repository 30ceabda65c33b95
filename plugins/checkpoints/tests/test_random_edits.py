"""Random edits, restores and undoes, on GNU and busybox userlands and under bash."""

import json
import os
import random
import shutil

import pytest
import sh

pytestmark = pytest.mark.anyio

NAMES = ["a", "b", "-c", "d e", "f\ng", "*", os.fsdecode(b"\xff\x81")]


def edit(rng, root):
    path = root.joinpath(*(rng.choice(NAMES) for _ in range(rng.randint(1, 3))))
    for folder in reversed(path.relative_to(root).parents[:-1]):
        if (root / folder).is_symlink() or not (root / folder).is_dir():
            remove(root / folder)
            (root / folder).mkdir()
    action = rng.choice(["write", "write", "write", "chmod", "link", "remove", "folder", "move"])
    if action == "chmod":
        if path.exists() and not path.is_symlink():
            path.chmod(rng.choice([0o700, 0o755, 0o2770] if path.is_dir() else [0o600, 0o664, 0o750]))
    elif action == "move":
        source = root / rng.choice(NAMES)
        if os.path.lexists(source) and not path.is_relative_to(source):
            remove(path)
            source.rename(path)
    else:
        if action != "write" or path.is_symlink() or path.is_dir():
            remove(path)
        if action == "write":
            path.write_bytes(rng.randbytes(rng.choice([0, 4, 4])))
        elif action == "link":
            path.symlink_to(rng.choice([*NAMES, "."]))
        elif action == "folder":
            path.mkdir()


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def assert_equal_except_empty_folders(tree, expected):
    assert {path: tree.get(path) for path in expected} == expected
    assert [path for path, (*_, content) in tree.items() if path not in expected and content is not None] == []


@pytest.fixture(params=["gnu", "busybox", "bash"])
def userland(request, tmp_path, monkeypatch):
    if request.param == "gnu":
        return request.param
    if not (program := shutil.which(request.param)):
        pytest.skip(f"{request.param} is not installed")
    applets = ["sh"]
    if request.param == "busybox":
        applets = sh.Command(program)("--list", _tty_out=False).split()
    for applet in applets:
        (tmp_path / applet).symlink_to(program)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    return request.param


async def test_every_restore_and_undo_gives_the_tree_that_was_saved(open_workspace, userland):
    rng = random.Random(userland + os.environ.get("TEST_SEED", ""))
    async with open_workspace() as ws:
        saved = [(await ws.save(), ws.tree())]
        for _ in range(8):
            for _ in range(rng.randint(1, 12)):
                edit(rng, ws.root)
            before = ws.tree()
            if rng.random() < 0.4:
                saved.append((await ws.save(), before))
                continue
            checkpoint, tree = rng.choice(saved)
            result = await ws.restore(checkpoint)
            assert_equal_except_empty_folders(ws.tree(), tree)
            assert "left_alone" not in result
            saved.append((result["undo_checkpoint_id"], before))
            if rng.random() < 0.5:
                await ws.restore(result["undo_checkpoint_id"])
                assert_equal_except_empty_folders(ws.tree(), before)


@pytest.mark.parametrize("userland", ["busybox"], indirect=True)
async def test_undo_keeps_every_file_that_the_person_changed_last(open_workspace, userland, undo):
    def files(tree):
        return {path: entry for path, entry in tree.items() if entry[-1] is not None and not path.startswith(".git/")}

    def edit_and_compare():
        before = files(ws.tree())
        for _ in range(rng.randint(1, 6)):
            edit(rng, ws.root)
        after = files(ws.tree())
        return {path: after.get(path) for path in {*before, *after} if before.get(path) != after.get(path)}

    rng = random.Random(userland + os.environ.get("TEST_SEED", ""))
    async with open_workspace("approve") as ws:
        ws.commit(ws.write(".gitignore", "a\n"))
        for _ in range(15):
            edit(rng, ws.root)
        first, expected, persons = await ws.save(), files(ws.tree()), {}
        for _ in range(3):
            job = await ws.run("sleep 600", background=True)
            agents = edit_and_compare()
            persons = {path: entry for path, entry in persons.items() if path not in agents}
            await ws.client.call("job_kill", job_id=job["job_id"])
            await ws.client.call("job_wait", job_id=job["job_id"])
            changed = edit_and_compare()
            persons |= changed
            expected |= changed
        await ws.run("rm -rf .git")
    assert "failed" not in json.loads((await undo(ws, first, "--yes", "--json"))[1])
    now = files(ws.tree())
    assert {path: now.get(path) for path in persons} == persons
    # Only a subset, because a file can't come back where the person has since put a folder.
    assert {path: entry[-1] for path, entry in now.items()}.items() <= {
        (path, entry[-1]) for path, entry in expected.items() if entry
    }
    assert ws.git("log", "--format=%s") == "work"
