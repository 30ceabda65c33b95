"""What must hold for `upload` and `download` on every transport that offers files.

Subclass `TransferContract` under a name that starts with `Test`, and give it the same `host` fixture as
`TransportContract`: it calls `quay.configure` with the transport's plugin and `approval_mode="auto"`, and returns
the host's name.
"""

import asyncio
import hashlib
import os
import random
import stat
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

import pytest

from shellquay.contracts.calls import Result
from shellquay.testing.harness import Quay, QuayClient, eventually

_ODD_NAMES = ["with space", 'it\'s "$(x)" *;`y`', "-rf", "line\nbreak", "back\\slash", "é日本", "n" * 200]


@dataclass
class TwoFolders:
    """An empty folder on each side. Relative paths in its methods are below those."""

    client: QuayClient
    host: str
    here: Path
    there: str

    async def upload(self, local: str, remote: str, overwrite: bool = False) -> Result:
        return await self._transfer("upload", local, remote, overwrite)

    async def download(self, remote: str, local: str, overwrite: bool = False) -> Result:
        return await self._transfer("download", local, remote, overwrite)

    async def shell(self, command: str) -> str:
        result = await self.client.call("exec", host=self.host, cwd=self.there, command=command)
        assert result.get("exit_code") == 0, result
        return str(result["stdout"])

    def write(self, path: str, data: bytes = b"", mode: int = 0o644) -> None:
        (self.here / path).parent.mkdir(parents=True, exist_ok=True)
        (self.here / path).write_bytes(data)
        (self.here / path).chmod(mode)

    def listing(self, path: str) -> dict[str, object]:
        """All that a transfer keeps of a local tree."""
        root, found = self.here / path, dict[str, object]()
        for each in (root, *root.rglob("*")):
            content = os.readlink(each) if each.is_symlink() else each.is_file() and each.read_bytes()
            found[str(each.relative_to(root))] = (stat.filemode(each.lstat().st_mode), content)
        return found

    async def _transfer(self, tool: str, local: str, remote: str, overwrite: bool) -> Result:
        paths = {"local_path": f"{self.here}/{local}", "remote_path": f"{self.there}/{remote}"}
        return await self.client.call(tool, host=self.host, overwrite=overwrite, **paths)


