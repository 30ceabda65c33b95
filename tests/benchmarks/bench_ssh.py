"""SSH through the real server and a real sshd: round trips, opening, floods, and transfers against `sftp`."""

import os
import subprocess
import time

from support.sshd import Relay, sshd, why_unavailable
from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

FILE_MB = 200
SMALL_FILES = 2000
CYCLES = 1000
SLOW_LINK_BYTES_PER_SEC = 2_000_000


def main():
    if reason := why_unavailable():
        print(f"SSH: skipped, {reason}")
        return
    with (
        sshd() as remote,
        scratch_home(approval_mode="auto", hosts={"web": remote.host()}) as (home, env),
        StdioServer(env=env, stderr=subprocess.DEVNULL) as server,
    ):

        def call(tool, **arguments):
            result = server.call(tool, **arguments)
            assert "error" not in result, result
            return result

        commands(call, server, remote)
        transfers(call, server, remote, home)
    for rate in (None, SLOW_LINK_BYTES_PER_SEC):
        for load in ("upload", "download", "flood"):
            contention(load, rate)


def commands(call, server, remote):
    sessions = []

    def create(_):
        sessions.append(call("session_create", host="web")["session_id"])

    def run(command):
        return call("session_exec", session_id=sessions[0], command=command)

    def cycle(number):
        create(number)
        call("session_destroy", session_id=sessions.pop())

    def resources():
        descriptors = len(os.listdir(f"/proc/{server.process.pid}/fd"))
        return f"{descriptors} descriptors, {server.memory_mb('VmRSS'):.0f} MB"

    report("SSH: first session, with connecting", timed(create))
    report("SSH: trivial command in a session", timed(lambda n: run(f"echo {n}"), 500))
    report("SSH: one-shot exec", timed(lambda n: call("exec", host="web", command=f"echo {n}"), 100))
    with open(remote.home / "log", "w") as log:
        log.writelines(f"{n:09} GET https://example.com/items/{n}?page=2 200 {'.' * 40}\n" for n in range(500_000))
    report("SSH: cat of a 50 MB log", timed(lambda _: run("cat log"), 3))
    report("SSH: a further session, up to 40", timed(create, 39))
    while sessions:
        call("session_destroy", session_id=sessions.pop())
    before = resources()
    report("SSH: open and close a session", timed(cycle, CYCLES), f"{before} before; {resources()} after")


def transfers(call, server, remote, home):
    with open(home / "large", "wb") as large:
        large.writelines(os.urandom(1_000_000) for _ in range(FILE_MB))
    for number in range(SMALL_FILES):
        (home / f"tree/{number // 50}").mkdir(parents=True, exist_ok=True)
        (home / f"tree/{number // 50}/{number}").write_bytes(os.urandom(2000))
    (home / "known_hosts").write_text(remote.known_hosts_line)
    options = ["-F/dev/null", f"-oUserKnownHostsFile={home}/known_hosts", f"-i{remote.key_path}", f"-P{remote.port}"]

    def sftp(line):
        argv = ["sftp", "-qb-", *options, f"{remote.user}@127.0.0.1"]
        subprocess.run(argv, input=line.encode(), stdout=subprocess.DEVNULL, check=True)

    def compare(tool, verb, name, what):
        local, remote_path = (f"{home}/{name}", f"{name}-") if tool == "upload" else (f"{home}/{name}-", f"{name}-ours")
        if tool == "upload":
            ours = timed(lambda _: call(tool, host="web", local_path=local, remote_path=f"{remote_path}ours"))
            theirs = timed(lambda _: sftp(f"{verb} -pR {local} {remote_path}theirs"))
        else:
            ours = timed(lambda _: call(tool, host="web", local_path=f"{local}ours", remote_path=remote_path))
            theirs = timed(lambda _: sftp(f"{verb} -pR {remote_path} {local}theirs"))
        rate = f"{FILE_MB / ours[0]:.0f} MB/s; " if name == "large" else ""
        note = f"{rate}sftp, with its login, {theirs[0] * 1000:.0f} ms; peak {server.memory_mb():.0f} MB"
        report(f"SSH: {tool} {what}", ours, note)

    for name, what in (("large", f"a {FILE_MB} MB file"), ("tree", f"{SMALL_FILES} small files")):
        compare("upload", "put", name, what)
        compare("download", "get", name, what)


def contention(load, rate):
    """Time a session's command and its timeout while a transfer or a flood of output uses the same host."""
    with (
        sshd() as remote,
        Relay(remote.port, rate) as relay,
        scratch_home(approval_mode="auto", hosts={"web": remote.host(port=relay.port)}) as (home, env),
        StdioServer(env=env, stderr=subprocess.DEVNULL) as server,
    ):
        for folder in (home, remote.home):
            (folder / "huge").touch()
            os.truncate(folder / "huge", 32 << 30)
        session = server.call("session_create", host="web")["session_id"]
        tool, arguments = {
            "upload": ("upload", {"local_path": f"{home}/huge", "remote_path": "copy"}),
            "download": ("download", {"local_path": f"{home}/copy", "remote_path": "huge"}),
            "flood": ("exec", {"command": "yes", "timeout_sec": 600, "wait_sec": 120}),
        }[load]
        server.send("tools/call", {"name": tool, "arguments": {"host": "web", **arguments}})
        time.sleep(1.5)  # Let the buffers fill.
        assert relay.bytes_forwarded > 500_000, f"the {load} did not start"

        def run(command, **options):
            return server.call("session_exec", session_id=session, command=command, **options)

        where = f"beside {load}, {f'{rate / 1e6:g} MB/s' if rate else 'loopback'}"
        report(f"SSH: trivial command {where}", timed(lambda _: run("echo"), 3))
        report(f"SSH: a 200 ms timeout {where}", timed(lambda _: run("sleep 600", timeout_sec=0.2)))
        relay.bytes_per_sec = None


if __name__ == "__main__":
    main()
