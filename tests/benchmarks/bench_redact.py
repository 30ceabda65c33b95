"""Redaction: the scan alone, and whole streams searched through the server, with and without it."""

import random
import string
import time

from shellquay import Masker
from shellquay_redact.redactor import SecretRedactor
from support.stdio import StdioServer, scratch_home
from support.timing import report, timed

rng = random.Random(1)


def made(length):
    return "".join(rng.choices(string.ascii_letters + string.digits, k=length))


def text(line, megabytes):
    block = "".join(line(n) for n in range(2000)).encode()
    return block * max(1, int(megabytes * 1e6) // len(block))


def request(n):
    return f"12:00:{n % 60:02} GET https://api.example.com:8443/v1/items/{n}?id={made(16)} 200 bob@example.com\n"


INPUTS = {
    "log with URLs": (request, 50),
    "a secret on each line": (lambda n: f"DB_PASSWORD={made(20)} then ghp_{made(36)}\n", 2),
    "CSV with a password column": (lambda n: f"{n},{made(6)},{made(12)}\n" if n else "id,name,password\n", 2),
    "nothing but near misses": (lambda n: "token: curl ://a: ", 1),
}


def scan(name, masker, data):
    samples = timed(lambda _: masker.window(data), 3)
    report(f"scan, {name}, {len(data) / 1e6:.1f} MB", samples, f"{len(data) / 1e6 / min(samples):.0f} MB/s")


def beside(name, server, tool, **arguments):
    """Time a trivial command in another session, until the call has returned."""
    session = server.call("session_create")["session_id"]
    busy = server.send("tools/call", {"name": tool, "arguments": arguments})
    samples = []
    while busy:
        started = time.perf_counter()
        mine = server.send(
            "tools/call", {"name": "session_exec", "arguments": {"session_id": session, "command": "true"}}
        )
        while (answered := server.read().get("id")) != mine:
            if answered == busy:
                busy = None
        samples.append(time.perf_counter() - started)
    server.call("session_destroy", session_id=session)
    report(f"beside {name}", samples, f"slowest {max(samples) * 1000:.0f} ms")


def neighbours():
    with scratch_home() as (home, env), StdioServer(env=env) as server:
        for name, (line, megabytes) in INPUTS.items():
            (home / "input").write_bytes(text(line, 3 * megabytes))
            command = f"cat {home}/input"
            beside(f"cat, {name}", server, "exec", command=command)
            budget = {"grep": {"pattern": "ERROR"}}
            beside(f"a grep budget, {name}", server, "exec", command=command, budget=budget)
            job = server.call("exec", command=f"sleep 0.3; {command}", background=True)["job_id"]
            beside(f"job_wait with a pattern, {name}", server, "job_wait", job_id=job, pattern="ERROR")


def main():
    masker = Masker([SecretRedactor({})])
    report("first use", timed(lambda _: masker.text("ls")))
    report("1,000 short commands", timed(lambda _: [masker.text(f"echo {n}") for n in range(1000)], 9))
    for name, (line, megabytes) in INPUTS.items():
        for size in (megabytes / 10, megabytes):
            scan(name, masker, text(line, size))
    for _ in range(500):
        masker.remember(made(32))
    scan("log with URLs, 500 known values", masker, text(request, 50))

    for label, disabled in (("redacted", []), ("not redacted", ["redact"])):
        with scratch_home(disabled_plugins=disabled) as (home, env), StdioServer(env=env) as server:
            for name, (line, megabytes) in INPUTS.items():
                (home / "input").write_bytes(text(line, megabytes))
                for how, budget in (("cat", {}), ("grep budget", {"grep": {"pattern": "ERROR"}})):
                    call = {"command": f"cat {home}/input", "budget": budget}
                    samples = timed(lambda _, call=call: server.call("exec", **call)["exit_code"], 3)
                    report(f"{how}, {name}, {megabytes} MB, {label}", samples)
    neighbours()


if __name__ == "__main__":
    main()