@pytest.mark.anyio
class TransferContract:
    @pytest.fixture
    async def two(self, quay: Quay, host: str) -> AsyncIterator[TwoFolders]:
        async with quay.client() as client:
            make = 'cd "$(mktemp -d 2>/dev/null || mktemp -d /dev/shm/XXXXXX)" && pwd -P'
            there = (await client.call("exec", host=host, command=make))["stdout"].strip()
            assert there.count("/") > 1
            yield TwoFolders(client, host, quay.work, there)
            await client.call("exec", host=host, command=f"chmod -R u+rwx '{there}'; rm -r '{there}'")

    async def test_files_arrive_whole_with_their_modes(self, two: TwoFolders) -> None:
        for size, mode in [(0, 0o600), (1, 0o444), (2**20, 0o777), (5 * 2**20 + 17, 0o750)]:
            data = random.Random(size).randbytes(size)
            two.write(f"{size}", data, mode)
            expected = {"bytes": size, "files": 1, "path": f"{two.there}/{size}"}
            assert await two.upload(f"{size}", f"{size}") == expected
            seen = await two.shell(f"sha256sum <{size}; stat -c %a {size}")
            assert seen.split() == [hashlib.sha256(data).hexdigest(), "-", f"{mode:o}"]
            assert await two.download(f"{size}", f"{size}.back") == expected | {"path": f"{two.here}/{size}.back"}
            assert two.listing(f"{size}.back") == two.listing(f"{size}")

    async def test_a_folder_makes_the_round_trip(self, two: TwoFolders) -> None:
        for number, name in enumerate([*_ODD_NAMES, os.fsdecode(b"latin\xe9")]):
            two.write(f"tree/{name}/{name}", b"x" * 511 * number, 0o640 + number)
        two.write("tree/locked/big", random.Random(1).randbytes(3 * 2**20 + 1), 0o755)
        (two.here / "tree/empty").mkdir(0o710)
        (two.here / "tree/locked/near").symlink_to(f"../{'n' * 200}")
        (two.here / "tree/dangling").symlink_to("not/there")
        (two.here / "tree/locked").chmod(0o555)
        (two.here / "tree").chmod(0o750)
        counts = {"bytes": 511 * 28 + 3 * 2**20 + 1, "files": 9}
        assert await two.upload("tree", "copy") == counts | {"path": f"{two.there}/copy"}
        assert await two.shell("ls -A; stat -c %a copy copy/locked copy/empty") == "copy\n750\n555\n710\n"
        assert await two.download("copy", "back") == counts | {"path": f"{two.here}/back"}
        assert two.listing("back") == two.listing("tree")
        assert sorted(os.listdir(two.here)) == ["back", "tree"]

    async def test_odd_names_stay_names(self, two: TwoFolders) -> None:
        for name in _ODD_NAMES:
            two.write(name, name.encode())
            assert (await two.upload(name, name))["files"] == 1
            assert (await two.download(name, f"{name}.back"))["files"] == 1
            assert (two.here / f"{name}.back").read_bytes() == name.encode()

    async def test_replacing_needs_overwrite(self, two: TwoFolders) -> None:
        two.write("mine", b"local\n")
        await two.shell("echo remote >theirs; echo third >other")
        assert (await two.upload("mine", "theirs"))["error"] == "remote_file_exists"
        assert (await two.download("theirs", "mine"))["error"] == "local_file_exists"
        assert (await two.shell("cat theirs"), (two.here / "mine").read_bytes()) == ("remote\n", b"local\n")
        await two.upload("mine", "theirs", overwrite=True)
        await two.download("other", "mine", overwrite=True)
        assert await two.shell("ls -A; cat theirs") == "other\ntheirs\nlocal\n"
        assert (os.listdir(two.here), (two.here / "mine").read_bytes()) == (["mine"], b"third\n")

    async def test_a_file_lands_in_a_folder_or_behind_a_link(self, two: TwoFolders) -> None:
        two.write("note", b"new\n")
        await two.shell("mkdir box; echo old >box/real; ln -s box/real link; ln -s box/later dangling")
        assert (await two.upload("note", "box/"))["path"] == f"{two.there}/box/note"
        assert (await two.upload("note", "link"))["error"] == "remote_file_exists"
        assert (await two.upload("note", "link", overwrite=True))["path"] == f"{two.there}/box/real"
        assert (await two.upload("note", "dangling"))["path"] == f"{two.there}/box/later"
        assert await two.shell("readlink link; cat link") == "box/real\nnew\n"
        assert (await two.download("link", ""))["path"] == f"{two.here}/link"

    async def test_folders_are_merged_and_nothing_else_is_lost(self, two: TwoFolders) -> None:
        for path in ("app/sub/changed", "app/sub/added", "app/new/deep", "app/link"):
            two.write(path, b"new\n")
        await two.shell("mkdir -p app/sub out; chmod 711 app; echo old >app/sub/changed; echo kept >app/sub/own")
        await two.shell("ln -s ../out app/link")
        assert (await two.upload("app", "app"))["error"] == "remote_file_exists"
        assert (await two.upload("app", "app", overwrite=True))["files"] == 4
        seen = await two.shell("cd app; stat -c %a .; ls -A . ../out | xargs; cat link new/deep sub/*")
        assert seen == "711\n.: link new sub ../out:\nnew\nnew\nnew\nnew\nkept\n"
        two.write("app/only-here", b"kept\n")
        assert (await two.download("app", "app", overwrite=True))["files"] == 5
        assert sorted(os.listdir(two.here / "app")) == ["link", "new", "only-here", "sub"]
        assert (two.here / "app/sub/own").read_bytes() == b"kept\n"

    async def test_a_clash_in_a_merge_changes_nothing(self, two: TwoFolders) -> None:
        two.write("app/a", b"local\n")
        two.write("app/sub/clash", b"local\n")
        before = two.listing("app")
        await two.shell("mkdir -p app/sub/clash; echo remote >app/a")
        for result in (await two.upload("app", "app", True), await two.download("app", "app", True)):
            assert result["error"] == "transfer_failed"
            assert "app/sub/clash" in result["message"]
        assert await two.shell("ls -A app; cat app/a") == "a\nsub\nremote\n"
        assert two.listing("app") == before

    async def test_links_that_lead_out_of_a_download_are_left_out(self, two: TwoFolders) -> None:
        links = "ln -s /etc absolute; ln -s ../../x sub/up; ln -s .. sub/top; ln -s sub/top/.. sly"
        await two.shell(f"mkdir -p tree/sub; cd tree; echo hi >a; ln a sub/same; mkfifo pipe; {links}")
        result = await two.download("tree", "tree")
        assert (result["files"], result["bytes"]) == (2, 6)
        assert sorted(result["skipped"]) == ["absolute", "pipe", "sly", "sub/up"]
        assert sorted(two.listing("tree")) == [".", "a", "sub", "sub/same", "sub/top"]

    async def test_bad_paths_are_named(self, two: TwoFolders) -> None:
        two.write("file")
        await two.shell("mkfifo pipe; ln -s loop loop; : >file")
        for culprit, result in {
            "absent-here": await two.upload("absent-here", "x"),
            "absent-there": await two.download("absent-there", "x"),
            "no-remote": await two.upload("file", "no-remote/x"),
            "no-folder": await two.upload("file", "no-folder/"),
            "no-local": await two.download("file", "no-local/x"),
            "pipe": await two.download("pipe", "x"),
            "loop": await two.download("loop", "x"),
        }.items():
            assert (result["error"], culprit in result["message"]) == ("transfer_failed", True), result
        assert (await two.upload("file", "pipe", overwrite=True))["error"] == "transfer_failed"
        assert (await two.shell("ls -A"), os.listdir(two.here)) == ("file\nloop\npipe\n", ["file"])

    async def test_a_cancelled_upload_leaves_the_old_file(self, two: TwoFolders) -> None:
        two.write("huge")
        os.truncate(two.here / "huge", 2**35)
        await two.shell("echo old >target")
        call = asyncio.ensure_future(two.upload("huge", "target", overwrite=True))
        await eventually(lambda: two.shell("find . -name '.shellquay-*'"))
        call.cancel()

        async def only_the_old_file() -> bool:
            return await two.shell("ls -A; cat target") == "target\nold\n"

        await eventually(only_the_old_file)

    async def test_a_cancelled_download_leaves_the_old_file(self, two: TwoFolders) -> None:
        two.write("target", b"old\n")
        await two.shell("dd if=/dev/null of=huge bs=1048576 seek=32768")
        call = asyncio.ensure_future(two.download("huge", "target", overwrite=True))
        await eventually(lambda: len(os.listdir(two.here)) > 1)
        call.cancel()
        await eventually(lambda: os.listdir(two.here) == ["target"])
        assert (two.here / "target").read_bytes() == b"old\n"
