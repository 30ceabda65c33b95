"""Approvals through a real server, and the commands that set shellquay up."""

import asyncio
import json
import os
import subprocess
from unittest.mock import patch

from shellquay import ApprovalQueue
from shellquay.assembly import Assembly
from support.stdio import SHELLQUAY, StdioServer, scratch_home
from support.timing import report, timed


def console():
    with scratch_home(approval_mode="ask-all") as (_, env), patch.dict(os.environ, env, clear=True):
        (queue,) = (each for each in Assembly().approvers if isinstance(each, ApprovalQueue))
        with StdioServer() as server, asyncio.Runner() as runner:
            session = server.call("session_create")["session_id"]

            def approved(command):
                server.send(
                    "tools/call", {"name": "session_exec", "arguments": {"session_id": session, "command": command}}
                )
                while not (requests := runner.run(queue.pending())):
                    pass
                runner.run(queue.answer(requests[0].id, True))
                assert server.read()["result"]["structuredContent"]["exit_code"] == 0

            runner.run(queue.pending())
            for size, repeat in ((10, 100), (100_000, 5), (1_000_000, 3)):
                samples = timed(lambda n, size=size: approved(f": {n} {'x' * size}"), repeat)
                report(f"console: ask, answer and run, {size:,} bytes", samples)
            report("console: one poll", timed(lambda n: runner.run(queue.pending()), 100))


def tokens():
    with scratch_home(approval_mode="ask-all", approvers=["token"]) as (_, env), StdioServer(env=env) as server:
        session = server.call("session_create")["session_id"]

        def confirmed(n):
            call = {"session_id": session, "command": f"echo {n}"}
            token = server.call("session_exec", **call)["confirmation_token"]
            assert server.call("session_exec", **call, confirmation_token=token)["exit_code"] == 0

        report("token: both calls", timed(confirmed, 200))


def commands():
    with scratch_home() as (home, env):

        def shellquay(*argv):
            subprocess.run([*SHELLQUAY, *argv], env=env, cwd=home, capture_output=True, check=True)

        for count in (3, 3_000, 30_000):
            others = {f"s{n}": {"command": "npx", "args": ["-y", f"server-{n}"]} for n in range(count)}
            (home / "mcp.json").write_text(json.dumps({"mcpServers": others}, indent=2))
            samples = timed(lambda n: shellquay("install", "cursor", "--config", "mcp.json", "--name", f"q{n}"), 3)
            report(f"install, beside {count:,} other servers", samples)
        report("doctor", timed(lambda n: shellquay("doctor"), 3))


def main():
    console()
    tokens()
    commands()


if __name__ == "__main__":
    main()
