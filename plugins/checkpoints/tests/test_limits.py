"""Partial checkpoints, failed snapshots and the limits on storage."""

import json
import os

import pytest
import sh

pytestmark = pytest.mark.anyio

KB = 1024


def used_kb(quay):
    return int(sh.du("-sk", quay.home / "checkpoints").split()[0])


def fill(ws, name, kilobytes):
    ws.write(name).write_bytes(os.urandom(kilobytes * KB))


def report_free_space(shim, tmp_path):
    """Make df report a 5 GB disk, with as many free kilobytes as the returned file says."""
    shim("df", f'echo "disk 5000000 1 $(cat {tmp_path}/free) 50% /"; exit')
    return tmp_path / "free"


async def test_an_oversized_workspace_saves_uncommitted_and_small_files_first_and_says_so_once(open_project, undo):
    settings = {"checkpoint_max_snapshot_mb": 0.1}
    async with open_project(**settings) as ws:
        for name, size in {"small": 1, "committed": 30, "edited": 40}.items():
            fill(ws, name, size)
        ws.commit(".")
        fill(ws, "edited", 41)
        fill(ws, "new", 50)
        first = await ws.run("touch one")
        assert first["not_saved"][-1] == "committed (is beyond checkpoint_max_snapshot_mb)"
        assert not any(line.startswith(("small", "edited", "new")) for line in first["not_saved"])
    async with open_project(**settings) as ws:
        assert "not_saved" not in await ws.run("touch two")
        assert ws.client.prompts == []
        before = (ws.root / "committed").read_bytes()
        assert (await ws.run("rm committed"))["exit_code"] == 0
        await undo(ws, "--yes")
        assert (ws.root / "committed").read_bytes() == before


@pytest.mark.parametrize("overwrite", ["echo x > {}", "cp small {}", "sed -i 1d {}"])
async def test_a_file_that_was_left_out_is_saved_before_an_overwrite_or_that_asks(open_project, undo, overwrite):
    async with open_project(checkpoint_max_snapshot_mb=0.1) as ws:
        for name, size in {"small": 1, "fits": 60, "second": 70, "never": 200}.items():
            fill(ws, name, size)
        ws.commit("small")
        before = {name: entry for name, entry in ws.tree().items() if not name.startswith(".")}
        assert len((await ws.run("touch one"))["not_saved"]) == 2
        assert (await ws.run(overwrite.format("never")))["error"] == "command_denied"
        assert "no checkpoint could keep" in ws.client.prompts[0]
        assert (await ws.run(overwrite.format("second")))["exit_code"] == 0
        await undo(ws, "--yes")
        assert {name: ws.tree()[name] for name in before} == before


async def test_a_slow_failure_asks_once_and_is_not_waited_for_again(open_project, shim, tmp_path, monkeypatch):
    monkeypatch.setattr("shellquay_checkpoints.notices._QUICK_SEC", 0)
    shim("git", f'[ "$1" = write-tree ] && [ ! -e {tmp_path}/fixed ] && echo >>{tmp_path}/tries && exit 1')
    async with open_project(answer=False) as ws:
        assert (await ws.run("touch refused"))["error"] == "command_denied"
        assert "can't be saved" in ws.client.prompts[0]
    tries = (tmp_path / "tries").read_text()
    async with open_project(answer=True) as ws:
        assert "checkpoint_error" in await ws.run("touch accepted")
        assert len(ws.client.prompts) == 1
    async with open_project(answer=False) as ws:
        ws.write("persons", "work")
        assert "checkpoint_error" in await ws.run("touch later")
        assert (ws.client.prompts, (tmp_path / "tries").read_text()) == ([], tries)
        assert (await ws.run("rm persons"))["error"] == "command_denied"
        (tmp_path / "fixed").touch()
        await ws.save()
        assert "checkpoint_id" in await ws.run("touch protected")
    assert sorted(os.listdir(ws.root)) == ["accepted", "later", "persons", "protected"]


async def test_storage_that_cannot_be_used_asks_once_and_stops_no_command(open_project):
    async with open_project(answer=True, checkpoint_dir="/dev/null/checkpoints") as ws:
        results = [await ws.run(f"touch {name}") for name in ("one", "two")]
        assert [(each["exit_code"], "checkpoint_dir" in each["checkpoint_error"]) for each in results] == [
            (0, True)
        ] * 2
        assert len(ws.client.prompts) == 1


