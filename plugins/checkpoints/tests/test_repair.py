"""Restores of a git folder that still exists, but has lost something."""

import pytest

pytestmark = pytest.mark.anyio


@pytest.fixture
async def ws(open_project):
    async with open_project(approval_mode="auto") as ws:
        ws.commit(ws.write("file", "pushed"))
        ws.git("branch", "ahead")
        ws.git("clone", "--quiet", "--bare", ".", "../origin.git")
        for branch in ("ahead", "experiment"):
            ws.git("update-ref", f"refs/heads/{branch}", ws.git("commit-tree", "-pHEAD", "-m", branch, "HEAD^{tree}"))
        for text in ("first", "second"):
            ws.write("file", text)
            ws.git("stash", "push", "--message", text)
        ws.write(".git/hooks/pre-push", "mine")
        yield ws


def unpushed(ws):
    return [ws.git("stash", "list"), ws.git("rev-parse", "experiment"), ws.read(".git/hooks/pre-push")]


@pytest.mark.parametrize("repaired_by", ["agent", "person"])
async def test_a_new_clone_gets_unpushed_work_back_and_keeps_its_own(ws, undo, repaired_by):
    before, ahead = unpushed(ws), ws.git("rev-parse", "ahead")
    first = (await ws.run("rm -rf .git file"))["checkpoint_id"]
    if repaired_by == "agent":
        await ws.run("git clone -q ../origin.git .")
    else:
        ws.git("init", "--quiet")
        ws.git("remote", "add", "--fetch", "origin", "../origin.git")
        ws.git("reset", "origin/ahead")
    ws.git("branch", "ahead", "origin/ahead")
    ws.commit(ws.write("new"))
    head = ws.git("rev-parse", "HEAD")
    assert (await undo(ws, "--yes", first))[0] == 0
    assert unpushed(ws) == before
    assert ws.git("rev-parse", "HEAD", "ahead~0", f"restored-{ahead[:12]}/ahead").split() == [
        head,
        ws.git("rev-parse", "origin/ahead"),
        ahead,
    ]
    ws.git("fsck", "--full")
    assert (await undo(ws, "--yes", first))[1] == "Nothing to undo.\n"


async def test_missing_files_come_back_but_deleted_branches_and_stashes_are_no_loss(ws, undo):
    before, config = unpushed(ws), ws.read(".git/config")
    for names in ("config hooks logs", "refs/stash"):
        await ws.run(f"(cd .git && rm -r {names})")
        assert (await undo(ws, "--yes"))[0] == 0
        assert (unpushed(ws), ws.read(".git/config")) == (before, config)
    first = (await ws.run("git branch -D experiment; git stash clear"))["checkpoint_id"]
    assert (await undo(ws, "--yes", first))[1] == "Nothing to undo.\n"


async def test_a_repository_that_the_person_started_anew_is_named(ws, undo):
    before = unpushed(ws)
    first = (await ws.run("rm -rf .git; git init -q"))["checkpoint_id"]
    ws.commit(ws.write("new"))
    _, _, said = await undo(ws, "--yes", first)
    assert ".git (someone else changed it)" in said
    assert f"--all {first}" in said
    await undo(ws, "--yes", "--all", first)
    assert unpushed(ws) == before
