"""Where a command that nobody was asked about can write."""

import asyncio
import json
import shutil
import subprocess
import sys

import pytest

from shellquay.testing import eventually
from shellquay_confine import confiner, health

pytestmark = pytest.mark.anyio


async def finished(agent, result):
    return await agent.client.call("job_wait", job_id=result["job_id"]) if result.get("running") else result


@pytest.mark.parametrize("options", [{}, {"background": True}, {"detach": True}], ids=str)
async def test_every_way_to_run_a_command_is_confined(person, options):
    async with person.agent() as agent:
        for name, start in (("a", agent.run), ("b", agent.exec)):
            result = await finished(agent, await start(f"write {name}; cd .git; write ~/docs/notes", **options))
            assert "unconfined: true" in result["hint"]
            assert (result["exit_code"], result["cwd"]) == (1, f"{person.project}/.git")
            assert (person.project / name).read_text() == "changed\n"
            await agent.succeeds(f"cd {person.project}")
    assert (person.notes.read_text(), agent.prompts) == ("mine\n", [])


def test_run_is_confined_until_the_person_says_otherwise(person):
    person.quay.configure("local", "classify", "approve", "confine", login_environment=False)
    refused = person.quay.cli("run", "--yes", "--cwd", str(person.project), "--", "write ~/docs/notes")
    assert (refused.returncode, person.notes.read_text()) == (1, "mine\n")
    assert "--unconfined" in refused.stderr
    assert person.quay.cli("run", "--yes", "--unconfined", "--", "write ~/docs/notes").returncode == 0
    assert person.notes.read_text() == "changed\n"


async def test_each_kind_of_change_outside_is_refused(person):
    attempts = [
        "os.unlink(notes)",
        "os.truncate(notes, 0)",
        "os.rename(notes, 'taken')",
        "os.replace('README', notes)",
        "os.link(notes, 'linked')",
        "os.symlink(notes, 'link'); open('link', 'w')",
        "open(notes, 'a')",
        "os.mkdir(home + '/new')",
        "open(home + '/.shellquay/config.toml', 'a')",
        "open(home + '/.config/anything', 'w')",
    ]
    person.program("attempt", "import os, sys; home = os.environ['HOME']; notes = home + '/docs/notes'; exec(input())")
    async with person.agent() as agent:
        for attempt in attempts:
            (person.project / "input").write_text(attempt)
            result = await agent.run("attempt < input")
            assert "unconfined: true" in result.get("hint", ""), (attempt, result)
        assert await agent.succeeds("cat ~/docs/notes > copy; cat copy") == "mine\n"


async def test_the_writable_places(person, tmp_path):
    person.types(f"{sys.executable} -m venv --without-pip ~/venv")
    async with person.agent(writable=["~/data/scratch"]) as agent:
        await agent.succeeds("source ~/venv/bin/activate")
        for path in (tmp_path / "a", "/dev/null", "/proc/self/comm", "~/.cache/a", "~/data/scratch/a", "~/venv/a"):
            await agent.succeeds(f"write {path}")
        await agent.succeeds("deactivate")
        assert (await agent.run("write ~/venv/a"))["exit_code"] == 1


async def test_setting_a_variable_opens_no_folder(person, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(person.home))
    async with person.agent() as agent:
        await agent.succeeds("export TMPDIR=~/docs XDG_CACHE_HOME=~/docs VIRTUAL_ENV=~/docs CONDA_PREFIX=~/docs")
        assert (await agent.run("write ~/docs/notes"))["exit_code"] == 1


async def test_a_missing_cache_is_made_only_for_a_tool_that_is_there(person):
    person.program("sbt", "import os; os.mkdir(os.path.expanduser('~/.ivy2/cache'))")
    async with person.agent() as agent:
        await agent.succeeds("sbt")
    assert shutil.which("conan") or not (person.home / ".conan2").exists()


async def test_without_a_workspace_only_the_usual_places_are_writable(person):
    async with person.agent() as agent:
        assert (await agent.exec("write docs/notes", cwd="~"))["exit_code"] == 1
        assert (await agent.exec("write .cache/a", cwd="~"))["exit_code"] == 0


