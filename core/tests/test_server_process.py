"""What happens to work when the server itself stops, is suspended, or runs out of descriptors."""

import os
import resource
import signal
import subprocess
import sys
import time

import psutil
import pytest

from shellquay.testing import eventually, process_alive
from support.stdio import StdioServer

pytestmark = pytest.mark.anyio

PRINTS_ON = "echo $$ >$0; until [ -e go ]; do echo tick; sleep 0.02; done; seq 100000 && : >$0.done"
HANDLES_HUP = (
    "import os, signal, time; signal.signal(1, lambda *_: exit()); open('handler', 'w').write(str(os.getpid()))\n"
    "while not os.path.exists('go'): time.sleep(0.02)\nopen('handler.done', 'w')"
)


@pytest.fixture(autouse=True)
def settings(quay):
    quay.configure("local", "classify", approval_mode="auto")


async def pid_in(file):
    return int(await eventually(lambda: file.exists() and file.read_text()))


@pytest.mark.parametrize("stop", ["end of file", "SIGTERM"])
async def test_deliberately_detached_processes_stay_and_can_still_print(quay, stop):
    commands = {
        "nohup": f"nohup sh -c '{PRINTS_ON}' nohup &",
        "setsid": f"setsid sh -c '{PRINTS_ON}' setsid &",
        "handler": f'nohup {sys.executable} -c "{HANDLES_HUP}" &',
        "disowned": f"sh -c '{PRINTS_ON}' disowned & disown",
        "plain": f"sh -c '{PRINTS_ON}' plain &",
    }
    with StdioServer() as server:
        for command in commands.values():
            assert "job_id" in server.call("exec", command=command)
        pids = {name: await pid_in(quay.work / name) for name in commands}
        if stop == "SIGTERM":
            server.process.terminate()
    try:
        assert {name for name, pid in pids.items() if not process_alive(pid)} == {"plain"}
    finally:
        (quay.work / "go").touch()
    await eventually(lambda: len(list(quay.work.glob("*.done"))) == 4)


async def test_a_command_that_ends_in_time_while_the_server_is_suspended_keeps_its_result(quay):
    with StdioServer() as server:
        session = server.call("session_create")["session_id"]
        command = "echo $$ >>pids; until [ -e go ]; do sleep 0.02; done; echo done; (exit 3)"
        calls = [("exec", {}), ("session_exec", {"session_id": session})]
        for tool, more in calls:
            server.send("tools/call", {"name": tool, "arguments": {"command": command, "timeout_sec": 1.5, **more}})
        await eventually(lambda: (quay.work / "pids").exists() and len((quay.work / "pids").read_text().split()) == 2)
        server.process.send_signal(signal.SIGSTOP)
        (quay.work / "go").touch()
        due = time.monotonic() + 1.6
        await eventually(lambda: time.monotonic() > due)
        server.process.send_signal(signal.SIGCONT)
        results = [server.read()["result"]["structuredContent"] for _ in calls]
    assert [(each["stdout"], each["exit_code"], "timed_out" in each) for each in results] == [("done\n", 3, False)] * 2


@pytest.mark.parametrize(("soft", "hard", "all_fit"), [(128, 4096, True), (128, 128, False)])
async def test_many_jobs_under_a_low_limit_on_open_files(quay, soft, hard, all_fit):
    with StdioServer(preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))) as server:
        assert server.call("exec", command="ulimit -Sn")["stdout"] == f"{soft}\n"
        results = [server.call("exec", command="sleep 100", background=True) for _ in range(45)]
        jobs = [each["job_id"] for each in results if "job_id" in each]
        assert {each.get("error") for each in results} == ({None} if all_fit else {None, "session_limit_exceeded"})
        assert [server.call("job_kill", job_id=job)["exit_code"] for job in jobs[:3]] == [130] * 3
        assert server.call("exec", command="echo room")["stdout"] == "room\n"
        descendants = psutil.Process(server.process.pid).children(recursive=True)
    await eventually(lambda: not any(process_alive(each.pid) for each in descendants[::10]))
    assert [each for each in descendants if each.is_running() and each.status() != "zombie"] == []


async def test_killing_every_cat_does_not_silence_a_session(quay):
    async with quay.client() as client:
        session = await client.session()
        leader = os.getsid(int((await client.run(session, "echo $$"))["stdout"]))
        subprocess.run(["pkill", "-KILL", "-s", str(leader), "-x", "cat"], check=True)
        assert (await client.run(session, "echo heard"))["stdout"] == "heard\n"
