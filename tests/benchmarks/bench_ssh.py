"""SSH through the real server and a real sshd: round trips, opening, floods, and transfers against `sftp`."""

import os
import subprocess

from support.sshd import sshd, why_unavailable
from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

FILE_MB = 200
SMALL_FILES = 2000
CYCLES = 1000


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


def commands(call, server, remote):
    sessions = []

    def create(_):
        sessions.append(call("session_create", host="web")["session_id"])

    def run(command):
        return call("session_exec", session_id=sessions[0], command=command)

    def cycle(number):
        create(number)
        call("session_destroy", session_id=sessions.pop())

    def held():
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
    before = held()
    report("SSH: open and close a session", timed(cycle, CYCLES), f"{before} before; {held()} after")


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
        local, far = (f"{home}/{name}", f"{name}-") if tool == "upload" else (f"{home}/{name}-", f"{name}-ours")
        if tool == "upload":
            ours = timed(lambda _: call(tool, host="web", local_path=local, remote_path=f"{far}ours"))
            theirs = timed(lambda _: sftp(f"{verb} -pR {local} {far}theirs"))
        else:
            ours = timed(lambda _: call(tool, host="web", local_path=f"{local}ours", remote_path=far))
            theirs = timed(lambda _: sftp(f"{verb} -pR {far} {local}theirs"))
        rate = f"{FILE_MB / ours[0]:.0f} MB/s; " if name == "large" else ""
        note = f"{rate}sftp, with its login, {theirs[0] * 1000:.0f} ms; peak {server.memory_mb():.0f} MB"
        report(f"SSH: {tool} {what}", ours, note)

    for name, what in (("large", f"a {FILE_MB} MB file"), ("tree", f"{SMALL_FILES} small files")):
        compare("upload", "put", name, what)
        compare("download", "get", name, what)


if __name__ == "__main__":
    main()
