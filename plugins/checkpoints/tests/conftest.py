import argparse
import os
import shutil
import stat
from contextlib import asynccontextmanager

import pytest
import sh

from shellquay_checkpoints import undo as undo_command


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

    async def run(self, command, **options):
        return await self.client.run(self.session, command, **options)

    def git(self, *argv, folder="."):
        options = ["-c", "user.name=t", "-c", "user.email=t@localhost", "-c", "protocol.file.allow=always"]
        return sh.git(*options, *argv, _cwd=self.root / folder, _tty_out=False).strip()

    def commit(self, *files):
        """Commit the files, even if they are ignored, in a new repository if there is none."""
        self.git("init", "--quiet")
        self.git("add", "--force", *files)
        self.git("commit", "--quiet", "--message", "work")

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


@pytest.fixture
def open_project(quay):
    """Starts a server with the default policy, and opens a session in a folder that it was not given as a workspace."""

    @asynccontextmanager
    async def start(root=None, answer=False, **settings):
        root = root or quay.work / "project"
        root.mkdir(exist_ok=True)
        quay.configure("local", "checkpoints", "classify", "approve", "audit", "redact", **settings)
        async with quay.client(answer=answer) as client:
            yield WorkspaceSession(client, await client.session(cwd=str(root)), root)

    return start


@pytest.fixture
def undo(quay, capsys):
    """Runs `shellquay undo` in this process, which is faster, and returns its status, stdout and stderr."""

    async def run(ws, *argv):
        runtime, parser = quay.runtime(), argparse.ArgumentParser()
        undo_command.configure(parser, runtime)
        capsys.readouterr()
        try:
            status = await undo_command.run(runtime, parser.parse_args(["--dir", str(ws.root), *argv]))
        finally:
            await runtime.close()
        return status, *capsys.readouterr()

    return run
