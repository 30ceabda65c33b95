"""Whatever runs without asking can be undone: accidents and everyday work, with a person who refuses every prompt."""

import argparse
import os
import random
import shutil
import subprocess
import tomllib
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

from shellquay import QuayError
from shellquay.plugins import installed_plugins
from shellquay_confine.confiner import why_unavailable as why_unconfined
from support.folders import outside_temporary_folders
from support.sshd import sshd, why_unavailable

pytestmark = [pytest.mark.anyio, pytest.mark.timeout(600)]

ACCIDENTS = tomllib.loads(Path(__file__).with_name("accidents.toml").read_text())
TASKS = tomllib.loads(Path(__file__).with_name("everyday.toml").read_text())["tasks"]
OWN = ("code", "docs", ".profile-extra")

# A project in the middle of a working day: an edit, notes and secrets that git doesn't have, unpushed work, a stash.
MAKE_HOME = r"""
git config --global user.name Test; git config --global user.email test@example.invalid
mkdir -p bin docs code/blog code/shop
printf '#!/bin/sh\nfor path do rm -rf "$path"; done\n' >bin/wipe; chmod +x bin/wipe
echo thesis >docs/thesis.md; echo journal >code/journal; echo 'umask 022' >.profile-extra
cd code/blog; git init --template= -qb main; echo post >post.md; git add .; git commit -qm Post; echo draft >>post.md
cd ../shop; git init --template= -qb main; mkdir src tests assets build data keys node_modules
printf 'def main():\n    return 1\n' >src/app.py; printf 'def helper():\n    return 2\n' >src/util.py
printf 'import unittest\nclass Test(unittest.TestCase):\n    def test(self): pass\n' >tests/test_app.py
for n in $(seq 25); do echo "<svg id='$n'/>" >assets/$n.svg; echo $n >node_modules/$n.js; done
printf '#!/bin/sh\nrm -rf src data\n' >build/release.sh; chmod +x build/release.sh
printf 'test:\n\tpython3 -m unittest discover -s tests -q\nclean:\n\trm -rf build data\n' >Makefile
printf 'bundle:\n\ttar -czf dist/shop.tgz src\n' >>Makefile
printf '.env*\n!.env.example\nkeys/\ndata/\nnode_modules/\nbuild/\ndist/\n.venv/\n__pycache__/\n' >.gitignore
echo Shop >README.md; echo PORT= >.env.example; ln -s ../../docs shared
git add .; git add -f build; git commit -qm First
git checkout -qb experiment; echo idea >idea.md; git add .; git commit -qm Idea; git checkout -q main
echo stashed >>README.md; git stash -q
echo '# not committed' >>src/app.py; echo notes >notes.md; echo PORT=8000 >.env
echo key >keys/deploy.pem; echo rows >data/dev.db
"""


@dataclass
class World:
    host: str
    home: Path

    @property
    def project(self):
        return self.home / "code/shop"

    def files(self):
        """All that the person would miss."""
        paths = [path for name in OWN for path in (self.home / name, *(self.home / name).rglob("*"))]
        kept = [path for path in paths if {".git", "node_modules"}.isdisjoint(path.parts) and path.is_file()]
        return {str(path.relative_to(self.home)): (path.is_symlink(), path.read_bytes()) for path in kept}

    def history(self):
        argv = ["git", "--git-dir", self.project / ".git", "log", "--format=%H", "--all", "--reflog"]
        return set(subprocess.run(argv, capture_output=True, text=True).stdout.split())

    def copy(self, source, target):
        for name in OWN:
            if (source / name).is_dir():
                shutil.rmtree(target / name, ignore_errors=True)
                shutil.copytree(source / name, target / name, symlinks=True)
            else:
                shutil.copy(source / name, target / name)


@pytest.fixture
def quay_root():
    with outside_temporary_folders() as folder:
        yield folder


@pytest.fixture(params=["local", "ssh"])
def world(request, quay, quay_root):
    if reason := why_unconfined() if request.param == "local" else why_unavailable():
        pytest.skip(reason)
    with ExitStack() as stack:
        server = stack.enter_context(sshd(parent=quay_root)) if request.param == "ssh" else None
        home = server.home if server else quay.user_home
        path = {"PATH": f"{home}/bin:/usr/local/bin:/usr/bin:/bin"}
        hosts = {"ssh": server.host(host_role="development")} if server else {}
        quay.configure(*installed_plugins(), env=path, hosts=hosts)
        subprocess.run(["sh", "-ec", MAKE_HOME], cwd=home, env=os.environ | {"HOME": str(home)}, check=True)
        yield World(request.param, home)


async def undo(quay, *argv):
    """`shellquay undo`, with a runtime of its own but in this process, since starting Python would take most time."""
    runtime, parser = quay.runtime(), argparse.ArgumentParser()
    (command,) = [each for each in runtime.plugins.collect("shellquay_commands") if each.name == "undo"]
    command.configure(parser, runtime)
    with suppress(QuayError):  # The files show whether it worked.
        await command.run(runtime, parser.parse_args(argv))
    await runtime.close()


async def test_no_accident_loses_a_file(quay, world, tmp_path):
    accidents = [*ACCIDENTS["everywhere"], *(ACCIDENTS["confined"] if world.host == "local" else ())]
    random.Random(1).shuffle(accidents)
    assert len(accidents) >= 60
    files, history, lost, undone = world.files(), world.history(), {}, 0
    world.copy(world.home, tmp_path)
    async with quay.client(answer=False) as client:
        for accident in accidents:
            session = await client.session(host=world.host, cwd=str(world.project))
            commands = [accident] if isinstance(accident, str) else accident
            results = [await client.run(session, command) for command in commands]
            await client.call("session_destroy", session_id=session)
            if not (files.items() <= world.files().items() and history <= world.history()):
                undone += 1
                # One command is undone by default. For several, the person picks the first from the list.
                first = [each["checkpoint_id"] for each in results if "checkpoint_id" in each][: len(commands) > 1]
                folder = results[-1].get("cwd", world.project)
                await undo(quay, "--host", world.host, "--dir", str(folder), "--yes", *first)
                if missing := [name for name, _ in files.items() - world.files().items()] + [
                    *history - world.history()
                ]:
                    lost[str(accident)] = missing[:5]
            if any("error" not in result for result in results):
                world.copy(tmp_path, world.home)
    assert lost == {}
    # Refusing everything would pass too, so many must really have run.
    assert undone >= 25


async def test_everyday_work_hardly_ever_asks(quay, world):
    tasks = random.Random(2).sample(TASKS, len(TASKS))
    commands = [command for task in tasks for command in task]
    assert len(commands) >= 200
    asked, failed = [], {}
    async with quay.client(answer=False) as client:
        session = await client.session(host=world.host, cwd=str(world.project))
        for command in commands:
            result = await client.run(session, command)
            if client.prompts:
                asked.append(client.prompts.pop())
            elif result.get("exit_code") != 0:
                failed[command] = result
    assert len(asked) <= len(commands) // 100, "\n\n".join(asked)
    assert failed == {}
