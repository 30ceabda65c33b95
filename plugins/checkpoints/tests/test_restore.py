"""What a restore brings back, and what it must never touch."""

import os
import shutil
import subprocess
import time

import pytest

pytestmark = pytest.mark.anyio


def git(folder, *argv):
    identity = ["-c", "user.name=t", "-c", "user.email=t@localhost"]
    subprocess.run(["git", *identity, *argv], cwd=folder, check=True, capture_output=True)


async def there_and_back(b, checkpoint, then):
    """Restore, undo, and compare the whole tree after each."""
    now = b.tree()
    result = await b.restore(checkpoint)
    assert b.tree() == then
    await b.restore(result["undo_checkpoint_id"])
    assert b.tree() == now
    return result


async def test_contents_modes_and_links_come_back(bench):
    async with bench() as b:
        b.write("private/secret.txt", "s", 0o600).parent.chmod(0o700)
        b.write("run.sh", "echo", 0o4750)
        b.write("locked/note", "n", 0o444).parent.chmod(0o555)
        b.write("shared/doc", "d").parent.chmod(0o750)
        (b.root / "link").symlink_to("nowhere")
        checkpoint, then = await b.save(), b.tree()
        shutil.rmtree(b.root / "private")
        b.write("run.sh", "echo", 0o644)
        (b.root / "locked/note").chmod(0o640)
        (b.root / "shared").chmod(0o2775)
        (b.root / "link").unlink()
        b.write("new/deep/file", "x")
        result = await there_and_back(b, checkpoint, then)
    assert result["deleted"] == ["new/deep/file"]
    assert result["written"] == ["link", "locked/note", "private/secret.txt", "run.sh"]
    assert result["folders"] == ["private", "shared"]
    assert result["files_changed"] == 5


async def test_each_kind_can_take_the_place_of_each_other(bench, tmp_path):
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner/file").write_text("outside")
    async with bench() as b:
        make = {
            "file": lambda name: b.write(name, name),
            "folder": lambda name: b.write(f"{name}/inner/file", name),
            "empty": lambda name: (b.root / name).mkdir(),
            "link": lambda name: (b.root / name).symlink_to(tmp_path),
        }
        pairs = [(old, new) for old in make for new in make if old != new and {old, new} != {"folder", "empty"}]
        for old, new in pairs:
            make[old](f"{old}-{new}")
        checkpoint, then, outside = await b.save(), b.tree(), b.tree(tmp_path)
        for old, new in pairs:
            path = b.root / f"{old}-{new}"
            shutil.rmtree(path) if old in ("folder", "empty") else path.unlink()
            make[new](path.name)
        await there_and_back(b, checkpoint, then)
        assert b.tree(tmp_path) == outside


async def test_any_name_is_only_a_name(bench):
    every_byte = os.fsdecode(bytes(byte for byte in range(1, 256) if byte != ord("/")))
    names = ["-", "--help", "*", "a\nb", "end\n", " ", "$(touch x)", "it's", ":(top)x", "\\", "git~1", every_byte]
    async with bench() as b:
        for name in names:
            b.write(name, "old", 0o600)
            b.write(f"in/{name}/{name}", "old", 0o640).parent.chmod(0o710)
        checkpoint, then = await b.save(), b.tree()
        shutil.rmtree(b.root / "in")
        for name in names:
            b.write(name, "new", 0o644)
            b.write(f"other/{name}/{name}", "new")
        result = await there_and_back(b, checkpoint, then)
    assert "a\\nb" in result["written"]
    assert all(name.isprintable() for name in result["written"] + result["deleted"])


async def test_many_files_at_once(bench):
    async with bench() as b:
        for number in range(450):
            b.write(f"folder{number % 20 * (number > 220)}/a-longer-name-{number}", "x" * number, 0o600 + number % 2)
        checkpoint, then = await b.save(), b.tree()
        for path in b.root.glob("*/*"):
            path.write_text("new") if path.stat().st_size % 7 else path.rename(f"{path}.moved")
        await there_and_back(b, checkpoint, then)


