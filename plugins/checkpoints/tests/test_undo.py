"""`shellquay undo`, and checkpoints in sessions that were given no workspace."""

import json
import os
import pty
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from shellquay import QuayError
from shellquay.testing import eventually

pytestmark = pytest.mark.anyio

AUTO = {"approval_mode": "auto"}


async def test_undo_shows_asks_restores_and_can_be_reversed(open_project, quay, undo):
    async with open_project(**AUTO) as ws:
        ws.write("notes", "mine\n")
        await ws.run("touch notes")
        checkpoint = (await ws.run("echo oops >notes"))["checkpoint_id"]
        await ws.run("touch notes")
    listed = json.loads((await undo(ws, "--list", "--json"))[1])["checkpoints"][1]
    assert (listed["id"], listed["command"], listed["session_id"]) == (checkpoint, "echo oops >notes", ws.session)
    assert "-oops\n+mine" in (await undo(ws, "--diff"))[1]
    status, _, said = await undo(ws)
    assert (status, "Give --yes" in said, ws.read("notes")) == (2, True, "oops\n")

    for answer, status, text in ((b"n\n", 1, "oops\n"), (b"y\n", 0, "mine\n")):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        ran = subprocess.run(quay.argv("undo"), cwd=ws.root, stdin=terminal, capture_output=True, text=True)
        os.close(keyboard), os.close(terminal)
        assert (ran.returncode, ws.read("notes")) == (status, text), ran.stderr
        assert all(part in ran.stderr for part in (ws.session, "echo oops >notes", "+mine", "[y/N]"))
    assert (await undo(ws, "--yes"))[1] == "Nothing to undo.\n"
    await undo(ws, "--yes", *ran.stdout.splitlines()[-1].split()[2:])
    assert ws.read("notes") == "oops\n"
    entries = json.loads(quay.cli("history", "--json").stdout)["entries"]
    assert [each["outcome"] for each in entries if each["tool"] == "session_restore"].count("ok") == 2


async def test_only_agents_changes_are_reversed(open_project, undo):
    async with open_project(**AUTO) as ws:
        for name in ("agents", "persons", "both", "deleted-later", "removed", "mode"):
            ws.write(name, "old")
        first = (await ws.run("echo agent | tee agents both; mkdir new; touch new/agents"))["checkpoint_id"]
        for name in ("persons", "both", "deleted-later", "new/persons"):
            ws.write(name, "person")
        (ws.root / "removed").unlink()
        (ws.root / "mode").chmod(0o600)
        await ws.run("rm deleted-later")
    ws.write("last", "person")
    result = json.loads((await undo(ws, first, "--yes", "--json"))[1])
    assert (result["written"], result["deleted"]) == (["agents", "deleted-later"], ["new/agents"])
    assert [ws.read(name) for name in ("persons", "both", "deleted-later", "new/persons", "last")] == ["person"] * 5
    assert {"both", "last", "mode", "persons", "removed"} <= {line.split()[0] for line in result["left_alone"]}
    await undo(ws, "--yes", "--all", first, "--", "both")
    assert (ws.read("both"), ws.read("persons")) == ("old", "person")
    await undo(ws, "--yes", "--all", first)
    assert sorted(os.listdir(ws.root)) == ["agents", "both", "deleted-later", "mode", "persons", "removed"]


async def test_the_default_passes_over_checkpoints_after_which_agents_changed_nothing(open_project, undo):
    async with open_project(**AUTO) as ws:
        for name in ("a", "b", "c"):
            ws.write(name, "old")
        await ws.run("rm a b")
        await ws.run("rm c")
        await ws.run("mkdir -p .")
    ws.write("persons")
    for paths, expected in (((), "c"), (("--", "a"), "ac"), (("--", "b"), "abc"), (("--", "b"), "abc")):
        await undo(ws, "--yes", *paths)
        assert sorted(os.listdir(ws.root)) == [*expected, "persons"]


