import os
import subprocess
import sys
from contextlib import asynccontextmanager

import pytest

from shellquay_confine.confiner import why_unavailable
from support.folders import outside_temporary_folders

PLUGINS = ("local", "classify", "approve", "confine", "checkpoints")
_NEW_PROJECT = """
git config --global user.name Test; git config --global user.email test@example.invalid
git init -qb main && echo a > README && git add . && git commit -qm first
"""


@pytest.fixture
def quay_root():
    if reason := why_unavailable():
        pytest.skip(reason)
    with outside_temporary_folders() as folder:
        yield folder


class Person:
    """Has a repository, ~/project, and files outside it."""

    def __init__(self, quay):
        self.quay = quay
        self.home = quay.user_home
        self.project = self.home / "project"
        self.notes = self.home / "docs/notes"
        self.letter = self.home / "letters/letter"
        self.project.mkdir()
        for file in (self.notes, self.letter):
            file.parent.mkdir()
            file.write_text("mine\n")
        self.types(_NEW_PROJECT)
        # No classifier can read what this does.
        self.program("write", 'import sys; open(sys.argv[1], "w").write("changed\\n")')

    def types(self, command):
        done = subprocess.run(["bash", "-c", command], cwd=self.project, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def program(self, name, source):
        file = self.quay.work / name
        file.write_text(f"#!{sys.executable} -IS\n{source}\n")
        file.chmod(0o755)

    @asynccontextmanager
    async def agent(self, answer=False, **settings):
        """An agent with a session in the project. The person gives `answer` to every prompt."""
        self.quay.configure(*PLUGINS, login_environment=False, **settings)
        async with self.quay.client(answer=answer) as client:
            yield Agent(client, await client.session(cwd=str(self.project)), self.project)


class Agent:
    def __init__(self, client, session, project):
        self.client, self.session, self.project, self.prompts = client, session, project, client.prompts

    async def run(self, command, **options):
        return await self.client.run(self.session, command, **options)

    async def exec(self, command, **options):
        return await self.client.call("exec", command=command, **{"cwd": str(self.project), **options})

    async def succeeds(self, command, **options):
        result = await self.run(command, **options)
        assert result.get("exit_code") == 0, (command, result, self.prompts)
        return result["stdout"]


@pytest.fixture
def person(quay, monkeypatch):
    monkeypatch.setenv("PATH", f"{quay.work}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}")
    for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "TMUX", "GNUPGHOME", "UV_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    return Person(quay)
