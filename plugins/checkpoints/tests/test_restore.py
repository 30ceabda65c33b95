"""What a restore recreates, and what it must never change."""

import os
import shutil
import time

import pytest
import sh

pytestmark = pytest.mark.anyio

SERVER = {"host_role": "server"}


def git(folder, *argv):
    identity = ["-c", "user.name=t", "-c", "user.email=t@localhost"]
    sh.git(*identity, *argv, _cwd=folder, _tty_out=False)


async def assert_restore_and_undo(ws, checkpoint, then):
    """Restore, undo, and compare the whole tree after each."""
    now = ws.tree()
    result = await ws.restore(checkpoint)
    assert ws.tree() == then
    await ws.restore(result["undo_checkpoint_id"])
    assert ws.tree() == now
    return result


async def test_contents_modes_and_links_are_restored(open_workspace):
    async with open_workspace() as ws:
        ws.write("private/secret.txt", "s", 0o600).parent.chmod(0o700)
        ws.write("run.sh", "echo", 0o4750)
        ws.write("locked/note", "n", 0o444).parent.chmod(0o555)
        ws.write("shared/doc", "d").parent.chmod(0o750)
        (ws.root / "link").symlink_to("nowhere")
        checkpoint, then = await ws.save(), ws.tree()
        shutil.rmtree(ws.root / "private")
        ws.write("run.sh", "echo", 0o644)
        (ws.root / "locked/note").chmod(0o640)
        (ws.root / "shared").chmod(0o2775)
        (ws.root / "link").unlink()
        ws.write("new/deep/file", "x")
        result = await assert_restore_and_undo(ws, checkpoint, then)
    assert result["deleted"] == ["new/deep/file"]
    assert result["written"] == ["link", "locked/note", "private/secret.txt", "run.sh"]
    assert result["folders"] == ["private", "shared"]
    assert result["files_changed"] == 5


