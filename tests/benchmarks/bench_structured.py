"""Structured output through the server, beside the same commands as text."""

import json
import subprocess

from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

SIZES = (1_000, 10_000)


def make_inputs(home, env, size):
    rows = (json.dumps({"id": n, "name": f"item {n}", "url": f"https://example.com/{n}"}) for n in range(size))
    (home / f"rows{size}").write_text("\n".join(rows))
    commit = "commit refs/heads/main\ncommitter A <a@example.com> 1700000000 +0000\ndata <<E\nChange {}\nE\n"
    history = "".join(commit.format(n) for n in range(size))
    subprocess.run(["git", "init", "-qb", "main", f"repo{size}"], cwd=home, env=env, check=True)
    subprocess.run(
        ["git", "fast-import", "--quiet"], input=history.encode(), cwd=home / f"repo{size}", env=env, check=True
    )
    for n in range(size):
        (home / f"repo{size}/file{n}").touch()
    return [f"cat rows{size}", f"git -C repo{size} log", f"git -C repo{size} status", f"du -a repo{size}"]


def main():
    with scratch_home(max_output_chars=4_000_000) as (home, env), StdioServer(env=env) as server:
        session = server.call("session_create", cwd=str(home))["session_id"]

        def run(command, form):
            result = server.call("session_exec", session_id=session, command=command, format=form)
            assert form == "text" or "parsed" in result, result.get("parse_error") or result

        report("first use (ps -p 1)", timed(lambda _: run("ps -p 1", "json")))
        large = [command for size in SIZES for command in make_inputs(home, env, size)]
        for command in ["df -h", "ps aux", "free -m", *large]:
            for form in ("text", "json"):
                report(f"{command}, {form}", timed(lambda _, call=(command, form): run(*call), 5))


if __name__ == "__main__":
    main()
