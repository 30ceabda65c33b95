import os
import shutil
import socket
import sys

import pytest
import sh

import shellquay_sandbox
from shellquay.testing import eventually
from shellquay.testing.contract import TransportContract
from shellquay.testing.session_cases import CASES

pytestmark = [
    pytest.mark.anyio,
    pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed"),
]


@pytest.fixture
def configure(quay):
    def configure(**settings):
        box = {"transport": "sandbox", "workspace": str(quay.work), "approval_mode": "auto", **settings}
        quay.configure(shellquay_sandbox, hosts={"box": box})
        return "box"

    return configure


async def run(quay, command):
    async with quay.client() as client:
        return await client.call("exec", host="box", command=command)


class TestContract(TransportContract):
    # A sandbox ends with its server, and so does everything in it.
    test_a_detached_job_has_the_state_and_outlasts_its_server = None

    @pytest.fixture
    def host(self, configure):
        return configure()

    # The other cases are about the shell, which is the same as outside the sandbox.
    @pytest.mark.parametrize("case", [name for name in CASES if name.startswith("state") or "timeout" in name])
    async def test_session_case(self, session, case):
        await super().test_session_case(session, CASES[case])


async def test_only_the_workspace_is_writable(quay, configure, tmp_path):
    (tmp_path / "shown").write_text("shown\n")
    configure(readable=[str(tmp_path)])
    writable = f'for each in / /etc /usr /opt {tmp_path} .; do [ -w "$each" ] && echo "$each"; done'
    result = await run(quay, f"{writable}; cat {tmp_path}/shown; echo made >made; echo lost >../beside")
    assert result["stdout"] == ".\nshown\n"
    assert (quay.work / "made").read_text() == "made\n"
    assert not (quay.work.parent / "beside").exists()


async def test_a_workspace_in_the_home_folder_exposes_nothing_else_there(quay, configure):
    (quay.user_home / "project").mkdir()
    (quay.user_home / "diary").write_text("private")
    configure(workspace="~/project")
    assert (await run(quay, f"ls -A {quay.user_home}"))["stdout"] == "project\n"


async def test_the_environment_is_clean_in_every_process(quay, configure, monkeypatch):
    monkeypatch.setenv("OUTSIDE_ONLY", "1")
    configure(environment={"STAGE": "test"})
    result = await run(quay, 'echo "$STAGE"; grep -l OUTSIDE_ONL[Y]= /proc/[0-9]*/environ')
    assert (result["stdout"], result["exit_code"] != 0) == ("test\n", True)


async def test_commands_have_their_own_pid_namespace_and_no_privileges(quay, configure):
    configure()
    result = await run(quay, "readlink /proc/self/ns/pid; grep -E 'CapEff|NoNewPrivs' /proc/self/status")
    processes, *rights = result["stdout"].split()
    assert processes != os.readlink("/proc/self/ns/pid")
    assert rights == ["CapEff:", "0" * 16, "NoNewPrivs:", "1"]


@pytest.mark.parametrize("settings", [{}, {"network": True}], ids=["default", "configured"])
async def test_the_network_is_off_unless_configured(quay, configure, settings):
    configure(**settings)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        result = await run(quay, f"bash -c ': >/dev/tcp/127.0.0.1/{listener.getsockname()[1]}'")
    assert (result["exit_code"] == 0) == bool(settings), result


async def test_calls_share_tmp_and_hosts_do_not(quay):
    box = {"transport": "sandbox", "workspace": str(quay.work)}
    quay.configure(shellquay_sandbox, approval_mode="auto", hosts={"one": box, "two": box})
    async with quay.client() as client:
        await client.call("exec", host="one", command=": >/tmp/note")
        seen = [await client.call("exec", host=host, command="test -e /tmp/note") for host in ("one", "two")]
    assert [each["exit_code"] for each in seen] == [0, 1]


async def test_detached_processes_end_with_the_server(quay, configure):
    configure()
    duration = f"1000.{os.getpid()}"

    def sleeping():
        return f"sleep {duration}" in sh.ps("axo", "args", _tty_out=False)

    async with quay.client() as client:
        await client.call("exec", host="box", command=f"setsid nohup sleep {duration} >/dev/null 2>&1 &")
        await eventually(sleeping)
    await eventually(lambda: not sleeping())


async def test_a_sandbox_that_ends_is_reported_and_replaced(quay, configure):
    configure()

    async def works():
        return (await client.call("exec", host="box", command="echo again")).get("stdout") == "again\n"

    async with quay.client() as client:
        spawner = "$(cut -d' ' -f4 /proc/$(cut -d' ' -f6 /proc/$$/stat)/stat)"
        result = await client.call("exec", host="box", command=f"kill {spawner}; sleep 20")
        assert "The sandbox has ended" in result["message"]
        await eventually(works)


@pytest.mark.parametrize(
    "settings",
    [
        {"workspace": "~"},
        {"workspace": "/"},
        {"workspace": "~/.shellquay/keys"},
        {"readable": ["~/.shellquay"]},
    ],
    ids=str,
)
async def test_mounts_that_would_expose_the_home_folder_are_refused(quay, configure, settings):
    configure(**settings)
    assert (await run(quay, "true"))["error"] == "config_invalid"


async def test_a_path_that_commands_could_redirect_is_refused(quay, configure, tmp_path):
    (quay.work / "tools").symlink_to(tmp_path)
    configure(readable=[str(quay.work / "tools")])
    assert "through the workspace" in (await run(quay, "true"))["message"]


async def test_a_missing_workspace_or_bwrap_is_reported(quay, configure, monkeypatch):
    configure(workspace=str(quay.work / "absent"))
    assert "absent" in (await run(quay, "true"))["message"]
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable))
    assert "bubblewrap" in (await run(quay, "true"))["message"]


async def test_the_plugin_does_nothing_until_configured(quay):
    async def seen():
        async with quay.client() as client:
            return (await client.mcp.list_tools()).tools, await client.call("list_hosts")

    quay.configure()
    without = await seen()
    quay.configure(shellquay_sandbox)
    assert await seen() == without