async def test_a_tenth_of_the_disk_stays_free(open_project, shim, tmp_path):
    free = report_free_space(shim, tmp_path)
    free.write_text("499000")
    async with open_project(approval_mode="auto") as ws:
        fill(ws, "small", 1)
        fill(ws, "large", 900)
        ran = await ws.run("touch one")
        assert (ran["exit_code"], "nearly full" in ran["checkpoint_error"]) == (0, True)
        free.write_text("500500")
        assert (await ws.run("touch two"))["not_saved"] == ["large (doesn't fit in the storage)"]
        free.write_text("600000")
        assert "not_saved" not in await ws.call("session_checkpoint")


async def test_the_cap_holds_across_workspaces_and_the_oldest_go_first(open_project, quay, undo):
    settings = {"checkpoint_max_total_mb": 3}
    async with open_project(root=quay.work / "old", **settings) as old, open_project(**settings) as ws:
        fill(old, "data", 600)
        await old.run("touch file")
        manual = await ws.save()
        (store, _) = sorted((quay.home / "checkpoints").iterdir(), key=lambda path: path.stat().st_mtime_ns)
        (store / "objects/pack").mkdir(exist_ok=True)
        (store / "objects/pack/tmp_pack_failed").write_bytes(os.urandom(300 * KB))
        ids = []
        for _ in range(7):
            fill(ws, "data", 600)
            result = await ws.run("touch file")
            ids.append(result["checkpoint_id"])
            assert ("not_saved" in result, used_kb(quay) <= 3 * KB) == (False, True)
        left = await ws.ids()
        assert (left[:2], left[-1], ids[0] in left) == (ids[:-3:-1], manual, False)
    listed = json.loads((await undo(ws, "--storage", "--json"))[1])
    assert [each["workspace"] for each in listed["workspaces"]] == [str(ws.root)]
    assert listed["bytes"] // KB == pytest.approx(used_kb(quay), abs=16)
    await undo(ws, "--free", "--yes")
    assert os.listdir(quay.home / "checkpoints") == []


async def test_a_checkpoint_that_allowed_a_deletion_is_kept_for_seven_days(open_project, quay):
    async with open_project(checkpoint_keep=1, checkpoint_max_total_mb=2) as ws:
        fill(ws, "precious", 1000)
        kept = (await ws.run("rm precious"))["checkpoint_id"]
        fill(ws, "second", 1000)
        assert (await ws.run("rm second"))["error"] == "command_denied"
        assert "no checkpoint could keep" in ws.client.prompts[0]
        for name in ("one", "two"):
            await ws.run(f"touch {name}")
        assert (await ws.ids())[1:] == [kept]
        (pin,) = quay.home.glob("checkpoints/*/kept/*")
        os.utime(pin, (0, pin.stat().st_mtime - 7.01 * 24 * 3600))
        assert (await ws.run("rm second"))["exit_code"] == 0
        assert kept not in await ws.ids()


async def test_linked_history_does_not_count_until_it_is_the_only_copy(open_project, undo):
    async def size_kb():
        return json.loads((await undo(ws, "--storage", "--json"))[1])["bytes"] // KB

    async with open_project(approval_mode="auto") as ws:
        fill(ws, "gone", 2000)
        ws.commit("gone")
        ws.git("rm", "gone")
        await ws.run("touch file")
        assert await size_kb() < 1000
        await ws.run("rm -rf .git")
        assert await size_kb() > 2000


async def test_nothing_is_saved_on_a_disposable_host(open_project, quay):
    async with open_project(host_role="disposable") as ws:
        named = await ws.new_session()
        for each in (ws, named):
            assert "checkpoint_id" not in await each.run("touch file")
            assert "disposable" in (await each.call("session_checkpoint"))["message"]
    assert not (quay.home / "checkpoints").exists()


@pytest.mark.parametrize("arguments", [{"auto_snapshot": False}, {"checkpoint_ignores": ["*.x"]}, {"paths": ["file"]}])
async def test_a_session_that_narrows_its_checkpoints_asks_before_a_deletion(open_project, arguments):
    async with open_project() as ws:
        ws.write("file", "work")
        narrow = await ws.new_session(cwd=str(ws.root), **arguments)
        assert (await narrow.run("rm file"))["error"] == "command_denied"
        assert (await ws.run("rm file"))["exit_code"] == 0
