"""The tests that `upload` and `download` must pass on every `FileTransport`.

Subclass `TransferContract` with a name that starts with `Test`, and define a `host` fixture. The fixture calls
`quay.configure` with your transport's plugin, the plugin that provides `upload` and `download`, and
`approval_mode="auto"`, and returns the host's name. `TransportContract` can share it. docs/transfers.md has an
example.
"""

import asyncio
import hashlib
import os
import random
import stat
from collections.abc import AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from shellquay.contracts.calls import Result
from shellquay.testing.harness import Quay, QuayClient, eventually

_UNUSUAL_NAMES = ["with space", 'it\'s "$(x)" *;`y`', "-rf", "line\nbreak", "back\\slash", "é日本", "n" * 200]


@dataclass
class TransferFolders:
    """An empty local folder and an empty remote one. The methods take paths relative to them."""

    client: QuayClient
    host: str
    local_root: Path
    remote_root: str

    async def upload(self, local: str, remote: str, overwrite: bool = False) -> Result:
        return await self._transfer("upload", local, remote, overwrite)

    async def download(self, remote: str, local: str, overwrite: bool = False) -> Result:
        return await self._transfer("download", local, remote, overwrite)

    async def shell(self, command: str) -> str:
        result = await self.client.call("exec", host=self.host, cwd=self.remote_root, command=command)
        assert result.get("exit_code") == 0, result
        return str(result["stdout"])

    def write(self, path: str, data: bytes = b"", mode: int = 0o644) -> None:
        (self.local_root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.local_root / path).write_bytes(data)
        (self.local_root / path).chmod(mode)

    def listing(self, path: str) -> dict[str, object]:
        """Return what a transfer preserves of a local tree: each path's mode, and its content or link target."""
        root, found = self.local_root / path, dict[str, object]()
        for each in (root, *root.rglob("*")):
            content = os.readlink(each) if each.is_symlink() else each.is_file() and each.read_bytes()
            found[str(each.relative_to(root))] = (stat.filemode(each.lstat().st_mode), content)
        return found

    async def _transfer(self, tool: str, local: str, remote: str, overwrite: bool) -> Result:
        paths = {"local_path": f"{self.local_root}/{local}", "remote_path": f"{self.remote_root}/{remote}"}
        return await self.client.call(tool, host=self.host, overwrite=overwrite, **paths)


