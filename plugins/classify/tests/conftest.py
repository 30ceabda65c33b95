import os
import shutil
import subprocess

import pytest

from shellquay import Call, Checkpoint, Checkpointer, CommandAction, Grade, ShellState, hookimpl


@pytest.fixture
def grader(quay):
    """Gives the script and verdict for a command, from one runtime with default settings."""
    quay.configure("local", "classify")
    runtime = quay.runtime()
    host = runtime.hosts.registered()["local"]

    def grade(command, cwd=None, terminal=False):
        action = runtime.pipeline.grade(CommandAction(host, command, cwd=cwd, terminal=terminal))
        return action.script, action.verdict

    return grade


class SmallFiles(Checkpointer):
    """Claims to cover the files of up to 1,000 bytes in a workspace, and saves nothing."""

    def covers(self, action, file):
        roots = [each.root + "/" for each in action.script.inspection.workspaces]
        return file.size <= 1000 and file.path.startswith(tuple(roots))

    async def save(self, action, required):
        return Checkpoint({})

    async def accept(self, action, checkpoint):
        pass

    async def command_ended(self, action):
        pass

    @hookimpl
    def shellquay_checkpointers(self):
        return [self]


class Project:
    """A repository in a scratch home folder, with files beside it that no checkpoint covers."""

    def __init__(self, quay):
        self.quay, self.home, self.root = quay, quay.user_home, quay.user_home / "app"
        self.write(".gitignore", "node_modules/\nbuild/\ndata/\n*.o\n.env\n")
        self.write("committed.sh", "rm -rf ~/docs\n")
        self.write("Makefile", "all:\n\techo built\nold:\n\trm -rf ~/docs\nstep:\n\tsh step.sh\n")
        self.write("package.json", '{"scripts": {"test": "true", "old": "rm -rf ~/docs"}}')
        for name in ("a.txt", "b.txt", "docs/guide.md", "src/main.py", *(f"many/{n}.txt" for n in range(21))):
            self.write(name)
        self.git("init", "-q", "-b", "main")
        self.git("add", ".")
        self.git("commit", "-qm", "first")
        for name in ("../notes", "../docs/letter", "../docs/a.txt", "new.txt", ".env", "app/[id]/page", "sub dir/x"):
            self.write(name)
        for name in ("big.bin", "data/db.sqlite", "build/app", "node_modules/a/index.js", "src/main.o"):
            self.write(name, "x" * 2000)
        (self.root / "link").symlink_to("../notes")
        (self.root / "outside").symlink_to("../docs")
        self.configure()

    def configure(self, **settings):
        self.quay.configure("local", "classify", "approve", SmallFiles(), login_environment=False, **settings)
        self.runtime = self.quay.runtime()

    def write(self, name, text="text\n"):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def git(self, *arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com", "-c", "protocol.file.allow=always"]
        subprocess.run(["git", *identity, *arguments], cwd=self.root, check=True, capture_output=True)

    async def inspect(self, command, cwd=".", **variables):
        """Inspect and grade a command. Nothing is run."""
        pipeline, host = self.runtime.pipeline, self.runtime.hosts.registered()["local"]
        state = ShellState({"HOME": str(self.home), "PATH": os.environ["PATH"], **variables})
        action = CommandAction(host, command, cwd=os.path.normpath(self.root / cwd), shell_state=lambda: state)
        return await pipeline.inspect(Call("exec"), pipeline.grade(action))

    async def outcome(self, command, cwd=".", **variables):
        """`runs`, `asks`, `refused`, or the reason for a waiver."""
        action = await self.inspect(command, cwd, **variables)
        if action.verdict.refusal:
            return "refused"
        if waiver := self.runtime.pipeline.waiver(action):
            return waiver.reason
        return "asks" if action.verdict.grade >= Grade.PRIVILEGED else "runs"

    async def expect(self, table, cwd=".", **variables):
        """Check a table of each outcome's commands."""
        expected = {command: outcome for outcome, commands in table.items() for command in commands}
        found = {command: await self.outcome(command, cwd, **variables) for command in expected}
        assert {command: outcome for command, outcome in found.items() if outcome != expected[command]} == {}


@pytest.fixture
def project(quay):
    return Project(quay)


@pytest.fixture(params=["system", "busybox", "bash"])
def tools(request, tmp_path, monkeypatch):
    """The host's `sh` and basic programs."""
    if request.param == "system":
        return
    if not (program := shutil.which(request.param)):
        pytest.skip(f"needs {request.param}")
    for name in ("sh", "stat", "find", "head", "readlink") if request.param == "busybox" else ("sh",):
        (tmp_path / name).symlink_to(program)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
