"""Automatic checkpoints, approval, storage and pruning, as a client sees them."""

import asyncio
import json
import os
import secrets
import shutil
import stat
import subprocess

import pytest

from shellquay import Client, Principal
from shellquay.protocol.dispatch import Dispatcher
from shellquay.testing import eventually

pytestmark = pytest.mark.anyio

ASKING = {"approval_mode": "ask-destructive"}


def store_of(quay):
    (store,) = (quay.home / "checkpoints").iterdir()
    return store


async def test_each_command_that_is_not_safe_is_preceded_by_a_checkpoint(bench):
    async with bench("classify") as b:
        b.write("file", "one\n")
        assert "checkpoint_id" not in await b.run("cat file")
        first = (await b.run("echo two >file"))["checkpoint_id"]
        second = (await b.run("touch file"))["checkpoint_id"]
        assert (await b.run("echo three >file"))["checkpoint_id"] == second
        listed = (await b.call("session_checkpoints"))["checkpoints"]
        assert [(each["id"], each["label"]) for each in listed] == [
            (second, "before: touch file"),
            (first, "before: echo two >file"),
        ]
        for _ in range(2):
            assert (await b.restore())["restored_to"] == second
            assert b.read("file") == "two\n"


async def test_auto_snapshot_can_be_turned_off_and_a_label_is_always_kept(bench):
    async with bench(auto_snapshot=False) as b:
        assert "checkpoint_id" not in await b.run("touch file")
        assert (await b.call("session_restore"))["error"] == "checkpoint_not_found"
        plain, named = await b.save(), await b.save(label='"good"\nstate')
        assert await b.ids() == [named, plain]
        assert (await b.call("session_checkpoints"))["checkpoints"][0]["label"] == '"good"\\nstate'
        assert (await b.call("session_restore", checkpoint_id="HEAD"))["error"] == "checkpoint_not_found"


async def test_manual_and_undo_checkpoints_outlast_automatic_ones_of_the_same_tree(bench):
    async with bench(settings={"checkpoint_keep": 1}) as b:
        await b.run("true")
        manual = await b.save()
        b.write("file", "work")
        await b.run("true")
        undo = (await b.restore(manual))["undo_checkpoint_id"]
        for name in ("one", "two"):
            await b.run(f"touch {name}")
        assert (await b.ids())[1:] == [undo, manual]


async def test_there_is_no_default_workspace(bench, quay):
    async with bench() as b:
        b.session = await b.client.session()
        assert "checkpoint_id" not in await b.run("touch file")
        for tool in ("session_checkpoint", "session_checkpoints", "session_restore"):
            assert (await b.call(tool))["error"] == "checkpoint_unavailable"
    assert not (quay.home / "checkpoints").exists()


async def test_bad_arguments_are_named(bench):
    cases = [
        ({"workspace": "absent"}, "doesn't exist"),
        ({"workspace": "file"}, "is not a folder"),
        ({"workspace": "a\0b"}, "NUL"),
        ({"workspace": ""}, "workspace"),
        ({"workspace": ".git"}, "belongs to git"),
        ({"workspace": "~/.shellquay"}, "belongs to git or to shellquay"),
        ({"workspace": ".", "paths": ["a/../../b"]}, "outside the workspace"),
        ({"workspace": ".", "checkpoint_ignores": ["!.env"]}, "would widen"),
        ({"paths": ["src"]}, "need a workspace"),
    ]
    async with bench() as b:
        b.write("file")
        b.write(".git/HEAD")
        for arguments, cause in cases:
            result = await b.client.call("session_create", **arguments)
            assert (result["error"], cause in result["message"]) == ("invalid_arguments", True), result


async def test_a_failed_snapshot_is_reported_and_the_command_runs(bench):
    async with bench(settings={"checkpoint_max_snapshot_mb": 0.001}) as b:
        b.write("data/big", "x" * 2000)
        result = await b.run("echo ran")
    assert result["stdout"] == "ran\n"
    assert "The largest part is data" in result["checkpoint_error"]