async def test_empty_folders_stay(bench):
    async with bench() as b:
        (b.root / "was-empty").mkdir()
        checkpoint = await b.save()
        b.write("was-empty/file")
        b.write("made/file")
        (b.root / "is-empty").mkdir()
        await b.restore(checkpoint)
        assert set(b.tree()) == {".", "was-empty", "is-empty"}


async def test_nested_repositories_are_restored_and_no_git_folder_is_touched(bench):
    async with bench() as b:
        for folder in (".", "vendor/lib", "module"):
            b.write(f"{folder}/code", "old")
            git(b.root / folder, "init", *(["--separate-git-dir=../.git/module"] if folder == "module" else []))
            git(b.root / folder, "add", "code")
            git(b.root / folder, "commit", "-m", "first")
        checkpoint = await b.save()
        for folder in (".", "vendor/lib", "module"):
            b.write(f"{folder}/code", "stashed")
            git(b.root / folder, "stash")
            b.write(f"{folder}/code", "staged")
            git(b.root / folder, "add", "code")
        git(b.write("later/code").parent, "init")
        inner = {path: entry for path, entry in b.tree().items() if ".git" in path.split("/")}
        result = await b.restore(checkpoint)
        assert {path: entry for path, entry in b.tree().items() if ".git" in path.split("/")} == inner
        assert [b.read(f"{folder}/code") for folder in (".", "vendor/lib", "module")] == ["old"] * 3
        assert result["deleted"] == ["later/code"]


async def test_the_users_git_settings_have_no_effect(bench, quay, monkeypatch, tmp_path):
    ran = tmp_path / "ran"
    (tmp_path / "ignore").write_text("*.txt\n")
    (quay.user_home / ".gitconfig").write_text(
        f"[core]\nautocrlf=true\nexcludesFile={tmp_path}/ignore\nfsmonitor=touch {ran}\n"
        f'[filter "x"]\nclean=touch {ran}\nsmudge=touch {ran}\n[commit]\ngpgSign=true\n'
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(quay.user_home / ".gitconfig"))
    monkeypatch.setenv("GIT_OBJECT_DIRECTORY", str(tmp_path))
    async with bench() as b:
        b.write(".gitattributes", "* text eol=crlf ident filter=x working-tree-encoding=UTF-16 export-ignore\n")
        b.write("mixed.txt", "a\r\nb\n$Id$\n")
        checkpoint, then = await b.save(), b.tree()
        b.write("mixed.txt", "a\nb\r\n$Id: 1 $\n")
        await there_and_back(b, checkpoint, then)
    assert os.listdir(tmp_path) == ["ignore"]


@pytest.mark.parametrize("ignore_file", [".gitignore", "data/.gitignore"])
async def test_what_was_ignored_then_is_not_deleted(bench, ignore_file):
    async with bench() as b:
        b.write(ignore_file, "*.db\nraw/\n")
        b.write("data/old.db", "work")
        checkpoint = await b.save()
        b.write("data/raw/later", "work")
        assert await b.save() == checkpoint
        (b.root / ignore_file).unlink()
        result = await b.restore(checkpoint)
        assert (b.read("data/old.db"), b.read("data/raw/later")) == ("work", "work")
    assert [line.split()[0] for line in result["left_alone"]] == ["data/old.db", "data/raw"]


async def test_what_is_ignored_now_is_not_overwritten_or_deleted(bench):
    async with bench() as b:
        b.write("notes.txt", "old")
        checkpoint = await b.save()
        b.write("notes.txt", "new")
        b.write("drafts/one", "draft")
        await b.save()
        b.write(".gitignore", "*\n")
        result = await b.restore(checkpoint)
        assert (b.read("notes.txt"), b.read("drafts/one")) == ("new", "draft")
        assert result["left_alone"][0].startswith("notes.txt (it is ignored now")
        assert (result["deleted"], result["ignored"]) == ([".gitignore"], ["drafts/", "notes.txt"])


