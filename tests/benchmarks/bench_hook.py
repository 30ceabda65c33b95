"""The whole `shellquay hook` process, as a client starts it, in repositories of 1,000 and 50,000 files."""

import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import psutil
from bench_checkpoints import fill

from support.stdio import scratch_home
from support.timing import report, timed

HOOK = [str(Path(sys.executable).with_name("shellquay")), "hook", "claude-code"]


def cpu_seconds(server):
    """Of the hook's processes, its server and the server's programs together."""
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) + sum(server.cpu_times()[:4])


def measure(server, environment, root, count):
    def git(*argv):
        identity = ["-c", "user.name=b", "-c", "user.email=b@localhost", "-c", "gc.auto=0"]
        subprocess.run(["git", *identity, *argv], cwd=root, env=environment, check=True, stdout=subprocess.DEVNULL)

    def hook(command, call=None, **fields):
        payload = {"tool_name": "Bash", "tool_input": {"command": command}, "cwd": str(root), "session_id": "s"}
        text = json.dumps(payload | {"tool_use_id": call or str(time.time_ns())} | fields)
        return subprocess.run(HOOK, input=text, env=environment, capture_output=True, text=True, check=True).stdout

    def row(name, command, before=lambda number: None):
        samples, cpu = [], []
        for number in range(9):
            before(number)
            used = cpu_seconds(server)
            samples += timed(lambda _: abstains(command))
            cpu.append(cpu_seconds(server) - used)
        note = f"slowest {max(samples) * 1000:.0f} ms; {statistics.median(cpu) * 1000:.0f} ms of CPU"
        report(f"{count:,} files: {name}", samples, note)

    def abstains(command):
        reply = hook(command)
        assert "permissionDecision" not in reply, reply

    def checkpoints():
        return list(Path(environment["HOME"]).glob(".shellquay/checkpoints/*/refs/checkpoints/*"))

    def edit(number):
        (root / "package0/module0/file0.py").write_text(f"edited = {time.time_ns()}\n")

    fill(root, count)
    # Both git and the snapshots look twice at files that changed within the last moments.
    time.sleep(2)
    git("init", "--quiet")
    git("add", ".")
    git("commit", "--quiet", "-m", "all")
    git("gc", "--quiet")
    earlier = checkpoints()
    report(f"{count:,} files: the first checkpoint, or the wait for it", timed(lambda _: hook("make")))
    while checkpoints() == earlier:
        time.sleep(0.1)
    hook("make")
    report(f"{count:,} files: git status, for comparison", timed(lambda _: git("status", "--porcelain"), 9))
    row("a safe command", "ls")
    row("nothing has changed", "make")
    row("after an edit", "make", edit)
    row("after a new file", "make", lambda number: (root / f"new{number}.py").write_text("new\n"))
    row("a deletion, after an edit", "rm package0/module0/file1.py", edit)
    row("after a commit", "make", lambda number: git("commit", "--quiet", "--allow-empty", "-m", "more"))
    reports = []

    def agent_commits(number):
        hook("git commit -m more", call := f"commit{count}-{number}")
        git("commit", "--quiet", "--allow-empty", "-m", "more")
        reports.extend(timed(lambda _: hook("git commit -m more", call, hook_event_name="PostToolUse")))

    row("at once after the agent's commit", "make", agent_commits)
    report(f"{count:,} files: reporting that commit's end", reports)


def main():
    with scratch_home() as (home, env):
        safe = json.dumps({"tool_name": "Bash", "tool_input": {"command": "ls"}, "cwd": str(home)}).encode()
        report("starting the hook's server", timed(lambda _: subprocess.run(HOOK, input=safe, env=env, check=True)))
        (server,) = (each for each in psutil.process_iter(["cmdline"]) if f"{home}/" in str(each.info["cmdline"]))
        for count in (1000, 50_000):
            measure(server, env, home / f"tree{count}", count)


if __name__ == "__main__":
    main()
