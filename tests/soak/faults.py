"""What is done to a server under load. Each fault returns what the calls that it hit were told."""

import asyncio
import os
import resource
import signal

from soak.client import require
from soak.rig import SESSIONS

TOLD_WITHIN_SEC = 30
LINK_ERRORS = ("connection_failed", "session_terminated")
ONE_OF_EACH = ("local", "ssh", "docker")


async def told(call):
    done, _ = await asyncio.wait([call], timeout=TOLD_WITHIN_SEC)
    require(done, f"a call was told nothing within {TOLD_WITHIN_SEC} s of its fault")
    return call.result()


async def kill_shells(load):
    async def kill(worker):
        call, pid = await worker.start_sleeping()
        if worker.host == "docker":
            await load.rig.docker("exec", "docker", "kill", "-KILL", str(pid))
        else:
            os.kill(pid, signal.SIGKILL)
        result = await told(call)
        require(result.get("exit_code") == 137 and result.get("shell_restarted"), f"{worker.host}: {result}")
        # The program that the shell was waiting for lives on, and must not be lost sight of.
        require("job_id" in result, f"{worker.host}: the orphan has no job: {result}")
        await load.server.call("job_kill", job_id=result["job_id"])
        await worker.step()

    async with load.borrowing([load.on(host)[0] for host in ONE_OF_EACH]) as workers:
        await asyncio.gather(*map(kill, workers))
    return "exit code 137, shell_restarted"


async def cancel_calls(load):
    async def cancel(worker):
        call, _ = await worker.start_sleeping()
        call.cancel()
        await asyncio.wait([call])
        await told(asyncio.ensure_future(worker.step()))

    async with load.borrowing([worker for host in ONE_OF_EACH for worker in load.on(host)[1:3]]) as workers:
        await asyncio.gather(*map(cancel, workers))
    return "the next command ran"


async def _lose_host(load, host, harm, mend, errors=LINK_ERRORS):
    async with load.excusing([host], *errors), load.borrowing(load.on(host)[:1]) as (victim,):
        call, _ = await victim.start_sleeping()
        await harm()
        result = await told(call)
        require(result.get("error") in LINK_ERRORS, f"{host}: {result}")
        await load.others_carry_on(host)
        await mend()
    # A command outlives its link, and must end with its session.
    async with victim.turn:
        await load.server.call("session_destroy", session_id=victim.session_id)
        await victim.open()
    return f"{result['error']}: {result['message']}"


async def kill_sshd_children(load):
    return await _lose_host(
        load, "ssh-killed", lambda: asyncio.to_thread(load.rig.killed_sshd.kill_connections), lambda: asyncio.sleep(0)
    )


async def freeze_relay(load):
    relay = load.rig.relay
    return await _lose_host(
        load, "ssh-frozen", lambda: asyncio.to_thread(relay.freeze), lambda: asyncio.to_thread(relay.thaw)
    )


async def cut_link_under_work(load):
    """Each way of starting work prints on, far more than any buffer holds, after its link has been cut."""
    host, work, server = "ssh-frozen", load.rig.work, load.server
    name = f"cut{load.completed}"

    def command(way):
        waits = f"until [ -e {name}.go ]; do sleep 0.1; done"
        return f": >{name}.{way}.started; {waits}; seq 500000 && : >{name}.{way}.done"

    async def all_are(state):
        while len(list(work.glob(f"{name}.*.{state}"))) < len(jobs):
            await asyncio.sleep(0.05)

    async with load.excusing([host], *LINK_ERRORS), load.borrowing(load.on(host)[:2]) as (one, other):
        once = {"host": host, "cwd": str(work)}
        jobs = [
            await server.call("exec", command=command("exec"), wait_sec=0, **once),
            await one.call(command("background"), background=True),
            await one.call(f"({command('ampersand')}) &"),
            await other.call(command("session"), wait_sec=0),
            await server.call("exec", command=command("detached"), detach=True, **once),
        ]
        await told(asyncio.ensure_future(all_are("started")))
        await asyncio.to_thread(load.rig.relay.cut)
        (work / f"{name}.go").touch()
        await told(asyncio.ensure_future(all_are("done")))
        *lost, detached = [await server.call("job_wait", job_id=job["job_id"]) for job in jobs]
        require(all(each.get("error") == "connection_failed" for each in lost), f"after the cut: {lost}")
        require(detached.get("stdout", "").endswith("\n500000\n"), f"the detached job: {detached}")
    return "all of it ran to its end"


async def stop_container(load):
    name, docker = "docker-stopped", load.rig.docker
    return await _lose_host(load, name, lambda: docker("stop", "-t", "1", name), lambda: docker("start", name))


async def stop_reading(load):
    """Leave more replies unread than the pipe and the server's own buffer hold."""
    expected = "".join(f"{n}\n" for n in range(1, 3001))
    async with load.borrowing(load.on("local")[:8]) as workers:
        load.server.reading.clear()
        calls = asyncio.gather(*(worker.call("seq 3000") for worker in workers * 25))
        await asyncio.sleep(2)
        load.server.reading.set()
        results = await told(calls)
    require(all(result.get("stdout") == expected for result in results), "a reply that waited was damaged")
    return "every reply came afterwards"


async def fill_audit_disk(load):
    """A limit on the server's file size cuts a write short and then fails it, as a full disk does."""
    pid = load.server.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    async with load.excusing(SESSIONS, "audit_unavailable"), load.borrowing(load.on("local")[:1]) as (victim,):
        limited = None
        for _ in range(100):
            if (file := load.rig.audit_files[-1]) != limited:  # A new file makes room again.
                resource.prlimit(pid, resource.RLIMIT_FSIZE, (file.stat().st_size + 5000, limits[1]))
                limited = file
            await victim.step()
            if "error" in (result := await victim.call("true")):
                break
        require(result.get("error") == "audit_unavailable", f"with a full audit disk: {result}")
        await asyncio.sleep(0.3)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    return f"{result['error']}: {result['message']}"


FAULTS = [
    kill_shells,
    cancel_calls,
    kill_sshd_children,
    freeze_relay,
    cut_link_under_work,
    stop_container,
    stop_reading,
    fill_audit_disk,
]