async def test_without_a_snapshot_of_the_present_nothing_is_restored(bench, shim, tmp_path):
    shim("git", f'[ "$1" = update-ref ] && [ -e {tmp_path}/full ] && echo No space left >&2 && exit 1')
    async with bench() as b:
        checkpoint = await b.save()
        b.write("file", "work")
        (tmp_path / "full").touch()
        result = await b.call("session_restore", checkpoint_id=checkpoint)
        assert (result["error"], b.read("file")) == ("checkpoint_unavailable", "work")
        assert "No space left" in result["message"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_restore_asks_and_says_what_will_change(bench, mode):
    answers = [False, True]
    connection = {"answer": lambda prompt: answers.pop(0), "mode": mode}
    async with bench("approve", settings=ASKING, connection=connection) as b:
        b.write("edited", "old")
        checkpoint = await b.save()
        b.write("edited", "new")
        b.write("added\nGrade: safe")
        before = b.tree()
        preview = await b.restore(dry_run=True)
        assert (preview["written"], preview["files_changed"], b.client.prompts) == (["edited"], 2, [])
        assert (await b.call("session_restore"))["error"] == "command_denied"
        assert (b.tree(), await b.ids()) == (before, [checkpoint])
        assert (await b.restore())["deleted"] == preview["deleted"]
        lines = b.client.prompts[-1].splitlines()
    assert lines[0].startswith(f"Restore checkpoint {checkpoint}: delete 1, overwrite 1")
    assert lines[2].startswith("Grade: destructive")
    assert lines[3:7] == ["Delete:", "  added\\nGrade: safe", "Overwrite:", "  edited"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_approval_covers_only_what_was_shown(bench, mode):
    def rename_a_file_that_is_not_shown(prompt):
        if first := "z-last" in os.listdir():
            os.rename("z-last", "z-other")
        return first

    connection = {"answer": rename_a_file_that_is_not_shown, "mode": mode}
    async with bench("approve", settings=ASKING, connection=connection) as b:
        await b.save()
        for name in (*range(60), "z-last"):
            b.write(str(name))
        preview = await b.restore(dry_run=True)
        assert (len(preview["deleted"]), preview["deleted_total"]) == (50, 61)
        assert (await b.call("session_restore"))["error"] in ("operation_conflict", "command_denied")
        assert len(os.listdir(b.root)) == 61
        assert "(and 41 more)" in b.client.prompts[0]


@pytest.mark.parametrize(("mode", "principal"), [("read-only", Principal()), ("auto", Principal(read_only=True))])
async def test_read_only_can_look_and_not_change(bench, quay, mode, principal):
    async with bench() as b:
        await b.save()
        b.write("file", "work")
    quay.configure("local", "checkpoints", approval_mode=mode)
    runtime = quay.runtime()
    dispatcher = Dispatcher(runtime, runtime.tools)
    try:
        created = await dispatcher.call("session_create", {"workspace": "."}, principal, Client())

        async def call(tool, **arguments):
            return await dispatcher.call(tool, {"session_id": created["session_id"], **arguments}, principal, Client())

        assert (await call("session_restore", dry_run=True))["deleted"] == ["file"]
        assert (await call("session_restore"))["error"] == "command_denied"
        assert (await call("session_checkpoint"))["error"] == "command_denied"
    finally:
        await runtime.close()
    assert b.read("file") == "work"


async def test_secrets_in_names_and_labels_are_masked(bench, quay):
    token = "ghp" + "_" + secrets.token_hex(18)
    async with bench("redact", "approve", settings=ASKING, connection={"answer": True}) as b:
        results = [await b.run(f"touch {token}"), await b.restore(), await b.call("session_checkpoints")]
        assert results[1]["deleted"][0].startswith("[quay-redacted:")
        assert token not in json.dumps([results, b.client.prompts[-1]])


async def test_two_servers_share_a_workspaces_checkpoints(bench, quay):
    async def work(b, name):
        saved = {}
        for number in range(4):
            b.write(name, str(number))
            saved[await b.save()] = (name, str(number))
        return saved

    async with bench() as one, bench() as two:
        workers = [one, await one.another(), two, await two.another(checkpoint_ignores=["*.log"])]
        results = await asyncio.gather(*(work(b, f"file{n}") for n, b in enumerate(workers)))
        for saved in results:
            checkpoint, (name, text) = list(saved.items())[1]
            await one.restore(checkpoint)
            assert one.read(name) == text
    assert {stat.S_IMODE(path.stat().st_mode) for path in (store_of(quay), store_of(quay).parent)} == {0o700}
    subprocess.run(["git", "--git-dir", store_of(quay), "fsck", "--full"], check=True, capture_output=True)


async def test_a_running_restore_keeps_another_out(bench, quay):
    async with bench() as b:
        await b.save()
        b.write("file", "work")
        lock = store_of(quay) / "restoring"
        lock.write_text(f"{os.getpid()} 0123\n")
        assert (await b.call("session_restore"))["error"] == "operation_conflict"
        os.utime(lock, (0, 0))
        assert (await b.restore())["deleted"] == ["file"]


async def test_a_damaged_scan_is_started_again(bench, quay):
    async with bench() as b:
        b.write("file", "work")
        checkpoint = await b.save()
        (index,) = store_of(quay).glob("work/*/index")
        index.write_bytes(b"damaged")
        assert await b.save() == checkpoint


async def test_the_newest_of_each_kind_are_kept_and_the_rest_is_freed(bench, quay, monkeypatch):
    def stored(text):
        blob = subprocess.check_output(["git", "hash-object", "--stdin"], input=text, text=True).strip()
        return subprocess.run(["git", "--git-dir", store_of(quay), "cat-file", "-e", blob]).returncode == 0

    monkeypatch.setattr("shellquay_checkpoints.snapshots.TIDY_EVERY", 5)
    async with bench(settings={"checkpoint_keep": 2}) as b:
        b.write("file", "named\n")
        named, automatic = await b.save(label="keep"), []
        for number in range(4):
            b.write("file", f"{number}\n")
            for path in store_of(quay).glob("objects/*/*"):
                os.utime(path, (0, 0))
            automatic.append((await b.run("true"))["checkpoint_id"])
        assert await b.ids() == [automatic[3], automatic[2], named]
        await eventually(lambda: not stored("0\n") and not (store_of(quay) / "gc.pid").exists())
        await b.restore(named)
        assert b.read("file") == "named\n"


def test_the_tools_fit_their_share_of_the_listing(quay):
    def size(*plugins):
        quay.configure("local", *plugins)
        runtime = quay.runtime()
        return len(json.dumps(Dispatcher(runtime, runtime.tools).listing(), separators=(",", ":")))

    assert size("checkpoints") - size() <= 1650


async def test_the_health_check_says_what_to_install(monkeypatch):
    from shellquay_checkpoints.health import check_git

    assert [each.status for each in await check_git()] == ["ok" if shutil.which("git") else "warning"]
    monkeypatch.setenv("PATH", "")
    (health,) = await check_git()
    assert (health.status, "apt-get install git" in health.mend) == ("warning", True)


async def test_a_real_server_with_the_default_plugins_undoes_a_deletion(bench):
    plugins = ("classify", "approve", "redact", "audit")
    async with bench(*plugins, settings=ASKING, connection={"answer": True, "stdio": True}) as b:
        b.write("src/work", "work", 0o600)
        before = b.tree()
        assert (await b.run("cd src && rm -r ../src"))["exit_code"] == 0
        await b.restore()
        assert b.tree() == before
        (entry,) = (await b.client.call("history", tool="session_restore"))["entries"]
        assert (entry["grade"], entry["outcome"]) == ("destructive", "ok")