async def test_any_file_type_can_replace_any_other(open_workspace, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/file").write_text("outside")
    async with open_workspace() as ws:
        make = {
            "file": lambda name: ws.write(name, name),
            "folder": lambda name: ws.write(f"{name}/inner/file", name),
            "empty": lambda name: (ws.root / name).mkdir(),
            "link": lambda name: (ws.root / name).symlink_to(tmp_path),
        }
        pairs = [(old, new) for old in make for new in make if old != new and {old, new} != {"folder", "empty"}]
        for old, new in pairs:
            make[old](f"{old}-{new}")
        checkpoint, then, outside = await ws.save(), ws.tree(), ws.tree(tmp_path)
        for old, new in pairs:
            path = ws.root / f"{old}-{new}"
            shutil.rmtree(path) if old in ("folder", "empty") else path.unlink()
            make[new](path.name)
        await assert_restore_and_undo(ws, checkpoint, then)
        assert ws.tree(tmp_path) == outside


async def test_special_characters_in_names_are_not_interpreted(open_workspace):
    every_byte = os.fsdecode(bytes(byte for byte in range(1, 256) if byte != ord("/")))
    names = ["-", "--help", "*", "a\nb", "end\n", " ", "$(touch x)", "it's", ":(top)x", "\\", "git~1", every_byte]
    async with open_workspace() as ws:
        for name in names:
            ws.write(name, "old", 0o600)
            ws.write(f"in/{name}/{name}", "old", 0o640).parent.chmod(0o710)
        checkpoint, then = await ws.save(), ws.tree()
        shutil.rmtree(ws.root / "in")
        for name in names:
            ws.write(name, "new", 0o644)
            ws.write(f"other/{name}/{name}", "new")
        result = await assert_restore_and_undo(ws, checkpoint, then)
    assert "a\\nb" in result["written"]
    assert all(name.isprintable() for name in result["written"] + result["deleted"])


async def test_many_files_at_once(open_workspace):
    async with open_workspace() as ws:
        for number in range(450):
            ws.write(f"folder{number % 20 * (number > 220)}/a-longer-name-{number}", "x" * number, 0o600 + number % 2)
        checkpoint, then = await ws.save(), ws.tree()
        for path in ws.root.glob("*/*"):
            path.write_text("new") if path.stat().st_size % 7 else path.rename(f"{path}.moved")
        await assert_restore_and_undo(ws, checkpoint, then)


async def test_empty_folders_are_kept(open_workspace):
    async with open_workspace() as ws:
        (ws.root / "was-empty").mkdir()
        checkpoint = await ws.save()
        ws.write("was-empty/file")
        ws.write("made/file")
        (ws.root / "is-empty").mkdir()
        await ws.restore(checkpoint)
        assert set(ws.tree()) == {".", "was-empty", "is-empty"}


async def test_nested_repositories_are_restored_and_no_git_folder_is_touched(open_workspace):
    async with open_workspace() as ws:
        for folder in (".", "vendor/lib", "module"):
            ws.write(f"{folder}/code", "old")
            git(ws.root / folder, "init", *(["--separate-git-dir=../.git/module"] if folder == "module" else []))
            git(ws.root / folder, "add", "code")
            git(ws.root / folder, "commit", "-m", "first")
        checkpoint = await ws.save()
        for folder in (".", "vendor/lib", "module"):
            ws.write(f"{folder}/code", "stashed")
            git(ws.root / folder, "stash")
            ws.write(f"{folder}/code", "staged")
            git(ws.root / folder, "add", "code")
        git(ws.write("later/code").parent, "init")
        inner = {path: entry for path, entry in ws.tree().items() if ".git" in path.split("/")}
        result = await ws.restore(checkpoint)
        assert {path: entry for path, entry in ws.tree().items() if ".git" in path.split("/")} == inner
        assert [ws.read(f"{folder}/code") for folder in (".", "vendor/lib", "module")] == ["old"] * 3
        assert result["deleted"] == ["later/code"]


async def test_the_users_git_settings_have_no_effect(open_workspace, quay, monkeypatch, tmp_path):
    ran = tmp_path / "ran"
    (tmp_path / "ignore").write_text("*.txt\n")
    (quay.user_home / ".gitconfig").write_text(
        f"[core]\nautocrlf=true\nexcludesFile={tmp_path}/ignore\nfsmonitor=touch {ran}\n"
        f'[filter "x"]\nclean=touch {ran}\nsmudge=touch {ran}\n[commit]\ngpgSign=true\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(quay.user_home / ".gitconfig"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(tmp_path))
    async with open_workspace() as ws:
        ws.write(".gitattributes", "* text eol=crlf ident filter=x working-tree-encoding=UTF-16 export-ignore\n")
        ws.write("mixed.txt", "a\r\nb\n$Id$\n")
        checkpoint, then = await ws.save(), ws.tree()
        ws.write("mixed.txt", "a\nb\r\n$Id: 1 $\n")
        await assert_restore_and_undo(ws, checkpoint, then)
    assert os.listdir(tmp_path) == ["ignore"]


@pytest.mark.parametrize("ignore_file", [".gitignore", "data/.gitignore"])
async def test_files_that_the_checkpoint_ignored_are_not_deleted(open_workspace, ignore_file):
    async with open_workspace(settings=SERVER) as ws:
        ws.write(ignore_file, "*.db\nraw/\n")
        ws.write("data/old.db", "work")
        checkpoint = await ws.save()
        ws.write("data/raw/later", "work")
        assert await ws.save() == checkpoint
        (ws.root / ignore_file).unlink()
        result = await ws.restore(checkpoint)
        assert (ws.read("data/old.db"), ws.read("data/raw/later")) == ("work", "work")
    assert [line.split()[0] for line in result["left_alone"]] == ["data/old.db", "data/raw"]


async def test_currently_ignored_files_are_not_overwritten_or_deleted(open_workspace):
    async with open_workspace(settings=SERVER) as ws:
        ws.write("notes.txt", "old")
        checkpoint = await ws.save()
        ws.write("notes.txt", "new")
        ws.write("drafts/one", "draft")
        await ws.save()
        ws.write(".gitignore", "*\n")
        result = await ws.restore(checkpoint)
        assert (ws.read("notes.txt"), ws.read("drafts/one")) == ("new", "draft")
        assert result["left_alone"][0].startswith("notes.txt (it is ignored now")
        assert (result["deleted"], result["ignored"]) == ([".gitignore"], ["drafts/", "notes.txt"])


async def test_on_a_server_credentials_and_dependencies_are_neither_stored_nor_touched(open_workspace):
    names = [".env", "deploy/server.key", "node_modules/left/index.js", "scratch.tmp"]
    async with open_workspace(settings=SERVER, checkpoint_ignores=["*.tmp", "!venv/"]) as ws:
        ws.write(".gitignore", "!.env\n")
        for name in [*names, "src/venv/rules"]:
            ws.write(name, "old")
        checkpoint = await ws.save()
        for name in [*names, "src/venv/rules"]:
            ws.write(name, "new")
        result = await ws.restore(checkpoint)
        assert [ws.read(name) for name in names] == ["new"] * 4
    assert result["written"] == ["src/venv/rules"]
    assert result["ignored"] == [".env", "deploy/server.key", "node_modules/", "scratch.tmp"]


@pytest.mark.parametrize("unsaved", [".env", ".git/HEAD", "sub/node_modules/x"])
async def test_a_folder_with_unsaved_files_is_not_replaced(open_workspace, unsaved):
    async with open_workspace(settings=SERVER) as ws:
        ws.write("thing", "a file")
        checkpoint = await ws.save()
        (ws.root / "thing").unlink()
        ws.write(f"thing/{unsaved}", "work")
        result = await ws.restore(checkpoint)
        assert ws.read(f"thing/{unsaved}") == "work"
        assert result["left_alone"][0].startswith("thing (a folder")


async def test_an_ignored_link_that_replaced_a_folder_is_not_followed(open_workspace, tmp_path):
    async with open_workspace(settings=SERVER) as ws:
        ws.write(".gitignore", "out\n!out/\n")
        ws.write("out/file", "old")
        checkpoint = await ws.save()
        shutil.rmtree(ws.root / "out")
        (ws.root / "out").symlink_to(tmp_path)
        result = await ws.restore(checkpoint)
    assert os.listdir(tmp_path) == []
    assert result["left_alone"][0].startswith("out (")


async def test_paths_of_both_the_session_and_the_checkpoint_limit_a_restore(open_workspace):
    names = ["src/[a]/file", "src/a/file", "top", ".gitignore"]
    async with open_workspace() as whole:
        narrow = await whole.new_session(paths=["./src/[a]/"])
        for name in names:
            whole.write(name, "old")
        for saver, restorer in ((whole, narrow), (narrow, whole)):
            checkpoint = await saver.save()
            for name in names:
                whole.write(name, saver.session)
            result = await restorer.restore(checkpoint)
            assert (result["written"], result["deleted"]) == (names[:1], [])
            assert [whole.read(name) == saver.session for name in names] == [False, True, True, True]


async def test_edits_that_keep_size_and_mtime_are_detected(open_workspace):
    async with open_workspace() as ws:
        saved = []
        for text, mode in (("a", 0o644), ("b", 0o644), ("b", 0o600), ("c", 0o600)):
            os.utime(ws.write("file", text, mode), (1e9, 1e9))
            saved.append((await ws.save(), ws.tree()))
        for checkpoint, tree in saved:
            await ws.restore(checkpoint)
            assert ws.tree() == tree


async def test_the_unchanged_tree_fast_path_detects_every_kind_of_change(open_workspace):
    changes = ["chmod 600 d/f", "chmod 700 d", "mkdir d/e", ": >d/new", "rm d/f", "mv d e", "chmod 711 .", "echo >d/f"]
    async with open_workspace() as ws:
        for number in range(len(changes)):
            ws.write(f"{number}/d/f", "x")
        # The fast path for unchanged trees applies only to files whose timestamps are more than a second old.
        time.sleep(2.05 - time.time() % 1)
        for number, change in enumerate(changes):
            subfolder = type(ws)(ws.client, await ws.client.session(workspace=str(number)), ws.root / str(number))
            before = await subfolder.save()
            assert await subfolder.save() == before
            sh.sh("-c", change, _cwd=subfolder.root, _tty_out=False)
            assert await subfolder.save() != before, change


async def test_a_hard_link_outside_is_not_written_through(open_workspace, tmp_path):
    async with open_workspace() as ws:
        os.link(ws.write("file", "old", 0o600), tmp_path / "twin")
        checkpoint = await ws.save()
        ws.write("file", "new", 0o644)
        outside = ws.tree(tmp_path)
        await ws.restore(checkpoint)
        assert (ws.read("file"), ws.tree(tmp_path)) == ("old", outside)


async def test_pipes_and_large_files_are_skipped_and_reported(open_workspace):
    async with open_workspace(settings={"checkpoint_max_file_mb": 0.001}) as ws:
        for name, text in {"pipe": "small", "grob": "small", "shrinks": "x" * 2000}.items():
            ws.write(name, text)
        saved = await ws.call("session_checkpoint")
        assert saved["not_saved"] == ["shrinks (is too large)"]
        (ws.root / "pipe").unlink()
        os.mkfifo(ws.root / "pipe")
        ws.write("grob", "x" * 2000)
        ws.write("shrinks", "small")
        now = ws.tree()
        result = await ws.restore(saved["checkpoint_id"])
        assert ws.tree() == now
    assert [line.split()[0] for line in result["left_alone"]] == ["grob", "pipe", "shrinks"]


async def test_a_deleted_workspace_is_restored_after_a_server_restart(open_workspace, quay):
    root = quay.work / "above/project"
    root.mkdir(parents=True, mode=0o750)
    async with open_workspace(root=root) as ws:
        ws.write("src/file", "work", 0o600)
        checkpoint, then = await ws.save(), ws.tree()
    shutil.rmtree(root.parent)
    async with open_workspace(root=root) as ws:
        await ws.restore(checkpoint)
        assert ws.tree() == then


async def test_a_workspace_that_became_a_link_is_refused(open_workspace, quay, tmp_path):
    root = quay.work / "project"
    root.mkdir()
    async with open_workspace(root=root) as ws:
        await ws.save()
        root.rmdir()
        root.symlink_to(tmp_path)
        ws.write("elsewhere", "work")
        assert "symlink" in (await ws.call("session_restore"))["message"]
        assert ws.read("elsewhere") == "work"


async def test_shellquays_own_folders_are_never_covered(open_workspace, quay):
    async with open_workspace(root=quay.user_home, settings={"checkpoint_dir": "~/un[do]"}) as ws:
        ws.write("un[do]/unrelated")
        checkpoint = await ws.save()
        assert await ws.save() == checkpoint
        ws.write(".shellquay/later", "kept")
        assert (await ws.restore(checkpoint))["files_changed"] == 0
        assert ws.read(".shellquay/later") == "kept"


async def test_a_private_file_is_never_readable_by_others(open_workspace, shim, tmp_path):
    look = "-name secret -printf '%m ' -execdir stat -c %a . ';'"
    for program in ("mv", "chmod", "chown"):
        shim(program, f'find "${{GIT_WORK_TREE:-{tmp_path}}}" {look} >>{tmp_path}/seen')
    async with open_workspace() as ws:
        ws.write("vault/secret", "s", 0o600).parent.chmod(0o700)
        checkpoint = await ws.save()
        shutil.rmtree(ws.root / "vault")
        await ws.restore(checkpoint)
    assert set((tmp_path / "seen").read_text().splitlines()) == {"600 700"}


async def test_files_written_during_a_restore_are_kept(open_workspace, shim, quay, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("new")
    concurrent_edit = f"echo late | tee edited added gone; rm -r folder; ln -s {tmp_path}/outside folder"
    shim("git", f'case "$* $PWD" in checkout-index*-restore-*) (cd {quay.work}; {concurrent_edit}) >/dev/null ;; esac')
    async with open_workspace() as ws:
        for name in ("edited", "gone", "untouched", "folder/file"):
            ws.write(name, "old")
        checkpoint = await ws.save()
        for name in ("edited", "added", "untouched", "folder/file"):
            ws.write(name, "new")
        (ws.root / "gone").unlink()
        result = await ws.call("session_restore", checkpoint_id=checkpoint)
        assert [ws.read(name) for name in ("edited", "added", "gone", "untouched")] == ["late\n"] * 3 + ["old"]
    assert (tmp_path / "outside/file").read_text() == "new"
    assert (result["failed"], result["files_changed"]) == (["added", "edited", "folder/file", "gone"], 1)


async def test_a_killed_restore_loses_nothing_and_blocks_nothing(open_workspace, shim, tmp_path):
    shim("mv", f'case "$*" in *-restore-*/two/*) mkdir {tmp_path}/once && kill -9 $PPID && exit ;; esac')
    async with open_workspace() as ws:
        for name in ("one/file", "two/file"):
            ws.write(name, "old")
        checkpoint, then = await ws.save(), ws.tree()
        for name in ("one/file", "two/file"):
            ws.write(name, "new")
        now = ws.tree()
        killed = await ws.call("session_restore", checkpoint_id=checkpoint)
        assert (ws.read("one/file"), ws.read("two/file")) == ("old", "new")
        await ws.restore(killed["undo_checkpoint_id"])
        assert ws.tree() == now
        await assert_restore_and_undo(ws, checkpoint, then)
