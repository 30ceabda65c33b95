import os
import shutil
import stat
from contextlib import asynccontextmanager

import pytest


class WorkspaceSession:
    """A session with a workspace, and helpers for its tools and files."""

    def __init__(self, client, session, root):
        self.client, self.session, self.root = client, session, root

    async def new_session(self, **arguments):
        return WorkspaceSession(
            self.client, await self.client.session(workspace=str(self.root), **arguments), self.root
        )

    async def call(self, tool, **arguments):
        return await self.client.call(tool, session_id=self.session, **arguments)

    async def save(self, **arguments):
        result = await self.call("session_checkpoint", **arguments)
        assert "checkpoint_id" in result, result
        return result["checkpoint_id"]

    async def restore(self, checkpoint_id=None, **arguments):
        result = await self.call("session_restore", checkpoint_id=checkpoint_id, **arguments)
        assert "restored_to" in result, result
        assert "failed" not in result, result
        return result

    async def ids(self):
        return [each["id"] for each in (await self.call("session_checkpoints"))["checkpoints"]]

    async def run(self, command):
        return await self.client.run(self.session, command)

    def write(self, name, text="", mode=None):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())
        if mode is not None:
            path.chmod(mode)
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def tree(self, folder=None):
        """Each path's mode, owner, and content or link target."""
        folder = folder or self.root
        found = {}
        for above, folders, files in os.walk(folder):
            for path in (above, *(os.path.join(above, name) for name in (*folders, *files))):
                status = os.lstat(path)
                content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
                if stat.S_ISREG(status.st_mode):
                    with open(path, "rb") as file:
                        content = file.read()
                found[os.path.relpath(path, folder)] = (oct(status.st_mode), status.st_uid, status.st_gid, content)
        return found


@pytest.fixture
def open_workspace(quay):
    """Starts a server, and opens a session whose workspace is the scratch working folder."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")

    @asynccontextmanager
    async def start(*plugins, root=None, settings=None, connection=None, **arguments):
        root = root or quay.work
        quay.configure("local", "checkpoints", *plugins, **{"approval_mode": "auto", **(settings or {})})
        async with quay.client(**connection or {}) as client:
            yield WorkspaceSession(client, await client.session(workspace=str(root), **arguments), root)

    return start


@pytest.fixture
def shim(tmp_path, monkeypatch):
    """Wraps a program on the PATH, so that a shell script runs before the real program."""
    folder = tmp_path / "shims"
    folder.mkdir()

    def install(program, script):
        real = shutil.which(program)
        (folder / program).write_text(f'#!/bin/sh\n{script}\nexec {real} "$@"\n')
        (folder / program).chmod(0o755)
        monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    return install
