"""Sessions, jobs and output with default settings, at sizes ten times apart."""

import json
import time

from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

MB = 1_000_000
FLOODS = {
    "plain lines": "2026-03-01 INFO served /index.html in 12 ms\n",
    "one line": "0123456789abcdef",
    "colours": "\x1b[32mPASS\x1b[0m tests/\x1b[1munit\x1b[0m/example.py ok\n",
    "progress bars": "\rdownloading 42% [=====>      ]",
}


def main():
    with scratch_home() as (home, env), StdioServer(env=env, cwd=home) as server:
        session = server.call("session_create")["session_id"]

        def run(command, **options):
            result = server.call("session_exec", session_id=session, command=command, **options)
            assert result.get("exit_code") in (0, 124) or result.get("running"), result
            return result

        def row(name, command, repeat, **options):
            report(name, timed(lambda n: run(command.replace("#N", str(n)), **options), repeat))

        row("builtin", "echo #N", 300)
        row("program", "ls -d /#N 2>&- || :", 300)
        row("assignment, with the state saved", "A=#N", 300)
        row("exit, with a new shell", "exit 0", 20)
        row("timeout after 50 ms, with a new shell", "sleep 9", 10, timeout_sec=0.05)
        report("one-shot exec", timed(lambda n: server.call("exec", command=f"echo {n}")["stdout"], 100))
        for size in (100_000, 1_000_000):
            row(f"heredoc of {size // 1000} KB", "cat >/dev/null <<'E'\n" + "it's line #N\n" * (size // 13) + "E", 5)
        for name, piece in FLOODS.items():
            for size in (5 * MB, 50 * MB):
                (home / "flood").write_text(piece * (size // len(piece)))
                row(f"{name}, {size // MB} MB", "cat flood", 3)
                if name == "plain lines":
                    row("  with a grep budget, no match", "cat flood", 3, budget={"grep": {"pattern": "ERROR|FATAL"}})
                    row("  with a grep budget, all match", "cat flood", 1, budget={"grep": {"pattern": "INFO"}})
                    paging(server, run("cat flood")["stdout_meta"]["output_ref"])
        flood(server, run)


def paging(server, reference):
    report(
        "  a page", timed(lambda n: server.call("fetch_output", output_ref=reference, cursor=n * 16_000)["chunk"], 100)
    )
    report("  a search of it", timed(lambda n: server.call("fetch_output", output_ref=reference, grep=f"x{n}"), 3))


def flood(server, run):
    for name, command, budget in [
        ("1 GB as one line", "head -c 1000000000 /dev/zero | tr '\\0' x", None),
        ("1 GB of short lines", "yes | head -c 1000000000", None),
        ("20 MB of short lines that all match a grep", "yes | head -c 20000000", {"grep": {"pattern": "y"}}),
    ]:
        started, samples = time.perf_counter(), []
        job = server.call("exec", command=f"{command}; : >flooded", background=True, budget=budget)["job_id"]
        while run("[ -e flooded ] && echo over || :")["stdout"] == "":
            samples += timed(lambda n: run(f"echo {n}"), 10)
        result = server.call("job_wait", job_id=job)
        assert result["exit_code"] == 0, json.dumps(result)[:300]
        report(name, [time.perf_counter() - started], f"peak {server.memory_mb():.0f} MB")
        report("  another session meanwhile", samples)
        run(f"mv flooded flooded.{job}")


if __name__ == "__main__":
    main()
