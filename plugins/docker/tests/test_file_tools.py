"""The file tools with busybox's programs, a read-only root, a bind mount and a small disk."""

import pytest

from shellquay.testing.file_contract import FileContract


@pytest.fixture(scope="module")
def mounted(tmp_path_factory):
    file = tmp_path_factory.mktemp("mounted") / "file"
    file.write_text("a long line\n")
    return file


@pytest.fixture(scope="module")
def small_box(shared_engine, mounted):
    mounts = [f"--volume={mounted}:{folder}/mounted" for folder in ("/etc", "/small")]
    return shared_engine.start_container("--read-only", "--tmpfs=/small:size=64k", *mounts)


class TestBusybox(FileContract):
    @pytest.fixture
    def host(self, engine, small_box, register):
        return register(small_box, "files", login_environment=False)

    async def test_a_mounted_file_is_written_in_place(self, folder, mounted):
        for path, old, new in (("/etc/mounted", " long", ""), ("/small/mounted", "line", "longer line")):
            assert "in place" in (await folder.call("edit_file", path, old=old, new=new))["hint"]
        assert mounted.read_text() == "a longer line\n"

    async def test_a_full_disk_leaves_the_old_file(self, folder):
        await folder.shell("echo old >/small/f")
        for path in ("/small/f", "/small/new"):
            result = await folder.call("write_file", path, content="x" * 1_000_000, overwrite=True)
            assert (result["error"], "No space" in result["message"]) == ("file_failed", True), result
        assert await folder.shell("ls -A /small; cat /small/f") == "f\nmounted\nold\n"
