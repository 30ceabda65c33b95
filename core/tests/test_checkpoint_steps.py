"""Waivers, own files and the calls to a checkpointer, through a client."""

import shutil

import pytest

from shellquay import AuditSink, Checkpoint, Checkpointer, hookimpl
from shellquay.inspection import inspector, probe
from shellquay.testing import eventually
from support.sshd import sshd, why_unavailable

pytestmark = pytest.mark.anyio


class Recording(Checkpointer, AuditSink):
    """Covers the files in a workspace, saves nothing, and notes its calls and the audit events."""

    def __init__(self):
        self.calls, self.events, self.workspaces = [], [], []
        self.problem, self.named, self.narrowed = "", None, False

    def session_workspace(self, session_id):
        return self.named

    def is_narrowed(self, session_id):
        return self.narrowed

    def covers(self, action, file):
        return any(file.path.startswith(each.root + "/") for each in action.script.inspection.workspaces)

    async def save(self, action, required):
        self.calls.append(("save", *sorted(path.rpartition("/")[2] for path in required)))
        self.workspaces = [each.root for each in action.script.inspection.workspaces]
        return Checkpoint({"checkpoint_id": "one"}, self.problem)

    async def accept(self, action, checkpoint):
        self.calls.append("accept")

    async def command_ended(self, action):
        self.calls.append("ended")

    async def record(self, event, host):
        self.events.append(event)

    @hookimpl
    def shellquay_checkpointers(self):
        return [self]

    @hookimpl
    def shellquay_audit_sinks(self):
        return [self]


@pytest.fixture
def saver(quay):
    recording = Recording()
    recording.configure = lambda **settings: quay.configure(
        "local", "ssh", "classify", "approve", recording, login_environment=False, approvers=["elicitation"], **settings
    )
    recording.configure()
    (quay.work / "file").write_text("text")
    (quay.user_home / "notes").write_text("text")
    return recording


async def test_a_covered_deletion_runs_unasked_and_the_audit_log_says_why(quay, saver):
    async with quay.client(answer=False) as client:
        assert (await client.call("exec", command="rm file"))["checkpoint_id"] == "one"
    assert not (quay.work / "file").exists()
    assert (client.prompts, saver.calls) == ([], [("save", "file"), "ended"])
    assert [(each["grade"], each["allowed_by"]) for each in saver.events] == [("destructive", "checkpoint")] * 2


async def test_a_safe_command_is_not_inspected_and_another_takes_one_round_trip(quay, saver, monkeypatch):
    trips, run_script = [], probe.run_script
    monkeypatch.setattr(probe, "run_script", lambda *given, **more: trips.append(1) or run_script(*given, **more))
    async with quay.client() as client:
        assert (await client.call("exec", command="cat file"))["stdout"] == "text"
        assert (trips, saver.calls) == ([], [])
        await client.call("exec", command="cd . && sed -i.old s/a/b/ f* && rm file")
        assert len(trips) == 1


@pytest.mark.parametrize("shell", ["bash", "dash", "zsh"])
async def test_the_sessions_variables_are_resolved(quay, saver, shell):
    if not shutil.which(shell):
        pytest.skip(f"needs {shell}")
    saver.configure(hosts={"local": {"shell": shell}})
    (quay.work / "bin").mkdir()
    (quay.work / "bin/tidy").symlink_to(shutil.which("rm"))
    async with quay.client(answer=False) as client:
        session = await client.session()
        await client.run(session, "T=~/notes; P=touch; PATH=$PWD/bin:$PATH")
        assert (await client.run(session, "sort file > $T"))["error"] == "command_denied"
        assert (await client.run(session, "tidy ~/notes"))["error"] == "command_denied"
        assert (await client.run(session, "cd bin && $P made && rm made"))["exit_code"] == 0
    assert str(quay.user_home / "notes") in client.prompts[0].split("\n")[2]


async def test_own_files(quay, saver):
    async def asks(command, session):
        return (await client.run(session, command)).get("error") == "command_denied"

    async with quay.client(answer=False) as client:
        mine, other = await client.session(), await client.session()
        for command in (
            *("echo a > ~/a; mkdir ~/dir; echo a > ~/dir/a", "echo b > ~/a", "echo c >> ~/a", "mv ~/a ~/b", "rm ~/b"),
            *("d=$(mktemp -d); f=$(mktemp)", 'seq 9 | (cd "$d" && split -l 2)', 'rm -r "$d" $f', "touch ~/c ~/d"),
        ):
            assert not await asks(command, mine), command
        assert saver.events[-3]["allowed_by"] == "own files"
        assert await asks("rm ~/c", other)
        (quay.user_home / "c").write_text("a person's edit")
        (quay.user_home / "dir" / "letter").write_text("a person's file")
        for command in ("rm ~/c", "echo > ~/c", "rm -r ~/dir"):
            assert await asks(command, mine), command
        assert not await asks("touch ~/notes; mkdir ~/box; mv ~/notes ~/box", mine)
        assert await asks("rm -r ~/box", mine)
        path = (await client.call("exec", command="mktemp"))["stdout"].strip()
        assert (await client.call("exec", command=f"rm {path}"))["exit_code"] == 0


