"""The tests that `read_file`, `edit_file` and `write_file` must pass on every transport with a POSIX shell.

Subclass `FileContract` with a name that starts with `Test`, and define a `host` fixture. The fixture calls
`quay.configure` with your transport's plugin, the plugin that provides the file tools, and `approval_mode="auto"`,
and returns the host's name. docs/files.md has an example.
"""

import hashlib
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Any

import pytest

from shellquay.contracts.calls import Result
from shellquay.testing.harness import Quay, QuayClient


@dataclass
class RemoteFolder:
    """A session in an empty folder on the host."""

    client: QuayClient
    session_id: str

    async def call(self, tool: str, path: str, **arguments: Any) -> Result:
        return await self.client.call(tool, session_id=self.session_id, path=path, **arguments)

    async def shell(self, command: str) -> str:
        result = await self.client.run(self.session_id, command)
        assert result.get("exit_code") == 0, result
        return str(result["stdout"])


@pytest.mark.anyio
class FileContract:
    @pytest.fixture
    async def folder(self, quay: Quay, host: str) -> AsyncIterator[RemoteFolder]:
        async with quay.client() as client:
            folder = RemoteFolder(client, await client.session(host=host))
            await folder.shell('scratch=$(mktemp -d 2>/dev/null || mktemp -d /dev/shm/XXXXXX) && cd -P "$scratch"')
            yield folder
            await folder.shell('cd / && rm -rf "$scratch"')

    async def test_files_are_written_read_and_edited_whatever_their_names(self, folder: RemoteFolder) -> None:
        name, text = '-new dir/it\'s "$(x)" *;`y` \\ é日本\n', "".join(f"line {n} é\\n%s\n" for n in range(30_000))
        assert (await folder.call("write_file", name, content=text))["bytes"] == len(text.encode())
        assert (await folder.call("edit_file", name, old="line 29998 ", new="$1 "))["replacements"] == 1
        page = await folder.call("read_file", name, offset=29_999, limit=1)
        assert page == {"content": "$1 é\\n%s\n", "lines_total": 30_000, "truncated": True, "next_offset": 30_000}
        digest = hashlib.sha256(text.replace("line 29998 ", "$1 ").encode()).hexdigest()
        assert (await folder.call("write_file", "empty", content=""))["bytes"] == 0
        seen = await folder.shell(f"sha256sum <{shlex.quote(name)}; find . -name '.shell*'; wc -c <empty")
        assert seen.split() == [digest, "-", "0"]

    async def test_an_edit_keeps_the_mode_the_owner_and_symlinks(self, folder: RemoteFolder) -> None:
        describe = "stat -c '%a %u %g' real/file; readlink link; ls -A real"
        before = await folder.shell(
            r"mkdir real; printf '\357\273\277a\r\nb\r\n' >real/file; ln real/file other; ln -s real/file link; "
            f"chown 12:34 other 2>/dev/null; chmod 4750 other; {describe}"
        )
        assert "hard links" in (await folder.call("edit_file", "link", old="a\nb", new="a\nc\nd"))["hint"]
        assert await folder.shell(describe) == before
        assert (await folder.shell("od -An -tx1 link")).split() == "ef bb bf 61 0d 0a 63 0d 0a 64 0d 0a".split()  # noqa: SIM905

    async def test_what_is_not_a_text_file_gets_a_clear_error(self, folder: RemoteFolder) -> None:
        await folder.shell(
            r"mkdir folder; mkfifo pipe; ln -s loop loop; printf 'a\0b' >binary; "
            "dd if=/dev/null of=huge bs=1048576 seek=100"
        )
        expected = dict.fromkeys(["absent", "loop", "binary/inside"], "file_not_found") | {"huge": "file_too_large"}
        for path, code in (expected | dict.fromkeys(["folder", "pipe", "binary"], "file_not_text")).items():
            result = await folder.call("read_file", path)
            assert (result["error"], path in result["message"]) == (code, True), result
        assert (await folder.call("write_file", "pipe", content="", overwrite=True))["error"] == "file_not_text"
        assert (await folder.call("write_file", "binary", content=""))["error"] == "file_exists"
