"""The file tools locally and over SSH. The docker plugin's tests have them on busybox."""

import os
import shutil
import signal
import subprocess
from functools import partial
from pathlib import Path

import pytest

from shellquay import QuayError, ScriptResult, run_script
from shellquay.testing import eventually
from shellquay.testing.file_contract import FileContract
from shellquay_files import host_files
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.anyio


class TestLocal(FileContract):
    @pytest.fixture
    def host(self, quay):
        quay.configure("local", "files", approval_mode="auto", login_environment=False)
        return "local"

    async def test_a_hosts_encoding_holds_for_names_and_contents(self, quay):
        quay.configure("local", "files", approval_mode="auto", login_environment=False, encoding="latin-1")
        async with quay.client() as client:
            await client.call("write_file", path="é", content="à")
            assert (await client.call("read_file", path="é"))["content"] == "à"
        assert (quay.work / os.fsdecode(b"\xe9")).read_bytes() == b"\xe0"

    @pytest.mark.parametrize("stop", ["the input ends", "SIGTERM", "SIGKILL"])
    async def test_a_write_that_is_stopped_leaves_the_old_file(self, quay, host, stop):
        file = quay.work / "f"
        file.write_text("old")

        async def stopped(script, args, *, stdin, timeout_sec):
            argv = ["sh", "-c", script]
            with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as child:
                child.stdin.write(stdin[:-1])
                child.stdin.flush()
                await eventually(lambda: any(each.stat().st_size > 3 for each in quay.work.glob(".*.part/new")))
                if stop.startswith("SIG"):
                    os.killpg(child.pid, getattr(signal, stop))
                return ScriptResult(1, *child.communicate()[:1], b"")

        local = quay.runtime().hosts.registered()[host]
        found = await host_files.read(partial(run_script, local), local, bytes(file))
        with pytest.raises(QuayError):
            await host_files.write(stopped, found, b"new" * 100_000)
        assert file.read_text() == "old"
        await eventually(lambda: stop == "SIGKILL" or os.listdir(quay.work) == ["f"])

    @pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("sudo"), reason="needs root and sudo")
    async def test_sudo_asks_once_for_a_file_that_the_user_can_read(self, quay, configure):
        (quay.work / "f").write_text("a")
        async with quay.client(answer=True) as client:
            assert (await client.call("edit_file", path="f", old="a", new="b", sudo=True))["replacements"] == 1
            assert (await client.call("read_file", path="f", sudo=True))["content"] == "b"
        first_lines = [prompt.splitlines()[0] for prompt in client.prompts]
        assert first_lines == [f"sudo edit_file {quay.work}/f", f"sudo read_file {quay.work}/f"]


@pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))
class TestSsh(FileContract):
    @pytest.fixture(scope="class")
    @classmethod
    def server(cls):
        with sshd(ordinary_user=True) as server:
            yield server

    @pytest.fixture
    def host(self, quay, server):
        hosts = {"web": server.host()}
        quay.configure("ssh", "files", "transfers", approval_mode="auto", login_environment=False, hosts=hosts)
        return "web"

    @pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
    async def test_another_users_files(self, quay, folder):
        root = Path((await folder.shell("pwd")).strip())
        for name, mode in {"shared": 0o666, "readable": 0o644, "private": 0o600}.items():
            (root / name).write_text("a long line")
            (root / name).chmod(mode)
        results = [
            await folder.call("edit_file", name, old=" long", new="") for name in ("shared", "readable", "private")
        ]
        assert [each.get("error") for each in results] == [None, "file_access_denied", "file_access_denied"]
        assert ((root / "shared").read_text(), "in place" in results[0]["hint"]) == ("a line", True)
        (quay.work / "f").write_text("sent")
        for name, error in {"shared": None, "readable": "transfer_failed"}.items():
            paths = {"local_path": "f", "remote_path": str(root / name)}
            assert (await folder.client.call("upload", host="web", overwrite=True, **paths)).get("error") == error
        assert {each.name: (each.stat().st_uid, each.read_text()) for each in root.iterdir()} == {
            "shared": (0, "sent"),
            "readable": (0, "a long line"),
            "private": (0, "a long line"),
        }