@pytest.mark.parametrize("role", ["development", "server"])
async def test_a_second_restore_does_nothing(open_workspace, role):
    async with open_workspace(settings={"host_role": role}) as ws:
        await ws.run("echo data/ >> .gitignore; mkdir data; date > data/f")
        await ws.restore()
        after = ws.tree()
        assert (await ws.call("session_restore"))["files_changed"] == 0
        assert ws.tree() == after


@pytest.mark.parametrize("how", ["job", "leftover", "other server", "unsaved session", "outer workspace"])
async def test_overlapping_commands_hide_no_change(open_project, undo, quay, how):
    script = f"until [ -e {quay.work}/go ]; do sleep 0.02; done; echo agent >file"
    async with open_project(**AUTO) as ws, open_project(**AUTO) as other:
        ws.write("file", "old")
        arguments = {"unsaved session": {"auto_snapshot": False}, "outer workspace": {"workspace": str(quay.work)}}
        client = other.client if how == "other server" else ws.client
        runner = type(ws)(client, await client.session(cwd=str(ws.root), **arguments.get(how, {})), ws.root)
        job = await (runner.run(f"({script}) &") if how == "leftover" else runner.run(script, background=True))
        first = (await ws.run("touch two"))["checkpoint_id"]
        (quay.work / "go").touch()
        await runner.client.call("job_wait", job_id=job["job_id"])
        await ws.run("touch three")
        await undo(ws, "--yes", first)
        assert (os.listdir(ws.root), ws.read("file")) == (["file"], "old")


async def test_every_change_counts_until_a_killed_servers_command_is_noticed(open_project, undo, quay):
    async with open_project(**AUTO) as ws:
        first = (await ws.run("mkdir -p ."))["checkpoint_id"]
        command = quay.argv("run", "--cwd", str(ws.root), "touch started; sleep 60")
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as server:
            await eventually((ws.root / "started").exists)
            server.kill()
        ws.write("unknown")
        await ws.run("touch agents")
        ws.write("persons")
    await undo(ws, "--yes", first)
    assert os.listdir(ws.root) == ["persons"]


async def test_a_live_database_is_left_unless_named_and_a_moved_head_is_reported(open_project, undo):
    async with open_project(**AUTO) as ws:
        ws.commit(ws.write("code", "old"))
        with closing(sqlite3.connect(ws.root / "app.db", isolation_level=None)) as database:
            database.execute("create table t (x)")
            before = (ws.root / "app.db").read_bytes()
            insert = (
                "import sqlite3; sqlite3.connect('app.db', isolation_level=None).execute('insert into t values (1)')"
            )
            commit = "git -c user.name=t -c user.email=t@localhost commit -qm new code"
            first = (await ws.run(f'{sys.executable} -c "{insert}"; echo new >code; {commit}'))["checkpoint_id"]
            _, _, said = await undo(ws, "--yes")
            assert "HEAD has moved" in said
            assert "app.db (it belongs to a database" in said
            assert (ws.read("code"), database.execute("select * from t").fetchall()) == ("old", [(1,)])
            await undo(ws, "--yes", first, "--", "app.db")
    assert (ws.root / "app.db").read_bytes() == before


async def test_the_session_tools_find_a_deleted_project(open_project):
    async with open_project(**AUTO) as ws:
        ws.commit(ws.write("src/code", "work"))
        await ws.run("cd src")
        manual = await ws.save()
        await ws.run(f"rm -rf {ws.root}")
        assert manual in await ws.ids()
        await ws.restore()
        assert (ws.read("src/code"), ws.git("status", "--short")) == ("work", "")


async def test_undo_works_from_inside_a_deleted_folder(open_project, quay):
    async with open_project(**AUTO) as ws:
        ws.write("code", "work")
        os.chdir(ws.root)
        await ws.client.call("exec", command=f"rm -rf {ws.root}", cwd=str(ws.root))
    ran = quay.cli("undo", "--yes", env={"PWD": str(ws.root)})
    assert (ran.returncode, ws.read("code")) == (0, "work"), ran.stderr


