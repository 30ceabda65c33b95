"""shellquay with default settings against execkit-mcp, over MCP stdio, taking turns in one run."""

import random
import shutil
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from support import dockerd
from support import sshd as ssh
from support.stdio import StdioServer, scratch_home
from support.timing import summary, timed

PEER = shutil.which("execkit-mcp", path=Path(sys.executable).parent) or "execkit-mcp"
TRIVIAL_ROUNDS = 600
BURST = 20


def compare(name, ours, theirs, rounds, burst=1):
    """Alternate in bursts, so that both meet the same machine and neither pays for the other's aftermath."""
    samples = [], []
    for start in range(-burst, rounds, burst):
        for action, kept in zip((ours, theirs), samples, strict=True):
            taken = timed(lambda n, action=action, start=start: action(start + burst + n), burst)
            kept += taken if start >= 0 else []
    ratio = statistics.median(samples[1]) / statistics.median(samples[0])
    print(f"{name:<30}{summary(samples[0]):<28}{summary(samples[1]):<29}{ratio:5.2f}x", flush=True)


def echoing(server, session, first=""):
    def echo(number):
        result = server.call("session_exec", session_id=session, command=f"{first}echo word{number}")
        assert result["stdout"].strip() == f"word{number}", result

    return echo


def reading(server, session, log):
    def read(number):
        result = server.call("session_exec", session_id=session, command=f"cat {log} # {number}")
        assert result["exit_code"] == 0, result
        assert result["truncated"], result

    return read


def write_log(path):
    dice = random.Random(1)
    with path.open("w") as log:
        while log.tell() < 50_000_000:
            log.write(
                f"2026-03-{dice.randrange(1, 29):02} {dice.choice(['INFO', 'WARN'])} GET https://api.example.com/v1/"
                f"items/{dice.getrandbits(40):x}?page={dice.randrange(99)} 200 {dice.randrange(900)}ms\n"
            )
    return path


def main():
    with ExitStack() as stack:
        hosts, peer_targets, extra = {}, {"local": {"transport": "local"}}, {}
        if reason := ssh.why_unavailable():
            print(f"SSH is left out: it {reason}")
        else:
            server = stack.enter_context(ssh.sshd())
            hosts["ssh"] = server.host()
            peer_targets["ssh"] = {"host": "127.0.0.1", **server.host(hostname=None)}
            extra["EXECKIT_MCP_KEY_DIR"] = str(server.folder)
        if reason := dockerd.docker_missing():
            print(f"Docker is left out: {reason}")
        else:
            engine = stack.enter_context(dockerd.docker_engine())
            hosts["docker"] = peer_targets["docker"] = {"transport": "docker", "container": engine.start_container()}
            extra["DOCKER_HOST"] = engine.url
        home, env = stack.enter_context(scratch_home(hosts=hosts))
        log = write_log(home / "access.log")
        ours = stack.enter_context(StdioServer(env=env | extra, cwd=home))
        theirs = stack.enter_context(StdioServer([PEER], env=env | extra, cwd=home, stderr=subprocess.DEVNULL))

        print(f"{'':<30}{'   shellquay':<28}{'   execkit-mcp':<29}ratio")
        for host, target in peer_targets.items():
            pairs = [
                (ours, ours.call("session_create", host=host)["session_id"]),
                (theirs, theirs.call("session_create", **target)["session_id"]),
            ]
            compare(f"trivial command, {host}", *(echoing(*pair) for pair in pairs), TRIVIAL_ROUNDS, BURST)
            # This one is not `safe`, so it is inspected. It has no workspace, so it is not checkpointed.
            compare(f"mkdir, {host}", *(echoing(*pair, "mkdir -p /tmp; ") for pair in pairs), 60, BURST)
            if host != "docker":
                compare(f"cat of a 50 MB log, {host}", *(reading(*pair, log) for pair in pairs), 9)
            if host == "ssh":
                compare(
                    "further session, ssh",
                    lambda n: ours.call("session_create", host="ssh")["session_id"],
                    lambda n, target=target: theirs.call("session_create", **target)["session_id"],
                    30,
                )


if __name__ == "__main__":
    main()