@pytest.mark.anyio
class TransferContract:
    @pytest.fixture
    async def folders(self, quay: Quay, host: str) -> AsyncIterator[TransferFolders]:
        async with quay.client() as client:
            tools = {tool.name for tool in (await client.mcp.list_tools()).tools}
            assert "upload" in tools, "The host fixture must configure the plugin that provides upload and download."
            make = 'cd "$(mktemp -d 2>/dev/null || mktemp -d /dev/shm/XXXXXX)" && pwd -P'
            remote_root = (await client.call("exec", host=host, command=make))["stdout"].strip()
            assert remote_root.count("/") > 1
            yield TransferFolders(client, host, quay.work, remote_root)
            await client.call("exec", host=host, command=f"chmod -R u+rwx '{remote_root}'; rm -r '{remote_root}'")

    async def test_file_contents_and_modes_are_preserved(self, folders: TransferFolders) -> None:
        for size, mode in [(0, 0o600), (1, 0o444), (2**20, 0o777), (5 * 2**20 + 17, 0o750)]:
            data = random.Random(size).randbytes(size)
            folders.write(f"{size}", data, mode)
            expected = {"bytes": size, "files": 1, "path": f"{folders.remote_root}/{size}"}
            assert await folders.upload(f"{size}", f"{size}") == expected
            seen = await folders.shell(f"sha256sum <{size}; stat -c %a {size}")
            assert seen.split() == [hashlib.sha256(data).hexdigest(), "-", f"{mode:o}"]
            assert await folders.download(f"{size}", f"{size}.back") == expected | {
                "path": f"{folders.local_root}/{size}.back"
            }
            assert folders.listing(f"{size}.back") == folders.listing(f"{size}")

    async def test_a_folder_is_unchanged_by_upload_then_download(self, folders: TransferFolders) -> None:
        for number, name in enumerate([*_UNUSUAL_NAMES, os.fsdecode(b"latin\xe9")]):
            folders.write(f"tree/{name}/{name}", b"x" * 511 * number, 0o640 + number)
        folders.write("tree/locked/big", random.Random(1).randbytes(3 * 2**20 + 1), 0o755)
        (folders.local_root / "tree/empty").mkdir(0o710)
        (folders.local_root / "tree/locked/near").symlink_to(f"../{'n' * 200}")
        (folders.local_root / "tree/dangling").symlink_to("not/there")
        (folders.local_root / "tree/locked").chmod(0o555)
        (folders.local_root / "tree").chmod(0o750)
        counts = {"bytes": 511 * 28 + 3 * 2**20 + 1, "files": 9}
        assert await folders.upload("tree", "copy") == counts | {"path": f"{folders.remote_root}/copy"}
        assert await folders.shell("ls -A; stat -c %a copy copy/locked copy/empty") == "copy\n750\n555\n710\n"
        assert await folders.download("copy", "back") == counts | {"path": f"{folders.local_root}/back"}
        assert folders.listing("back") == folders.listing("tree")
        assert sorted(os.listdir(folders.local_root)) == ["back", "tree"]

    async def test_special_characters_in_names_are_not_interpreted(self, folders: TransferFolders) -> None:
        for name in _UNUSUAL_NAMES:
            folders.write(name, name.encode())
            assert (await folders.upload(name, name))["files"] == 1
            assert (await folders.download(name, f"{name}.back"))["files"] == 1
            assert (folders.local_root / f"{name}.back").read_bytes() == name.encode()

    async def test_replacing_needs_overwrite(self, folders: TransferFolders) -> None:
        folders.write("mine", b"local\n")
        await folders.shell("echo remote >theirs; echo third >other")
        assert (await folders.upload("mine", "theirs"))["error"] == "remote_file_exists"
        assert (await folders.download("theirs", "mine"))["error"] == "local_file_exists"
        assert (await folders.shell("cat theirs"), (folders.local_root / "mine").read_bytes()) == (
            "remote\n",
            b"local\n",
        )
        await folders.upload("mine", "theirs", overwrite=True)
        await folders.download("other", "mine", overwrite=True)
        assert await folders.shell("ls -A; cat theirs") == "other\ntheirs\nlocal\n"
        assert (os.listdir(folders.local_root), (folders.local_root / "mine").read_bytes()) == (["mine"], b"third\n")

    async def test_a_replaced_file_keeps_its_mode_and_owner(self, folders: TransferFolders) -> None:
        names = ["one", "tree/linked", "tree/sub/script"]
        for name in names:
            folders.write(name, b"new\n", 0o644)
        await folders.shell(
            "mkdir -p tree/sub; echo old | tee one tree/linked tree/sub/script; ln tree/linked other; "
            "chmod 600 one; chmod 640 tree/linked; chmod 751 tree/sub/script; chown 12:34 one tree/sub/script || :"
        )
        describe = f"stat -c '%a %u %g' {' '.join(names)}"
        before = await folders.shell(describe)
        assert "hint" not in await folders.upload("one", "one", overwrite=True)
        result = await folders.upload("tree", "tree", overwrite=True)
        assert result["hard_links_split"] == [f"{folders.remote_root}/tree/linked"]
        assert await folders.shell(f"{describe}; cat {' '.join(names)} other") == f"{before}new\nnew\nnew\nold\n"

        def local() -> list[tuple[int, int, int]]:
            found = ((folders.local_root / name).stat() for name in names)
            return [(each.st_mode, each.st_uid, each.st_gid) for each in found]

        await folders.shell("echo newer | tee one tree/linked; ln -f tree/linked tree/sub/script")
        for name, mode in zip(names, (0o400, 0o664, 0o700), strict=True):
            (folders.local_root / name).chmod(mode)
            with suppress(PermissionError):
                os.chown(folders.local_root / name, 56, mode)
        os.link(folders.local_root / "one", folders.local_root / "other")
        expected = local()
        assert "hard links" in (await folders.download("one", "one", overwrite=True))["hint"]
        assert "hint" not in await folders.download("tree", "tree", overwrite=True)
        assert local() == expected
        assert [(folders.local_root / name).read_text() for name in (*names, "other")] == ["newer\n"] * 3 + ["new\n"]

    async def test_a_destination_can_be_a_folder_or_a_symlink(self, folders: TransferFolders) -> None:
        folders.write("note", b"new\n")
        await folders.shell("mkdir box; echo old >box/real; ln -s box/real link; ln -s box/later dangling")
        assert (await folders.upload("note", "box/"))["path"] == f"{folders.remote_root}/box/note"
        assert (await folders.upload("note", "link"))["error"] == "remote_file_exists"
        assert (await folders.upload("note", "link", overwrite=True))["path"] == f"{folders.remote_root}/box/real"
        assert (await folders.upload("note", "dangling"))["path"] == f"{folders.remote_root}/box/later"
        assert await folders.shell("readlink link; cat link") == "box/real\nnew\n"
        assert (await folders.download("link", ""))["path"] == f"{folders.local_root}/link"

    async def test_folders_are_merged_and_nothing_else_is_lost(self, folders: TransferFolders) -> None:
        for path in ("app/sub/changed", "app/sub/added", "app/new/deep", "app/link"):
            folders.write(path, b"new\n")
        await folders.shell("mkdir -p app/sub out; chmod 711 app; echo old >app/sub/changed; echo kept >app/sub/own")
        await folders.shell("ln -s ../out app/link")
        assert (await folders.upload("app", "app"))["error"] == "remote_file_exists"
        assert (await folders.upload("app", "app", overwrite=True))["files"] == 4
        seen = await folders.shell("cd app; stat -c %a .; ls -A . ../out | xargs; cat link new/deep sub/*")
        assert seen == "711\n.: link new sub ../out:\nnew\nnew\nnew\nnew\nkept\n"
        folders.write("app/only-here", b"kept\n")
        assert (await folders.download("app", "app", overwrite=True))["files"] == 5
        assert sorted(os.listdir(folders.local_root / "app")) == ["link", "new", "only-here", "sub"]
        assert (folders.local_root / "app/sub/own").read_bytes() == b"kept\n"

    async def test_a_conflict_in_a_merge_changes_nothing(self, folders: TransferFolders) -> None:
        folders.write("app/a", b"local\n")
        folders.write("app/sub/clash", b"local\n")
        before = folders.listing("app")
        await folders.shell("mkdir -p app/sub/clash; echo remote >app/a")
        for result in (await folders.upload("app", "app", True), await folders.download("app", "app", True)):
            assert result["error"] == "transfer_failed"
            assert "app/sub/clash" in result["message"]
        assert await folders.shell("ls -A app; cat app/a") == "a\nsub\nremote\n"
        assert folders.listing("app") == before

    async def test_a_download_skips_links_that_point_outside_it(self, folders: TransferFolders) -> None:
        links = "ln -s /etc absolute; ln -s ../../x sub/up; ln -s .. sub/top; ln -s sub/top/.. indirect"
        await folders.shell(f"mkdir -p tree/sub; cd tree; echo hi >a; ln a sub/same; mkfifo pipe; {links}")
        result = await folders.download("tree", "tree")
        assert (result["files"], result["bytes"]) == (2, 6)
        assert sorted(result["skipped"]) == ["absolute", "indirect", "pipe", "sub/up"]
        assert sorted(folders.listing("tree")) == [".", "a", "sub", "sub/same", "sub/top"]

    async def test_errors_name_the_bad_path(self, folders: TransferFolders) -> None:
        folders.write("file")
        await folders.shell("mkfifo pipe; ln -s loop loop; : >file")
        for bad_path, result in {
            "absent-here": await folders.upload("absent-here", "x"),
            "absent-there": await folders.download("absent-there", "x"),
            "no-remote": await folders.upload("file", "no-remote/x"),
            "no-folder": await folders.upload("file", "no-folder/"),
            "no-local": await folders.download("file", "no-local/x"),
            "pipe": await folders.download("pipe", "x"),
            "loop": await folders.download("loop", "x"),
        }.items():
            assert (result["error"], bad_path in result["message"]) == ("transfer_failed", True), result
        assert (await folders.upload("file", "pipe", overwrite=True))["error"] == "transfer_failed"
        assert (await folders.shell("ls -A"), os.listdir(folders.local_root)) == ("file\nloop\npipe\n", ["file"])

    async def test_a_cancelled_upload_leaves_the_old_file(self, folders: TransferFolders) -> None:
        folders.write("huge")
        os.truncate(folders.local_root / "huge", 2**35)
        await folders.shell("echo old >target")
        call = asyncio.ensure_future(folders.upload("huge", "target", overwrite=True))
        await eventually(lambda: folders.shell("find . -name '.shellquay-*'"))
        call.cancel()

        async def only_the_old_file() -> bool:
            return await folders.shell("ls -A; cat target") == "target\nold\n"

        await eventually(only_the_old_file)

    async def test_a_cancelled_download_leaves_the_old_file(self, folders: TransferFolders) -> None:
        folders.write("target", b"old\n")
        await folders.shell("dd if=/dev/null of=huge bs=1048576 seek=32768")
        call = asyncio.ensure_future(folders.download("huge", "target", overwrite=True))
        await eventually(lambda: len(os.listdir(folders.local_root)) > 1)
        call.cancel()
        await eventually(lambda: os.listdir(folders.local_root) == ["target"])
        assert (folders.local_root / "target").read_bytes() == b"old\n"