async def test_an_agents_command_cannot_approve_it_and_fences_hold(open_workspace, quay, undo):
    async with open_workspace() as ws:
        await ws.run("touch file")
        for option in ("", "--free"):
            ran = await ws.run(f"{' '.join(quay.argv('undo'))} --yes {option}")
            assert (ran["exit_code"], "your own terminal" in ran["stderr"]) == (1, True), ran
    quay.configure("local", "checkpoints", "approve", deny=["session_restore"])
    with pytest.raises(QuayError, match="deny list"):
        await undo(ws, "--yes")
    assert os.listdir(ws.root) == ["file"]


async def test_wrong_usage_is_explained(open_project, undo):
    async with open_project(**AUTO) as ws:
        with pytest.raises(QuayError, match="No checkpoint covers"):
            await undo(ws)
        await ws.run("touch file")
    assert [(await undo(ws, *argv))[0] for argv in (["--list", "--free"], ["--list", "1"], ["1", "2"])] == [2] * 3
    with pytest.raises(QuayError, match="outside the workspace"):
        await undo(ws, "--", "../other")
    with pytest.raises(QuayError, match="no checkpoint 'file'"):
        await undo(ws, "file")


@pytest.mark.parametrize(("later", "rest"), [("mkdir -p .", ()), ("touch other", ("--", "src"))])
async def test_a_restore_of_some_paths_leaves_the_rest_to_undo(open_project, undo, later, rest):
    async with open_project(**AUTO) as ws:
        ws.write("src/a"), ws.write("src/b")
        await ws.run("rm src/a src/b")
        await ws.run(later)
    await undo(ws, "--yes", "--", "src/a")
    assert os.listdir(ws.root / "src") == ["a"]
    await undo(ws, "--yes", *rest)
    assert sorted(os.listdir(ws.root / "src")) == ["a", "b"]
    assert (await undo(ws, "--yes", *rest))[1] == "Nothing to undo.\n"


@pytest.mark.parametrize("how", ["background", "&", "ended"])
async def test_the_prompt_names_a_job_during_which_the_person_may_have_edited(open_project, undo, quay, how):
    server = f"until [ -e {quay.work}/go ]; do sleep 0.05; done"
    async with open_project(**AUTO) as ws:
        await ws.run("touch before")
        assert "your own" not in (await undo(ws, "--diff"))[2]
        job = await (ws.run(f"touch up; {server} &") if how == "&" else ws.run(f"touch up; {server}", background=True))
        ws.write("chapter.md")
        if how == "ended":
            await ws.run("touch meanwhile")
            (quay.work / "go").touch()
            await ws.client.call("job_wait", job_id=job["job_id"])
        _, warning, advice, *_ = (await undo(ws, "--diff", job["checkpoint_id"]))[2].splitlines()
        (quay.work / "go").touch()
    assert "may be your own" in warning
    assert ("`touch up; until" in warning, "meanwhile" in warning, "-- PATH" in advice) == (True, False, True)


async def test_newer_changes_in_another_workspace_are_mentioned(open_project, undo, quay):
    async with open_project(**AUTO) as ws:
        blog = type(ws)(ws.client, ws.session, quay.work / "blog")
        blog.write("post.md")
        await ws.run("touch file")
        await ws.run("cd ../blog; rm post.md")
    assert f"shellquay undo --dir {blog.root}\n" in (await undo(ws, "--diff"))[2]
    assert "another workspace" not in (await undo(blog, "--yes"))[2]
    assert "another workspace" not in (await undo(ws, "--diff"))[2]


@pytest.mark.parametrize(
    "settings", [{"approval_mode": "deny"}, {"approval_mode": "read-only"}, {"approvers": ["console"]}], ids=str
)
async def test_a_person_can_undo_under_settings_that_limit_agents(open_project, quay, undo, settings):
    async with open_project(**AUTO) as ws:
        ws.write("notes", "mine")
        await ws.run("echo oops >notes")
    quay.configure("local", "classify", "approve", "checkpoints", **settings)
    status, _, said = await undo(ws, "--yes")
    assert (status, ws.read("notes")) == (0, "mine"), said
