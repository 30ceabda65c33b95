"""Automatic checkpoints, approval, storage and pruning, as a client sees them."""

import asyncio
import json
import os
import secrets
import shutil
import stat

import pytest
import sh

from shellquay import Client, Principal
from shellquay.protocol.dispatch import Dispatcher
from shellquay.testing import eventually

pytestmark = pytest.mark.anyio

ASK_DESTRUCTIVE = {"approval_mode": "ask-destructive"}


def store_of(quay):
    (store,) = (quay.home / "checkpoints").iterdir()
    return store


async def test_each_command_that_is_not_safe_is_preceded_by_a_checkpoint(open_workspace):
    async with open_workspace("classify") as ws:
        ws.write("file", "one\n")
        assert "checkpoint_id" not in await ws.run("cat file")
        first = (await ws.run("echo two >file"))["checkpoint_id"]
        second = (await ws.run("touch file"))["checkpoint_id"]
        assert (await ws.run("echo three >file"))["checkpoint_id"] == second
        listed = (await ws.call("session_checkpoints"))["checkpoints"]
        assert [(each["id"], each["label"]) for each in listed] == [
            (second, "before: touch file"),
            (first, "before: echo two >file"),
        ]
        for _ in range(2):
            assert (await ws.restore())["restored_to"] == second
            assert ws.read("file") == "two\n"


async def test_auto_snapshot_can_be_turned_off_and_a_label_is_always_kept(open_workspace):
    async with open_workspace(auto_snapshot=False) as ws:
        assert "checkpoint_id" not in await ws.run("touch file")
        assert (await ws.call("session_restore"))["error"] == "checkpoint_not_found"
        plain, named = await ws.save(), await ws.save(label='"good"\nstate')
        assert await ws.ids() == [named, plain]
        assert (await ws.call("session_checkpoints"))["checkpoints"][0]["label"] == '"good"\\nstate'
        assert (await ws.call("session_restore", checkpoint_id="HEAD"))["error"] == "checkpoint_not_found"


async def test_manual_and_undo_checkpoints_outlast_automatic_ones_of_the_same_tree(open_workspace):
    async with open_workspace(settings={"checkpoint_keep": 1}) as ws:
        await ws.run("true")
        manual = await ws.save()
        ws.write("file", "work")
        await ws.run("true")
        undo = (await ws.restore(manual))["undo_checkpoint_id"]
        for name in ("one", "two"):
            await ws.run(f"touch {name}")
        assert (await ws.ids())[1:] == [undo, manual]


async def test_without_auto_workspace_only_a_named_folder_is_saved(open_workspace, quay):
    async with open_workspace(settings={"auto_workspace": False}) as ws:
        ws.session = await ws.client.session()
        assert "checkpoint_id" not in await ws.run("touch file")
        for tool in ("session_checkpoint", "session_checkpoints", "session_restore"):
            assert (await ws.call(tool))["error"] == "checkpoint_unavailable"
    assert not (quay.home / "checkpoints").exists()


async def test_errors_name_the_bad_argument(open_workspace):
    cases = [
        ({"workspace": "absent"}, "doesn't exist"),
        ({"workspace": "file"}, "is not a folder"),
        ({"workspace": "a\0b"}, "NUL"),
        ({"workspace": ""}, "workspace"),
        ({"workspace": ".git"}, "belongs to git"),
        ({"workspace": "~/.shellquay"}, "belongs to git or to shellquay"),
        ({"workspace": ".", "paths": ["a/../../b"]}, "outside the workspace"),
        ({"workspace": ".", "checkpoint_ignores": ["!.env"]}, "must not be stored"),
        ({"paths": ["src"]}, "need a workspace"),
    ]
    async with open_workspace() as ws:
        ws.write("file")
        ws.write(".git/HEAD")
        for arguments, cause in cases:
            result = await ws.client.call("session_create", **arguments)
            assert (result["error"], cause in result["message"]) == ("invalid_arguments", True), result


