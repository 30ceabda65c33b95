"""Changing a session's shell when its confinement changes."""

import pytest

from shellquay.testing import process_alive
from shellquay_confine.limits import Limits
from support.shells import SHELLS, shell_command

pytestmark = pytest.mark.anyio


@pytest.fixture(params=SHELLS)
def shell(request):
    return {"hosts": {"local": {"transport": "local", "shell": shell_command(request.param)}}}


async def test_a_cd_into_another_repository_keeps_state_and_background_work(person, shell):
    person.types("git init -q ~/other")
    async with person.agent(**shell) as agent:
        await agent.succeeds("set -u; A='a b'; f() { echo \"$A\"; }; trap 'write fired' EXIT")
        started = await agent.run("{ until [ -e ~/other/go ]; do sleep 0.02; done; write late; echo over; } &")
        await agent.succeeds("cd ~/other")
        moved = await agent.run("f; write go")
        assert (moved["stdout"], moved["exit_code"]) == ("a b\n", 0)
        assert "$!" in moved["hint"]
        assert (await agent.client.call("job_wait", job_id=started["job_id"]))["stdout"] == "over\n"
        assert (await agent.run("write ~/project/README"))["exit_code"] == 1
        await agent.succeeds("cd ~/project && write again")
        assert sorted(file.name for file in person.project.glob("[a-z]*")) == ["again", "late"]
        await agent.client.call("session_destroy", session_id=agent.session)
    assert (person.project / "fired").exists()


async def test_everyday_commands_stay_in_the_first_shell(person):
    async with person.agent() as agent:
        first = await agent.succeeds("echo $$")
        for command in (
            "write a",
            "mkdir b && cd b",
            "write a",
            "cd ~/docs",
            "ls",
            "export A=1",
            "cd ~/project",
            "git add .",
        ):
            await agent.succeeds(command)
            assert await agent.succeeds("echo $$") == first


async def test_exec_starts_one_shell(person, monkeypatch):
    starts, spawn = [], Limits.spawn
    monkeypatch.setattr(Limits, "spawn", lambda limits, start: starts.append(limits) or spawn(limits, start))
    async with person.agent() as agent:
        await agent.exec("write a", cwd="~/docs")
        starts.clear()
        for command, cwd in (("write a", "~/project"), ("ls", "~/project"), ("write a", "~/docs")):
            assert (await agent.exec(command, cwd=cwd))["exit_code"] == 0
    assert len(starts) == 3


async def test_an_approval_that_changes_no_state_loses_nothing(person, shell):
    async with person.agent(answer=True, **shell) as agent:
        before = await agent.succeeds("ulimit -n 200; exec 5>log; sleep 60 & echo $$ $!")
        await agent.succeeds("write ~/docs/notes", unconfined=True)
        assert (await agent.run("echo a > ~/letters/letter; false"))["exit_code"] == 1
        assert await agent.succeeds("echo $?; echo $$ $!; ulimit -n; echo a >&5") == f"1\n{before}200\n"
    assert not process_alive(before.split()[1])


async def test_a_later_background_job_is_the_one_that_dollar_bang_could_mean(person):
    async with person.agent(answer=True) as agent:
        first = await agent.succeeds("sleep 60 & echo $!")
        second = await agent.succeeds("write a; sleep 60 & echo $!", unconfined=True)
        assert await agent.succeeds("echo $!") == "\n"
        assert (process_alive(first), process_alive(second)) == (True, True)
    assert (process_alive(first), process_alive(second)) == (False, False)


@pytest.mark.parametrize("approved", [False, True])
async def test_the_exit_trap_has_the_limits_of_the_command_that_set_it(person, approved):
    async with person.agent(answer=True) as agent:
        await agent.succeeds("trap 'write fired; write ~/docs/notes' EXIT", unconfined=approved)
        await agent.succeeds("export A=1; write a", unconfined=not approved)
        assert not (person.project / "fired").exists()
        await agent.client.call("session_destroy", session_id=agent.session)
    assert (person.project / "fired").exists()
    assert person.notes.read_text() == ("changed\n" if approved else "mine\n")


async def test_a_restarted_shell_is_confined(person):
    async with person.agent() as agent:
        assert (await agent.run("write a; exit 3"))["shell_restarted"]
        assert (await agent.run("write b && write ~/docs/notes"))["exit_code"] == 1
    assert (person.project / "b").exists()


async def test_a_workspace_that_was_made_anew_is_writable(person):
    async with person.agent() as agent:
        await agent.succeeds("write a")
        person.types("mv ~/project ~/old; git init -q ~/project")
        await agent.succeeds("cd ~/project")
        await agent.succeeds("write a")


async def test_daemons_are_private_only_in_confined_shells(person, shell, monkeypatch):
    monkeypatch.setenv("TMUX_TMPDIR", "/tmp/persons")
    person.types("git init -q ~/other")
    show = 'write a; echo "$TMUX_TMPDIR|${SCCACHE_SERVER_UDS-}|$GRADLE_OPTS|$PATH"'
    async with person.agent(answer=True, **shell) as agent:
        await agent.succeeds('export GRADLE_OPTS="-Xmx1g ${GRADLE_OPTS-} -Da=b" PATH=/own:$PATH')
        here = (await agent.succeeds(show)).split("|")
        there = (await agent.succeeds(f"cd ~/other; {show}")).split("|")
        free = (await agent.succeeds(show, unconfined=True)).split("|")
    assert all(".cache/shellquay/" in ours and ours != other for ours, other in zip(here[:3], there, strict=False))
    assert (free[:2], free[2].split()) == (["/tmp/persons", ""], ["-Xmx1g", "-Da=b"])
    assert free[3].startswith("/own:")
    assert (there[3].count("shellquay_confine"), free[3].count("shellquay_confine")) == (1, 0)