async def test_a_sessions_arguments(quay, saver):
    saver.narrowed = True
    async with quay.client(answer=False) as client:
        session = await client.session()
        assert (await client.run(session, "rm file"))["error"] == "command_denied"
        for named, used in [(quay.work / "part", quay.work / "part"), (quay.user_home, quay.work)]:
            saver.named = str(named)
            await client.run(session, "touch made")
            assert saver.workspaces == [str(used)]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.parametrize("command", ["rm file", "rm file ~/notes"])
async def test_a_problem_goes_back_to_approval_without_saving_again(quay, saver, mode, command):
    saver.problem = "the disk is full"
    async with quay.client(answer=True, mode=mode) as client:
        assert (await client.call("exec", command=command))["exit_code"] == 0
    assert len(client.prompts) == len(command.split()) - 1
    assert "the disk is full" in client.prompts[-1].split("\n")[2]
    assert saver.calls[1:] == ["accept", "ended"]
    assert "approved_by" in saver.events[-1]
    assert "allowed_by" not in saver.events[-1]
    intents = {each["id"] for each in saver.events if each["event"] == "intent"}
    assert intents <= {each["id"] for each in saver.events if each["event"] == "result"}


@pytest.mark.parametrize(
    ("mode", "prompts", "runs"), [("ask-destructive", 1, False), ("deny", 0, False), ("auto", 0, True)]
)
async def test_a_problem_in_each_mode(quay, saver, mode, prompts, runs):
    saver.configure(approval_mode=mode)
    saver.problem = "the disk is full"
    async with quay.client(answer=False) as client:
        result = await client.call("exec", command="touch made")
    assert (len(client.prompts), (quay.work / "made").exists()) == (prompts, runs)
    assert result.get("error") == (None if runs else "command_denied")
    assert ("ended" in saver.calls) == runs


@pytest.mark.parametrize(("ending", "options"), [("", {"background": True}), ("", {"detach": True}), ("&", {})])
async def test_a_job_has_ended_when_its_processes_have(quay, saver, ending, options):
    async with quay.client() as client:
        command = f"(until [ -e stop ]; do sleep 0.02; done; touch made) {ending}"
        assert "job_id" in await client.run(await client.session(), command, **options)
        assert saver.calls == [("save",)]
        (quay.work / "stop").touch()
        await eventually(lambda: "ended" in saver.calls)


async def test_a_disposable_host_is_not_saved(quay, saver):
    saver.configure(host_role="disposable")
    async with quay.client(answer=False) as client:
        assert (await client.call("exec", command="rm ~/notes"))["exit_code"] == 0
    assert (saver.calls, saver.events[-1]["allowed_by"]) == ([], "disposable host")


async def test_a_host_that_is_too_slow_to_inspect_asks(quay, saver, monkeypatch):
    monkeypatch.setattr(inspector, "INSPECT_WITHIN_SEC", 0)
    async with quay.client(answer=False) as client:
        assert (await client.call("exec", command="touch made"))["error"] == "command_denied"
    assert "inspecting its files" in client.prompts[0]


async def test_over_ssh(quay, saver):
    if reason := why_unavailable():
        pytest.skip(reason)
    with sshd(ordinary_user=True) as server:
        saver.configure(hosts={"far": server.host()})
        async with quay.client(answer=False) as client:
            mine, other = await client.session(host="far"), await client.session(host="far")
            made = await client.run(mine, 'd=$(mktemp -d ~/a.XXXXXX); cd "$d"; echo a > "it\'s"; pwd')
            assert saver.workspaces == []
            await client.run(other, f"cd {made['stdout']}")
            assert (await client.run(other, 'echo b > "it\'s"'))["error"] == "command_denied"
            await client.run(other, "git init -q; echo 'rm ./it?s' > x.sh")
            assert (await client.run(other, "sh x.sh"))["error"] == "command_denied"
            assert (await client.run(other, "rm x.sh"))["exit_code"] == 0
            assert saver.workspaces == [made["stdout"].strip()]
            assert (await client.run(mine, "rm ./it*"))["exit_code"] == 0


def test_check_inspects_only_with_a_folder(quay):
    quay.configure("local", "classify")
    (quay.user_home / "notes").write_text("text")
    assert quay.cli("check", "ls > ~/notes").stdout.startswith("ordinary: runs")
    assert quay.cli("check", "--cwd", ".", "ls > ~/notes").stdout.startswith("destructive: asks")
    assert '"run", "allowed_by": "nothing to lose"' in quay.cli("check", "--cwd", "~", "--json", "touch a; rm a").stdout
    assert '"ask"' in quay.cli("check", "--cwd", "/missing", "--json", "touch a; rm a").stdout