async def test_credentials_and_dependencies_are_neither_stored_nor_touched(bench):
    names = [".env", "deploy/server.key", "node_modules/left/index.js", "scratch.tmp"]
    async with bench(checkpoint_ignores=["*.tmp", "!build/"]) as b:
        b.write(".gitignore", "!.env\n")
        for name in [*names, "src/build/rules"]:
            b.write(name, "old")
        checkpoint = await b.save()
        for name in [*names, "src/build/rules"]:
            b.write(name, "new")
        result = await b.restore(checkpoint)
        assert [b.read(name) for name in names] == ["new"] * 4
    assert result["written"] == ["src/build/rules"]
    assert result["ignored"] == [".env", "deploy/server.key", "node_modules/", "scratch.tmp"]


@pytest.mark.parametrize("treasure", [".env", ".git/HEAD", "sub/node_modules/x"])
async def test_a_folder_with_unsaved_things_is_not_replaced(bench, treasure):
    async with bench() as b:
        b.write("thing", "a file")
        checkpoint = await b.save()
        (b.root / "thing").unlink()
        b.write(f"thing/{treasure}", "work")
        result = await b.restore(checkpoint)
        assert b.read(f"thing/{treasure}") == "work"
        assert result["left_alone"][0].startswith("thing (a folder")


async def test_an_ignored_link_in_a_folders_place_is_not_followed(bench, tmp_path):
    async with bench() as b:
        b.write(".gitignore", "out\n!out/\n")
        b.write("out/file", "old")
        checkpoint = await b.save()
        shutil.rmtree(b.root / "out")
        (b.root / "out").symlink_to(tmp_path)
        result = await b.restore(checkpoint)
    assert os.listdir(tmp_path) == []
    assert result["left_alone"][0].startswith("out (")


async def test_paths_narrow_both_sides(bench):
    names = ["src/[a]/file", "src/a/file", "top", ".gitignore"]
    async with bench() as whole:
        narrow = await whole.another(paths=["./src/[a]/"])
        for name in names:
            whole.write(name, "old")
        for saver, restorer in ((whole, narrow), (narrow, whole)):
            checkpoint = await saver.save()
            for name in names:
                whole.write(name, saver.session)
            result = await restorer.restore(checkpoint)
            assert (result["written"], result["deleted"]) == (names[:1], [])
            assert [whole.read(name) == saver.session for name in names] == [False, True, True, True]


async def test_edits_that_keep_size_and_time_are_seen(bench):
    async with bench() as b:
        saved = []
        for text, mode in (("a", 0o644), ("b", 0o644), ("b", 0o600), ("c", 0o600)):
            os.utime(b.write("file", text, mode), (1e9, 1e9))
            saved.append((await b.save(), b.tree()))
        for checkpoint, tree in saved:
            await b.restore(checkpoint)
            assert b.tree() == tree


async def test_each_kind_of_change_to_a_settled_tree_is_seen(bench):
    changes = ["chmod 600 d/f", "chmod 700 d", "mkdir d/e", ": >d/new", "rm d/f", "mv d e", "chmod 711 .", "echo >d/f"]
    async with bench() as b:
        for number in range(len(changes)):
            b.write(f"{number}/d/f", "x")
        # The short cut for unchanged trees applies only once the files' second is well over.
        time.sleep(2.05 - time.time() % 1)
        for number, change in enumerate(changes):
            part = type(b)(b.client, await b.client.session(workspace=str(number)), b.root / str(number))
            before = await part.save()
            assert await part.save() == before
            subprocess.run(change, shell=True, cwd=part.root, check=True)
            assert await part.save() != before, change


async def test_a_hard_link_outside_is_not_written_through(bench, tmp_path):
    async with bench() as b:
        os.link(b.write("file", "old", 0o600), tmp_path / "twin")
        checkpoint = await b.save()
        b.write("file", "new", 0o644)
        outside = b.tree(tmp_path)
        await b.restore(checkpoint)
        assert (b.read("file"), b.tree(tmp_path)) == ("old", outside)


