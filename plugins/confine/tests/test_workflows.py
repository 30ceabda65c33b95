"""Real tools do their everyday work without asking."""

import shutil
import subprocess

import pytest

from support.sshd import sshd, why_unavailable
from support.workflows import WORKFLOWS

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("name", WORKFLOWS)
async def test_workflow(person, name):
    workflow = WORKFLOWS[name]
    if missing := [program for program in workflow.programs.split() if not shutil.which(program)]:
        pytest.skip(f"needs {missing}")
    person.types(workflow.setup)
    try:
        async with person.agent() as agent:
            for step in workflow.steps:
                result = await agent.run(step)
                assert (result.get("exit_code"), result.get("hint", "").count("confined")) == (0, 0), (step, result)
    finally:
        if "gpg" in workflow.programs:
            subprocess.run(["gpgconf", "--kill", "all"], check=True)


@pytest.mark.skipif(bool(why_unavailable()), reason=str(why_unavailable()))
async def test_git_over_ssh_learns_a_host_key_and_leaves_no_master(person):
    with sshd() as server:
        (person.home / ".ssh").mkdir()
        (person.home / ".ssh/config").write_text(
            f"Host server\nHostName 127.0.0.1\nPort {server.port}\nIdentityFile {server.key_path}\n"
            f"StrictHostKeyChecking accept-new\nUserKnownHostsFile {person.home}/.ssh/known_hosts\n"
            f"ControlMaster auto\nControlPersist 5\nControlPath {person.home}/.ssh/master\n"
        )
        person.types(f"git init -q --bare {server.home}/r; git config core.sshCommand 'ssh -F ~/.ssh/config'")
        async with person.agent() as agent:
            await agent.succeeds("git remote add origin server:r && git push -q origin main && git fetch")
    assert sorted(file.name for file in (person.home / ".ssh").iterdir()) == ["config", "known_hosts"]
    assert "ssh-ed25519" in (person.home / ".ssh/known_hosts").read_text()
