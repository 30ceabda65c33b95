"""Snapshots, commands and restores in 1,000 and 50,000 files, beside `git status` on the same tree."""

import shutil
import statistics
import subprocess
import time

from support.stdio import StdioServer, scratch_home
from support.timing import report, timed


def fill(root, count):
    for number in range(count):
        path = root / f"package{number // 1000}/module{number // 20}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"value = {number}\n" * 40)


def measure(server, environment, root, count):
    def git(*argv):
        subprocess.run(["git", *argv], cwd=root, env=environment, check=True, stdout=subprocess.DEVNULL)

    def call(tool, **arguments):
        result = server.call(tool, session_id=session, **arguments)
        assert result.keys().isdisjoint({"error", "failed"}), result
        return result

    def run(command, session_id):
        result = server.call("session_exec", session_id=session_id, command=command)
        assert (result["exit_code"], "checkpoint_id" in result) == (0, session_id == session), result

    def row(name, samples, note=""):
        report(f"{count:,} files: {name}", samples, note)

    fill(root, count)
    # Both git and the snapshots look twice at files that changed within the last moments.
    time.sleep(2)
    git("init", "--quiet")
    row("git add, for comparison", timed(lambda _: git("add", ".")))
    git("-c", "user.name=b", "-c", "user.email=b@localhost", "-c", "gc.auto=0", "commit", "--quiet", "-m", "all")
    git("gc", "--quiet")
    session = server.call("session_create", cwd=str(root))["session_id"]
    unsaved = server.call("session_create", cwd=str(root), auto_snapshot=False)["session_id"]
    row("first snapshot", timed(lambda _: call("session_checkpoint")))
    first = call("session_checkpoint")["checkpoint_id"]

    status, unchanged = [], []
    for _ in range(15):
        status += timed(lambda _: git("status", "--porcelain"))
        unchanged += timed(lambda _: call("session_checkpoint"))
    row("git status, for comparison", status)
    row("unchanged snapshot", unchanged, f"{statistics.median(unchanged) / statistics.median(status):.1f}x git status")
    # A command has a snapshot before it and another after it.
    row("command without snapshots, for comparison", timed(lambda _: run("mkdir -p .", unsaved), 9))
    row("command that changes nothing", timed(lambda _: run("mkdir -p .", session), 9))
    row("command that edits a file", timed(lambda n: run(f"echo {n} >>package0/module0/file0.py", session), 9))
    commit = "git -c user.name=b -c user.email=b@localhost commit --quiet --allow-empty -m more"
    row("command that commits", timed(lambda _: run(commit, session), 3))
    row("restore of one file", timed(lambda _: call("session_restore", checkpoint_id=first)))
    for package in root.glob("package*"):
        shutil.rmtree(package)
    row("restore of every file", timed(lambda _: call("session_restore", checkpoint_id=first)))


def main():
    with scratch_home(approval_mode="auto") as (home, env), StdioServer(env=env, stderr=subprocess.DEVNULL) as server:
        for count in (1000, 50_000):
            measure(server, env, home / f"tree{count}", count)


if __name__ == "__main__":
    main()