async def test_pipes_and_large_files_are_left_and_named(bench):
    async with bench(settings={"checkpoint_max_file_mb": 0.001}) as b:
        for name, text in {"pipe": "small", "grows": "small", "shrinks": "x" * 2000}.items():
            b.write(name, text)
        saved = await b.call("session_checkpoint")
        assert saved["not_saved"] == ["shrinks (is too large)"]
        (b.root / "pipe").unlink()
        os.mkfifo(b.root / "pipe")
        b.write("grows", "x" * 2000)
        b.write("shrinks", "small")
        now = b.tree()
        result = await b.restore(saved["checkpoint_id"])
        assert b.tree() == now
    assert [line.split()[0] for line in result["left_alone"]] == ["grows", "pipe", "shrinks"]


async def test_a_deleted_workspace_comes_back_in_a_later_server(bench, quay):
    root = quay.work / "above/project"
    root.mkdir(parents=True, mode=0o750)
    async with bench(root=root) as b:
        b.write("src/file", "work", 0o600)
        checkpoint, then = await b.save(), b.tree()
    shutil.rmtree(root.parent)
    async with bench(root=root) as b:
        await b.restore(checkpoint)
        assert b.tree() == then


async def test_a_workspace_that_became_a_link_is_refused(bench, quay, tmp_path):
    root = quay.work / "project"
    root.mkdir()
    async with bench(root=root) as b:
        await b.save()
        root.rmdir()
        root.symlink_to(tmp_path)
        b.write("elsewhere", "work")
        assert "symlink" in (await b.call("session_restore"))["message"]
        assert b.read("elsewhere") == "work"


async def test_shellquays_own_folders_are_never_covered(bench, quay):
    async with bench(root=quay.user_home, settings={"checkpoint_dir": "~/un[do]"}) as b:
        b.write("un[do]/unrelated")
        checkpoint = await b.save()
        assert await b.save() == checkpoint
        b.write(".shellquay/later", "kept")
        assert (await b.restore(checkpoint))["files_changed"] == 0
        assert b.read(".shellquay/later") == "kept"


async def test_a_private_file_is_never_open_to_others(bench, shim, tmp_path):
    look = "-name secret -printf '%m ' -execdir stat -c %a . ';'"
    for program in ("mv", "chmod", "chown"):
        shim(program, f'find "${{GIT_WORK_TREE:-{tmp_path}}}" {look} >>{tmp_path}/seen')
    async with bench() as b:
        b.write("vault/secret", "s", 0o600).parent.chmod(0o700)
        checkpoint = await b.save()
        shutil.rmtree(b.root / "vault")
        await b.restore(checkpoint)
    assert set((tmp_path / "seen").read_text().splitlines()) == {"600 700"}


async def test_what_is_written_during_a_restore_survives(bench, shim, quay, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("new")
    meddle = f"echo late | tee edited added gone; rm -r folder; ln -s {tmp_path}/outside folder"
    shim("git", f'case "$* $PWD" in checkout-index*-restore-*) (cd {quay.work}; {meddle}) >/dev/null ;; esac')
    async with bench() as b:
        for name in ("edited", "gone", "calm", "folder/file"):
            b.write(name, "old")
        checkpoint = await b.save()
        for name in ("edited", "added", "calm", "folder/file"):
            b.write(name, "new")
        (b.root / "gone").unlink()
        result = await b.call("session_restore", checkpoint_id=checkpoint)
        assert [b.read(name) for name in ("edited", "added", "gone", "calm")] == ["late\n"] * 3 + ["old"]
    assert (tmp_path / "outside/file").read_text() == "new"
    assert (result["failed"], result["files_changed"]) == (["added", "edited", "folder/file", "gone"], 1)


async def test_a_killed_restore_loses_nothing_and_blocks_nothing(bench, shim, tmp_path):
    shim("mv", f'case "$*" in *-restore-*/two/*) mkdir {tmp_path}/once && kill -9 $PPID && exit ;; esac')
    async with bench() as b:
        for name in ("one/file", "two/file"):
            b.write(name, "old")
        checkpoint, then = await b.save(), b.tree()
        for name in ("one/file", "two/file"):
            b.write(name, "new")
        now = b.tree()
        killed = await b.call("session_restore", checkpoint_id=checkpoint)
        assert (b.read("one/file"), b.read("two/file")) == ("old", "new")
        await b.restore(killed["undo_checkpoint_id"])
        assert b.tree() == now
        await there_and_back(b, checkpoint, then)
