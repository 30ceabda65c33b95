"""Work on a host goes on when the link to it drops, and timeouts still hold."""

import asyncio

import pytest

from shellquay.testing import eventually, process_alive

pytestmark = pytest.mark.anyio

# Far more than the pipes and the SSH window hold, so it ends only if its output is read or discarded.
PRINTS_ON = "echo $$ >pid; echo started; until [ -e go ]; do sleep 0.05; done; seq 2000000; seq 9 >&2; echo $? >done"
SLEEPS = "sh -c 'echo $$ >pid; exec sleep 100'; : >after"


@pytest.fixture
async def client(quay, server, relay):
    host = server.host(port=relay.port, keepalive_sec=30)
    quay.configure("ssh", "classify", approval_mode="auto", hosts={"web": host})
    async with quay.client() as client:
        yield client
        relay.thaw()


async def started(server):
    file = server.home / "pid"
    return await eventually(lambda: file.exists() and file.read_text().strip())


async def finishes(server):
    (server.home / "go").touch()
    await eventually(lambda: (server.home / "done").exists() and (server.home / "done").read_text() == "0\n")


@pytest.mark.parametrize("way", ["exec", "session", "background", "ampersand", "exec with ampersand"])
@pytest.mark.parametrize("fault", ["cut", "silent"])
async def test_work_runs_to_its_end(client, server, relay, way, fault):
    session = await client.session(host="web")
    await client.run(session, "trap 'echo trap >>fired' EXIT; KEPT=yes")
    command = f"({PRINTS_ON}) &" if "ampersand" in way else PRINTS_ON
    if way.startswith("exec"):
        job = await client.call("exec", host="web", command=command, wait_sec=0.5)
    else:
        job = await client.run(session, command, wait_sec=0.5, background=way == "background")
    await started(server)
    waiting = asyncio.ensure_future(client.call("job_wait", job_id=job["job_id"]))
    relay.cut() if fault == "cut" else relay.cut_client_side()
    lost = await waiting
    assert lost["error"] == "connection_failed", lost
    assert (await client.run(session, "echo $KEPT")).get("stdout", "yes\n") == "yes\n"
    await finishes(server)
    assert "running" not in await client.call("job_wait", job_id=lost["job_id"])
    assert not (server.home / "fired").exists()
    await client.call("session_destroy", session_id=session)
    assert (server.home / "fired").read_text() == "trap\n"


async def test_the_servers_end_leaves_an_exec_alone_whose_link_was_lost(quay, client, server, relay):
    async with quay.client() as leaving:
        call = asyncio.ensure_future(leaving.call("exec", host="web", command=PRINTS_ON))
        await started(server)
        relay.cut()
        assert (await call)["error"] == "connection_failed"
    await finishes(server)


@pytest.mark.parametrize("how", ["timeout", "destroy", "kill"])
async def test_an_end_that_falls_due_meanwhile_applies_on_reconnecting(client, server, relay, how):
    session = await client.session(host="web")
    call = asyncio.ensure_future(client.run(session, SLEEPS, timeout_sec=1 if how == "timeout" else 100))
    pid = await started(server)
    relay.refuse()
    relay.cut()
    lost = await call
    assert lost["error"] == "connection_failed"
    if how == "destroy":
        assert "not answering" in (await client.call("session_destroy", session_id=session))["hint"]
    elif how == "kill":
        assert (await client.call("job_kill", job_id=lost["job_id"]))["error"] == "connection_failed"
    assert process_alive(pid)
    relay.refuse(False)
    await eventually(lambda: not process_alive(pid))
    assert (await client.call("exec", host="web", command="ls"))["stdout"] == "pid\n"


async def test_a_lost_command_that_ends_in_time_keeps_what_it_left_running(client, server, relay):
    session = await client.session(host="web")
    command = "sleep 100 & echo $! >pid; until [ -e go ]; do sleep 0.05; done"
    call = asyncio.ensure_future(client.run(session, command, timeout_sec=1.5))
    pid = await started(server)
    relay.cut_client_side()
    (server.home / "go").touch()
    assert (await client.call("job_wait", job_id=(await call)["job_id"], wait_sec=2))["running"]
    assert process_alive(pid)


async def test_on_a_silent_link_a_command_that_was_not_sent_never_is(client, server, relay):
    await client.call("exec", host="web", command="true")
    relay.freeze()
    result = await client.call("exec", host="web", command=": >ran", timeout_sec=1)
    assert (result["error"], "was not sent" in result["message"]) == ("connection_failed", True)
    relay.thaw()
    assert (await client.call("exec", host="web", command="ls"))["stdout"] == ""


async def test_on_a_silent_link_a_command_that_was_sent_may_have_started(client, relay):
    session = await client.session(host="web")
    relay.freeze()
    # Only a safe command is sent without being inspected first.
    result = await client.run(session, "sleep 100; echo after", timeout_sec=0.5)
    assert (result["error"], result["timed_out"]) == ("connection_failed", True)
    assert "may have started" in result["message"]
    relay.thaw()
    ended = await client.call("job_wait", job_id=result["job_id"])
    assert (ended["exit_code"], ended["stdout"]) == (124, "")


async def test_a_detached_job_keeps_its_output_across_a_lost_link(client, server, relay):
    job = await client.call("exec", host="web", command=PRINTS_ON, detach=True)
    await started(server)
    relay.cut()
    await finishes(server)
    end = await client.call("job_wait", job_id=job["job_id"])
    assert (end["exit_code"], end["stdout"][-8:], end["stderr"][-2:]) == (0, "2000000\n", "9\n")


async def test_an_exit_after_the_link_was_lost_is_the_traps_one_run(client, server, relay):
    session = await client.session(host="web")
    await client.run(session, "trap 'echo trap >>fired' EXIT")
    call = asyncio.ensure_future(client.run(session, f"{PRINTS_ON}; exit"))
    await started(server)
    relay.cut()
    await finishes(server)
    await client.call("job_wait", job_id=(await call)["job_id"])
    await client.call("session_destroy", session_id=session)
    assert (server.home / "fired").read_text() == "trap\n"