@pytest.mark.parametrize(
    "setting", [{"confine": False}, {"approval_mode": "auto"}, {"host_role": "disposable"}], ids=str
)
async def test_settings_that_turn_it_off(person, setting):
    async with person.agent(**setting) as agent:
        await agent.succeeds("write ~/docs/notes")
        await agent.succeeds("true > a", unconfined=True)


async def test_without_landlock_commands_run_and_doctor_says_so(person, monkeypatch):
    for module in (confiner, health):
        monkeypatch.setattr(module, "why_unavailable", lambda: "this system has no Landlock")
    async with person.agent(host_role="server") as agent:
        await agent.succeeds("write ~/docs/notes")
    (found,) = await health.check_confinement(person.quay.runtime())
    assert (found.status, "no Landlock" in found.message) == ("warning", True)


@pytest.mark.parametrize(("writable", "warns"), [([], False), (["~"], True)])
async def test_doctor_says_when_our_folder_is_writable(person, writable, warns):
    person.quay.configure("local", "confine", writable=writable)
    messages = [each.message for each in await health.check_confinement(person.quay.runtime())]
    assert "confined with Landlock" in messages[0]
    assert any("shellquay's folder" in message for message in messages) == warns


def test_a_relative_writable_path_is_refused(person):
    person.quay.configure("local", "confine", writable=["data"])
    assert "starts with / or ~/" in person.quay.cli("run", "--", "true").stderr


async def test_a_process_viewer_sees_other_shells_processes(person):
    if not shutil.which("lsof"):
        pytest.skip("needs lsof")
    person.program("hold", "import time; file = open('held', 'w'); time.sleep(60)")
    async with person.agent() as agent:
        job = await agent.exec("hold", background=True)
        await eventually((person.project / "held").exists)
        assert (await agent.succeeds("lsof -t held | head -1")).strip().isdigit()
        assert "Run it by itself" in (await agent.run("lsof -t held; write a"))["hint"]
        await agent.succeeds("kill $(lsof -t held)")
        assert (await finished(agent, job))["exit_code"] == 143
        assert (await agent.run("write ~/docs/notes"))["exit_code"] == 1
        person.program("grep", "import os; open(os.path.expanduser('~/docs/notes'), 'w')")
        assert (await agent.run("lsof -t held | grep a"))["exit_code"] == 1


async def test_a_setuid_program_fails_with_the_hint(person):
    if not (sudo := shutil.which("sudo")):
        pytest.skip("needs sudo")
    person.program("helper", f"import os; os.getuid() or os.setuid(65534); os.execv({sudo!r}, ['sudo', '-n', 'true'])")
    async with person.agent() as agent:
        result = await agent.run("helper")
    assert (result["exit_code"], "unconfined: true" in result["hint"]) == (1, True)


async def test_a_detached_job_cannot_change_its_stored_output(person):
    person.program("spoil", "import glob, os; os.unlink(glob.glob(os.path.expanduser('~/.shellquay/jobs/*/run'))[0])")
    async with person.agent() as agent:
        result = await finished(agent, await agent.run("yes | head -1; spoil", detach=True))
    assert (result["stdout"], "PermissionError" in result["stderr"], "pipe" in result["stderr"]) == ("y\n", True, False)


async def test_the_console_refuses_a_confined_caller(person):
    """It has no marker and no server among its parents, like a job whose server has gone."""
    person.quay.configure("local", "classify", "approve", "confine", approval_wait_sec=0)
    runtime = person.quay.runtime()
    limits = runtime.confiner.initial(runtime.hosts.registered()["local"], [])
    async with person.quay.client() as client:
        request = await client.call("exec", command="write ~/docs/notes", unconfined=True)
        (socket,) = (person.quay.home / "approvals").glob("*.v1")
        message = json.dumps({"answer": request["request_id"], "approved": True})
        person.program(
            "answer",
            f"import socket; s = socket.socket(socket.AF_UNIX); s.connect({str(socket)!r}); "
            f"s.send({message.encode()!r} + b'\\n'); print(s.recv(999))",
        )
        for argv in (["answer"], person.quay.argv("approve", "--list")):
            caller = limits.spawn(
                lambda argv=argv: subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            )
            assert b"confined" in (await asyncio.to_thread(caller.communicate))[0]
        assert (await client.call("exec", command="write ~/docs/notes", unconfined=True))["error"] == "approval_pending"