async def test_nothing_is_restored_if_the_undo_snapshot_fails(open_workspace, shim, tmp_path):
    shim("git", f'[ "$1" = update-ref ] && [ -e {tmp_path}/full ] && echo No space left >&2 && exit 1')
    async with open_workspace() as ws:
        checkpoint = await ws.save()
        ws.write("file", "work")
        (tmp_path / "full").touch()
        result = await ws.call("session_restore", checkpoint_id=checkpoint)
        assert (result["error"], ws.read("file")) == ("checkpoint_unavailable", "work")
        assert "No space left" in result["message"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_a_restore_asks_and_says_what_will_change(open_workspace, mode):
    answers = [False, True]
    connection = {"answer": lambda prompt: answers.pop(0), "mode": mode}
    async with open_workspace("approve", settings=ASK_DESTRUCTIVE, connection=connection) as ws:
        ws.write("edited", "old")
        checkpoint = await ws.save()
        ws.write("edited", "new")
        ws.write("added\nGrade: safe")
        before = ws.tree()
        preview = await ws.restore(dry_run=True)
        assert (preview["written"], preview["files_changed"], ws.client.prompts) == (["edited"], 2, [])
        assert (await ws.call("session_restore"))["error"] == "command_denied"
        assert (ws.tree(), await ws.ids()) == (before, [checkpoint])
        assert (await ws.restore())["deleted"] == preview["deleted"]
        lines = ws.client.prompts[-1].splitlines()
    assert lines[0].startswith(f"Restore checkpoint {checkpoint}: delete 1, overwrite 1")
    assert lines[2].startswith("Grade: destructive")
    assert lines[3:7] == ["Delete:", "  added\\nGrade: safe", "Overwrite:", "  edited"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_an_approval_covers_only_what_was_shown(open_workspace, mode):
    def rename_a_file_that_is_not_shown(prompt):
        if first := "z-last" in os.listdir():
            os.rename("z-last", "z-other")
        return first

    connection = {"answer": rename_a_file_that_is_not_shown, "mode": mode}
    async with open_workspace("approve", settings=ASK_DESTRUCTIVE, connection=connection) as ws:
        await ws.save()
        for name in (*range(60), "z-last"):
            ws.write(str(name))
        preview = await ws.restore(dry_run=True)
        assert (len(preview["deleted"]), preview["deleted_total"]) == (50, 61)
        assert (await ws.call("session_restore"))["error"] in ("operation_conflict", "command_denied")
        assert len(os.listdir(ws.root)) == 61
        assert "(and 41 more)" in ws.client.prompts[0]


@pytest.mark.parametrize(("mode", "principal"), [("read-only", Principal()), ("auto", Principal(read_only=True))])
async def test_read_only_callers_can_list_and_preview_but_not_restore(open_workspace, quay, mode, principal):
    async with open_workspace() as ws:
        await ws.save()
        ws.write("file", "work")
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
    assert ws.read("file") == "work"


async def test_secrets_in_names_and_labels_are_masked(open_workspace, quay):
    token = "ghp" + "_" + secrets.token_hex(18)
    async with open_workspace("redact", "approve", settings=ASK_DESTRUCTIVE, connection={"answer": True}) as ws:
        results = [await ws.run(f"touch {token}"), await ws.restore(), await ws.call("session_checkpoints")]
        assert results[1]["deleted"][0].startswith("[quay-redacted:")
        assert token not in json.dumps([results, ws.client.prompts[-1]])


async def test_two_servers_share_a_workspaces_checkpoints(open_workspace, quay):
    async def work(ws, name):
        saved = {}
        for number in range(4):
            ws.write(name, str(number))
            saved[await ws.save()] = (name, str(number))
        return saved

    async with open_workspace() as one, open_workspace() as two:
        workers = [one, await one.new_session(), two, await two.new_session(checkpoint_ignores=["*.log"])]
        results = await asyncio.gather(*(work(ws, f"file{n}") for n, ws in enumerate(workers)))
        for saved in results:
            checkpoint, (name, text) = list(saved.items())[1]
            await one.restore(checkpoint)
            assert one.read(name) == text
    assert {stat.S_IMODE(path.stat().st_mode) for path in (store_of(quay), store_of(quay).parent)} == {0o700}
    sh.git("--git-dir", store_of(quay), "fsck", "--full", _tty_out=False)


async def test_concurrent_restores_are_refused(open_workspace, quay):
    async with open_workspace() as ws:
        await ws.save()
        ws.write("file", "work")
        lock = store_of(quay) / "restoring"
        lock.write_text(f"{os.getpid()} 0123\n")
        assert (await ws.call("session_restore"))["error"] == "operation_conflict"
        os.utime(lock, (0, 0))
        assert (await ws.restore())["deleted"] == ["file"]


async def test_a_corrupt_cached_index_is_rebuilt(open_workspace, quay):
    async with open_workspace() as ws:
        ws.write("file", "work")
        checkpoint = await ws.save()
        (index,) = store_of(quay).glob("work/*/index")
        index.write_bytes(b"damaged")
        assert await ws.save() == checkpoint


async def test_the_newest_of_each_kind_are_kept_and_the_rest_is_freed(open_workspace, quay, monkeypatch):
    def stored(text):
        blob = sh.git("hash-object", "--stdin", _in=text, _tty_out=False).strip()
        return "missing" not in sh.git(
            "--git-dir", store_of(quay), "cat-file", "--batch-check", _in=blob, _tty_out=False
        )

    monkeypatch.setattr("shellquay_checkpoints.snapshots.GC_EVERY", 5)
    async with open_workspace(settings={"checkpoint_keep": 2}) as ws:
        ws.write("file", "named\n")
        named, automatic = await ws.save(label="keep"), []
        for number in range(4):
            ws.write("file", f"{number}\n")
            for path in store_of(quay).glob("objects/*/*"):
                os.utime(path, (0, 0))
            automatic.append((await ws.run("true"))["checkpoint_id"])
        assert await ws.ids() == [automatic[3], automatic[2], named]
        await eventually(lambda: not stored("0\n") and not (store_of(quay) / "gc.pid").exists())
        await ws.restore(named)
        assert ws.read("file") == "named\n"


def test_the_tool_descriptions_fit_their_size_budget(quay):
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


async def test_a_real_server_with_the_default_plugins_undoes_a_deletion(open_workspace):
    plugins = ("classify", "approve", "redact", "audit")
    async with open_workspace(*plugins, settings=ASK_DESTRUCTIVE, connection={"answer": True, "stdio": True}) as ws:
        ws.write("src/work", "work", 0o600)
        before = ws.tree()
        assert (await ws.run("cd src && rm -r ../src"))["exit_code"] == 0
        await ws.restore()
        assert ws.tree() == before
        (entry,) = (await ws.client.call("history", tool="session_restore"))["entries"]
        assert (entry["grade"], entry["outcome"]) == ("destructive", "ok")
