"""MCP over HTTP under a grant: a call, a refusal, and how soon a revocation ends a waiting call."""

import time
from concurrent.futures import ThreadPoolExecutor

from support.endpoints import BareClient, served
from support.stdio import scratch_home
from support.timing import report, timed

CONTROL = ("--host", "local", "--preset", "control")


def revocation(server, home):
    grant = server.grant(*CONTROL)
    with ThreadPoolExecutor() as pool:
        command = "touch started; sleep 40"
        waiting = pool.submit(BareClient(server.mcp_url, grant["token"]).call, "exec", command=command)
        while not (home / "started").exists():
            time.sleep(0.01)
        (home / "started").unlink()
        # This is all that `grant revoke` does to the server, without the time that the command takes to start.
        (home / ".shellquay/grants" / f"{grant['grant_id']}.json").unlink()
        revoked = time.perf_counter()
        assert waiting.result()["error"] == "auth_failed"
        return time.perf_counter() - revoked


def main():
    with (
        scratch_home() as (home, env),
        served("serve", "--http", "--json", "--port", "0", env=env, cwd=home) as server,
    ):
        client = BareClient(server.mcp_url, server.grant(*CONTROL)["token"])
        session = client.call("session_create")["session_id"]

        def run(command):
            assert client.call("session_exec", session_id=session, command=command)["exit_code"] == 0

        run("true")
        report("http: trivial command in a session", timed(lambda n: run(f"echo {n}"), 500))
        report("http: seq of a million lines", timed(lambda n: run(f"seq {1_000_000 + n}"), 10))
        stranger = BareClient(server.mcp_url, "wrong")
        report("http: refusing a bad bearer", timed(lambda _: stranger.post_call("list_hosts"), 500))
        ended = [revocation(server, home) for _ in range(5)]
        report("http: revocation to a cancelled call", ended, f"peak memory {server.memory_mb():.0f} MB")


if __name__ == "__main__":
    main()
